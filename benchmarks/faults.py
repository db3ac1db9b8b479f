"""Sweeps under faults. Each must end with a clean run's results, byte for byte."""

import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import xarray as xr

from benchmarks.harness import FOVEATE, ROOT, Figure, Workspace, process

_KILLS = 20


def _start(line: list[object]) -> psutil.Popen:
    return psutil.Popen(list(map(str, line)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def _plain(text: str, cause: str) -> bool:
    return cause in text.splitlines()[-1] and "Traceback" not in text


def faults(space: Workspace) -> Iterator[Figure]:
    file, rng = space.fresh() / "sweep.toml", random.Random(0)
    file.write_text('items = "1001-1150"\n' + (ROOT / "examples" / "osie.toml").read_text())

    def line(out: Path) -> list[object]:
        return [*FOVEATE, "sweep", file, "--store", space.store, "--out", out, "--workers", 2]

    seconds = process(*line(clean := space.fresh())).seconds

    def ends_clean(out: Path) -> bool:
        process(*line(out))
        same = (out / "results.csv").read_bytes() == (clean / "results.csv").read_bytes()
        return same and xr.open_zarr(out / "results.zarr").identical(xr.open_zarr(clean / "results.zarr"))

    def killed(out: Path) -> bool:
        running = _start(line(out))
        time.sleep(first := rng.uniform(0.2, 1) * seconds)
        with suppress(psutil.Error, IndexError):
            rng.choice([child for child in running.children() if "spawn_main" in str(child.cmdline())]).kill()
        time.sleep(rng.uniform(0, seconds - first))
        with suppress(psutil.Error):
            running.kill()
        running.communicate()  # returns once the workers, which share its output, have gone too
        return ends_clean(out)

    def truncated(out: Path) -> bool:
        process(*line(out))
        for damaged in (*out.glob("results.zarr/auc/c/0/0/0"), next(out.glob("ledger/*.npz"))):
            os.truncate(damaged, damaged.stat().st_size // 2)
        return ends_clean(out)

    def twice(out: Path) -> bool:
        both = [_start(line(out)) for _ in range(2)]
        ends = sorted((each.communicate()[0], each.returncode)[::-1] for each in both)
        return (
            [status for status, _ in ends] == [0, 1]
            and _plain(ends[1][1], "another sweep")
            and ends_clean(out)
        )

    def full_disk(out: Path) -> bool:
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={rng.randrange(20, 400)}k", "tmpfs", out], check=True
        )
        try:
            text, _ = _start(line(out)).communicate()
            subprocess.run(["mount", "-o", "remount,size=50m", out], check=True)
            return _plain(text, "No space left on device") and ends_clean(out)
        finally:
            subprocess.run(["umount", out], check=True)

    trials: dict[str, tuple[Callable[[Path], bool], int]] = {
        "a worker and then the driver killed at random": (killed, _KILLS),
        "a result chunk and a ledger part truncated": (truncated, 1),
        "the same sweep started twice": (twice, 1),
        "the disk filled": (full_disk, 4 if os.geteuid() == 0 else 0),  # mounting a small one needs root
    }
    for name, (trial, count) in trials.items():
        good = sum(trial(space.fresh()) for _ in range(count))
        yield Figure(f"right results after {name}", good, f"of {count}", at_least=count)
