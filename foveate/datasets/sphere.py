"""Panoramas with gaze in the layout of Salient360!, and cube maps with a file for each face."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from annotated_types import Interval

from foveate.chunks.variables import FACE_NAMES, Array, size_text
from foveate.datasets.files import IMAGE_SUFFIXES, MAP_SUFFIXES, find_files, subfolder
from foveate.datasets.gaze.table import on_sphere
from foveate.datasets.images import Decoded, Entry, Header, read_header, read_pixels
from foveate.datasets.listing import Listing
from foveate.datasets.maps import GreyMap
from foveate.datasets.tables import Table
from foveate.errors import FoveateError

_CREDIT = "Salient360!: Rai, Gutiérrez and Le Callet 2017"
_COLUMNS = {"x": ("longitude", "lon"), "y": ("latitude", "lat"), "rank": ("idx", "index")}
_SPELLINGS = ("f|pz|posz", "r|px|posx", "b|nz|negz", "l|nx|negx", "u|top|py|posy", "d|bottom|ny|negy")


@dataclass(frozen=True)
class _Resized(Decoded):
    entry: Entry
    height: int

    def header(self) -> Header:
        header = read_header(self.entry)
        if header.width != 2 * header.height:
            raise FoveateError(
                f"{self.path}: is {size_text(header[:2])}, and a panorama is twice as wide as it is high"
            )
        return header._replace(height=self.height, width=2 * self.height, alpha=False)

    def read(self) -> Array:
        pixels, _ = read_pixels(self.entry)
        how = cv2.INTER_AREA if len(pixels) > self.height else cv2.INTER_LINEAR
        return cv2.resize(pixels, (2 * self.height, self.height), interpolation=how)


def _numbered(folder: Path | None, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """`P7_4000x2000.jpg`, `HEsalmap_7_2048x1024_32b.bin` and `HEscanpath_7.txt` are all of item 7."""
    found: dict[str, Path] = {}
    for suffix in suffixes if folder else ():
        assert folder
        own: dict[str, Path] = {}
        if any(path.suffix.lower() == suffix for path in folder.iterdir()):
            for name, path in find_files(folder, [suffix]).items():
                key = number[1] if (number := re.match(r"\D*0*(\d+)(?:_|$)", name)) else name
                if own.setdefault(key, path) != path:
                    raise FoveateError(f"{path}: names the same item as {own[key]}")
        found = own | found
    return found


def _first(root: Path, *paths: str) -> Path | None:
    for path in paths:
        folder: Path | None = root
        for name in path.split("/"):
            folder = folder and subfolder(folder, name)
        if folder:
            return folder
    return None


def list_salient360(
    source: Path,
    *,
    height: Annotated[int, Interval(ge=2, le=16384)] | None = None,
    eye: Literal["left", "right", "head"] = "left",
) -> Listing:
    """Panoramas with their maps and scanpaths.

    Parameters
    ----------
    height
        Resize the panoramas and their maps to this. By default to the maps' own, where scores are defined.
    eye
        Whose scanpaths to take, or head for the movements of the head alone.
    """
    root = nested.parent if (nested := _first(source, "Images/Stimuli")) else source
    if not (images := _numbered(_first(root, "Stimuli", "images"), IMAGE_SUFFIXES)):
        raise FoveateError(f"{source}: the Salient360! layout has panoramas in Stimuli/ or images/")
    part, side = ("H", "") if eye == "head" else ("HE", f"/{eye[0]}")
    maps = _numbered(_first(root, f"{part}/SalMaps", "SalMaps", "maps"), (".bin", *MAP_SUFFIXES))
    scanpaths = _numbered(
        _first(root, f"{part}/Scanpaths{side}", f"Scanpaths{side}", f"{part}/Scanpaths", "Scanpaths"),
        (".txt", ".csv"),
    )
    for name in sorted((maps.keys() | scanpaths.keys()) - images.keys()):
        raise FoveateError(f"{(scanpaths | maps)[name]}: has no panorama to go with it")
    heights = {name: height or read_header(maps.get(name, path)).height for name, path in images.items()}
    parts = list(_fixations(scanpaths, heights))
    return Listing(
        {name: _Resized(path, path, heights[name]) for name, path in images.items()},
        fixations={key: np.concatenate([each[key] for each in parts]) for key in parts[0]} if parts else None,
        credit=_CREDIT,
        layers={
            "density": {name: _Resized(path, GreyMap(path), heights[name]) for name, path in maps.items()}
        }
        if maps
        else {},
    )


def _fixations(files: Mapping[str, Path], heights: Mapping[str, int]) -> Iterator[dict[str, Array]]:
    """A file has no observers' names. The index starts again for each."""
    for item, name in enumerate(heights):
        for table in Table.read(files[name], _COLUMNS, tuple(_COLUMNS), {}) if name in files else ():
            numbers = table.numbers(tuple(_COLUMNS), None)
            x, y = on_sphere(table, numbers)
            starts = np.diff(numbers["rank"], prepend=np.inf) <= 0
            observer, rows = np.cumsum(starts), np.arange(len(table))
            yield {
                "item": np.full(len(table), item),
                "x": x * 2 * heights[name],
                "y": y * heights[name],
                "observer": observer.astype(str).astype(object),
                "rank": (rows - np.maximum.accumulate(rows * starts) + 1).astype(np.int32),
            }


@dataclass(frozen=True)
class _Cube(Decoded):
    faces: tuple[Path, ...]

    def header(self) -> Header:
        first, *_ = headers = list(map(read_header, self.faces))
        for path, header in zip(self.faces, headers, strict=True):
            if header[:4] != first[:4] or header.height != header.width:
                raise FoveateError(
                    f"{path}: is {size_text(header[:2])}; faces must be square, and of one size and type"
                )
        return first._replace(height=6 * first.height, alpha=False)

    def read(self) -> Array:
        return np.concatenate([read_pixels(path)[0] for path in self.faces])


def list_cubemaps(source: Path) -> Listing:
    """Six files such as `NAME_front.png` or `NAME/px.png` become one column of faces."""
    cubes: dict[str, dict[str, Path]] = defaultdict(dict)
    for name, path in find_files(source, MAP_SUFFIXES).items():
        for face, others in zip(FACE_NAMES, _SPELLINGS, strict=True):
            if found := re.fullmatch(rf"(?:(.*)[-_./ ])?(?:{face}|{others})", name, re.IGNORECASE):
                if cubes[found[1] or source.resolve().name].setdefault(face, path) != path:
                    raise FoveateError(f"{path}: is a second {face} face of its cube")
                break
        else:
            raise FoveateError(f"{path}: its name must end in one of {', '.join(FACE_NAMES)}, or px to nz")
    for name, faces in cubes.items():
        if missing := [face for face in FACE_NAMES if face not in faces]:
            raise FoveateError(f"{source}: the cube {name!r} lacks its {missing[0]} face")
    return Listing(
        {
            name: _Cube(faces["front"], tuple(map(faces.__getitem__, FACE_NAMES)))
            for name, faces in cubes.items()
        }
    )
