"""Fixations from a table: a plain one, or an export of Data Viewer, Tobii Pro Lab or Pupil."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foveate.chunks.variables import Array
from foveate.datasets.gaze.recording import Recording, Request, ranks_within, run_numbers
from foveate.datasets.tables import ITEM_COLUMNS, PIXEL_UNITS, Table
from foveate.errors import FoveateError

_AXIS: tuple[str, ...] = (
    "{}",
    "fix_{}",
    "fixation_{}",
    "{}_fix",
    "{}_pos",
    "pos_{}",
    "{}_position",
    "position_{}",
    "{}_px",
)
_AXIS += ("gaze_{}", "fix_pos_{}", "{}_coord", "{}_coordinate")
_AXIS_OF_TRACKERS = ("current_fix_{}", "fixation_point_{}", "norm_pos_{}")
_DURATION = ("duration", "fix_duration", "fixation_duration", "dur", "fix_dur", "current_fix_duration")
_OBSERVER = ("observer", "subject", "participant", "subj", "sub", "viewer", "user", "worker")
USUAL: dict[str, Sequence[str]] = {
    "item": (*ITEM_COLUMNS, "presented_media_name", "presented_stimulus_name"),
    **{
        axis: [*(name.format(axis) for name in _AXIS + _AXIS_OF_TRACKERS), angle]
        for axis, angle in (("x", "longitude"), ("y", "latitude"))
    },
    "observer": [
        *(name + end for name in _OBSERVER for end in ("", "_id", "_name")),
        *("recording_session_label", "recording_name"),
    ],
    "condition": ("condition", "viewing_condition", "cond"),
    "rank": ("rank", "fixation_rank", "fixation_index", "fix_index", "fixation_number", "current_fix_index"),
    "duration": [
        *(name + unit for unit in ("", "_ms", "_s") for name in _DURATION),
        *("gaze_event_duration", "eye_movement_event_duration"),
    ],
}
# Columns that only some trackers write.
_OF_TRACKERS = {
    "trial": ("trial_index", "trial_label", "recording_name"),
    "start": ("current_fix_start",),
    "movement": ("eye_movement_type",),
    "event": ("eye_movement_type_index",),
    "surface_event": ("fixation_id",),
    "left": ("presented_media_position_x",),
    "top": ("presented_media_position_y",),
    "width": ("presented_media_width",),
    "height": ("presented_media_height",),
    "screen_width": ("recording_resolution_width",),
    "screen_height": ("recording_resolution_height",),
}
_BOX, _SCREEN = ("left", "top", "width", "height"), ("screen_width", "screen_height")
_MILLISECONDS = dict.fromkeys(("", "ms", "msec"), 1.0) | dict.fromkeys(("s", "sec", "seconds"), 1e3)
_MILLISECONDS |= dict.fromkeys(("us", "\u00b5s", "\u03bcs"), 1e-3)


def read_table(path: Path, request: Request) -> Iterator[Recording]:
    required = ("x", "y") if request.item is not None else ("item", "x", "y")
    usual = {role: names for role, names in USUAL.items() if role != "item" or request.item is None}
    for rows in Table.read(path, usual | _OF_TRACKERS, required, request.columns):
        yield _recording(rows, request)


def _recording(rows: Table, request: Request) -> Recording:
    from_pupil = rows.is_headed("x", "norm_pos_x")
    from_tracker = from_pupil or "movement" in rows.cells or rows.is_headed("x", "current_fix_x")
    trial = _trials(rows, request) if from_tracker else np.zeros(len(rows))
    once = _each_fixation_once(rows, trial, from_pupil)
    if not once.any():
        raise FoveateError(f"{rows.place}: no row has the movement type Fixation, a stimulus and a position")
    rows, trial = rows.where(once), trial[once]

    item = (
        np.full(len(rows), request.item)
        if request.item is not None
        else rows.positions("item", request.items)
    )
    numeric = [role for role in ("x", "y", "rank", "duration", *_BOX, *_SCREEN) if role in rows.cells]
    numbers = rows.numbers(numeric, request.decimal)
    columns: dict[str, Array] = {role: numbers[role] for role in ("x", "y", "duration") if role in numbers}
    columns |= {role: rows.cells[role] for role in ("observer", "condition") if role in rows.cells}
    if "duration" in columns:
        columns["duration"] *= _milliseconds(rows)
    if "rank" in numbers:
        columns["rank"] = _own_ranks(rows, numbers["rank"])
    elif from_tracker:
        columns["rank"] = ranks_within(trial)
    if from_pupil:
        columns["y"] = 1 - columns["y"]  # Pupil counts upward
        return Recording(rows.name, item, columns, "fraction")
    if rows.is_headed("x", "longitude") and request.units != "pixels":
        columns["x"], columns["y"] = on_sphere(rows, columns)
        return Recording(rows.name, item, columns, "fraction")
    if request.units:
        return Recording(rows.name, item, columns, "image" if request.units == "pixels" else "fraction")
    for axis in "xy":
        if rows.unit(axis) not in PIXEL_UNITS:
            raise FoveateError(f"{rows.place}: {rows.headings[axis]!r} may not be in pixels; give --units")
    if not from_tracker:
        return Recording(rows.name, item, columns)
    box = np.stack([numbers[role] for role in _BOX], axis=1) if numbers.keys() >= {*_BOX} else None
    screens = np.stack([numbers.get(role, np.full(len(rows), np.nan)) for role in _SCREEN], axis=1)
    screen: Any = tuple(screens[0]) if len(rows) and (screens == screens[0]).all() else None
    return Recording(rows.name, item, columns, "screen", screen, box)


def on_sphere(rows: Table, numbers: dict[str, Array]) -> tuple[Array, Array]:
    """Longitude and latitude run from 0 to 1, from the left and from the top. Both ends are on the sphere."""
    for axis in "xy":
        if (outside := np.abs(numbers[axis] - 0.5) > 0.501).any():
            raise rows.error(
                axis, int(outside.argmax()), "must lie within 0..1, not be in degrees or radians"
            )
    return numbers["x"] % 1, numbers["y"].clip(0, 1 - 1e-9)


def _trials(rows: Table, request: Request) -> Array:
    """Trials follow each other, and may repeat an image. Data Viewer's clock restarts with each."""
    keys = [rows.cells[role] for role in ("item", "observer", "condition", "trial") if role in rows.cells]
    if "start" in rows.cells:
        start = rows.numbers(["start", "x", "y"], request.decimal)["start"]  # x and y show the decimal mark
        keys.append(np.cumsum(np.diff(start, prepend=-np.inf) < 0))
    return run_numbers(np.zeros(len(rows)), *keys)


def _each_fixation_once(rows: Table, trial: Array, from_pupil: bool) -> Array:
    """Tobii writes a row per sample, and Pupil one per video frame for a surface."""
    if "movement" in rows.cells:
        kinds = np.char.lower(rows.cells["movement"].astype(str))
        event = [rows.cells["event"]] if "event" in rows.cells else [kinds, rows.cells["x"], rows.cells["y"]]
        wanted = (kinds == "fixation") & (rows.cells.get("item") != "") & (rows.cells["x"] != "")
        wanted[wanted] = ranks_within(run_numbers(trial[wanted], *(each[wanted] for each in event))) == 1
        return wanted
    if from_pupil and "surface_event" in rows.cells:
        return ranks_within(trial, rows.cells["surface_event"]) == 1
    return np.ones(len(rows), bool)


def _milliseconds(rows: Table) -> float:
    unit = rows.unit("duration") or ("s" if rows.headings["duration"].lower().endswith(("_s", " s")) else "")
    if unit not in _MILLISECONDS:
        raise FoveateError(f"{rows.place}: the unit of {rows.headings['duration']!r} must be ms or s")
    return _MILLISECONDS[unit]


def _own_ranks(rows: Table, rank: Array) -> Array:
    if (bad := ~((rank >= 0) & (rank < 2**31 - 1) & (rank == np.floor(rank)))).any():
        raise rows.error("rank", row := int(bad.argmax()), f"{rows.cells['rank'][row]!r} is not a count")
    return rank
