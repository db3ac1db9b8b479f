"""A folder with one map per item, such as another model's predictions."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from foveate.chunks.location import Address
from foveate.chunks.runner import Runner
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, Variable, check_name, size_text
from foveate.chunks.writing import Output, updating
from foveate.datasets.depth import Coding
from foveate.datasets.files import MAP_SUFFIXES, find_files
from foveate.datasets.images import as_grey, common_dtype, read_headers, read_pixels
from foveate.datasets.names import ItemNames
from foveate.errors import FoveateError, located


def add_maps(
    store: Address,
    variable: str,
    folder: str | PathLike[str],
    *,
    log_density: bool = False,
    scale: float | None = None,
    offset: float = 0.0,
    append: bool = False,
    overwrite: bool = False,
    runner: Runner | None = None,
) -> int:
    """Add images or `.npy` files, matched to the items by name. Returns how many there were.

    Parameters
    ----------
    log_density
        The files hold natural logarithms of a density. They are stored as that density.
    scale, offset
        For depth and disparity: metres, or pixels, are the files' values times `scale` plus `offset`.
    append
        Keep the maps of the other items.
    """
    check_name(variable)
    measured = Variable(variable).has_unknowns
    if (scale is not None or offset) and not measured:
        raise FoveateError(f"--scale and --offset are for depth and disparity, not for {variable!r}")
    if log_density and measured:
        raise FoveateError(f"--log-density does not apply to {variable}")
    opened, runner = Store.open(store), runner or Runner()
    with updating(opened, overwrite, append) as writer:
        writer.claim(variable)
        paths = _by_position(find_files(Path(folder), MAP_SUFFIXES), ItemNames(opened.names))
        headers = read_headers(list(paths.values()), runner)
        for (position, path), header in zip(paths.items(), headers, strict=True):
            size = opened.heights[position], opened.widths[position]
            if header[:2] != size:
                raise FoveateError(f"{path}: the map is {size_text(header[:2])}, its image {size_text(size)}")
        stored = Variable(variable, dtype="float64" if log_density else common_dtype(headers))
        convert: Callable[[Array], Array] = _density if log_density else np.asarray
        if measured:
            stored, convert = Variable(variable), Coding(variable, scale, offset).decode
        produce = partial(_decode, stored, paths, convert)
        writer.write_variables([Output(stored)], np.array(sorted(paths)), produce, runner, "add")
    return len(paths)


def _by_position(files: Mapping[str, Path], items: ItemNames) -> dict[int, Path]:
    paths: dict[int, Path] = {}
    for name, path in files.items():
        with located(path):
            if (earlier := paths.setdefault(items.position(name), path)) != path:
                raise FoveateError(f"matches the same item as {earlier}")
    return paths


def _decode(
    variable: Variable, paths: Mapping[int, Path], convert: Callable[[Array], Array], positions: Array
) -> Iterator[dict[str, Array]]:
    for position in positions.tolist():
        pixels, _ = read_pixels(paths[position])
        with located(paths[position]):
            plane = variable.check(convert(as_grey(pixels)))
        yield {variable.name: plane}


def _density(log_density: Array) -> Array:
    # Minus infinity is a probability of zero. NaN and plus infinity stay where they are, to be reported.
    finite = log_density[np.isfinite(log_density)]
    density = np.exp(log_density.astype(np.float64) - (finite.max() if finite.size else 0))
    return density / total if 0 < (total := density.sum()) < np.inf else density
