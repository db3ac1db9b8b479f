"""Finding a checkerboard's inner corners."""

import cv2
import numpy as np

from foveate.chunks.variables import Array
from foveate.ops.filters.levels import as_bytes

# A larger image is searched at this many pixels first.
_PIXELS = 2_500_000


def board_points(columns: int, rows: int) -> Array:
    """Row by row, in squares."""
    y, x = np.divmod(np.arange(rows * columns), columns)
    return np.column_stack([x, y, 0 * x]).astype(float)


def find_board(image: Array, columns: int, rows: int) -> Array | tuple[int, int] | None:
    """The corners in the order of `board_points`; or the size of another board; or None.

    A part of a larger board would pass for the one sought, so the search first takes all that it can.
    """
    grey = cv2.cvtColor(as_bytes(image), cv2.COLOR_RGB2GRAY)
    scale = min(1, (_PIXELS / grey.size) ** 0.5)
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else grey
    if min(small.shape) < 4 * max(columns, rows):
        return None
    flags, other = cv2.CALIB_CB_EXHAUSTIVE | cv2.CALIB_CB_ACCURACY, None
    found, corners, cells = cv2.findChessboardCornersSBWithMeta(small, (3, 3), flags | cv2.CALIB_CB_LARGER)
    if found and sorted(cells.shape) != sorted((rows, columns)):
        other, found = (max(cells.shape), min(cells.shape)), False
        if cells.size > rows * columns:
            return other
    elif found and cells.shape != (rows, columns):
        corners = corners.reshape(columns, rows, 2).swapaxes(0, 1)
    if not found:
        found, corners = cv2.findChessboardCornersSB(small, (columns, rows), flags=flags)
    if not (precise := found):
        found, corners = cv2.findChessboardCorners(small, (columns, rows))
    if not found:
        return other
    grid: Array = (corners.reshape(rows, columns, 2) + 0.5) / scale - 0.5
    if scale < 1 or not precise:
        reach = max(
            2, int(0.4 * min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1)))
        )
        until = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 50, 1e-3
        grid = cv2.cornerSubPix(
            grey, np.ascontiguousarray(grid.reshape(-1, 1, 2), np.float32), (reach, reach), (-1, -1), until
        )
    return grid.reshape(-1, 2).astype(float) + 0.5
