"""From a source's files to a new store."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from foveate.chunks.group import Group
from foveate.chunks.location import Address, Location
from foveate.chunks.parameters import checked, own_options
from foveate.chunks.runner import Runner
from foveate.chunks.store import Store
from foveate.chunks.variables import size_text
from foveate.chunks.writing import Writer, creating, refuse_existing, updating
from foveate.datasets.bsds import list_bsds
from foveate.datasets.clips import layouts
from foveate.datasets.clips.videos import VIDEO_SUFFIXES
from foveate.datasets.files import natural_key
from foveate.datasets.folder import list_folder
from foveate.datasets.images import Decoded, Entry, Header, file_of
from foveate.datasets.layers import headers_of, write_layers
from foveate.datasets.listing import Listing
from foveate.datasets.osie import list_osie
from foveate.datasets.sphere import list_cubemaps, list_salient360
from foveate.datasets.views.depth_sets import list_kitti_depth, list_nyuv2
from foveate.datasets.views.middlebury import list_middlebury
from foveate.datasets.views.msr import list_msr
from foveate.datasets.views.rgbd import list_rgbd
from foveate.datasets.views.yuv import list_yuv
from foveate.errors import FoveateError, unknown

# Each lists a source. Its keyword-only parameters are the options that the format takes.
FORMATS: dict[str, Callable[..., Listing]] = {
    "folder": list_folder,
    "osie": list_osie,
    "middlebury": list_middlebury,
    "msr": list_msr,
    "yuv": list_yuv,
    "rgbd": list_rgbd,
    "nyuv2": list_nyuv2,
    "kitti-depth": list_kitti_depth,
    "bsds": list_bsds,
    "salient360": list_salient360,
    "cubemaps": list_cubemaps,
    "frames": layouts.list_frames,
    "video": layouts.list_videos,
    "davis": layouts.list_davis,
    "middlebury-flow": layouts.list_middlebury_flow,
    "kitti-flow": layouts.list_kitti_flow,
}


def import_dataset(
    source: str | PathLike[str],
    store: Address,
    *,
    format: str = "folder",
    append: bool = False,
    overwrite: bool = False,
    runner: Runner | None = None,
    **options: Any,
) -> None:
    """Make a store from a folder of images or from a known layout.

    Parameters
    ----------
    format
        One of `FORMATS`. `foveate import --help` explains the options that some of them take.
    append
        Add the items that the store lacks, and keep all that it has.
    overwrite
        Replace an existing store, which stays whole until the new one is complete. With `append`, replace
        only the items that have changed.
    """
    is_video = Path(source).suffix.lower() in VIDEO_SUFFIXES and not Path(source).is_dir()
    format = "video" if format == "folder" and is_video else format.replace("_", "-")
    if format.lower() not in FORMATS:
        raise unknown("format", format, FORMATS)
    location = Location.of(store)
    group = Group.find(location, "store") if append else None
    if not group:
        refuse_existing(location, overwrite)
    lister, options = (
        FORMATS[format.lower()],
        {name: value for name, value in options.items() if value is not None},
    )
    for name in options.keys() - own_options(lister):
        raise FoveateError(f"--{name.replace('_', '-')} does not apply to the format {format}")
    listing = checked(lister)(Path(source), **options)
    change = (
        updating(Store(group), overwrite, append=True)
        if group
        else creating(store, overwrite, credit=listing.credit)
    )
    with change as writer:
        write_listing(listing, writer, runner or Runner())


def write_listing(listing: Listing, writer: Writer, runner: Runner) -> None:
    layers: dict[str, Mapping[str, Entry]] = {"image": listing.images, **listing.layers}
    listed = list(dict.fromkeys(name for entries in layers.values() for name in entries))
    if listing.layers and not listing.images:
        listed.sort(key=natural_key)
    known = writer.earlier.names if writer.earlier else []
    places = {name: position for position, name in enumerate(dict.fromkeys([*known, *listed]))}
    stamps = np.concatenate(
        [writer.kept("file_stamp", np.uint64), np.zeros(len(places) - len(known), np.uint64)]
    )
    # Only files that are new, or touched since they were imported, are opened.
    wanted: dict[str, dict[int, Entry]] = defaultdict(dict)
    for name in sorted(listed, key=places.__getitem__):
        own = {variable: entries[name] for variable, entries in layers.items() if name in entries}
        if (stamp := _stamp(own.values())) != stamps[places[name]]:
            stamps[places[name]] = stamp
            for variable, entry in own.items():
                # Text takes less memory than a path, and pickles faster.
                wanted[variable][places[name]] = str(entry) if isinstance(entry, Path) else entry
    headers = headers_of(wanted, runner)
    _add_items(list(places), wanted, headers, writer)
    _write_details(listing, places, writer)
    if wanted:
        writer.changes.write("file_stamp", stamps, ["item"])
    write_layers(wanted, headers, writer, runner, "import")


def _add_items(
    names: list[str],
    entries: Mapping[str, Mapping[int, Entry]],
    headers: Mapping[str, Mapping[int, Header]],
    writer: Writer,
) -> None:
    """An item has one size, which all its variables share."""
    known = len(writer.heights)
    firsts = {position: variable for variable in reversed(list(headers)) for position in headers[variable]}
    if len(names) > known:
        sizes = np.array([headers[firsts[position]][position][:2] for position in range(known, len(names))])
        writer.add_items(names[known:], sizes[:, 0], sizes[:, 1])
    for variable, own in headers.items():
        for position, header in own.items():
            if header[:2] == (size := (writer.heights[position], writer.widths[position])):
                continue
            file, first = (file_of(entries[name][position]) for name in (variable, firsts[position]))
            if position < known:
                raise FoveateError(
                    f"{file}: is now {size_text(header[:2])}, and {size_text(size)} in the store; give it "
                    "a new name"
                )
            raise FoveateError(
                f"{file}: is {size_text(header[:2])}, and {first.name} beside it {size_text(size)}"
            )


def _write_details(listing: Listing, places: Mapping[str, int], writer: Writer) -> None:
    positions = np.array([places[name] for name in listing.images], np.int64)
    if listing.clips:
        writer.write_clips({places[name]: clip for name, clip in listing.clips.items()})
    if listing.splits:
        writer.write_splits(np.array([listing.splits.get(name, "") for name in places], object))
    if listing.pixels_per_degree:
        listed = np.isin(np.arange(len(places)), positions)
        writer.write_fact("pixels_per_degree", np.where(listed, listing.pixels_per_degree, np.nan))
    if listing.fixations:
        columns = dict(listing.fixations)
        writer.write_fixations(positions[columns.pop("item")], columns)
    for variable, cameras in listing.cameras.items():
        writer.write_cameras(variable, {places[name]: camera for name, camera in cameras.items()})
    if listing.roles:
        writer.changes.attributes.setdefault("roles", dict(listing.roles))


def _stamp(entries: Iterable[Entry]) -> int:
    """Changes with any file's size or time, and with how it is decoded."""
    parts = []
    for entry in entries:
        status, decoding = (
            file_of(entry).stat(),
            replace(entry, path=Path()) if isinstance(entry, Decoded) else "",
        )
        parts.append(f"{status.st_size} {status.st_mtime_ns}{decoding}")
    return xxh3_64_intdigest(" ".join(parts).encode()) | 1
