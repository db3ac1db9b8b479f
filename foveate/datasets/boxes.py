"""Boxes around faces, from a table or from EyeCrowd's `labels.mat`.

They are stored as a stack of maps with a number for each box, so that they follow any projection. Boxes that
overlap go to different layers.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foveate.chunks.stacks import MAX_LAYERS, layer_name
from foveate.chunks.variables import Array, Shape
from foveate.datasets.images import Decoded, Header
from foveate.datasets.labels import Layers
from foveate.datasets.matlab import cells, field, read_mat
from foveate.datasets.names import ItemNames
from foveate.datasets.tables import ITEM_COLUMNS, Table
from foveate.errors import FoveateError, located

_SIDES = {"left": ("left", "x"), "top": ("top", "y"), "width": ("width", "w"), "height": ("height", "h")}


@dataclass(frozen=True)
class _Painted(Decoded):
    """Each box is its number, and the pixels from its left and top up to its right and bottom."""

    shape: Shape
    boxes: tuple[tuple[int, ...], ...]

    def header(self) -> Header:
        return Header(*self.shape, "int32", colour=False, alpha=False)

    def read(self) -> Array:
        plane = np.zeros(self.shape, np.int32)
        for number, left, top, right, bottom in self.boxes:
            plane[top:bottom, left:right] = number
        return plane


def _from_table(path: Path, items: ItemNames) -> Mapping[int, list[Array]]:
    boxes = defaultdict(list)
    for table in Table.read(path, {"item": ITEM_COLUMNS, **_SIDES}, ("item", *_SIDES), {}):
        numbers = table.numbers(list(_SIDES), None)
        for role, values in numbers.items():
            if (bad := ~np.isfinite(values) | ((values <= 0) & (role in ("width", "height")))).any():
                raise table.error(
                    role, int(bad.argmax()), "must be a number" + " above 0" * (role in ("width", "height"))
                )
        if max(numbers["width"].max(), numbers["height"].max()) <= 1:
            raise FoveateError(f"{table.place}: its boxes must be in pixels, not in shares of the image")
        for item, box in zip(
            table.positions("item", items).tolist(), np.column_stack(list(numbers.values())), strict=True
        ):
            boxes[item].append(box)
    return boxes


def _from_eyecrowd(path: Path, names: list[str]) -> Mapping[int, list[Array]]:
    """Only frontal faces, as the detector is for those. The file lists all of the data set's images."""
    items, boxes = ItemNames(names, skip_unknown=True), {}
    with located(path):
        for entry in cells(read_mat(path, "labels")):
            faces = [face for face in cells(field(entry, "faces")) if field(face, "isFrontalFace")]
            # MATLAB's first pixel starts at 0.5.
            own = [np.subtract([field(face, side) for side in _SIDES], [0.5, 0.5, 0, 0]) for face in faces]
            boxes[items.position(str(field(entry, "img")))] = own
        if not boxes.keys() - {-1}:
            raise FoveateError("names none of the store's items")
    return {item: own for item, own in boxes.items() if item >= 0}


def box_layers(variable: str, path: Path, names: list[str], heights: Array, widths: Array) -> Layers:
    """An item that a table does not name has no faces."""
    boxes = (
        _from_eyecrowd(path, names)
        if path.suffix.lower() == ".mat"
        else {at: [] for at in range(len(names))} | dict(_from_table(path, ItemNames(names)))
    )
    layers: Layers = defaultdict(dict)
    for item in sorted(boxes):
        shape, packed = (int(heights[item]), int(widths[item])), [list[tuple[int, ...]]()]
        for number, box in enumerate(boxes[item], 1):
            left, top, right, bottom = (
                np.rint([*box[:2], *(box[:2] + box[2:])]).clip(0, shape[::-1] * 2).astype(int).tolist()
            )
            if left == right or top == bottom:
                raise FoveateError(f"{path}: box {number} of {names[item]!r} covers no pixel of its image")
            free = (
                own
                for own in packed
                if not any(a < right and left < c and b < bottom and top < d for _, a, b, c, d in own)
            )
            if (layer := next(free, None)) is None:
                packed.append(layer := [])
            layer.append((number, left, top, right, bottom))
            if len(packed) > MAX_LAYERS:
                raise FoveateError(f"{path}: more than {MAX_LAYERS} boxes of {names[item]!r} overlap")
        for number, layer in enumerate(packed, 1):
            layers[layer_name(variable, number)][item] = _Painted(path, shape, tuple(layer))
    return layers
