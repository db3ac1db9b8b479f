"""Data and helpers that tests share."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import foveate

SIZES = [(40, 60), (60, 40), (40, 60), (33, 47), (40, 60), (21, 64), (40, 60)]


@dataclass(eq=False)
class Sample:
    folder: Path
    store: Path
    images: dict
    maps: dict
    fixations: pd.DataFrame

    def points(self, name):
        rows = self.fixations[self.fixations["item"] == name]
        return rows["x"].to_numpy(), rows["y"].to_numpy()


def save_images(folder, arrays, suffix=".png"):
    for name, pixels in arrays.items():
        path = folder / f"{name}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, pixels) if suffix == ".npy" else Image.fromarray(pixels).save(path)
    return folder


def make_store(folder, sizes=SIZES, store=None):
    rng = np.random.default_rng(0)
    images, maps, rows = {}, {}, []
    for number, size in enumerate(sizes):
        name = f"im{number}"
        images[name] = rng.integers(0, 256, (*size, 3), np.uint8)
        maps[name] = rng.random(size, np.float32)
        points = (rng.random((6, 2)) * size).round(2).clip(max=np.subtract(size, 0.01))
        rows += [(name, f"p{at % 2}", x, y) for at, (y, x) in enumerate(points)]
    fixations = pd.DataFrame(rows, columns=["item", "observer", "x", "y"])
    store = store or folder / "store.zarr"
    foveate.import_dataset(save_images(folder / "images", images), store, overwrite=True)
    fixations.to_csv(folder / "fixations.csv", index=False)
    foveate.add_maps(store, "saliency", save_images(folder / "maps", maps, ".npy"))
    foveate.add_fixations(store, folder / "fixations.csv")
    return Sample(folder, store, images, maps, fixations)


def unpadded(dataset, variable, name):
    item = dataset.sel(item=name)
    values = item[variable].to_numpy()
    return values[: int(item["height"]), : int(item["width"])] if values.ndim else values


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def start(*arguments, **options):
    """The command as a process of its own."""
    line = [sys.executable, "-m", "foveate", *map(str, arguments)]
    return subprocess.Popen(line, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


SLOW = """
import os, time
from pathlib import Path
import foveate

@foveate.operator(output=[foveate.Variable("level", "score"), foveate.Variable("job", "score")])
def slow(saliency, *, gain: float = 1.0):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    while saliency.shape == (21, 64) and Path(__file__).with_name("hold").exists():
        time.sleep(0.05)
    if saliency.shape == (60, 40) and "FAIL" in os.environ:
        raise ValueError("<b>no</b>")
    return {"level": gain * saliency.mean(), "job": float(os.environ.get("SLURM_JOB_ID", 0))}
"""


def slow_sweep(sample, out=None):
    """A sweep's command line. It takes $PAUSE seconds a result, and stalls on im5 while `hold` exists."""
    (sample.folder / "slow.py").write_text(SLOW)
    steps = 'steps = [{op = "slow", gain = [1, 2]}]'
    (sample.folder / "slow.toml").write_text(f'title = "<i>Slow</i>"\noperators = "slow.py"\n{steps}')
    return (
        "sweep",
        sample.folder / "slow.toml",
        "--store",
        sample.store,
        "--out",
        out or sample.folder / "out",
    )


def assert_slow_results(sample, out=None):
    table = pd.read_csv(f"{out or sample.folder / 'out'}/results.csv")
    expected = [gain * plane.mean() for plane in sample.maps.values() for gain in (1, 2)]
    np.testing.assert_allclose(table["level"], expected, rtol=1e-12)
    return table


def line_with(process, start):
    """Read a process's output up to the line that starts so, and return the rest of that line."""
    read = []
    for line in process.stdout:
        if line.startswith(start):
            return line.removeprefix(start).strip()
        read.append(line)
    raise AssertionError("".join(read))


def listeners(*processes):
    """The addresses that these processes and their children listen on."""
    family = [member for process in processes for member in (process, *process.children(recursive=True))]
    return [
        socket.laddr for member in family for socket in member.net_connections() if socket.status == "LISTEN"
    ]
