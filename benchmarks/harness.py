"""Timing, memory, the peers' environment, and the data that benchmarks share."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image

import foveate
from foveate import ops

ROOT = Path(__file__).parents[1]
GIGABYTE = 10**9
FOVEATE = (sys.executable, "-m", "foveate")


class Figure(NamedTuple):
    """A measured value, with the bound that it must meet, if any."""

    job: str
    value: float
    unit: str
    detail: str = ""
    at_least: float = float("-inf")
    at_most: float = float("inf")

    @property
    def holds(self) -> bool:
        return self.at_least <= self.value <= self.at_most


def speedup(job: str, peer: float, ours: float, at_least: float = float("-inf")) -> Figure:
    return Figure(job, peer / ours, "x", f"{duration(ours)} against {duration(peer)}", at_least)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def once(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def timed(work: Callable[[], object], repeats: int = 3) -> float:
    """The median time, after one run to warm up."""
    work()
    return statistics.median(once(work) for _ in range(repeats))


class Finished(NamedTuple):
    seconds: float
    output: str
    driver_bytes: int
    worker_bytes: int
    private_bytes: int


def process(*line: object, watch: Callable[[], object] = lambda: None) -> Finished:
    """Run a command to its end, sampling its memory and its children's ten times a second."""
    peaks = [0, 0, 0]
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        running = psutil.Popen(list(map(str, line)), stdout=subprocess.PIPE, stderr=errors, text=True)
        while True:
            with suppress(subprocess.TimeoutExpired):
                output, _ = running.communicate(timeout=0.1)
                break
            watch()
            with suppress(psutil.Error):
                memory = running.memory_info()
                peaks[0], peaks[2] = max(peaks[0], memory.rss), max(peaks[2], memory.rss - memory.shared)
                peaks[1] = max([peaks[1], *(child.memory_info().rss for child in running.children())])
        seconds = time.perf_counter() - started
        if running.returncode:
            errors.seek(0)
            raise RuntimeError(f"{line} failed:\n{errors.read()}")
    return Finished(seconds, output, *peaks)


def peer(script: str) -> tuple[Path, Path]:
    """The command for a script of `peers/`. Their environment is made on first use."""
    environment, scripts = ROOT / ".venv-peers", ROOT / "benchmarks" / "peers"
    python = environment / "bin" / "python"
    if not (environment / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", scripts / "requirements.txt"], check=True)
        (environment / "ready").touch()
    return python, scripts / script


@dataclass
class Workspace:
    """A scratch folder with OSIE in it, made as the benchmarks ask for it."""

    data: Path
    folder: Path

    @property
    def stimuli(self) -> Path:
        return self.data / "osie" / "stimuli"

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @cached_property
    def maps(self) -> Path:
        """Itti's maps as 8-bit PNG, the form in which models' results are usually shared."""
        folder = self.fresh()
        for path in self.stimuli.iterdir():
            saliency = ops.itti(np.asarray(Image.open(path)))
            Image.fromarray(np.rint(saliency / saliency.max() * 255).astype(np.uint8)).save(
                folder / f"{path.stem}.png"
            )
        return folder

    @cached_property
    def store(self) -> Path:
        store = self.folder / "osie.zarr"
        foveate.import_dataset(self.data / "osie", store, format="osie")
        foveate.add_maps(store, "saliency", self.maps)
        return store

    @cached_property
    def fixations(self) -> Path:
        foveate.export(self.store, "fixations", self.folder)
        return self.folder / "fixations.csv"

    @cached_property
    def middlebury(self) -> Path:
        foveate.import_dataset(
            self.data / "middlebury-multiview", store := self.fresh() / "s", format="middlebury"
        )
        return store

    @cached_property
    def scenes(self) -> list[dict[str, np.ndarray]]:
        """Middlebury's views and disparities, unpadded."""
        dataset = foveate.open(self.middlebury).compute()
        return [
            {
                name: array[at, :height, :width].to_numpy().copy()
                for name, array in dataset.items()
                if "y" in array.dims
            }
            for at, (height, width) in enumerate(
                zip(dataset["height"].values, dataset["width"].values, strict=True)
            )
        ]
