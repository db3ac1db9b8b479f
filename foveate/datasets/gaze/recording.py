"""What a reader is told, and what it finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from foveate.chunks.variables import Array
from foveate.datasets.names import ItemNames
from foveate.datasets.tables import Decimal

Units = Literal["pixels", "fraction"]
Eye = Literal["left", "right"]


@dataclass(frozen=True)
class Request:
    """`sizes` has each item's width and height, and `columns` the headings that the user named, by role.

    `item` is the one that all fixations are on, if the user named it.
    """

    items: ItemNames
    sizes: Array
    columns: Mapping[str, str | None] = field(default_factory=dict)
    item: int | None = None
    units: Units | None = None
    decimal: Decimal | None = None
    eye: Eye | None = None
    onset: str | None = None


@dataclass(frozen=True)
class Recording:
    """The fixations of one file or sheet.

    Parameters
    ----------
    name
        The file's or sheet's name, which stands for the observer where each has their own.
    item
        Each fixation's item, or -1 where it is to be skipped.
    space
        What x and y count: the image's pixels, the screen's, or shares of the width and height.
    screen
        Its width and height, if the file says.
    box
        Where each fixation's image was on the screen: left, top, width, height. NaN where the file is silent.
    pixels_per_degree
        Of the screen.
    """

    name: str
    item: Array
    columns: dict[str, Array]
    space: Literal["image", "screen", "fraction"] = "image"
    screen: tuple[float, float] | None = None
    box: Array | None = None
    pixels_per_degree: float | None = None


def ranks_within(*keys: Array) -> Array:
    """Each row's place, from 1, among the rows with the same keys."""
    return pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys)))).cumcount().to_numpy() + 1


def run_numbers(*columns: Array) -> Array:
    """A number that goes up whenever any column changes from one row to the next.

    >>> run_numbers(np.array([7, 7, 8, 7])).tolist()
    [0, 0, 1, 2]
    """
    changes = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.cumsum(np.concatenate([[False], changes]))[: len(columns[0])]
