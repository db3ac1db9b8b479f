import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import foveate
from foveate import ops
from foveate.chunks.location import Location
from foveate.cluster.history import History, Run
from foveate.scheduling import keep_schedule
from tests.support import save_images, start, wait_until


def schedule(sample, text):
    (sample.folder / "sweep.toml").write_text(
        'store = "store.zarr"\nsteps = [{op = "saliency_scores", others = "none"}]'
    )
    (sample.folder / "schedule.toml").write_text(
        f'cluster = "threads"\n[[jobs]]\nsweep = "sweep.toml"\nout = "out"\n{text}'
    )
    return "schedule", sample.folder / "schedule.toml", "--once"


def test_runs_pick_up_new_items_keep_a_history_and_fail_when_a_score_falls(sample, command):
    before = [
        "import images store.zarr --append",
        "foveate add store.zarr saliency maps --append --overwrite",
    ]
    line = schedule(sample, f"before = {json.dumps(before)}\nmargin = {{nss = 0.1, kl = 0.1}}")
    assert command(*line)[0] == 0

    good = {
        name: ops.fixation_density(plane, *sample.points(name), sigma=24)
        for name, plane in sample.maps.items()
    }
    save_images(sample.folder / "images", {"new": np.zeros((9, 9, 3), np.uint8)})
    save_images(sample.folder / "maps", {"new": np.eye(9), "im0": good["im0"], "im1": good["im1"]}, ".npy")
    status, text, _ = command(*line)
    assert (status, "3 results computed, 5 reused" in text) == (0, True)

    save_images(sample.folder / "maps", {"im0": -good["im0"], "im1": -good["im1"]}, ".npy")
    status, _, messages = command(*line)
    assert status == 4
    assert "nss of saliency_scores worsened from" in messages
    assert "kl of saliency_scores worsened from" in messages

    history = pd.read_csv(sample.folder / "out/history.csv").query("score == 'nss'")["mean"].tolist()
    assert len(history) == 3
    assert history[-1] == pytest.approx(foveate.score("nss", sample.store)["nss"].mean())
    page = (sample.folder / "out/history.html").read_text()
    assert (page.count("image/svg+xml"), page.count("worsened"), page.count(">fine<")) == (1, 2, 2)


def test_a_history_of_format_1_still_opens(tmp_path):
    (tmp_path / "history.json").write_text(
        """{"foveate": "history", "format_version": 1, "runs": [{
        "started": "2027-01-01T02:00:00Z", "finished": "2027-01-01T02:00:09Z", "error": "", "falls": [],
        "summary": {"rank_by": "auc", "lower_is_better": [], "items": 7, "means": {"itti": {"auc": 0.75}},
                    "computed": 7, "reused": 0, "failed": 0, "causes": []}}]}"""
    )
    assert History.read(Location.of(tmp_path)).points == [
        (datetime(2027, 1, 1, 2, tzinfo=UTC), 7, "itti", "auc", 0.75)
    ]


def test_a_failed_run_is_recorded_and_the_next_job_still_runs(sample, command):
    line = schedule(
        sample, 'before = ["import absent store.zarr --append"]\n[[jobs]]\nsweep = "sweep.toml"\nout = "two"'
    )
    status, _, messages = command(*line)
    assert status == 1
    assert "absent: no such folder" in messages
    assert "no such folder" in (sample.folder / "out/history.html").read_text()
    assert (sample.folder / "two/report.html").exists()


def test_runs_never_overlap_and_a_damaged_history_is_kept(sample, refused):
    line = schedule(sample, "")
    with Location.of(sample.folder / "out/.foveate-schedule-lock").locked(""):
        assert "previous run is still going" in refused(*line)
    (sample.folder / "out/history.json").write_text('{"foveate": "history", "runs": [')
    assert "damaged" in refused(*line)
    assert (sample.folder / "out/history.json").read_text().endswith("[")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('cron = "61 * * * *"', "bad minute"),
        ('cron = "0 0 31 2 *"', "cron='0 0 31 2 *'"),
        ('timezone = "Paris"', "unknown timezone"),
        ("margn = 1", "did you mean 'margin'"),
        ("margin = -1", "margin"),
        ("margin = {ns = 1}", "did you mean 'nss'"),
        ('before = ["rm -r x"]', "unknown command in `before` 'rm'"),
        ('[[jobs]]\nsweep = "sweep.toml"\nout = "out/"', "the same `out`"),
    ],
)
def test_mistakes_are_named(sample, refused, text, cause):
    assert cause in refused(*schedule(sample, text))


def simulate(sample, cron, start, hours, last=None, jumps=(), lasting=1):
    """The UTC times at which a job in Paris runs, on a clock that can be set."""
    file = schedule(sample, f'cron = "{cron}"\ntimezone = "Europe/Paris"')[1]
    clock, naps, runs, jumps = datetime.fromisoformat(start).replace(tzinfo=UTC), 0, [], dict(jumps)
    if last:
        ended = datetime.fromisoformat(last).replace(tzinfo=UTC)
        History(runs=[Run(started=ended, finished=ended)]).write(Location.of(sample.folder / "out"))

    def sleep(seconds):
        nonlocal clock, naps
        clock += timedelta(seconds=seconds, hours=jumps.pop(f"{clock:%H:%M}", 0))
        if (naps := naps + seconds) > hours * 3600:
            raise KeyboardInterrupt

    def launch(*_):
        nonlocal clock
        runs.append(f"{clock:%m-%d %H:%M}")
        clock += timedelta(minutes=lasting)

    with pytest.raises(KeyboardInterrupt):
        keep_schedule(file, launch, lambda: clock, sleep)
    return runs


@pytest.mark.parametrize(
    ("situation", "expected"),
    [
        (
            dict(cron="30 2 * * *", start="2027-03-27T00:00", hours=52),
            ["03-27 01:30", "03-28 01:00", "03-29 00:30"],
        ),
        (dict(cron="30 2 * * *", start="2027-10-30T12:00", hours=40), ["10-31 00:30", "11-01 01:30"]),
        (
            dict(cron="@daily", start="2027-01-10T09:00", hours=15, last="2027-01-03T23:05"),
            ["01-10 09:00", "01-10 23:00"],
        ),
        (dict(cron="0 3 * * *", start="2027-01-10T09:00", hours=9, last="2027-01-10T02:05"), []),
        (dict(cron="0 3 * * *", start="2027-01-10T01:00", hours=6, jumps={"02:30": -1}), ["01-10 02:00"]),
        (dict(cron="0 3 * * *", start="2027-01-10T00:00", hours=3, jumps={"01:00": 77}), ["01-13 06:00"]),
        (dict(cron="0 3 * * *", start="2027-01-10T01:00", hours=2, last="2030-01-01T00:00"), ["01-10 02:00"]),
        (
            dict(cron="0 * * * *", start="2027-01-10T00:30", hours=1.2, lasting=150),
            ["01-10 01:00", "01-10 04:00"],
        ),
    ],
    ids=[
        "skipped hour",
        "repeated hour",
        "missed",
        "not missed",
        "set back",
        "asleep",
        "far future",
        "long run",
    ],
)
def test_missed_runs_and_clock_changes(sample, situation, expected):
    assert simulate(sample, **situation) == expected


def test_the_schedule_keeps_running_by_itself(sample):
    with start(*schedule(sample, 'cron = "* * * * * *"')[:2]) as process:
        try:
            runs = wait_until(lambda: History.read(Location.of(sample.folder / "out")).runs[1:])
        finally:
            process.terminate()
        assert "Job 1 ended with status 0" in process.communicate()[0]
    assert (runs[0].summary.computed, runs[0].summary.reused) == (0, 7)
