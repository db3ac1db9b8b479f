"""Running a schedule's jobs: once, or whenever they are due."""

import subprocess
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from foveate.chunks.location import Location
from foveate.cluster.history import History, Run
from foveate.cluster.schedule import ScheduledJob, believed, read_schedule
from foveate.cluster.summary import Summary
from foveate.cluster.sweep import Sweep
from foveate.console import err
from foveate.errors import FoveateError, located, reason, unknown
from foveate.sweeping import finish_sweep

_FOVEATE = (sys.executable, "-m", "foveate")


def _now() -> datetime:
    return datetime.now(UTC)


def run_job(job: ScheduledJob, folder: Path) -> Run:
    """Prepare, sweep, compare, and add the run to the history, whether it worked or not."""
    from foveate.report.trend import render_trend

    out = Location.of(job.out)
    with (out / ".foveate-schedule-lock").locked(
        f"{out}: the previous run is still going, so this one is skipped"
    ) as check:
        history, started = History.read(out), _now()
        try:
            summary, margins = _sweep(job, folder)
            run = Run(
                started=started, finished=_now(), summary=summary, falls=history.falls(summary, margins)
            )
        except (FoveateError, OSError) as error:
            run = Run(started=started, finished=_now(), error=reason(error))
        history.runs.append(run)
        check()
        history.write(out)
        (out / "history.html").write(render_trend(Path(job.sweep).stem, history, job.zone).encode())
    return run


def _sweep(job: ScheduledJob, folder: Path) -> tuple[Summary, dict[str, float]]:
    for line in job.preparations:
        done = subprocess.run(
            [*_FOVEATE, *line], cwd=folder, stderr=subprocess.PIPE, text=True, errors="replace"
        )
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2].removeprefix("foveate: ")
            raise FoveateError(f"foveate {line[0]}: {cause or f'ended with status {done.returncode}'}")
    sweep = Sweep.plan(job.sweep, job.store)
    margins = {sweep.rank_by: job.margin} if isinstance(job.margin, float) else job.margin or {}
    for score in margins.keys() - sweep.grid.scores.keys():
        raise unknown("score in `margin`", score, sweep.grid.scores)
    return finish_sweep(sweep, job.out, job.cluster, job.workers, progress=True), margins


def _run_apart(file: Path, number: int) -> None:
    """Each run is a process of its own, so that it sees new code and a crash cannot end the schedule."""
    with subprocess.Popen([*_FOVEATE, "schedule", str(file), "--once", "--job", str(number)]) as process:
        try:
            err.print(f"Job {number} ended with status {process.wait()}.")
        finally:
            process.terminate()


def keep_schedule(
    file: Path,
    launch: Callable[[Path, int], None] = _run_apart,
    now: Callable[[], datetime] = _now,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """Run each job when it is due, one at a time, until interrupted."""
    jobs = dict(enumerate(read_schedule(file), 1))
    last: dict[int, datetime] = {}
    for number, job in jobs.items():
        runs = History.read(Location.of(job.out)).runs
        last[number] = runs[-1].finished if runs else now()
    announced = None
    while True:
        due = {}
        for number, job in jobs.items():
            last[number] = believed(last[number], now())
            with located(f"{file}: job {number}"):
                due[number] = job.next_run(last[number])
        number = min(due, key=due.__getitem__)
        if (wait := (due[number] - now()).total_seconds()) <= 0:
            launch(file, number)
            last[number] = max(now(), due[number])  # times that passed during the run are skipped
            continue
        if announced != (announced := (number, due[number])):
            err.print(
                f"Next: job {number} at {due[number].astimezone(jobs[number].zone):%Y-%m-%d %H:%M:%S %Z}"
            )
        sleep(min(wait, 30))  # in short naps, to notice a clock that is set or a machine that wakes
