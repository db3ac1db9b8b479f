"""Filling variables: the tasks that write whole shards, and the driver's record of what they wrote."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from foveate.chunks.digests import digest, region_sum, summed_digest
from foveate.chunks.regions import LARGE, SIDE, Region
from foveate.chunks.runner import Runner
from foveate.chunks.shards import Raster, ShardWriter, native_form
from foveate.chunks.source import Source
from foveate.chunks.variables import Array, Shape

# Given the store positions of some items, yields each one's values by variable. It must pickle.
Producer = Callable[[Array], Iterator[Mapping[str, Any]]]
# The same for one region of one item.
RegionProducer = Callable[[int, Region], Mapping[str, Array]]
# A variable, an item's position, its digest or its part of one, and its native form or its score.
Written = list[tuple[str, int, int, Any]]


@dataclass(frozen=True)
class _Task:
    """The items of one shard. With a region, only that shard of the many that a large item spans."""

    positions: Array
    region: Region | None = None

    def __len__(self) -> int:
        return 1 if self.region else len(self.positions)


@dataclass(frozen=True)
class Filling:
    """What workers need. `given` marks the items to produce; `carried` those to copy from `earlier`."""

    heights: Array
    widths: Array
    rasters: Mapping[str, Raster]
    given: Array
    produce: Producer
    produce_region: RegionProducer | None = None
    carried: Mapping[str, Array] = field(default_factory=dict)
    earlier: Source | None = None

    def shape(self, position: int) -> Shape:
        return int(self.heights[position]), int(self.widths[position])

    def run(
        self, runner: Runner, label: str, digests: Mapping[str, Array], notes: Mapping[str, Array]
    ) -> None:
        """Write the shards, and put each item's digest and native form or score into the columns."""
        sums: dict[tuple[str, int], int] = defaultdict(int)

        def receive(task: _Task, written: Written) -> None:
            for name, position, item_digest, note in written:
                if task.region:
                    sums[name, position] += item_digest
                    dtype, channels = note.split()
                    shape = self.shape(position) + (3,) * (channels == "rgb")
                    item_digest = summed_digest(sums[name, position], shape, dtype)
                digests[name][position], notes[name][position] = item_digest, note

        tasks = list(self._tasks())
        runner.map(_fill, self, tasks, receive, label=label, total=sum(map(len, tasks)))

    def _tasks(self) -> Iterator[_Task]:
        positions = np.flatnonzero(np.any([self.given, *self.carried.values()], axis=0))
        # Every array's count is a power of two, so the largest holds whole shards of them all.
        count = max((raster.chunks_in_a_shard[0] for raster in self.rasters.values()), default=16)
        for group in np.split(positions, np.flatnonzero(np.diff(positions // count)) + 1):
            shapes = [self.shape(position) for position in group]
            if not self.produce_region or max(height * width for height, width in shapes) <= LARGE:
                yield _Task(group)
                continue
            size = next(iter(self.rasters.values())).shard_shape
            for cell in sorted({cell for shape in set(shapes) for cell in Region.whole(shape).cells(size)}):
                yield _Task(group, Region.cell(*cell, size))

    def whole_items(self, positions: Array) -> Iterator[tuple[int, Region | None, Mapping[str, Any]]]:
        produced = self.produce(positions[self.given[positions]])
        getters = self.earlier.getters(positions[positions < len(self.earlier)]) if self.earlier else iter(())
        for position in positions.tolist():
            get = next(getters, None)
            kept = {name: get(name) for name, carried in self.carried.items() if get and carried[position]}
            yield position, None, next(produced) if self.given[position] else kept

    def regions(
        self, positions: Array, shard: Region
    ) -> Iterator[tuple[int, Region | None, Mapping[str, Any]]]:
        assert self.produce_region
        height, width = next(iter(self.rasters.values())).chunk_shape[:2]
        size = height * max(1, SIDE // height), width * max(1, SIDE // width)
        for position in positions.tolist():
            part = shard.overlap(Region.whole(self.shape(position)))
            for cell in part.cells(size):
                region = part.overlap(Region.cell(*cell, size))
                yield position, region, self.produce_region(position, region)


def _fill(filling: Filling, task: _Task) -> Written:
    shapes = {position: filling.shape(position) for position in task.positions.tolist()}
    # Whole items come in order, so their writers can let go of a large one's shards as they pass.
    writers = {
        name: ShardWriter(raster, None if task.region else shapes) for name, raster in filling.rasters.items()
    }
    pieces = (
        filling.regions(task.positions, task.region) if task.region else filling.whole_items(task.positions)
    )
    written: Written = []
    for position, region, values in pieces:
        for name, value in values.items():
            if name in writers:
                writers[name].add(position, value, region)
            note = native_form(value.dtype, value.ndim == 3) if name in writers else value
            hashed = region_sum(value, region.top, region.left) if region else digest(np.asarray(value))
            written.append((name, position, hashed, note))
    for writer in writers.values():
        writer.flush()
    return written
