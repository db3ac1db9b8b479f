"""The selected items of a data set, in a form that travels to workers."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from foveate.chunks.clips import NEXT
from foveate.chunks.digests import checksum, matches
from foveate.chunks.fixations import COLUMNS, Fixations, Pool
from foveate.chunks.group import damaged
from foveate.chunks.regions import Region
from foveate.chunks.shards import Raster, ShardReader, restore
from foveate.chunks.stacks import stacks_in
from foveate.chunks.store import Store
from foveate.chunks.variables import FACTS, KNOWN, Array, Shape, Variable
from foveate.errors import FoveateError

Getter = Callable[[str], Any]


def derived_variables(has: Callable[[str], bool]) -> dict[str, Variable]:
    """What operators can read besides images, maps and scores, given which arrays exist."""
    names = ["shape", *(name for name in COLUMNS if has(f"fixation_{name}")), *filter(has, FACTS)]
    return {name: KNOWN[name] for name in ([*names, "others"] if "x" in names else names)}


def readable_variables(store: Store) -> dict[str, Variable]:
    return with_roles(
        store.variables | next_frames(store.variables, "clip" in store), store.roles
    ) | derived_variables(store.__contains__)


def next_frames(variables: Mapping[str, Variable], has_clips: bool) -> dict[str, Variable]:
    return (
        {NEXT: replace(variables["image"], name=NEXT)}
        if has_clips and "image" in variables and NEXT not in variables
        else {}
    )


def with_roles(variables: Mapping[str, Variable], roles: Mapping[str, str]) -> dict[str, Variable]:
    """Add the stacks, and the roles: other names for variables. One that has the name itself goes first."""
    roles = {"frame": roles.get("image", "image"), **roles}
    stacks = {name: Variable(name, "stack") for name in stacks_in(variables)}
    return {role: variables[name] for role, name in roles.items() if name in variables} | {
        **variables,
        **stacks,
    }


def fixation_columns(variables: Collection[str]) -> list[str]:
    """The columns that reading these variables takes."""
    return [name for name in COLUMNS if name in variables or (name in ("x", "y") and "others" in variables)]


@dataclass(eq=False)
class Source:
    """Items are numbered from 0 within the selection; `positions` gives their places in the store."""

    positions: Array
    heights: Array
    widths: Array
    fixations: Fixations | None = None
    rasters: Mapping[str, Raster] = field(default_factory=dict)
    columns: Mapping[str, Array] = field(default_factory=dict)
    stacks: Mapping[str, list[str]] = field(default_factory=dict)
    later: "Source | None" = None  # the items' next frames

    @classmethod
    def of(cls, store: Store, positions: Array, variables: Collection[str]) -> "Source":
        stacks = {name: layers for name, layers in store.stacks.items() if name in variables}
        names = sorted({*variables}.union(*stacks.values()))
        stored = {name: store.variables[name] for name in names if name in store.variables}
        rasters = {name: store.raster(name) for name, variable in stored.items() if variable.is_raster}
        per_item = [f"{name}{suffix}" for name in stored for suffix in ("", "_digest", "_native")]
        per_item += [name for name in FACTS if name in variables]
        columns = {
            name: store.column(name)[positions] for name in per_item if name in store and name not in rasters
        }
        for name in sorted({*variables} - stored.keys()):
            if (digests := store.digests(name)) is not None:
                columns[f"{name}_digest"] = digests[positions]
        fixations = None
        if wanted := fixation_columns(variables):
            rows = {name: store.column(f"fixation_{name}") for name in wanted}
            fixations = Fixations.of_items(positions, store.column("fixation_item"), rows)
        paired = NEXT in variables and NEXT not in stored and "clip" in store
        later = cls.of(store, np.maximum(store.following[positions], 0), ["image"]) if paired else None
        return cls(
            positions,
            store.heights[positions],
            store.widths[positions],
            fixations,
            rasters,
            columns,
            stacks,
            later,
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pool"}

    def shape(self, item: int) -> Shape:
        return int(self.heights[item]), int(self.widths[item])

    def has(self, name: str, item: int) -> bool:
        if name in self.stacks:
            return any(self.has(layer, item) for layer in self.stacks[name])
        digests = self.columns.get(f"{name}_digest")
        return digests is None or bool(digests[item])

    @cached_property
    def _pool(self) -> Pool:
        assert self.fixations
        return Pool(self.fixations, self.heights, self.widths)

    def getters(
        self, items: Array, given: Callable[[str, int], Any] | None = None, region: Region | None = None
    ) -> Iterator[Getter]:
        """For each item, a function from a variable's name to its unpadded value, or to a region of that.

        `given` supplies images, maps and scores that are already in memory, in place of the store.
        """
        readers = {name: ShardReader(raster, self.positions[items]) for name, raster in self.rasters.items()}

        def get(item: int, name: str) -> Any:
            if name == "shape":
                return self.shape(item)
            if name == "others":
                return self._pool.without(item, self.shape(item))
            if self.fixations and name in COLUMNS:
                return self.fixations.get(name, item)
            if name in FACTS:
                return self.columns[name][item]
            digests = self.columns.get(f"{name}_digest")
            if not self.has(name, item):
                raise FoveateError(f"this item has no {name!r}")
            if name == NEXT and self.later:
                return next(self.later.getters(np.array([item]), region=region))("image")
            if name in self.stacks:
                return np.stack([get(item, layer) for layer in self.stacks[name] if self.has(layer, item)])
            if name not in readers:
                return (
                    self._given(name, item, given(name, item))
                    if given and name not in self.columns
                    else self.columns[name][item]
                )
            wanted = region or Region.whole(self.shape(item))
            pixels = self._restored(name, item, readers[name].read(int(self.positions[item]), wanted))
            # Results are filed under the digest, so pixels changed behind our back must not pass.
            if digests is not None and not region and not matches(pixels, int(digests[item])):
                raise damaged(self.rasters[name].location)
            return pixels

        return (partial(get, item) for item in items.tolist())

    def _restored(self, name: str, item: int, value: Any) -> Any:
        natives = self.columns.get(f"{name}_native")
        return value if natives is None else restore(value, natives[item])

    def _given(self, name: str, item: int, value: Any) -> Any:
        """The user may have changed the array, so it is narrowed only if nothing is lost."""
        with np.errstate(invalid="ignore"):
            narrow = self._restored(name, item, value)
        return narrow if narrow is value or np.all(np.atleast_3d(narrow) == np.atleast_3d(value)) else value

    def digests(self, name: str) -> Array:
        """For each item, a number that changes whenever its value of the variable does."""
        shapes = self.heights.astype(np.uint64) << np.uint64(32) | self.widths.astype(np.uint64)
        if name == "shape":
            return shapes
        if self.fixations and name == "others":
            own = self.fixations.digests("x") * np.uint64(3) + self.fixations.digests("y")
            return own ^ shapes ^ np.uint64(self._pool.digest)
        if self.fixations and name in COLUMNS:
            return self.fixations.digests(name)
        return self.columns[name].view(np.uint64) if name in FACTS else self.columns[f"{name}_digest"]

    def checksum(self) -> str:
        """Changes whenever any item's digest of any variable would, and takes far less time."""
        arrays = [self.positions, self.heights, self.widths, *self.columns.values()]
        if self.fixations:
            arrays += self.fixations.starts, self.fixations.stops, *self.fixations.columns.values()
        return checksum(arrays)
