"""Matching the names that users write to a store's items."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from foveate.datasets.files import MAP_SUFFIXES
from foveate.errors import FoveateError, some, unknown


def _loose(name: str) -> str:
    """Without letter case, and without what a spreadsheet does to a number: `007` and `7.0` are `7`."""
    folder, slash, stem = name.casefold().rpartition("/")
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", stem)
    return folder + slash + (number[1] if number else stem)


class ItemNames:
    """Finds the item that a name means: exactly if it can, and otherwise loosely if only one fits.

    With `skip_unknown`, a name that fits none has the position -1, and is noted in `skipped`.
    """

    def __init__(self, names: Sequence[str], skip_unknown: bool = False) -> None:
        self.skipped: dict[str, None] = {}
        self._skip_unknown = skip_unknown
        self._names = names
        self._exact = {name: position for position, name in enumerate(names)}
        self._indexes: dict[Callable[[str], str], dict[str, list[int]]] = {}

    def position(self, written: str, *other_spellings: str) -> int:
        for spelling in (written, *other_spellings):
            if (found := self._find(spelling)) is not None:
                return found
        if not self._skip_unknown:
            raise unknown("item", written, self._names[:100_000])
        self.skipped[written] = None
        return -1

    def _find(self, written: str) -> int | None:
        if written in self._exact:
            return self._exact[written]
        path = unicodedata.normalize("NFC", written).replace("\\", "/")
        stem, dot, suffix = path.rpartition(".")
        spellings = [path, stem] if dot + suffix.lower() in MAP_SUFFIXES else [path]
        spellings += [
            spelling[1:] for spelling in spellings if spelling.startswith("'")
        ]  # a spreadsheet's text mark
        # A path may start with folders that lie outside the data set.
        depth = path.count("/") + 1
        tails = [spelling.split("/", cut)[-1] for cut in range(depth) for spelling in spellings]
        for tail in tails:
            if tail in self._exact:
                return self._exact[tail]
            for key in (str.casefold, _loose):
                if fits := self._index(key).get(key(tail)):
                    return self._only(written, fits)
        # A bare name may leave out the item's subfolder; another subfolder's name means another item.
        for spelling in spellings if depth == 1 else []:
            if fits := self._index(_bare).get(_bare(spelling)):
                return self._only(written, fits)
        return None

    def _index(self, key: Callable[[str], str]) -> dict[str, list[int]]:
        if key not in self._indexes:
            self._indexes[key] = defaultdict(list)
            for position, name in enumerate(self._names):
                self._indexes[key][key(name)].append(position)
        return self._indexes[key]

    def _only(self, written: str, fits: list[int]) -> int:
        if len(fits) > 1:
            raise FoveateError(
                f"{written!r} could be {some([self._names[at] for at in fits])}; give the full name"
            )
        return fits[0]


def _bare(name: str) -> str:
    return _loose(name.rpartition("/")[2])
