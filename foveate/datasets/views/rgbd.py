"""Pairs of colour and depth files, in sibling folders or side by side."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from foveate.chunks.cameras import pinhole
from foveate.datasets.depth import CodedMap, Coding
from foveate.datasets.files import MAP_SUFFIXES, find_files
from foveate.datasets.folder import splits_by_folder
from foveate.datasets.listing import Listing
from foveate.datasets.options import option_numbers
from foveate.errors import FoveateError

_DEPTH = re.compile(r"(?<![a-z])(sync_)?depths?(?![a-z])", re.IGNORECASE)
_COLOUR = re.compile(r"(?<![a-z])(rgb|colou?rs?|images?|img)(?![a-z])", re.IGNORECASE)
_SECONDS = re.compile(r"\d{9,}\.\d+")
# Two sensors that run freely make a pair within this many seconds.
_TOGETHER = 0.02


def list_rgbd(
    source: Path, *, scale: float | None = None, offset: float = 0.0, intrinsics: str | None = None
) -> Listing:
    """Colour and depth files, paired by paths that differ in words such as `rgb`, or by timestamps.

    Parameters
    ----------
    scale
        Metres for each step of the depth's values.
    offset
        Metres to add after the scale.
    intrinsics
        FX,FY,CX,CY in pixels.
    """
    images: dict[str, Path] = {}
    depths: dict[str, Path] = {}
    for name, path in find_files(source, MAP_SUFFIXES).items():
        parts = (_COLOUR.sub("", _DEPTH.sub("", part)).strip("_-. ") for part in name.split("/"))
        key = "/".join(filter(None, parts)) or source.resolve().name
        if (other := (depths if _DEPTH.search(name) else images).setdefault(key, path)) != path:
            raise FoveateError(f"{path}: names the same item as {other}; rename or remove one")
    if not images or not depths:
        raise FoveateError(f"{source}: needs colour files, and depth files with that word in their path")
    if all(_SECONDS.fullmatch(name.rpartition("/")[2]) for name in (*images, *depths)):
        depths = _by_time(images, depths)
    for name in sorted(depths.keys() - images.keys()):
        raise FoveateError(f"{depths[name]}: has no colour file to go with it")
    coding = Coding("depth", scale, offset)
    layers = {"depth": {name: CodedMap(path, coding) for name, path in depths.items()}}
    cameras = {}
    if intrinsics:
        across, down, x, y = option_numbers(intrinsics, 4, "--intrinsics", "FX,FY,CX,CY")
        cameras["camera"] = dict.fromkeys(
            images, pinhole(np.array([[across, 0, x], [0, down, y], [0, 0, 1]]))
        )
    return Listing(images, splits_by_folder(images), layers=layers, cameras=cameras)


def _by_time(images: dict[str, Path], depths: dict[str, Path]) -> dict[str, Path]:
    """For each image, the depth of its own folder that is nearest in time, if one is near enough."""
    timed = defaultdict(list)
    for name, path in depths.items():
        timed[name.rpartition("/")[0]].append((float(name.rpartition("/")[2]), path))
    times = {folder: np.sort([time for time, _ in files]) for folder, files in timed.items()}
    paths, paired = {folder: dict(files) for folder, files in timed.items()}, {}
    for name in images:
        folder, _, stamp = name.rpartition("/")
        known = times.get(folder, np.empty(0))
        after = int(np.searchsorted(known, time := float(stamp)))
        nearest = min(
            known[max(after - 1, 0) : after + 1], key=lambda other: abs(other - time), default=np.inf
        )
        if abs(nearest - time) <= _TOGETHER:
            paired[name] = paths[folder][nearest]
    return paired
