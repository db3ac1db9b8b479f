"""Files of regions and boundaries: label images, and the MATLAB files of the BSDS benchmark."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image

from foveate.chunks.stacks import MAX_LAYERS, layer_name
from foveate.chunks.variables import Array
from foveate.datasets.images import Decoded, Entry, Header, read_header, read_pixels
from foveate.datasets.matlab import cells, field, read_variables
from foveate.datasets.names import ItemNames
from foveate.errors import FoveateError, located

# Each variable's entries, by the item's position.
Layers = dict[str, dict[int, Entry]]

STACKS = ("labels", "segmentations", "truths")


@dataclass(frozen=True)
class LabelImage(Decoded):
    """Grey values and palette indices are labels as they are. A colour is the label 0xRRGGBB."""

    def header(self) -> Header:
        header = read_header(self.path)
        return Header(*header[:2], "int32" if header.colour else header.dtype, colour=False, alpha=False)

    def read(self) -> Array:
        if self.path.suffix.lower().startswith((".jp", ".jf")):
            raise FoveateError(f"{self.path}: JPEG blurs labels into new ones; save them as PNG")
        pixels, _ = read_pixels(self.path)
        if pixels.ndim == 2:
            return pixels
        if self.path.suffix.lower() != ".npy":
            with Image.open(self.path) as image:
                if image.mode == "P" and not image.getexif():
                    return np.asarray(image).astype(np.int32)
        if pixels.dtype != np.uint8 or pixels.shape[2] != 3:
            raise FoveateError(f"{self.path}: labels must be one channel, or RGB of 8 bits")
        return (
            pixels[..., 0].astype(np.int32)
            if not np.ptp(pixels, axis=2).any()
            else pixels @ np.array([65536, 256, 1], np.int32)
        )


@lru_cache(maxsize=16)
def _planes(path: Path, stamp: tuple[int, int]) -> dict[str, list[Array]]:
    """What a benchmark file holds, under the store's names."""
    with located(path):
        found = read_variables(path, ("groundTruth", "ucm2", "segs"))
        if "ucm2" in found:
            double = np.asarray(found["ucm2"])
            if (
                double.ndim != 2
                or double.dtype.kind not in "biuf"
                or not all(side % 2 and side > 1 for side in double.shape)
            ):
                raise FoveateError(f"ucm2 must be twice an image's size plus 1, not of shape {double.shape}")
            double = double.astype(np.float32)
            cracks = np.dstack([double[1::2, 2::2], double[2::2, 1::2]])
            cracks[:, -1, 0] = cracks[-1, :, 1] = 0
            return {"boundary": [double[2::2, 2::2]], "hierarchy": [cracks]}
        (content,) = found.values()
        single = isinstance(content, np.ndarray) and content.dtype.kind != "O"
        layers = [content] if single else content if isinstance(content, list) else cells(content)
        parts = {"truths": "Boundaries", "segmentations": "Segmentation"} if "segs" not in found else {}
        planes = {
            name: [np.asarray(field(person, part)) for person in layers] for name, part in parts.items()
        }
        planes = planes or {"labels": list(map(np.asarray, layers))}
        if not layers or any(
            each.ndim != 2 or each.dtype.kind not in "biuf" for own in planes.values() for each in own
        ):
            raise FoveateError("must hold one or more matrices of numbers, each of an image's size")
        return planes


def planes_of(path: Path) -> dict[str, list[Array]]:
    return _planes(path, (path.stat().st_mtime_ns, path.stat().st_size))


@dataclass(frozen=True)
class MatPlane(Decoded):
    shares_file: ClassVar[bool] = True

    part: str
    number: int
    known: Header

    def header(self) -> Header:
        return self.known

    def read(self) -> Array:
        return planes_of(self.path)[self.part][self.number]


def _entries(path: Path, variable: str) -> Iterator[tuple[str, Entry]]:
    """Each plane of a file, with its variable. The one asked for renames the file's own, or their first."""
    if path.suffix.lower() != ".mat":
        yield variable, LabelImage(path)
        return
    parts = planes_of(path)
    for at, (part, planes) in enumerate(parts.items()):
        name = part if variable in parts else variable if at == 0 else f"{variable}_{part}"
        for number, plane in enumerate(planes):
            header = Header(len(plane), plane.shape[1], plane.dtype.name, False, False, plane.ndim == 3)
            yield name, MatPlane(path, part, number, header)


def label_layers(variable: str, files: Mapping[str, Path], items: ItemNames) -> Layers:
    """Several files or matrices for one item make a stack.

    Such files are named `ITEM_1` or `ITEM/anything`.
    """
    found: dict[str, dict[int, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for name, path in files.items():
        with located(path):
            position = items.position(name, re.sub(r"[-_. ]\d+$", "", name), name.rpartition("/")[0])
        for part, entry in _entries(path, variable):
            found[part][position].append(entry)
            if len(found[part][position]) > (MAX_LAYERS if "hierarchy" not in part else 1):
                raise FoveateError(f"{path}: is one layer of {part} too many for its item")
    layers: Layers = defaultdict(dict)
    for part, own in found.items():
        stacked = part in STACKS[1:] or max(map(len, own.values())) > 1
        for position, entries in sorted(own.items()):
            for number, entry in enumerate(entries, 1):
                layers[layer_name(part, number) if stacked else part][position] = entry
    return layers
