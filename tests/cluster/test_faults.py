"""A quick form of the fault trials in `benchmarks/faults.py`."""

import os
import random
import resource
import signal
import time

import psutil
import pytest

from tests.support import assert_slow_results, contents, slow_sweep, start, wait_until


def workers_of(process):
    return [
        child for child in psutil.Process(process.pid).children() if "spawn_main" in " ".join(child.cmdline())
    ]


@pytest.mark.parametrize("seed", [0, 1])
def test_killing_a_worker_and_then_the_driver(sample, command, seed):
    rng, line = random.Random(seed), slow_sweep(sample)
    with start(*line, "--workers", 2, env=os.environ | {"PAUSE": "0.4"}) as process:
        wait_until(lambda: list(sample.folder.glob("out/ledger/*.npz")))
        rng.choice(workers_of(process)).kill()
        time.sleep(rng.uniform(0, 2))
        family = psutil.Process(process.pid).children()
        process.kill()
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in family))
    assert command(*line, "--cluster", "threads")[0] == 0
    assert_slow_results(sample)


def test_a_killed_worker_costs_nothing_but_time(sample):
    with start(*slow_sweep(sample), "--workers", 2, env=os.environ | {"PAUSE": "0.3"}) as process:
        wait_until(lambda: list(sample.folder.glob("out/ledger/*.npz")))
        for worker in workers_of(process):
            worker.kill()
        text, _ = process.communicate()
    assert process.returncode == 0, text
    assert "Traceback" not in text
    assert_slow_results(sample)


def test_ctrl_c_stops_quietly_and_keeps_what_is_done(sample, command):
    line = slow_sweep(sample)
    # A background job inherits an ignored SIGINT; a terminal's does not.
    terminal = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with start(*line, "--workers", 2, env=os.environ | {"PAUSE": "0.5"}, **terminal) as process:
        wait_until(lambda: list(sample.folder.glob("out/ledger/*.npz")))
        os.killpg(process.pid, signal.SIGINT)
        text, _ = process.communicate()
    assert (process.returncode, "Traceback" in text) == (130, False), text
    assert " 0 reused" not in command(*line, "--cluster", "threads")[1]
    assert_slow_results(sample)


@pytest.mark.parametrize("room", [100, 5000])
def test_running_out_of_room_is_said_plainly_and_loses_nothing(sample, command, room):
    """A limit on file size stands in for a full disk."""
    line, before = (*slow_sweep(sample), "--cluster", "threads"), contents(sample.store)
    for each in (line, ("add", sample.store, "saliency", sample.folder / "maps", "--overwrite")):
        with start(
            *each, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        ) as process:
            text, _ = process.communicate()
        assert process.returncode == 1
        assert text.splitlines()[-1].endswith("File too large"), text
    assert contents(sample.store) == before
    assert command(*line)[0] == 0
    assert_slow_results(sample)


def test_the_same_sweep_started_twice(sample, refused):
    line = *slow_sweep(sample), "--cluster", "threads"
    (sample.folder / "hold").touch()
    with start(*line) as first:
        try:
            wait_until((sample.folder / "out/manifest.json").exists)
            assert "another sweep is running" in refused(*line)
        finally:
            (sample.folder / "hold").unlink()
        first.communicate()
    assert first.returncode == 0
    assert_slow_results(sample)
