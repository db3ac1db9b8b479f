"""From files of fixations to a store."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from foveate.chunks.location import Address
from foveate.chunks.parameters import Positive, checked
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, blanks
from foveate.chunks.writing import updating
from foveate.datasets.files import find_files
from foveate.datasets.gaze.eyelink import read_asc
from foveate.datasets.gaze.fixmat import read_fixmat
from foveate.datasets.gaze.recording import Eye, Recording, Request, Units, ranks_within
from foveate.datasets.gaze.scanpaths import read_json
from foveate.datasets.gaze.table import read_table
from foveate.datasets.gaze.viewing import Viewing
from foveate.datasets.names import ItemNames
from foveate.datasets.tables import Decimal
from foveate.errors import FoveateError, located, some

Reader = Callable[[Path, Request], Iterator[Recording]]

READERS: dict[str, Reader] = {".asc": read_asc, ".mat": read_fixmat, ".json": read_json}
READERS |= dict.fromkeys((".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods"), read_table)

# On images this small, coordinates that all lie within 0..1 are believable as pixels.
_TINY = 8


@checked
def add_fixations(
    store: Address,
    path: str | PathLike[str],
    *,
    item: str | None = None,
    observer: str | None = None,
    condition: str | None = None,
    skip_unknown: bool = False,
    one_based: bool = False,
    units: Units | None = None,
    eye: Eye | None = None,
    onset: str | None = None,
    screen: str | None = None,
    placement: str | None = None,
    screen_width_cm: Positive | None = None,
    distance_cm: Positive | None = None,
    pixels_per_degree: Positive | None = None,
    decimal: Decimal | None = None,
    append: bool = False,
    overwrite: bool = False,
    item_column: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
    observer_column: str | None = None,
    condition_column: str | None = None,
    rank_column: str | None = None,
    duration_column: str | None = None,
) -> tuple[int, int]:
    """Add a table, a tracker's file, or a folder of those. `foveate add --help` explains the options.

    Returns how many fixations were kept, and how many dropped as off their images.
    """
    opened, path = Store.open(store), Path(path)
    if units == "fraction" and one_based:
        raise FoveateError("--one-based is for pixels, not for --units fraction")
    viewing = Viewing(screen, placement, screen_width_cm, distance_cm, pixels_per_degree)
    headings = {"item": item_column, "x": x_column, "y": y_column, "observer": observer_column}
    headings |= {"condition": condition_column, "rank": rank_column, "duration": duration_column}
    names, sizes = ItemNames(opened.names, skip_unknown), np.stack([opened.widths, opened.heights], axis=1)
    only = None if item is None else ItemNames(opened.names).position(item)
    request = Request(names, sizes, headings, only, units, decimal, eye, onset)

    files = list(find_files(path, [*READERS, ".gz"]).values()) if path.is_dir() else [path]
    recordings = [(file, recording) for file in files for recording in _reader(file, request)(file, request)]
    parts = []
    for file, recording in recordings:
        # A tracker writes a file for each observer, and so does whoever fills a folder or several sheets.
        own = len(recordings) > 1 or (recording.space != "image" and "rank" in recording.columns)
        if observer or (own and "observer" not in recording.columns):
            recording.columns["observer"] = np.full(len(recording.item), observer or recording.name, object)
        if condition:
            recording.columns["condition"] = np.full(len(recording.item), condition, object)
        with located(file):
            parts.append(_on_images(recording, request, viewing, one_based))
    columns = _joined(parts)
    if names.skipped:
        warnings.warn(f"skipped the fixations on {some(list(map(repr, names.skipped)), 8)}", stacklevel=3)

    with updating(opened, overwrite, append) as writer:
        writer.claim("fixation_item", "fixations")
        with located(path):
            items, resolutions = columns.pop("item"), columns.pop("pixels_per_degree")
            if (known := ~np.isnan(resolutions)).any():
                sums, counts = (np.bincount(items[known], w, len(opened)) for w in (resolutions[known], None))
                writer.write_fact("pixels_per_degree", sums / np.where(counts, counts, np.nan))
            return writer.write_fixations(items, columns)


def _reader(path: Path, request: Request) -> Reader:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".edf":
        raise FoveateError(f"{path}: convert it to ASC first, with SR Research's edf2asc")
    if suffix != ".asc" and (request.eye or request.onset):
        raise FoveateError(f"{path}: --eye and --onset are for EyeLink's ASC files")
    return READERS.get(suffix, read_table)


def _on_images(recording: Recording, request: Request, viewing: Viewing, one_based: bool) -> dict[str, Array]:
    """The store's columns, with `item` and `pixels_per_degree`."""
    item, columns = recording.item, dict(recording.columns)
    if recording.space == "image" and not request.units:
        _refuse_fractions(columns["x"], columns["y"], request.sizes[item])
    if "rank" not in columns and "observer" in columns:
        columns["rank"] = ranks_within(
            item, *(columns[key] for key in ("observer", "condition") if key in columns)
        )
    if "rank" in columns:
        if not np.all((columns["rank"] >= 0) & (columns["rank"] < 2**31 - 1)):
            raise FoveateError("its ranks must be counts")
        columns["rank"] = columns["rank"].astype(np.int32) + np.int32(columns["rank"].min(initial=1) == 0)
    columns |= {axis: columns[axis] - 0.5 * one_based for axis in "xy"}
    points, resolutions = viewing.to_images(replace(recording, columns=columns), request.sizes[item])
    columns |= {"item": item, "x": points[:, 0], "y": points[:, 1], "pixels_per_degree": resolutions}
    return {name: column[item >= 0] for name, column in columns.items()}


def _refuse_fractions(x: Array, y: Array, sizes: Array) -> None:
    within = (np.abs(x) < 1.5) & (np.abs(y) < 1.5)
    beyond = (np.abs(x) >= 1.5) | (np.abs(y) >= 1.5)
    if within.sum() > max(2, 9 * int(beyond.sum())) and np.median(sizes[:, 0]) > _TINY:
        raise FoveateError("x and y lie within 0..1; give --units fraction, or --units pixels")


def _joined(parts: list[dict[str, Array]]) -> dict[str, Array]:
    """A column that some files lack is blank for those."""
    types = {name: column.dtype for part in parts for name, column in part.items()}
    return {
        name: np.concatenate([part.get(name, blanks(len(part["item"]), dtype)) for part in parts])
        for name, dtype in types.items()
    }
