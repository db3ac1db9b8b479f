"""From a source's files to a new store."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from foveate.chunks.location import Address, Location
from foveate.chunks.runner import Runner
from foveate.chunks.variables import KNOWN, Array, Variable, size_text
from foveate.chunks.writing import Output, creating, refuse_existing
from foveate.datasets.folder import list_folder
from foveate.datasets.images import common_dtype, read_headers, read_pixels
from foveate.datasets.listing import Listing
from foveate.datasets.osie import list_osie
from foveate.errors import FoveateError, located, unknown

FORMATS: dict[str, Callable[[Path], Listing]] = {"folder": list_folder, "osie": list_osie}


def import_dataset(
    source: str | PathLike[str],
    store: Address,
    *,
    format: str = "folder",
    overwrite: bool = False,
    runner: Runner | None = None,
) -> None:
    """Make a store from a folder of images or from a known layout.

    Parameters
    ----------
    format
        `folder` or `osie`.
    overwrite
        Replace an existing store. It stays whole until the new one is complete.
    """
    if format.lower() not in FORMATS:
        raise unknown("format", format, FORMATS)
    refuse_existing(Location.of(store), overwrite)
    write_listing(FORMATS[format.lower()](Path(source)), store, overwrite, runner or Runner())


def write_listing(listing: Listing, store: Address, overwrite: bool, runner: Runner) -> None:
    names, paths = list(listing.images), list(listing.images.values())
    headers = read_headers(paths, runner)
    sizes = np.array([header[:2] for header in headers])
    kind = "image" if any(header.colour for header in headers) else "map"
    variables = [Variable("image", kind, dtype=common_dtype(headers))]  # type: ignore[arg-type]
    if with_alpha := [header for header in headers if header.alpha]:
        variables.append(Variable("alpha", dtype=common_dtype(with_alpha)))

    with creating(store, names, sizes[:, 0], sizes[:, 1], overwrite, credit=listing.credit) as writer:
        if listing.splits:
            writer.write_splits(np.array([listing.splits.get(name, "") for name in names], object))
        if listing.fixations:
            columns = dict(listing.fixations)
            writer.write_fixations(columns.pop("item"), columns)
        produce = partial(_decode, list(map(str, paths)), sizes)
        writer.write_variables(list(map(Output, variables)), np.arange(len(names)), produce, runner, "import")


def _decode(paths: Sequence[str], sizes: Array, positions: Array) -> Iterator[dict[str, Array]]:
    for position in positions:
        pixels, alpha = read_pixels(Path(paths[position]))
        with located(paths[position]):
            if pixels.shape[:2] != tuple(sizes[position]):
                raise FoveateError(f"decodes to {size_text(pixels.shape)}, not the size in its header")
            image = KNOWN["image"].check(pixels)
        yield {"image": image} if alpha is None else {"image": image, "alpha": alpha}
