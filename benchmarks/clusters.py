"""What running on Dask costs, and how far it goes."""

import multiprocessing
import shutil
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import tifffile
from PIL import Image
from scipy import ndimage

import foveate
from benchmarks.harness import (
    FOVEATE,
    GIGABYTE,
    ROOT,
    Figure,
    Finished,
    Workspace,
    duration,
    once,
    process,
    speedup,
    timed,
)
from foveate import ops
from foveate.cluster.dask_runner import DaskRunner

_EXAMPLE = ROOT / "examples" / "osie.toml"
_SMALL_GRID = """
store = "store.zarr"
steps = [
    {op = "blur", sigma = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]},
    {op = "saliency_scores", input = "image", sigma = 2},
]
"""
_COPIES, _ROUNDS = 4, 5
_in_memory: list[np.ndarray] = []


def example_sweep(space: Workspace) -> Iterator[Figure]:
    out = {workers: space.fresh() for workers in (1, 2)}
    one, two = (
        process(
            *FOVEATE, "sweep", _EXAMPLE, "--store", space.store, "--out", out[workers], "--workers", workers
        )
        for workers in out
    )
    theirs = process(
        sys.executable, ROOT / "benchmarks/peers/handwritten_dask.py", space.stimuli, space.fixations
    )
    best = pd.read_csv(out[2] / "results.csv").groupby(["model", "blur_sigma"])["auc"].mean().max()
    np.testing.assert_allclose(best, float(theirs.output), atol=1e-4)
    yield speedup("the example sweep, whole process / hand-written Dask", theirs.seconds, two.seconds, 2)
    yield speedup("the example sweep, whole process, two workers / one", one.seconds, two.seconds)


@foveate.operator(output="smoothness")
def smoothness(image: np.ndarray) -> float:
    """About 10 ms on an OSIE image."""
    return float(ops.blur(image, sigma=36)[::8, ::8].std())


def _from_memory(number: int) -> float:
    return smoothness.function(_in_memory[number % len(_in_memory)])


def _sweep_on(runner: DaskRunner, definition: dict[str, object], space: Workspace) -> None:
    foveate.sweep(definition, space.fresh(), cluster=runner.client, progress=False)


def overhead(space: Workspace) -> Iterator[Figure]:
    """One cheap operator and one configuration, so nothing is shared. Clusters start before the clock."""
    folder = space.fresh()
    for copy in range(_COPIES):
        (folder / str(copy)).symlink_to(space.stimuli)
    foveate.import_dataset(folder, store := space.fresh() / "store.zarr")
    _in_memory[:] = [np.asarray(Image.open(path)) for path in space.stimuli.iterdir()]
    count, each = _COPIES * len(_in_memory), timed(lambda: _from_memory(0), 20)
    definition = {"store": store, "steps": [{"op": smoothness}]}
    with (
        multiprocessing.get_context("fork").Pool(2) as pool,
        foveate.connect("local", 2, progress=False) as two,
        foveate.connect("local", 1, progress=False) as one,
    ):
        ways = (
            lambda: pool.map(_from_memory, range(count), 10),
            *(partial(_sweep_on, runner, definition, space) for runner in (two, one)),
        )
        # In turn, since the machine's speed drifts. The first round warms up.
        bare, ours, alone = np.transpose([[once(way) for way in ways] for _ in range(_ROUNDS + 1)][1:])
        tasks = two.client.cluster.scheduler.n_tasks / (_ROUNDS + 1)
    _in_memory.clear()
    slower, gain = ours / bare, alone / ours
    yield Figure(
        "a sweep with its report / a bare process pool",
        np.median(slower),
        "x",
        f"{slower.min():.2f} to {slower.max():.2f}; the operator takes {duration(each)}",
        at_most=1.15,
    )
    detail = f"{gain.min():.2f} to {gain.max():.2f}"
    yield Figure("the same sweep, two workers / one", np.median(gain), "x", detail, at_least=1.8)
    stored = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    yield Figure(
        "bytes that a worker reads from the store",
        stored / np.median(ours) / 2 / 1e6,
        "MB/s",
        f"{stored / tasks / 1e6:.0f} MB a task",
    )
    shutil.rmtree(store)


def _nothing(shared: None, task: range) -> np.ndarray:
    return np.zeros((50, 80))  # what a task of 50 items, 10 configurations and 8 scores returns


def task_cost(space: Workspace) -> Iterator[Figure]:
    """The scheduler shares the driver's process, so this is the time of both."""
    count = 3000
    with foveate.connect("local", 2, progress=False) as runner:
        for _ in range(2):
            used = sum(psutil.Process().cpu_times()[:2])
            runner.map(
                _nothing, None, [range(50)] * count, lambda *_: None, label="nothing", total=50 * count
            )
        used = sum(psutil.Process().cpu_times()[:2]) - used
    yield Figure(
        "processor time of scheduler and driver for a task", 1000 * used / count, "ms", "with a 32 kB result"
    )


def _small_images(space: Workspace, count: int) -> Path:
    """Crops of 64x48 from OSIE, with 10 simulated fixations each."""
    folder, rng = space.fresh(), np.random.default_rng(0)
    sources = [Image.open(path).convert("L") for path in sorted(space.stimuli.iterdir())[:100]]
    (folder / "images").mkdir()
    for number, (left, top) in enumerate(rng.integers(0, (736, 552), (count, 2)).tolist()):
        sources[number % 100].crop((left, top, left + 64, top + 48)).save(folder / "images" / f"{number}.pgm")
    x, y = rng.beta(2, 2, (2, 10 * count)) * [[64], [48]]
    pd.DataFrame({"item": np.repeat(np.arange(count), 10), "x": x, "y": y}).to_csv(
        folder / "gaze.csv", index=False
    )
    process(*FOVEATE, "import", folder / "images", folder / "store.zarr")
    process(*FOVEATE, "add", folder / "store.zarr", "fixations", folder / "gaze.csv")
    (folder / "sweep.toml").write_text(_SMALL_GRID)
    return folder


def _watched_sweep(folder: Path) -> tuple[Finished, float]:
    """The run, and the seconds until its first result was on disk."""
    started, first = time.perf_counter(), []

    def watch() -> None:
        if not first and any(folder.glob("out/ledger/*.npz")):
            first.append(time.perf_counter() - started)

    done = process(
        *FOVEATE, "sweep", folder / "sweep.toml", "--out", folder / "out", "--workers", 2, watch=watch
    )
    return done, first[0] if first else done.seconds


def many_items(space: Workspace) -> Iterator[Figure]:
    small, small_first = _watched_sweep(_small_images(space, 10_000))
    large, first = _watched_sweep(folder := _small_images(space, 100_000))
    again, _ = _watched_sweep(folder)
    (folder / "out/report.html").unlink()
    reported, _ = _watched_sweep(folder)
    job = "100,000 images by 10 configurations"
    yield Figure(
        f"{job}, the driver's peak", large.driver_bytes / GIGABYTE, "GB", duration(large.seconds), at_most=1
    )
    yield Figure("the report and tables of its million rows, whole process", reported.seconds, "s")
    yield Figure("the same sweep, first result on disk", first, "s", at_most=10)
    each = (large.seconds - first) / 100_000, (small.seconds - small_first) / 10_000
    detail = f"{duration(each[0])} against {duration(each[1])}"
    yield Figure(
        "the same, time per item after that / at 10,000", each[0] / each[1], "x", detail, at_most=1.15
    )
    yield Figure(
        "the same, run again / first run",
        100 * again.seconds / large.seconds,
        "%",
        duration(again.seconds),
        at_most=2,
    )
    shutil.rmtree(folder)


def huge_image(space: Workspace) -> Iterator[Figure]:
    """A 30,000x15,000 RGB mosaic of an OSIE image."""
    folder, tile = space.fresh(), np.asarray(Image.open(space.stimuli / "1001.jpg"))[:512, :512]
    tiles = (tile for _ in range(59 * 30))
    tifffile.imwrite(
        folder / "huge.tif", tiles, shape=(15_000, 30_000, 3), dtype="u1", tile=(512, 512), compression="zstd"
    )
    imported = process(*FOVEATE, "import", folder, store := folder / "store.zarr")
    blurred = process(*FOVEATE, "run", "blur", store, "--sigma", 8, "--cluster", "local", "--workers", 2)
    across_shards = foveate.open(store)["image_blur"][0, 4000:4200, 8100:8300].values
    expected = ndimage.gaussian_filter(tile.astype(float), 8, mode="wrap", axes=(0, 1))
    np.testing.assert_allclose(
        across_shards, np.roll(expected, (-4000, -8100), (0, 1))[:200, :200], atol=1e-3
    )
    yield Figure(
        "blur 30,000x15,000 RGB, a worker's peak",
        blurred.worker_bytes / GIGABYTE,
        "GB",
        duration(blurred.seconds),
        at_most=1,
    )
    yield Figure(
        "importing it, peak apart from mapped files",
        imported.private_bytes / GIGABYTE,
        "GB",
        duration(imported.seconds),
    )
    shutil.rmtree(folder)
