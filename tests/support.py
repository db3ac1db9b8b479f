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


@dataclass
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
