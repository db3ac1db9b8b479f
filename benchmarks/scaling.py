"""The cost of each interface, and how it grows with the data."""

import shutil
from collections.abc import Iterator

import numpy as np
import pandas as pd
from PIL import Image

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
    timed,
)
from foveate import ops
from foveate.chunks.location import Location


def start_up(space: Workspace) -> Iterator[Figure]:
    yield Figure("foveate --help", timed(lambda: process(*FOVEATE, "--help")), "s", at_most=0.5)
    cache = space.fresh()
    demos = [
        process("env", f"NUMBA_CACHE_DIR={cache}", *FOVEATE, "demo", "--out", space.fresh()) for _ in range(2)
    ]
    yield Figure(
        "foveate demo, first run",
        demos[0].seconds,
        "s",
        f"{duration(demos[1].seconds)} once compiled",
        at_most=60,
    )


def interfaces(space: Workspace) -> Iterator[Figure]:
    """Itti's model and NSS on all of OSIE, with one thread."""
    rows = pd.read_csv(space.fixations).groupby("item")
    items = [
        (np.asarray(Image.open(space.stimuli / f"{name}.jpg")), g["x"].values, g["y"].values)
        for name, g in rows
    ]
    file = space.fresh() / "sweep.toml"
    file.write_text('steps = [{op = "itti"}, {op = "nss"}]')

    def lazily() -> None:
        foveate.apply(foveate.apply(foveate.open(space.store), ops.itti), ops.nss)["nss"].compute(
            scheduler="sync"
        )

    forms = {
        "NumPy, images in memory": lambda: [ops.nss(ops.itti(image), x, y) for image, x, y in items],
        "lazy xarray": lazily,
        "command": lambda: process(
            *FOVEATE, "score", "nss", space.store, "--saliency", "itti", "--workers", 1
        ),
        "sweep with cluster and report": lambda: process(
            *FOVEATE, "sweep", file, "--store", space.store, "--out", space.fresh(), "--workers", 1
        ),
    }
    for name, work in forms.items():
        yield Figure(f"itti and nss on 700 images, {name}", timed(work, 1), "s")


def ten_times(space: Workspace) -> Iterator[Figure]:
    """OSIE against ten copies of it, each with its fixations moved a little, on two workers."""
    runs = [_whole_path(space, copies) for copies in (1, 10)]
    for name, small in runs[0].items():
        large = runs[1][name]
        detail = f"{duration(large.seconds)} against {duration(small.seconds)}"
        yield Figure(f"{name}, 7,000 images / 700", large.seconds / small.seconds, "x", detail, at_most=11)
    plain = [_plain_write(space, copies) for copies in (1, 10)]
    detail = f"{duration(plain[1])} against {duration(plain[0])}"
    yield Figure(
        "writing as many bytes as those imports, with no other work", plain[1] / plain[0], "x", detail
    )
    peak = max(run.worker_bytes or run.driver_bytes for run in runs[1].values())
    yield Figure("largest worker at 7,000 images", peak / GIGABYTE, "GB", at_most=1)


def _plain_write(space: Workspace, copies: int) -> float:
    """An import waits for the disk, which may be slower for ten times the bytes."""
    folder, shards = space.fresh(), [path for path in (space.store / "image/c").rglob("*") if path.is_file()]
    data = shards[0].read_bytes()
    seconds = once(lambda: [Location.of(folder / str(n)).write(data) for n in range(copies * len(shards))])
    shutil.rmtree(folder)
    return seconds


def _whole_path(space: Workspace, copies: int) -> dict[str, Finished]:
    folder, rng, rows = space.fresh(), np.random.default_rng(0), pd.read_csv(space.fixations)
    tables = []
    for copy in range(copies):
        for name, source in (("images", space.stimuli), ("maps", space.maps)):
            (folder / name).mkdir(exist_ok=True)
            (folder / name / str(copy)).symlink_to(source.absolute())
        moved = {axis: rows[axis] + rng.normal(0, 3, len(rows)) for axis in "xy"}
        tables.append(rows.assign(item=f"{copy}/" + rows["item"].astype(str), **moved))
    pd.concat(tables).to_csv(folder / "fixations.csv", index=False)
    store, sweep = folder / "store.zarr", ROOT / "examples" / "osie.toml"
    lines = {
        "import": ("import", folder / "images", store),
        "add maps": ("add", store, "saliency", folder / "maps"),
        "add fixations": ("add", store, "fixations", folder / "fixations.csv"),
        "score": ("score", "saliency", store),
        "the example sweep": ("sweep", sweep, "--store", store, "--out", folder / "out"),
    }
    finished = {name: process(*FOVEATE, *line, "--workers", 2) for name, line in lines.items()}
    shutil.rmtree(folder)
    return finished
