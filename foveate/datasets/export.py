"""From a store back to files."""

import io
import os
from collections.abc import Iterable, Sequence
from typing import Literal

import cv2
import numpy as np

from foveate.chunks.fixations import COLUMNS
from foveate.chunks.location import Address, Location
from foveate.chunks.runner import Runner
from foveate.chunks.source import Source
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.datasets.clips.flows import as_flo, as_kitti_png
from foveate.datasets.spreadsheet import write_csv
from foveate.errors import FoveateError, located, unknown

FileFormat = Literal["png", "npy", "flo"]

_BATCH = 16


def export(
    store: Address,
    variable: str,
    folder: Address,
    *,
    format: FileFormat | None = None,
    split: str | Sequence[str] | None = None,
    items: str | Sequence[str] | None = None,
    overwrite: bool = False,
    runner: Runner | None = None,
) -> int:
    """Write a file per item, or one CSV for `fixations` or a score. Returns how many files it wrote.

    Parameters
    ----------
    format
        By default 8- and 16-bit values go to PNG and others to `.npy`, both unchanged. `png` keeps whole
        numbers that fit, and stretches the others from their minimum to their maximum over 16 bits. Flow goes
        to `.flo`, or to PNG as in KITTI.
    """
    opened, target = Store.open(store), Location.of(folder)
    positions = opened.select(split, items)
    variable = variable if variable in opened else opened.roles.get(variable, variable)
    known = [*opened.variables, *["fixations"] * ("fixation_item" in opened)]
    if variable not in known:
        raise unknown("variable", variable, known)
    if variable == "fixations" or not opened.variables[variable].is_raster:
        refuse_existing_files([target / f"{variable}.csv"], overwrite)
        write_csv(target / f"{variable}.csv", _columns(opened, variable, positions))
        return 1
    positions = positions[opened.has(variable)[positions]]
    is_flow = opened.variables[variable].kind == "field" and not opened.variables[variable].is_named(
        "hierarchy"
    )
    if format not in (
        None,
        "npy",
        *(("flo", "png") if is_flow else ("png",) * (opened.variables[variable].kind != "field")),
    ):
        raise FoveateError(f"{variable} cannot be written as {format}")
    format = (
        format
        or ("flo" if is_flow else None)
        or ("png" if opened.variables[variable].dtype in ("uint8", "uint16") else "npy")
    )
    files = [f"{_inside(opened.names[position])}.{format}" for position in positions]
    refuse_existing_files((target / file for file in files) if target.exists() else (), overwrite)
    job = Source.of(opened, positions, [variable]), variable, target, files
    batches = np.split(np.arange(len(files)), range(_BATCH, len(files), _BATCH))
    (runner or Runner()).map(_write_files, job, batches, lambda *_: None, label="export", total=len(files))
    return len(files)


def _columns(store: Store, variable: str, positions: Array) -> dict[str, Array]:
    if variable != "fixations" and store.variables[variable].kind == "camera":
        matrices = store.column(variable)[positions]
        cells = {f"p{row + 1}{column + 1}": matrices[:, row, column] for row, column in np.ndindex(3, 4)}
        return {"item": store.column("item")[positions], **cells}
    if variable != "fixations":
        return {"item": store.column("item")[positions], variable: store.column(variable)[positions]}
    rows = np.isin(store.column("fixation_item"), positions)
    stored = {name: store.column(f"fixation_{name}")[rows] for name in COLUMNS if f"fixation_{name}" in store}
    return {"item": store.column("item")[store.column("fixation_item")[rows]], **stored}


def _inside(name: str) -> str:
    """Someone else's store may name its items anything."""
    parts = name.replace("\\", "/").split("/")
    if {"", ".", ".."} & set(parts) or (os.name == "nt" and ":" in name):
        raise FoveateError(f"the item {name!r} would be written outside the folder")
    return name


def refuse_existing_files(files: Iterable[Location], overwrite: bool) -> None:
    for file in () if overwrite else files:
        if file.exists():
            raise FoveateError(f"{file}: already exists; --overwrite replaces it")


def _write_files(job: tuple[Source, str, Location, Sequence[str]], batch: Array) -> None:
    source, variable, target, files = job
    for item, get in zip(batch, source.getters(batch), strict=True):
        values, suffix = get(variable), files[item].rpartition(".")[2]
        encoders = {"npy": as_npy, "flo": as_flo, "png": as_kitti_png if values.shape[2:] == (2,) else as_png}
        with located(target / files[item]):
            data = encoders[suffix](values)
        (target / files[item]).write(data)


def as_npy(pixels: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, pixels)
    return buffer.getvalue()


def as_png(pixels: Array) -> bytes:
    if pixels.dtype.kind in "iu" and pixels.itemsize > 2 and 0 <= pixels.min() <= pixels.max() < 2**16:
        pixels = pixels.astype(np.uint16)  # labels
    if pixels.dtype not in (np.uint8, np.uint16):
        known = ~np.isnan(pixels)
        above = np.where(known, pixels.astype(np.float64) - np.fmin.reduce(pixels, axis=None), 0)
        lowest = int(not known.all())  # 0 is then kept for unknown
        pixels = (known * np.rint(lowest + above / (above.max() or 1) * (65535 - lowest))).astype(np.uint16)
    return cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()
