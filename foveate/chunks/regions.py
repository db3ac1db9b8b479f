"""Rectangles of an item, for those too large to hold whole."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from foveate.chunks.variables import Shape

# Past this many pixels, an item is read and filtered a region at a time.
LARGE = 2**24
SIDE = 2048


class Region(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "Region":
        return cls(0, 0, shape[0], shape[1])

    @classmethod
    def cell(cls, row: int, column: int, size: Shape) -> "Region":
        return cls(row * size[0], column * size[1], (row + 1) * size[0], (column + 1) * size[1])

    @property
    def shape(self) -> Shape:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    def overlap(self, other: "Region") -> "Region":
        return Region(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def grown(self, halo: int, shape: Shape) -> "Region":
        """With a margin all round, as far as an item of this shape goes."""
        around = Region(self.top - halo, self.left - halo, self.bottom + halo, self.right + halo)
        return around.overlap(Region.whole(shape))

    def inside(self, outer: "Region") -> tuple[slice, slice]:
        """This region as an index into an array that holds `outer`."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return rows, slice(self.left - outer.left, self.right - outer.left)

    def cells(self, size: Shape) -> Iterator[tuple[int, int]]:
        """The row and column of each cell that it touches, on a grid from the item's corner.

        >>> list(Region(3, 0, 5, 4).cells((4, 4)))
        [(0, 0), (1, 0)]
        """
        rows = range(self.top // size[0], -(-self.bottom // size[0]))
        return product(() if self.is_empty else rows, range(self.left // size[1], -(-self.right // size[1])))
