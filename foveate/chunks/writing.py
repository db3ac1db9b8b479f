"""Writing items, variables and fixations into a store. Workers write whole shards; the driver the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from foveate.chunks.fixations import COLUMNS, on_image
from foveate.chunks.group import Transaction, transaction
from foveate.chunks.layout import Layout
from foveate.chunks.location import Address, Location
from foveate.chunks.runner import Runner
from foveate.chunks.shards import Raster, ShardWriter, digest, native_form
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, Variable, check_name
from foveate.errors import FoveateError

# Given the store positions of some items, yields each one's values by variable. It must pickle.
Producer = Callable[[Array], Iterator[Mapping[str, Any]]]


@dataclass(frozen=True)
class Output:
    """A variable to write. Kind `image` gets a channel dimension."""

    variable: Variable
    attributes: Mapping[str, Any] = field(default_factory=dict)


class Writer:
    """One all-or-nothing change to a store. `creating` and `updating` make one."""

    def __init__(self, changes: Transaction, heights: Array, widths: Array, overwrite: bool) -> None:
        self.changes = changes
        self.heights, self.widths = heights, widths
        self._overwrite = overwrite

    def claim(self, name: str, shown: str | None = None) -> None:
        """Refuse a name that is taken, unless overwriting was asked for."""
        location = self.changes.location
        for existing in self.changes.arrays:
            if existing != name and existing.lower() == name.lower():
                raise FoveateError(f"{location}: {name!r} differs from {existing!r} only in letter case")
        # Another tool's array may be there without being listed at the root.
        if not self._overwrite and (name in self.changes.arrays or (location / name / "zarr.json").exists()):
            raise FoveateError(f"{location}: already has {shown or repr(name)}; --overwrite replaces it")

    def write_splits(self, splits: Array) -> None:
        self.claim("split", "splits")
        self.changes.write("split", splits, ["item"])

    def write_fixations(
        self, item: Array, columns: Mapping[str, Array], **attributes: Any
    ) -> tuple[int, int]:
        """Store the fixations that fall on their images. Returns how many are kept and dropped."""
        self.claim("fixation_item", "fixations")
        kept = np.flatnonzero(on_image(columns["x"], columns["y"], self.heights[item], self.widths[item]))
        if not len(kept):
            raise FoveateError(f"none of the {len(item)} fixations falls on its image")
        kept = kept[np.argsort(item[kept], kind="stable")]
        dropped = len(item) - len(kept)
        self.changes.remove(*(f"fixation_{name}" for name in COLUMNS))
        self.changes.write(
            "fixation_item", item[kept].astype(np.int64), ["fixation"], dropped=dropped, **attributes
        )
        for name, column in columns.items():
            self.changes.write(f"fixation_{name}", column[kept], ["fixation"])
        return len(kept), dropped

    def write_variables(
        self, outputs: Sequence[Output], positions: Array, produce: Producer, runner: Runner, label: str
    ) -> None:
        """Write values for the items at `positions`, which ascend."""
        layout = Layout.choose(self.heights, self.widths)
        for output in outputs:
            check_name(output.variable.name)
            self.claim(output.variable.name)
        rasters = {
            item.variable.name: self._declare(item, layout) for item in outputs if item.variable.is_raster
        }
        count = len(self.heights)
        digests = {output.variable.name: np.zeros(count, np.uint64) for output in outputs}
        notes = {name: np.full(count, "" if name in rasters else np.nan, object) for name in digests}

        def receive(_: Array, written: Mapping[str, list[tuple[int, int, Any]]]) -> None:
            for name, rows in written.items():
                for position, item_digest, note in rows:
                    digests[name][position], notes[name][position] = item_digest, note

        by_shard = np.split(positions, np.flatnonzero(np.diff(positions // layout.items)) + 1)
        runner.map(_write_shard, (produce, rasters), by_shard, receive, label=label, total=len(positions))
        for output in outputs:
            name = output.variable.name
            self.changes.write(f"{name}_digest", digests[name], ["item"])
            self.changes.remove(f"{name}_native")
            if name not in rasters:
                self.changes.write(name, notes[name].astype(np.float64), ["item"], **output.attributes)
            elif set(notes[name]) - {"", native_form(rasters[name].dtype, rasters[name].colour)}:
                self.changes.write(f"{name}_native", notes[name], ["item"])

    def _declare(self, output: Output, layout: Layout) -> Raster:
        variable = output.variable
        channels = (3,) if variable.kind == "image" else ()
        metadata = self.changes.declare(
            variable.name,
            (len(self.heights), *layout.canvas, *channels),
            variable.dtype,
            ("item", "y", "x", "channel")[: 3 + len(channels)],
            dict(output.attributes),
            chunks=(1, *layout.tile, *channels),
            shards=(layout.items, *np.multiply(layout.tile, layout.tiles).tolist(), *channels),
        )
        return Raster(self.changes.location / variable.name, metadata)


def _write_shard(
    job: tuple[Producer, Mapping[str, Raster]], positions: Array
) -> dict[str, list[tuple[int, int, Any]]]:
    """Returns, by variable, each item's position, digest, and native form or score."""
    produce, rasters = job
    writers = {name: ShardWriter(raster) for name, raster in rasters.items()}
    written = defaultdict(list)
    for position, values in zip(positions.tolist(), produce(positions), strict=True):
        for name, value in values.items():
            if name in writers:
                writers[name].add(position, value)
            note = native_form(value.dtype, value.ndim == 3) if name in writers else value
            written[name].append((position, digest(np.asarray(value)), note))
    for writer in writers.values():
        writer.flush()
    return written


def refuse_existing(location: Location, overwrite: bool) -> None:
    if not overwrite and (location / "zarr.json").exists():
        raise FoveateError(f"{location}: already exists; --overwrite replaces it")


@contextmanager
def creating(
    address: Address, names: Sequence[str], heights: Array, widths: Array, overwrite: bool, **attributes: Any
) -> Iterator[Writer]:
    """Start a store. One that is being replaced stays whole until the new one is complete."""
    location = Location.of(address)
    with transaction(location, "store") as changes:
        refuse_existing(location, overwrite)
        changes.clear()
        changes.attributes.update(attributes)
        changes.write("item", np.array(names, object), ["item"])
        changes.write("item_index", np.arange(len(names), dtype=np.int64), ["item"])
        changes.write("height", heights.astype(np.int32), ["item"])
        changes.write("width", widths.astype(np.int32), ["item"])
        yield Writer(changes, heights, widths, overwrite=True)
        _mark_coordinates(changes)


@contextmanager
def updating(store: Store, overwrite: bool) -> Iterator[Writer]:
    with transaction(store.location, "store") as changes:
        if changes.before != store.group:
            raise FoveateError(f"{store.location}: another command changed it meanwhile; run this one again")
        yield Writer(changes, store.heights, store.widths, overwrite)
        _mark_coordinates(changes)


def _mark_coordinates(changes: Transaction) -> None:
    """xarray shows the arrays in this attribute as coordinates, so they follow any selection of items."""
    own = ("item_index", "height", "width", "split")
    changes.attributes["coordinates"] = " ".join(
        name for name in changes.arrays if name in own or name.endswith(("_digest", "_native"))
    )
