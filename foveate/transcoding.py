"""Depth files to streams and back, one at a time or a folder at once."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from foveate.chunks.location import Location
from foveate.chunks.runner import Runner
from foveate.datasets.export import as_npy, as_png, refuse_existing_files
from foveate.datasets.files import MAP_SUFFIXES, find_files
from foveate.datasets.images import as_grey, read_pixels
from foveate.errors import FoveateError, located
from foveate.ops.codec.stream import decode_depth, encode_depth, holds_floats
from foveate.text import read_bytes

SUFFIX = ".fvd"

# From a source file and its target's name to the target's bytes.
Convert = Callable[[Path, str], bytes]


def encode_files(
    source: Path, target: Path, overwrite: bool, runner: Runner, **settings: Any
) -> tuple[int, int]:
    """Returns how many files and bytes it wrote."""
    return _convert(
        _pairs(source, target, MAP_SUFFIXES, lambda _: SUFFIX), partial(_encoded, settings), overwrite, runner
    )


def decode_files(source: Path, target: Path, overwrite: bool, runner: Runner) -> tuple[int, int]:
    """In a folder, whole numbers go to PNG files and floats to `.npy`."""
    return _convert(_pairs(source, target, [SUFFIX], _fitting_suffix), _decoded, overwrite, runner)


def _fitting_suffix(file: Path) -> str:
    stream = read_bytes(file)
    with located(file):
        return ".npy" if holds_floats(stream) else ".png"


def _pairs(
    source: Path, target: Path, suffixes: Collection[str], suffix: Callable[[Path], str]
) -> dict[Path, Path]:
    if source.is_dir():
        return {file: target / f"{name}{suffix(file)}" for name, file in find_files(source, suffixes).items()}
    if not source.is_file():
        raise FoveateError(f"{source}: no such file or folder")
    if target.exists() and target.samefile(source):
        raise FoveateError(f"{target}: is the source itself")
    return {source: target / f"{source.stem}{suffix(source)}" if target.is_dir() else target}


def _encoded(settings: Mapping[str, Any], file: Path, _: str) -> bytes:
    pixels, _alpha = read_pixels(file)
    with located(file):
        depth = as_grey(pixels)
        return encode_depth(
            np.where(np.isinf(depth), np.nan, depth) if depth.dtype.kind == "f" else depth, **settings
        )


def _decoded(file: Path, name: str) -> bytes:
    stream, suffix = read_bytes(file), Path(name).suffix.lower()
    with located(file):
        depth = decode_depth(stream)
        if suffix not in (".png", ".npy") or (suffix == ".png" and depth.dtype.kind == "f"):
            raise FoveateError(
                f"holds {depth.dtype}; the target must be {'.png or ' * (depth.dtype.kind == 'u')}.npy"
            )
    return as_png(depth) if suffix == ".png" else as_npy(depth)


def _convert(
    pairs: Mapping[Path, Path], convert: Convert, overwrite: bool, runner: Runner
) -> tuple[int, int]:
    refuse_existing_files(map(Location.of, pairs.values()), overwrite)
    sizes: list[int] = []
    tasks = ([(file.absolute(), target.absolute())] for file, target in pairs.items())
    runner.map(_write, convert, tasks, lambda _, size: sizes.append(size), label="code", total=len(pairs))
    return len(sizes), sum(sizes)


def _write(convert: Convert, task: list[tuple[Path, Path]]) -> int:
    ((file, target),) = task
    Location.of(target).write(data := convert(file, target.name))
    return len(data)
