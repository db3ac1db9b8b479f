"""All-or-nothing changes to a store. Workers write whole shards; the driver writes the rest."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from foveate.chunks.digests import digest, matches
from foveate.chunks.filling import Filling, Producer, RegionProducer
from foveate.chunks.fixations import COLUMNS, on_image
from foveate.chunks.group import Transaction, transaction
from foveate.chunks.layout import Layout
from foveate.chunks.location import Address, Location
from foveate.chunks.runner import Runner
from foveate.chunks.shards import Raster, native_form
from foveate.chunks.source import Source
from foveate.chunks.store import Store
from foveate.chunks.variables import DIMS, FACTS, Array, Variable, blanks, check_name, size_text
from foveate.errors import FoveateError

_COORDINATES = ("item_index", "height", "width", "split", "clip", "frame_number", "file_stamp", *FACTS)


@dataclass(frozen=True)
class Output:
    """A variable to write. Kind `image` gets a channel dimension."""

    variable: Variable
    attributes: Mapping[str, Any] = field(default_factory=dict)


class Writer:
    """One change to a store. `creating` and `updating` make one.

    With `append`, the store's values stay, except where new ones are given; `earlier` is then that store.
    """

    def __init__(
        self, changes: Transaction, overwrite: bool, store: Store | None = None, append: bool = False
    ) -> None:
        self.changes = changes
        self.overwrite = overwrite
        self.earlier = store if append else None
        self.heights = store.heights if store else np.zeros(0, np.int32)
        self.widths = store.widths if store else np.zeros(0, np.int32)

    def claim(self, name: str, shown: str | None = None) -> None:
        """Refuse a name that is taken, unless overwriting or appending was asked for."""
        location = self.changes.location
        for existing in self.changes.arrays:
            if existing != name and existing.lower() == name.lower():
                raise FoveateError(f"{location}: {name!r} differs from {existing!r} only in letter case")
        if self.overwrite or (self.earlier and name in self.earlier):
            return
        # Another tool's array may be there without being listed at the root.
        if name in self.changes.arrays or (location / name / "zarr.json").exists():
            raise FoveateError(f"{location}: already has {shown or repr(name)}; --overwrite replaces it")

    def vacate(self, name: str, store: Store, keep: Collection[str] = ()) -> None:
        """Make way for a map or a stack.

        Of an earlier one of that name, only what is written again may stay.
        """
        earlier = [each for each in store.stacks.get(name, [name]) if each in store.variables]
        if self.earlier and earlier and (name in earlier) != (name in keep):
            raise FoveateError(f"{store.location}: {name!r} cannot be both one map and a stack of several")
        for each in () if self.earlier else earlier:
            self.claim(each, repr(name))
            if each not in keep:
                self.changes.remove(each, f"{each}_digest", f"{each}_native")

    def refuse_change(self, what: str) -> None:
        if not self.overwrite:
            raise FoveateError(f"{what} differs from what the store has; --append --overwrite replaces it")

    def add_items(self, names: Sequence[str], heights: Array, widths: Array) -> None:
        """Put new items after any others. They have no values yet."""
        self.heights = np.concatenate([self.heights, heights]).astype(np.int32)
        self.widths = np.concatenate([self.widths, widths]).astype(np.int32)
        count, canvas = len(self.heights), (int(self.heights.max()), int(self.widths.max()))
        columns = {"item": np.array([*(self.earlier.names if self.earlier else ()), *names], object)}
        columns |= {
            "item_index": np.arange(count, dtype=np.int64),
            "height": self.heights,
            "width": self.widths,
        }
        for name, metadata in list(self.changes.arrays.items()):
            dims = metadata["dimension_names"]
            if dims[:3] == ["item", "y", "x"]:
                self.changes.resize(name, (count, *canvas, *metadata["shape"][3:]))
            elif dims[0] == "item" and name not in columns:
                self.changes.write(name, self.kept(name), dims, **metadata["attributes"])
        for name, column in columns.items():
            self.changes.write(name, column, ["item"])

    def kept(self, name: str, dtype: Any = None) -> Array:
        """A copy of a column with a value for every item: the earlier one if appending, or else a blank."""
        earlier = self.earlier.column(name) if self.earlier and name in self.earlier else np.zeros(0, dtype)
        return np.concatenate(
            [earlier, blanks((len(self.heights) - len(earlier), *earlier.shape[1:]), earlier.dtype)]
        )

    def write_splits(self, splits: Array) -> None:
        self.claim("split", "splits")
        earlier = self.kept("split", object)
        for position in np.flatnonzero((earlier != "") & (splits != "") & (earlier != splits))[:1]:
            self.refuse_change(f"the split of {self._name(position)}")
        self.changes.write("split", np.where(splits != "", splits, earlier), ["item"])

    def write_clips(self, clips: Mapping[int, str]) -> None:
        """Make items the frames of clips, by their positions, in this order."""
        names, numbers, counts = (
            self.kept("clip", object),
            self.kept("frame_number", np.int64),
            Counter[str](),
        )
        for position in (
            at for at in np.flatnonzero(np.isin(names, list({*clips.values()}))).tolist() if at not in clips
        ):
            raise FoveateError(
                f"{self._name(position)} of the clip {names[position]!r} is not in this source"
            )
        firsts: dict[str, int] = {}
        for position, clip in clips.items():
            names[position], numbers[position] = clip, counts[clip]
            counts[clip] += 1
            first = firsts.setdefault(clip, position)
            if len({(self.heights[at], self.widths[at]) for at in (first, position)}) > 1:
                sizes = [size_text((self.heights[at], self.widths[at])) for at in (position, first)]
                raise FoveateError(
                    f"the clip {clip!r}: frame {counts[clip]} is {sizes[0]}, and its first {sizes[1]}"
                )
        for clip in (clip for clip, count in counts.items() if count < 2):
            raise FoveateError(f"the clip {clip!r} has only one frame; motion needs two")
        self.changes.write("clip", names, ["item"])
        self.changes.write("frame_number", numbers, ["item"])

    def write_fact(self, name: str, values: Array) -> None:
        """Record a measure for the items where it is not NaN. Within a tenth, an earlier one stands."""
        earlier = self.kept(name, np.float64)
        differs = np.abs(earlier - values) > 0.1 * np.abs(values)
        for position in np.flatnonzero(differs)[:1]:
            self.refuse_change(f"the {name} of {self._name(position)}")
        self.changes.write(name, np.where(differs | np.isnan(earlier), values, earlier), ["item"])

    def write_cameras(self, name: str, cameras: Mapping[int, Array]) -> None:
        """Store projection matrices by the items' positions."""
        self.claim(name)
        digests = self.kept(f"{name}_digest", np.uint64)
        matrices = (
            self.kept(name)
            if self.earlier and name in self.earlier
            else np.full((len(digests), 3, 4), np.nan)
        )
        for position, camera in cameras.items():
            if digests[position] and not np.allclose(matrices[position], camera):
                self.refuse_change(f"the {name} of {self._name(position)}")
            matrices[position], digests[position] = camera, digest(camera)
        self.changes.write(name, matrices, DIMS["camera"])
        self.changes.write(f"{name}_digest", digests, ["item"])

    def write_fixations(self, item: Array, columns: Mapping[str, Array]) -> tuple[int, int]:
        """Store the fixations that fall on their images. Returns how many of these are kept and dropped."""
        self.claim("fixation_item", "fixations")
        kept = on_image(columns["x"], columns["y"], self.heights[item], self.widths[item])
        if not kept.any():
            raise FoveateError(f"none of the {len(item)} fixations falls on its image")
        rows, dropped = {"item": item.astype(np.int64), **columns}, int(np.sum(~kept))
        if self.earlier and "fixation_item" in self.earlier:
            from foveate.chunks.trials import merge_trials  # it needs pandas

            rows, total_dropped = merge_trials(self.earlier, rows, kept, self.refuse_change)
        else:
            rows, total_dropped = {name: column[kept] for name, column in rows.items()}, dropped
        order = np.argsort(rows["item"], kind="stable")
        self.changes.remove(*(f"fixation_{name}" for name in COLUMNS))
        for name, column in rows.items():
            attributes = {"dropped": total_dropped} if name == "item" else {}
            self.changes.write(f"fixation_{name}", column[order], ["fixation"], **attributes)
        return len(item) - dropped, dropped

    def write_variables(
        self,
        outputs: Sequence[Output],
        positions: Array,
        produce: Producer,
        runner: Runner,
        label: str,
        produce_region: RegionProducer | None = None,
    ) -> None:
        """Write values for the items at `positions`, which ascend."""
        for output in outputs:
            check_name(output.variable.name)
            self.claim(output.variable.name)
        names = [output.variable.name for output in outputs]
        grown = [name for name in names if self.earlier and name in self.earlier]
        if grown:
            positions = self._without_unchanged(names, positions, produce, runner)
        if not len(positions):
            return
        given = np.isin(np.arange(len(self.heights)), positions)
        digests = {
            name: np.where(given, np.uint64(0), self.kept(f"{name}_digest", np.uint64)) for name in names
        }
        notes = {output.variable.name: self._notes(output.variable) for output in outputs}
        rasters, starts = self._declare(
            [output for output in outputs if output.variable.is_raster], positions[0]
        )
        carried = {name: (digests[name] != 0) & (np.arange(len(given)) >= starts[name]) for name in grown}
        earlier = Source.of(self.earlier, np.arange(len(self.earlier)), grown) if self.earlier else None
        filling = Filling(
            self.heights, self.widths, rasters, given, produce, produce_region, carried, earlier
        )
        filling.run(runner, label, digests, notes)
        for output, name in zip(outputs, names, strict=True):
            self.changes.write(f"{name}_digest", digests[name], ["item"])
            self.changes.remove(f"{name}_native")
            if name not in rasters:
                self.changes.write(name, notes[name], ["item"], **output.attributes)
            elif set(notes[name][digests[name] != 0]) != {rasters[name].form}:
                self.changes.write(f"{name}_native", notes[name], ["item"])

    def _name(self, position: int) -> str:
        assert self.earlier
        return f"item {self.earlier.names[position]!r}"

    def _without_unchanged(
        self, names: Sequence[str], positions: Array, produce: Producer, runner: Runner
    ) -> Array:
        stored = np.stack([self.kept(f"{name}_digest", np.uint64) for name in names], axis=1)
        again, same = positions[stored[positions].any(axis=1)], np.zeros(stored.shape, bool)
        if len(again):
            batches = np.array_split(again, -(-len(again) // 32))
            runner.map(
                _compare,
                (produce, names, stored),
                batches,
                same.__setitem__,
                label="compare",
                total=len(again),
            )
        for position, at in np.argwhere(
            ~same & (stored != 0) & np.isin(np.arange(len(same)), again)[:, None]
        )[:1]:
            self.refuse_change(f"the {names[at]} of {self._name(position)}")
        return positions[~same[positions].all(axis=1)]

    def _notes(self, variable: Variable) -> Array:
        """Each item's native form, or its score, before any is written."""
        if not variable.is_raster:
            return blanks(len(self.heights), np.float64)
        natives = self.kept(f"{variable.name}_native", object)
        if self.earlier and variable.name in self.earlier:
            natives[natives == ""] = self.earlier.raster(variable.name).form
        return natives

    def _declare(self, outputs: Sequence[Output], first: int) -> tuple[dict[str, Raster], dict[str, int]]:
        """Each array, and the position from which its shards are written."""
        layout, rasters, in_place = Layout.choose(self.heights, self.widths), {}, []
        for output in outputs:
            variable, name = output.variable, output.variable.name
            if self.earlier and name in self.earlier:
                if not self.earlier.variables[name].is_raster:
                    raise FoveateError(f"{self.changes.location}: {name!r} is a score, not a map")
                old = self.earlier.raster(name)
                kind = self.earlier.variables[name].kind if old.colour else variable.kind
                if (self.earlier.variables[name].kind == "field") != (variable.kind == "field"):
                    raise FoveateError(f"{self.changes.location}: {name!r} cannot hold both vectors and maps")
                variable = replace(variable, kind=kind, dtype=np.result_type(old.dtype, variable.dtype).name)
                # New items join the last shard, which still serves the old metadata if we are interrupted.
                fits = old.form == native_form(variable.dtype, kind != "map") and layout.is_like(old)
                if fits and first >= len(self.earlier):
                    rasters[name] = Raster(old.location, self.changes.arrays[name])
                    old.remove_shards_past(self.earlier.heights, self.earlier.widths)
                    in_place.append(name)
                    continue
            rasters[name] = self._new_raster(variable, output.attributes, layout)
        count = max((raster.chunks_in_a_shard[0] for raster in rasters.values()), default=1)
        return rasters, {name: first // count * count if name in in_place else 0 for name in rasters}

    def _new_raster(self, variable: Variable, attributes: Mapping[str, Any], layout: Layout) -> Raster:
        channels = variable.channels
        metadata = self.changes.declare(
            variable.name,
            (len(self.heights), *layout.canvas, *channels),
            variable.dtype,
            DIMS[variable.kind],
            dict(attributes),
            chunks=(1, *layout.tile, *channels),
            shards=(layout.items, *layout.shard_shape, *channels),
        )
        return Raster(self.changes.location / variable.name, metadata)


def _compare(job: tuple[Producer, Sequence[str], Array], positions: Array) -> list[list[bool]]:
    produce, names, stored = job
    return [
        [
            matches(values[name], known) if name in values else not known
            for name, known in zip(names, row, strict=True)
        ]
        for values, row in zip(produce(positions), stored[positions].tolist(), strict=True)
    ]


def refuse_existing(location: Location, overwrite: bool) -> None:
    if not overwrite and (location / "zarr.json").exists():
        raise FoveateError(f"{location}: already exists; --append adds to it, and --overwrite replaces it")


@contextmanager
def creating(address: Address, overwrite: bool, **attributes: Any) -> Iterator[Writer]:
    """Start a store. One that is being replaced stays whole until the new one is complete."""
    location = Location.of(address)
    with transaction(location, "store") as changes:
        refuse_existing(location, overwrite)
        changes.clear()
        changes.attributes.update(attributes)
        yield Writer(changes, overwrite=True)
        _mark_coordinates(changes)


@contextmanager
def updating(store: Store, overwrite: bool, append: bool = False) -> Iterator[Writer]:
    with transaction(store.location, "store") as changes:
        if changes.before != store.group:
            raise FoveateError(f"{store.location}: another command changed it meanwhile; run this one again")
        yield Writer(changes, overwrite, store, append)
        _mark_coordinates(changes)


def _mark_coordinates(changes: Transaction) -> None:
    """xarray shows the arrays in this attribute as coordinates, so they follow any selection of items."""
    changes.attributes["coordinates"] = " ".join(
        name for name in changes.arrays if name in _COORDINATES or name.endswith(("_digest", "_native"))
    )
