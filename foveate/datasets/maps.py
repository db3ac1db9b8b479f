"""A folder with one map per item, such as another model's predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from foveate.chunks.location import Address
from foveate.chunks.runner import Runner
from foveate.chunks.stacks import stacks_in
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, Variable, check_name, size_text
from foveate.chunks.writing import updating
from foveate.datasets.boxes import box_layers
from foveate.datasets.clips.flows import FLOW_SUFFIXES, FlowFile
from foveate.datasets.depth import CodedMap, Coding
from foveate.datasets.files import MAP_SUFFIXES, find_files
from foveate.datasets.images import Decoded, Entry, Header, as_grey, file_of, read_header, read_pixels
from foveate.datasets.labels import STACKS, label_layers
from foveate.datasets.layers import headers_of, write_layers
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
    """Add images or `.npy` files, matched to the items by name. Returns how many items got one.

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
    segmented = Variable(variable).is_named("boundary", "hierarchy", "ucm", "ucm2", "segs", *STACKS)
    is_flow = Variable(variable).is_named("flow")
    opened, runner = Store.open(store), runner or Runner()
    with updating(opened, overwrite, append) as writer:
        writer.claim(variable)
        items = ItemNames(opened.names)
        suffixes = FLOW_SUFFIXES if is_flow else (*MAP_SUFFIXES, ".mat" if segmented else ".bin")
        boxed = Variable(variable).is_named("faces") and Path(folder).is_file()
        files = {} if boxed else find_files(Path(folder), suffixes)
        if boxed:
            layers = box_layers(variable, Path(folder), opened.names, opened.heights, opened.widths)
        elif Variable(variable).is_named("objects", *STACKS) or any(
            path.suffix.lower() == ".mat" for path in files.values()
        ):
            layers = label_layers(variable, files, items)
        else:
            decoded: Callable[[Path], Entry] = (
                FlowFile if is_flow else _LogDensity if log_density else GreyMap
            )
            decoded = partial(CodedMap, coding=Coding(variable, scale, offset)) if measured else decoded
            layers = {variable: {at: decoded(path) for at, path in by_position(files, items).items()}}
        headers = headers_of(layers, runner)
        for name, position in ((each, at) for each in layers for at in layers[each]):
            found, size = headers[name][position][:2], (opened.heights[position], opened.widths[position])
            if found != size:
                path = file_of(layers[name][position])
                raise FoveateError(f"{path}: the map is {size_text(found)}, its image {size_text(size)}")
        for name in {variable, *stacks_in({name: Variable(name) for name in layers})}:
            writer.vacate(name, opened, keep=layers)
        write_layers(layers, headers, writer, runner, "add")
    return len(set().union(*layers.values()))


def by_position(files: Mapping[str, Path], items: ItemNames) -> dict[int, Path]:
    paths: dict[int, Path] = {}
    for name, path in files.items():
        with located(path):
            if (earlier := paths.setdefault(items.position(name), path)) != path:
                raise FoveateError(f"matches the same item as {earlier}")
    return paths


@dataclass(frozen=True)
class GreyMap(Decoded):
    def header(self) -> Header:
        return read_header(self.path)._replace(colour=False, alpha=False)

    def read(self) -> Array:
        pixels, _ = read_pixels(self.path)
        with located(self.path):
            return as_grey(pixels)


@dataclass(frozen=True)
class _LogDensity(GreyMap):
    def header(self) -> Header:
        return super().header()._replace(dtype="float64")

    def read(self) -> Array:
        return _density(super().read())


def _density(log_density: Array) -> Array:
    # Minus infinity is a probability of zero. NaN and plus infinity stay where they are, to be reported.
    finite = log_density[np.isfinite(log_density)]
    density = np.exp(log_density.astype(np.float64) - (finite.max() if finite.size else 0))
    return density / total if 0 < (total := density.sum()) < np.inf else density
