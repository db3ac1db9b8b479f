"""Middlebury's stereo sets: those of 2005 and 2006 with seven views, and those of 2014 with two."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Gt

from foveate.chunks.cameras import pinhole
from foveate.chunks.variables import Array
from foveate.datasets.depth import CodedMap, Coding
from foveate.datasets.files import MAP_SUFFIXES, find_files
from foveate.datasets.images import read_header
from foveate.datasets.listing import Listing
from foveate.datasets.views.rig import Rig, number_in
from foveate.errors import FoveateError, located
from foveate.text import read_text

_CREDIT = "Middlebury stereo data: Scharstein, Pal and Hirschmüller 2007; Scharstein and others 2014"
# Of 2005 and 2006 at full size, in pixels and in metres from view 1 to view 5.
_FOCAL, _BASELINE, _WIDTHS = 3740, 0.16, (1240, 1400)
# The full downloads have a folder for each lighting and exposure. These are the usual ones.
_FILE = re.compile(r"(?:(.*?)/)??(?:illum1/exp1/)?(view|im|disp)(\d)(?:gt)?", re.IGNORECASE)
_OTHER_LIGHT = re.compile(r"(^|/)(illum\d|ambient)(/|$)", re.IGNORECASE)


@dataclass(frozen=True)
class _Triangulated:
    """Depth as the focal length times the baseline, over the disparity plus the cameras' offset."""

    disparity: Coding
    product: float
    offset: float

    def decode(self, values: Array) -> Array:
        shift = self.disparity.decode(values) + self.offset
        return self.product / np.where(shift > 0, shift, np.nan)


def list_middlebury(source: Path, *, scale: Annotated[float, Gt(0)] | None = None) -> Listing:
    """A Middlebury stereo scene's folder, or a folder of those.

    Parameters
    ----------
    scale
        Pixels for each step of the disparity's values.
    """
    scenes: dict[str, dict[tuple[str, int], Path]] = defaultdict(dict)
    for name, path in find_files(source, MAP_SUFFIXES).items():
        if (found := _FILE.fullmatch(name)) and not _OTHER_LIGHT.search(found[1] or ""):
            scenes[found[1] or ""]["disp" if found[2].lower() == "disp" else "view", int(found[3])] = path
    if not scenes:
        raise FoveateError(f"{source}: holds no scene with files such as view1.png or im0.png")
    if (
        len({("disp", 0) in files or set(files) <= {("view", 0), ("view", 1)} for files in scenes.values()})
        > 1
    ):
        raise FoveateError(f"{source}: mixes scenes of two views with scenes of seven; import them apart")
    rig = Rig()
    for scene, files in scenes.items():
        _add_scene(rig, scene or source.resolve().name, source / scene, files, scale)
    return rig.listing(_CREDIT)


def _add_scene(
    rig: Rig, name: str, folder: Path, files: dict[tuple[str, int], Path], scale: float | None
) -> None:
    first = next(iter(files.values()))
    height, width = read_header(first)[:2]
    shrunk = next((times for times in (1, 2, 3) if _WIDTHS[0] - 3 <= times * width <= _WIDTHS[1]), None)
    geometry = _calibrated(folder / "calib.txt", width) if (folder / "calib.txt").exists() else None
    if not geometry and shrunk and (folder / "dmin.txt").exists():
        with located(folder / "dmin.txt"):
            offset = _numbers(read_text(folder / "dmin.txt"), 1, "it")[0] / shrunk
        intrinsics = np.array(
            [[_FOCAL / shrunk, 0, (width - 1) / 2], [0, _FOCAL / shrunk, (height - 1) / 2], [0, 0, 1]]
        )
        geometry = intrinsics, _BASELINE, offset, (1, 5)
    for (kind, view), path in files.items():
        if kind == "view":
            rig.layers[f"view{view}"][name] = path
            if geometry:
                rig.cameras[f"view{view}_camera"][name] = _camera(view, *geometry)
            continue
        # The smaller sizes keep the full size's values.
        coding = Coding(
            "disparity", scale or (None if path.suffix.lower() == ".pfm" or not shrunk else 1 / shrunk)
        )
        rig.layers[f"view{view}_disparity"][name] = CodedMap(path, coding)
        if geometry:
            intrinsics, baseline, offset, _ = geometry
            rig.layers[f"view{view}_depth"][name] = CodedMap(
                path, _Triangulated(coding, float(intrinsics[0, 0] * baseline), offset)
            )


def _camera(view: int, intrinsics: Array, baseline: float, offset: float, ends: tuple[int, int]) -> Array:
    share = (view - ends[0]) / (ends[1] - ends[0])
    return pinhole(intrinsics + share * offset * np.eye(3, k=2), translation=(-share * baseline, 0, 0))


def _calibrated(path: Path, width: int) -> tuple[Array, float, float, tuple[int, int]]:
    pairs = (line.partition("=") for line in read_text(path).splitlines())
    settings = {key.strip().lower(): value for key, _, value in pairs}
    with located(path):
        intrinsics = np.reshape(_numbers(settings.get("cam0", ""), 9, "cam0"), (3, 3))
        (baseline,), (offset,) = (_numbers(settings.get(key, ""), 1, key) for key in ("baseline", "doffs"))
        if "width" in settings and _numbers(settings["width"], 1, "width") != [width]:
            raise FoveateError(f"is for images {settings['width'].strip()} wide, and these are {width}")
        pinhole(intrinsics)
    return intrinsics, baseline / 1000, offset, (0, 1)


def _numbers(text: str, count: int, what: str) -> list[float]:
    words = re.sub(r"[\[\];]|,\s", " ", text).split()
    if (
        len(numbers := [number for number in map(number_in, words) if number is not None]) != count
        or len(words) != count
    ):
        raise FoveateError(f"{what} must hold {count} number{'s' * (count > 1)}, not {text.strip()[:60]!r}")
    return numbers
