"""From a source's files to a new store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from foveate.chunks.group import Group
from foveate.chunks.location import Address, Location
from foveate.chunks.runner import Runner
from foveate.chunks.store import Store
from foveate.chunks.variables import KNOWN, Array, Variable, size_text
from foveate.chunks.writing import Output, Writer, creating, refuse_existing, updating
from foveate.datasets.folder import list_folder
from foveate.datasets.images import Header, common_dtype, read_headers, read_pixels
from foveate.datasets.listing import Listing
from foveate.datasets.osie import list_osie
from foveate.errors import FoveateError, located, unknown

FORMATS: dict[str, Callable[[Path], Listing]] = {"folder": list_folder, "osie": list_osie}


def import_dataset(
    source: str | PathLike[str],
    store: Address,
    *,
    format: str = "folder",
    append: bool = False,
    overwrite: bool = False,
    runner: Runner | None = None,
) -> None:
    """Make a store from a folder of images or from a known layout.

    Parameters
    ----------
    format
        `folder` or `osie`.
    append
        Add the items that the store lacks, and keep all that it has.
    overwrite
        Replace an existing store, which stays whole until the new one is complete. With `append`, replace
        only the items that have changed.
    """
    if format.lower() not in FORMATS:
        raise unknown("format", format, FORMATS)
    location = Location.of(store)
    group = Group.find(location, "store") if append else None
    if not group:
        refuse_existing(location, overwrite)
    listing = FORMATS[format.lower()](Path(source))
    change = (
        updating(Store(group), overwrite, append=True)
        if group
        else creating(store, overwrite, credit=listing.credit)
    )
    with change as writer:
        write_listing(listing, writer, runner or Runner())


def write_listing(listing: Listing, writer: Writer, runner: Runner) -> None:
    known = writer.earlier.names if writer.earlier else []
    places = {name: position for position, name in enumerate(dict.fromkeys([*known, *listing.images]))}
    positions = np.array([places[name] for name in listing.images])
    stamps = np.concatenate(
        [writer.kept("file_stamp", np.uint64), np.zeros(len(places) - len(known), np.uint64)]
    )
    # Only files that are new, or touched since they were imported, are opened.
    paths = {}
    for position, path in sorted(zip(positions.tolist(), listing.images.values(), strict=True)):
        if (stamp := _stamp(path)) != stamps[position]:
            paths[position], stamps[position] = str(path), stamp
    headers = dict(zip(paths, read_headers(list(paths.values()), runner), strict=True))
    if len(places) > len(known):
        sizes = np.array([headers[position][:2] for position in range(len(known), len(places))])
        writer.add_items(list(places)[len(known) :], sizes[:, 0], sizes[:, 1])
    for position, header in headers.items():
        if header[:2] != (size := (writer.heights[position], writer.widths[position])):
            cause = f"is now {size_text(header[:2])}, and {size_text(size)} in the store; give it a new name"
            raise FoveateError(f"{paths[position]}: {cause}")

    if listing.splits:
        writer.write_splits(np.array([listing.splits.get(name, "") for name in places], object))
    if listing.pixels_per_degree:
        listed = np.isin(np.arange(len(places)), positions)
        writer.write_fact("pixels_per_degree", np.where(listed, listing.pixels_per_degree, np.nan))
    if listing.fixations:
        columns = dict(listing.fixations)
        writer.write_fixations(positions[columns.pop("item")], columns)
    if paths:
        writer.changes.write("file_stamp", stamps, ["item"])
        produce = partial(_decode, paths, writer.heights, writer.widths)
        writer.write_variables(
            _outputs(list(headers.values())), np.array(list(paths)), produce, runner, "import"
        )


def _stamp(path: Path) -> int:
    status = path.stat()
    return xxh3_64_intdigest(f"{status.st_size} {status.st_mtime_ns}".encode()) | 1


def _outputs(headers: Sequence[Header]) -> list[Output]:
    colour = any(header.colour for header in headers)
    variables = [Variable("image", "image" if colour else "map", dtype=common_dtype(headers))]
    if with_alpha := [header for header in headers if header.alpha]:
        variables.append(Variable("alpha", dtype=common_dtype(with_alpha)))
    return list(map(Output, variables))


def _decode(
    paths: Mapping[int, str], heights: Array, widths: Array, positions: Array
) -> Iterator[dict[str, Array]]:
    for position in positions.tolist():
        pixels, alpha = read_pixels(Path(paths[position]))
        with located(paths[position]):
            if pixels.shape[:2] != (heights[position], widths[position]):
                raise FoveateError(f"decodes to {size_text(pixels.shape)}, not the size in its header")
            image = KNOWN["image"].check(pixels)
        yield {"image": image} if alpha is None else {"image": image, "alpha": alpha}
