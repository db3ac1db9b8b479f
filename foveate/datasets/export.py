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
from foveate.chunks.variables import FACE_NAMES, Array, Variable
from foveate.datasets.clips.flows import as_flo, as_kitti_png
from foveate.datasets.spreadsheet import write_csv
from foveate.errors import FoveateError, located, unknown

FileFormat = Literal["png", "npy", "flo", "bin", "faces"]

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
    formats = _formats(opened.variables[variable])
    if (suffix := format or formats[0]) not in formats:
        raise FoveateError(f"{variable} can be written as {', '.join(formats)}, not as {format}")
    ends = [f"_{face}.png" for face in FACE_NAMES] if format == "faces" else [f".{suffix}"]
    if format == "faces" and (opened.heights != 6 * opened.widths)[positions].any():
        raise FoveateError("faces is for the columns of six faces that to_cubemap makes")
    files = [[_inside(opened.names[position]) + end for end in ends] for position in positions]
    refuse_existing_files(
        (target / file for own in files for file in own) if target.exists() else (), overwrite
    )
    job = Source.of(opened, positions, [variable]), variable, target, files
    batches = np.split(np.arange(len(files)), range(_BATCH, len(files), _BATCH))
    (runner or Runner()).map(_write_files, job, batches, lambda *_: None, label="export", total=len(files))
    return len(files) * len(ends)


def _formats(variable: Variable) -> list[str]:
    """The default first."""
    if variable.kind == "field":
        return ["npy"] if variable.is_named("hierarchy") else ["flo", "png", "npy"]
    usual = ["png", "npy"] if variable.dtype in ("uint8", "uint16") else ["npy", "png"]
    return [*usual, "faces", *["bin"] * (variable.kind == "map")]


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


def _write_files(job: tuple[Source, str, Location, Sequence[list[str]]], batch: Array) -> None:
    source, variable, target, files = job
    for item, get in zip(batch, source.getters(batch), strict=True):
        values = get(variable)
        encoders = {"npy": as_npy, "flo": as_flo, "png": as_kitti_png if values.shape[2:] == (2,) else as_png}
        for file, part in zip(files[item], np.split(values, len(files[item])), strict=True):
            with located(target / file):
                data = encoders.get(file.rpartition(".")[2], _as_floats)(part)
            (target / file).write(data)


def _as_floats(pixels: Array) -> bytes:
    return pixels.astype("<f4").tobytes()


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
