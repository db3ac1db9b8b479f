"""Reading a store."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import translate
from functools import cached_property

import numpy as np

from foveate.chunks.clips import NEXT, following
from foveate.chunks.group import Group
from foveate.chunks.location import Address, Location
from foveate.chunks.shards import Raster
from foveate.chunks.stacks import stack_digests, stacks_in
from foveate.chunks.variables import DIMS, Array, Variable
from foveate.errors import FoveateError, located, unknown


class Store:
    """A data set as it stood when it was opened."""

    def __init__(self, group: Group) -> None:
        self.group = group
        self.location = group.location
        self._columns: dict[str, Array] = {}

    @classmethod
    def open(cls, address: Address) -> "Store":
        return cls(Group.open(Location.of(address), "store"))

    def __len__(self) -> int:
        return self.group.arrays["item"]["shape"][0]

    def __contains__(self, name: str) -> bool:
        return name in self.group.arrays

    def column(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = self.group.read(name)
        return self._columns[name]

    @cached_property
    def names(self) -> list[str]:
        return self.column("item").tolist()

    @property
    def heights(self) -> Array:
        return self.column("height")

    @property
    def widths(self) -> Array:
        return self.column("width")

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The images, maps, scores and cameras."""
        kinds = {dims: kind for kind, dims in DIMS.items()}
        return {
            name: Variable(name, kinds[tuple(metadata["dimension_names"])], dtype=metadata["data_type"])
            for name, metadata in self.group.arrays.items()
            if f"{name}_digest" in self
        }

    @property
    def roles(self) -> dict[str, str]:
        """In a store of several views, which variable an operator's input reads unless told otherwise."""
        return self.group.attributes.get("roles", {})

    def raster(self, name: str) -> Raster:
        return Raster(self.location / name, self.group.arrays[name])

    @cached_property
    def stacks(self) -> dict[str, list[str]]:
        return stacks_in(self.variables)

    @cached_property
    def following(self) -> Array:
        return following(self.column("clip"), self.column("frame_number"))

    def digests(self, variable: str) -> Array | None:
        """None for what no item can lack, such as its shape."""
        if variable == NEXT and "clip" in self:
            return np.where(self.following < 0, np.uint64(0), self.column("image_digest")[self.following])
        if variable in self.stacks:
            return stack_digests([self.column(f"{layer}_digest") for layer in self.stacks[variable]])
        return self.column(f"{variable}_digest") if variable in self.variables else None

    def has(self, variable: str) -> Array:
        """Which items have a value of the variable."""
        digests = self.digests(variable)
        return np.ones(len(self), bool) if digests is None else digests != 0

    def having(self, positions: Array, variables: Iterable[str]) -> Array:
        """Those of the items that have all the variables."""
        for name in sorted(variables):
            if not len(positions := positions[self.has(name)[positions]]):
                raise FoveateError(f"none of the selected items has {name!r}")
        return positions

    def select(
        self, split: str | Sequence[str] | None = None, items: str | Sequence[str] | None = None
    ) -> Array:
        """The positions of the items in any of the splits that match any of the patterns.

        A pattern is a name, a wildcard such as `cats/*`, or a range of numbered names such as `1501-1700`.
        """
        chosen = np.ones(len(self), bool)
        with located(self.location):
            if split:
                chosen &= np.any([self._in_split(name) for name in _listed(split)], axis=0)
            if items:
                chosen &= self._matching(_listed(items))
            if not chosen.any():
                raise FoveateError("none of these items is in that split")
        return np.flatnonzero(chosen)

    def _in_split(self, split: str) -> Array:
        if "split" not in self:
            raise FoveateError("has no splits; `foveate add STORE split TABLE` adds them")
        if not (inside := self.column("split") == split.lower()).any():
            raise unknown("split", split, sorted(set(self.column("split").tolist()) - {""}))
        return inside

    def _matching(self, patterns: Sequence[str]) -> Array:
        positions = {name: position for position, name in enumerate(self.names)}
        chosen = np.zeros(len(self), bool)
        for pattern in (unicodedata.normalize("NFC", pattern) for pattern in patterns):
            if pattern in positions:
                found = [positions[pattern]]
            elif bounds := re.fullmatch(r"(\d+)-(\d+)", pattern):
                numbers = range(int(bounds[1]), int(bounds[2]) + 1)
                stems = (name.rpartition("/")[2] for name in self.names)
                found = [at for at, stem in enumerate(stems) if stem.isdecimal() and int(stem) in numbers]
            else:
                wildcard = re.compile(translate(pattern))
                found = [at for at, name in enumerate(self.names) if wildcard.match(name)]
            if not found:
                raise unknown("item", pattern, self.names)
            chosen[found] = True
        return chosen


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
