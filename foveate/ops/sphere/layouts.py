"""The ways in which a cube's faces are laid out in one picture."""

from typing import Literal

import numpy as np

from foveate.chunks.variables import Array, size_text
from foveate.errors import FoveateError

Layout = Literal["column", "row", "cross", "c6x1", "c3x2"]

# The cell of the front, right, back, left, up and down face. The last two layouts are FFmpeg's.
_CELLS: dict[str, list[tuple[int, int]]] = {
    "column": [(at, 0) for at in range(6)],
    "row": [(0, at) for at in range(6)],
    "cross": [(1, 1), (1, 2), (1, 3), (1, 0), (0, 1), (2, 1)],
    "c6x1": [(0, 4), (0, 0), (0, 5), (0, 1), (0, 2), (0, 3)],
    "c3x2": [(1, 1), (0, 0), (1, 2), (0, 1), (0, 2), (1, 0)],
}


def cells(layout: str) -> Array:
    return np.array(_CELLS[layout])


def layout_shape(layout: str, size: int) -> tuple[int, int]:
    rows, columns = (size * (cells(layout).max(axis=0) + 1)).tolist()
    return rows, columns


def layout_of(shape: tuple[int, ...], layout: str | None) -> tuple[str, int]:
    """A picture's layout, which its proportions may show, and the size of its faces."""
    sizes = {name: shape[0] // layout_shape(name, 1)[0] for name in ([layout] if layout else _CELLS)}
    fitting = [name for name, size in sizes.items() if layout_shape(name, size) == shape[:2]]
    if not fitting:
        raise FoveateError(f"{size_text(shape)} is not six square faces in the layout {', '.join(sizes)}")
    if len(fitting) > 1:
        raise FoveateError(
            "the order of a row of faces is open: the layout row starts with the front, c6x1 with the right"
        )
    return fitting[0], sizes[fitting[0]]


def faces_of(picture: Array, layout: str, size: int) -> list[Array]:
    return [picture[top : top + size, left : left + size] for top, left in size * cells(layout)]
