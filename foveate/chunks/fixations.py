"""Fixations as flat columns sorted by item."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from xxhash import xxh3_64_intdigest

from foveate.chunks.digests import column_bytes
from foveate.chunks.variables import Array, Shape

COLUMNS = ("x", "y", "observer", "condition", "rank", "duration")


def on_image(x: Array, y: Array, height: int | Array, width: int | Array) -> Array:
    """Which fixations fall on a pixel.

    >>> on_image(np.array([-1, 0, 3.9, 4, np.nan]), np.zeros(5), 1, 4).tolist()
    [False, True, True, False, False]
    """
    return (x >= 0) & (x < width) & (y >= 0) & (y < height)


@dataclass(frozen=True, eq=False)
class Fixations:
    """Item `i` owns the rows from `starts[i]` up to `stops[i]`."""

    columns: Mapping[str, Array]
    starts: Array
    stops: Array

    @classmethod
    def of_items(cls, items: Array, owner: Array, columns: Mapping[str, Array]) -> "Fixations":
        """The rows whose `owner` is among `items`."""
        if np.any(owner[1:] < owner[:-1]):
            order = np.argsort(owner, kind="stable")
            owner, columns = owner[order], {name: column[order] for name, column in columns.items()}
        return cls(columns, np.searchsorted(owner, items, "left"), np.searchsorted(owner, items, "right"))

    @property
    def counts(self) -> Array:
        return self.stops - self.starts

    def get(self, column: str, item: int) -> Array:
        return self.columns[column][self.starts[item] : self.stops[item]]

    def gather(self, column: str) -> Array:
        """The column for all items, one after the other."""
        firsts = np.cumsum(self.counts) - self.counts
        return self.columns[column][
            np.repeat(self.starts - firsts, self.counts) + np.arange(self.counts.sum())
        ]

    def digests(self, column: str) -> Array:
        encoded = (column_bytes(self.get(column, item)) for item in range(len(self.starts)))
        return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(self.starts))


class Pool:
    """All items' fixations, as the negatives that shuffled scores need."""

    def __init__(self, fixations: Fixations, heights: Array, widths: Array) -> None:
        self._fixations = fixations
        self._x, self._y = fixations.gather("x"), fixations.gather("y")
        self._heights = np.repeat(heights, fixations.counts).astype(np.float64)
        self._widths = np.repeat(widths, fixations.counts).astype(np.float64)
        # Counting once per image size keeps the time per item flat as the data set grows.
        self._counts = lru_cache(maxsize=4)(self._count)

    @property
    def digest(self) -> int:
        return xxh3_64_intdigest(np.stack([self._x, self._y, self._heights, self._widths]).data)

    def _count(self, height: int, width: int) -> Array:
        # The ratio comes first: it is exactly 1 between equal sizes, so no fixation slips a pixel.
        columns = np.minimum((self._x * (width / self._widths)).astype(np.intp), width - 1)
        rows = np.minimum((self._y * (height / self._heights)).astype(np.intp), height - 1)
        counts = np.zeros(height * width, np.uint32)
        np.add.at(counts, rows * width + columns, np.uint32(1))
        return counts.reshape(height, width)

    def without(self, item: int, shape: Shape) -> Array:
        """The count at each pixel of the other items' fixations, rescaled to this item's size."""
        counts = self._counts(*shape).copy()
        own = tuple(self._fixations.get(axis, item).astype(np.intp) for axis in "yx")
        np.subtract.at(counts, own, np.uint32(1))
        return counts
