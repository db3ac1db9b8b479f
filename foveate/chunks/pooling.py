"""Scores of a whole data set that are no mean of its items' scores, such as ODS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from foveate.chunks.variables import Array

# The key under which an operator returns what is pooled.
COUNTS = "counts"


class Pooled(NamedTuple):
    """The scores, the first of them the headline and better when higher, and columns along the first."""

    scores: dict[str, float]
    curve: dict[str, Array]


@dataclass(frozen=True)
class Pooling:
    """Each item gives a table of `columns` counts a row; `finish` gets them as `(item, row, column)`."""

    rows: Callable[[Mapping[str, Any]], int]
    columns: int
    finish: Callable[[Array], Pooled]


class Scores(dict[str, float]):
    """One item's scores by name, with the `counts` that pooling would take."""

    counts: Array
