"""Dask arrays over items of mixed sizes, whose padding is never computed or held."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise, product
from typing import Any, NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from foveate.chunks.layout import padded_blocks, spatial_chunks
from foveate.chunks.regions import LARGE, Region
from foveate.chunks.variables import Array, Shape, Variable


class Piece(NamedTuple):
    """One task's share: whole items, or a region of a large one. The task gives a list of each variable."""

    key: tuple[Any, ...]
    items: range
    region: Region | None


@dataclass(frozen=True)
class Blocking:
    """Items cut into blocks, none of which crosses an edge. With `by_region`, large items are cut too."""

    layer: str
    heights: Array
    widths: Array
    canvas: Shape
    edges: Sequence[int]
    by_region: bool

    @cached_property
    def blocks(self) -> list[range]:
        runs = pairwise(self.edges)
        return [
            block for first, stop in runs for block in padded_blocks(self.heights, self.widths, first, stop)
        ]

    @cached_property
    def _sides(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        large = self.canvas[0] * self.canvas[1] > LARGE
        return spatial_chunks(self.heights, self.canvas[0], large), spatial_chunks(
            self.widths, self.canvas[1], large
        )

    @cached_property
    def _cells(self) -> dict[tuple[int, int], Region]:
        down, across = (enumerate(pairwise(np.cumsum((0, *sizes)).tolist())) for sizes in self._sides)
        return {
            (y, x): Region(top, left, bottom, right)
            for (y, (top, bottom)), (x, (left, right)) in product(down, across)
        }

    def resized(self, heights: Array, widths: Array, canvas: Shape) -> "Blocking":
        """The same blocks, for results of other sizes."""
        other = replace(self, heights=heights, widths=widths, canvas=canvas)
        vars(other)["blocks"] = self.blocks
        return other

    def reach(self, items: range) -> Region:
        return Region.whole(
            [int(sides[items.start : items.stop].max()) for sides in (self.heights, self.widths)]
        )

    def _is_cut(self, reach: Region) -> bool:
        return self.by_region and reach.bottom * reach.right > LARGE

    def pieces(self) -> Iterator[Piece]:
        for number, items in enumerate(self.blocks):
            if not self._is_cut(reach := self.reach(items)):
                yield Piece((self.layer, number), items, None)
                continue
            for index, cell in self._cells.items():
                if not (region := cell.overlap(reach)).is_empty:
                    yield Piece((self.layer, number, *index), items, region)

    def array(self, tasks: HighLevelGraph, variable: Variable) -> da.Array:
        """One variable of the pieces' results, padded to the canvas."""
        name, dtype = f"{variable.name}-{uuid4().hex}", variable.dtype if variable.is_raster else "float64"
        channel = variable.channels
        chunks = (tuple(map(len, self.blocks)), *(self._sides if variable.is_raster else ()), *zip(channel))
        if not self.blocks:
            return da.zeros([sum(sizes) for sizes in chunks], dtype=dtype)
        graph: dict[Any, Any] = {}
        for number, items in enumerate(self.blocks):
            if not variable.is_raster:
                graph[name, number] = Task(
                    (name, number), _scores, TaskRef((self.layer, number)), variable.name
                )
                continue
            reach = self.reach(items)
            for index, cell in self._cells.items():
                key, shape = (name, number, *index, *[0] * len(channel)), (len(items), *cell.shape, *channel)
                if cell.overlap(reach).is_empty:
                    graph[key] = Task(key, np.broadcast_to, np.zeros((), dtype), shape)
                    continue
                piece, held = ((number, *index), cell) if self._is_cut(reach) else ((number,), reach)
                cut = partial(_cut, name=variable.name, part=cell.inside(held), shape=shape, dtype=dtype)
                graph[key] = Task(key, cut, TaskRef((self.layer, *piece)))
        whole = HighLevelGraph({**tasks.layers, name: graph}, {**tasks.dependencies, name: {self.layer}})
        return da.Array(whole, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _scores(results: Mapping[str, list[float]], name: str) -> Array:
    return np.array(results[name], np.float64)


def _cut(
    results: Mapping[str, list[Array | None]],
    name: str,
    part: tuple[slice, slice],
    shape: tuple[int, ...],
    dtype: str,
) -> Array:
    chunk = np.zeros(shape, dtype)
    for target, pixels in zip(chunk, results[name], strict=True):
        if pixels is None and shape[3:] == (2,) and chunk.dtype.kind == "f":
            target[...] = np.nan  # zeros would be a flow
        elif pixels is not None:
            pixels = pixels[part]
            target[: pixels.shape[0], : pixels.shape[1]] = (
                pixels[..., None] if pixels.ndim < target.ndim else pixels
            )
    return chunk


class Slicer:
    """Makes tasks for parts of an array, each of which needs only the chunks that it overlaps."""

    def __init__(self, array: da.Array) -> None:
        self._array = array
        self._starts = [np.cumsum((0, *sizes)) for sizes in array.chunks[:3]]

    def task(self, items: range, region: Region) -> Task:
        """The items must lie in one chunk."""
        ((chunk, rows),) = self._along(0, items.start, items.stop)
        if self._array.ndim == 1:
            return Task(None, _join, List(List(TaskRef((self._array.name, chunk)))), [[(rows,)]])
        down, across = self._along(1, region.top, region.bottom), self._along(2, region.left, region.right)
        channel = (0,) * (self._array.ndim - 3)
        chunks = (
            List(*(TaskRef((self._array.name, chunk, y, x, *channel)) for x, _ in across)) for y, _ in down
        )
        return Task(None, _join, List(*chunks), [[(rows, y, x) for _, x in across] for _, y in down])

    def _along(self, axis: int, start: int, stop: int) -> list[tuple[int, slice]]:
        starts = self._starts[axis]
        touched = range(
            int(np.searchsorted(starts, start, "right")) - 1,
            min(len(starts) - 1, int(np.searchsorted(starts, stop))),
        )
        return [(at, slice(max(0, start - int(starts[at])), stop - int(starts[at]))) for at in touched]


def _join(chunks: list[list[Array]], parts: list[list[tuple[slice, ...]]]) -> Array:
    cut = [
        [chunk[part] for chunk, part in zip(*line, strict=True)] for line in zip(chunks, parts, strict=True)
    ]
    if len(cut) == len(cut[0]) == 1:
        return cut[0][0]
    return np.concatenate([np.concatenate(line, axis=2) for line in cut], axis=1)
