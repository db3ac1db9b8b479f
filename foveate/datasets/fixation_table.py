"""Fixations from a CSV or TSV table."""

from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from foveate.chunks.location import Address
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.chunks.writing import updating
from foveate.datasets.names import ItemNames
from foveate.datasets.tables import ITEM_COLUMNS, Decimal, Table
from foveate.errors import FoveateError, located

Units = Literal["pixels", "fraction"]

_AXIS = ("{}", "fix_{}", "fixation_{}", "{}_fix", "{}_pos", "pos_{}", "{}_position", "position_{}", "{}_px")
_AXIS_OF_TRACKERS = (
    "gaze_{}",
    "current_fix_{}",
    "fixation_point_{}",
    "fix_pos_{}",
    "{}_coord",
    "{}_coordinate",
)
_DURATION = ("duration", "fix_duration", "fixation_duration", "dur", "fix_dur", "current_fix_duration")
_OBSERVER = ("observer", "subject", "participant", "subj", "sub", "viewer", "user")
_USUAL = {
    "item": ITEM_COLUMNS,
    **{axis: [name.format(axis) for name in _AXIS + _AXIS_OF_TRACKERS] for axis in "xy"},
    "observer": [
        *(name + end for name in _OBSERVER for end in ("", "_id", "_name")),
        "recording_session_label",
    ],
    "rank": (
        "rank",
        "fixation_rank",
        "fixation_index",
        "fix_index",
        "fixation_number",
        "current_fix_index",
    ),
    "duration": [name + unit for unit in ("", "_ms", "_s") for name in _DURATION],
}
_MILLISECONDS = {
    "": 1,
    "ms": 1,
    "msec": 1,
    "s": 1000,
    "sec": 1000,
    "seconds": 1000,
    "us": 1e-3,
    "\u00b5s": 1e-3,
}
# On images this small, coordinates that all lie within 0..1 are believable as pixels.
_TINY = 8


def add_fixations(
    store: Address,
    table: str | PathLike[str],
    *,
    one_based: bool = False,
    units: Units | None = None,
    decimal: Decimal | None = None,
    append: bool = False,
    overwrite: bool = False,
    item_column: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
    observer_column: str | None = None,
    rank_column: str | None = None,
    duration_column: str | None = None,
) -> tuple[int, int]:
    """Add a table with a row per fixation. Returns how many were kept, and how many dropped as off the image.

    Parameters
    ----------
    one_based
        The first pixel's centre is at 1, as in MATLAB.
    units
        `fraction` if x and y run from 0 to 1 across the image. Otherwise they are pixels.
    decimal
        The decimal mark, for a table whose numbers leave it open.
    append
        Keep the fixations of other items and observers.
    """
    opened = Store.open(store)
    chosen = (item_column, x_column, y_column, observer_column, rank_column, duration_column)
    rows = Table.read(Path(table), _USUAL, ("item", "x", "y"), dict(zip(_USUAL, chosen, strict=True)))
    item = rows.positions("item", ItemNames(opened.names))
    columns = rows.numbers([role for role in ("x", "y", "rank", "duration") if role in rows.cells], decimal)
    sides = {"x": opened.widths[item], "y": opened.heights[item]}
    if units is None:
        _refuse_unless_pixels(rows, columns, sides)
    if units == "fraction" and one_based:
        raise FoveateError("--one-based is for pixels, not for --units fraction")
    for axis, side in sides.items():
        columns[axis] = columns[axis] * side if units == "fraction" else columns[axis] - 0.5 * one_based
    if "duration" in columns:
        columns["duration"] *= _milliseconds(rows)
    if "observer" in rows.cells:
        columns["observer"] = rows.cells["observer"]
    if (rank := _ranks(rows, item, columns)) is not None:
        columns["rank"] = rank.astype(np.int32)
    with updating(opened, overwrite, append) as writer:
        writer.claim("fixation_item", "fixations")
        with located(table):
            return writer.write_fixations(item, columns)


def _refuse_unless_pixels(rows: Table, columns: dict[str, Array], sides: dict[str, Array]) -> None:
    for axis in "xy":
        if rows.unit(axis) not in ("", "px", "pix", "pixel", "pixels"):
            raise FoveateError(f"{rows.path}: {rows.headings[axis]!r} may not be in pixels; give --units")
    within = (np.abs(columns["x"]) < 1.5) & (np.abs(columns["y"]) < 1.5)
    beyond = (np.abs(columns["x"]) >= 1.5) | (np.abs(columns["y"]) >= 1.5)
    if np.median(sides["x"]) > _TINY and within.sum() > max(2, 9 * int(beyond.sum())):
        raise FoveateError(f"{rows.path}: x and y lie within 0..1; give --units fraction, or --units pixels")


def _milliseconds(rows: Table) -> float:
    unit = rows.unit("duration") or ("s" if rows.headings["duration"].lower().endswith(("_s", " s")) else "")
    if unit not in _MILLISECONDS:
        raise FoveateError(f"{rows.path}: the unit of {rows.headings['duration']!r} must be ms or s")
    return _MILLISECONDS[unit]


def _ranks(rows: Table, item: Array, columns: dict[str, Array]) -> Array | None:
    """Ranks from 1: the table's own, or else the order of each observer's rows, before any is dropped."""
    if "rank" in columns:
        rank = columns["rank"]
        if (bad := ~((rank >= 0) & (rank < 2**31 - 1) & (rank == np.floor(rank)))).any():
            raise rows.error("rank", row := int(bad.argmax()), f"{rows.cells['rank'][row]!r} is not a count")
        return rank + (rank.min() == 0)
    if "observer" in columns:
        trials = pd.DataFrame({"item": item, "observer": columns["observer"]}).groupby(["item", "observer"])
        return trials.cumcount().to_numpy() + 1
    return None
