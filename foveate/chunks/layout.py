"""How items of mixed sizes are cut into chunks, shards and blocks."""

from dataclasses import dataclass

import numpy as np

from foveate.chunks.regions import SIDE
from foveate.chunks.shards import Raster
from foveate.chunks.variables import Array, Shape

_SHARD_PIXELS = 2**24
_MOST_ITEMS_IN_A_SHARD = 1024
_SMALLEST_TILE = 64
_MOST_TILES_ALONG_A_SHARD = 8
# Enough shards that a small data set still spreads over the workers.
_FEWEST_SHARDS = 16


@dataclass(frozen=True)
class Layout:
    """An inner chunk is one `tile` of one item; a shard is `tiles` of them for each of `items` items."""

    canvas: Shape
    tile: Shape
    tiles: Shape
    items: int

    @classmethod
    def choose(cls, heights: Array, widths: Array) -> "Layout":
        canvas = int(heights.max()), int(widths.max())
        areas = heights.astype(np.int64) * widths
        tile = canvas
        if canvas[0] * canvas[1] > min(_SHARD_PIXELS, 4 * np.median(areas)):
            # Size the tile for the usual item. A large one takes many, and tiles of padding are not stored.
            usual = (int(np.quantile(sides, 0.75, method="lower")) for sides in (heights, widths))
            rows, columns = (max(side, _SMALLEST_TILE) if side <= SIDE else SIDE // 2 for side in usual)
            tile = min(rows, canvas[0]), min(columns, canvas[1])
        along = int(np.clip(np.sqrt(_SHARD_PIXELS / (tile[0] * tile[1])), 1, _MOST_TILES_ALONG_A_SHARD))
        tiles = min(along, -(-canvas[0] // tile[0])), min(along, -(-canvas[1] // tile[1]))
        return cls(canvas, tile, tiles, _items_in_a_shard(areas))

    @property
    def shard_shape(self) -> Shape:
        return self.tile[0] * self.tiles[0], self.tile[1] * self.tiles[1]

    def is_like(self, raster: Raster) -> bool:
        """Whether an array that was laid out for fewer items is still good enough to grow as it is."""
        ours = np.array([self.items, np.prod(self.tile), np.prod(self.shard_shape)])
        theirs = raster.chunks_in_a_shard[0], np.prod(raster.chunk_shape[:2]), np.prod(raster.shard_shape)
        return bool(np.all(np.abs(np.log2(ours / theirs)) <= 2))


def _items_in_a_shard(areas: Array) -> int:
    """A task holds a whole shard, so the heaviest one bounds a worker's memory."""
    count = _MOST_ITEMS_IN_A_SHARD
    while count > 1:
        starts = np.arange(0, len(areas), count)
        # The largest item of a shard has to be held whatever the count.
        heaviest = (np.add.reduceat(areas, starts) - np.maximum.reduceat(areas, starts)).max()
        small_enough = count * np.median(areas) <= _SHARD_PIXELS and heaviest <= 2 * _SHARD_PIXELS
        if small_enough and (count <= 4 or len(starts) >= _FEWEST_SHARDS):
            break
        count //= 2
    return count


def padded_blocks(heights: Array, widths: Array, first: int, stop: int) -> list[range]:
    """Cut a run of items so that no block is large when padded to its own tallest and widest item."""
    blocks, start, tallest, widest = [], first, 0, 0
    for item, height, width in zip(
        range(first, stop), heights[first:stop].tolist(), widths[first:stop].tolist(), strict=True
    ):
        tallest, widest = max(tallest, height), max(widest, width)
        if item > start and (item + 1 - start) * tallest * widest > _SHARD_PIXELS:
            blocks.append(range(start, item))
            start, tallest, widest = item, height, width
    return [*blocks, range(start, stop)] if stop > start else blocks


def spatial_chunks(sides: Array, canvas: int, large: bool) -> tuple[int, ...]:
    """Chunks along y or x: one that covers the usual item, then doubling ones that only large items reach.

    >>> spatial_chunks(np.array([100, 100, 100, 1000]), 1000, large=False)
    (100, 100, 200, 600)
    >>> spatial_chunks(np.array([5000]), 5000, large=True)
    (2048, 2048, 904)
    """
    edges = [0, int(np.quantile(sides, 0.75, method="lower"))] if len(sides) else [0, canvas]
    while 4 * edges[-1] <= canvas:
        edges.append(2 * edges[-1])
    if 2 * edges[-1] >= canvas:
        edges.pop()
    if large:
        edges = [*(edge for edge in edges if edge < SIDE), *range(SIDE, canvas, SIDE)]
    return tuple(np.diff([*edges, canvas]).tolist())
