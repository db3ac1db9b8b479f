"""The data sets that depth is learned from: NYUv2 and KITTI."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foveate.chunks.variables import Array, check_size
from foveate.datasets.depth import CodedMap, Coding
from foveate.datasets.files import find_files
from foveate.datasets.folder import splits_by_folder
from foveate.datasets.images import Decoded, Header
from foveate.datasets.listing import Listing
from foveate.datasets.matlab import read_mat
from foveate.datasets.views.rgbd import list_rgbd
from foveate.errors import FoveateError, located, reason

_NYU = "NYUv2: Silberman, Hoiem, Kohli and Fergus 2012"
_KITTI = "KITTI: Geiger, Lenz and Urtasun 2012; Uhrig and others 2017"


@dataclass(frozen=True)
class _Labelled(Decoded):
    """MATLAB's HDF5 has the axes in reverse: `images` is `(item, 3, x, y)`."""

    name: str
    number: int
    known: Header

    def header(self) -> Header:
        return self.known

    def read(self) -> Array:
        import h5py

        with located(f"{self.path}: {self.name} {self.number + 1}"):
            try:
                with h5py.File(self.path, "r") as file:
                    values = file[self.name][self.number].T
            except OSError as error:
                raise FoveateError(f"is damaged ({reason(error)})") from None
            return values if self.known.colour else Coding("depth").decode(values)


def list_nyuv2(source: Path, *, scale: float | None = None, offset: float = 0.0) -> Listing:
    """`nyu_depth_v2_labeled.mat` with `splits.mat` beside it; or pairs of files, as for rgbd.

    Parameters
    ----------
    scale
        Metres for each step of the depth's values.
    offset
        Metres to add after the scale.
    """
    files = (
        [source]
        if source.is_file()
        else sorted(each for each in source.glob("*") if re.search(r"label.*\.mat$", each.name.lower()))
    )
    if not files:
        return replace(list_rgbd(source, scale=scale, offset=offset), credit=_NYU)
    if scale or offset:
        raise FoveateError(f"{files[0]}: holds metres, so --scale and --offset do not apply")
    count, header = _contents(path := files[0].absolute())
    names, splits = [f"{number + 1:04}" for number in range(count)], dict[str, str]()
    if (table := path.with_name("splits.mat")).exists():
        with located(table):
            for split in ("train", "test"):
                numbers = np.ravel(read_mat(table, f"{split}Ndxs"))
                if not np.isin(numbers, np.arange(1, count + 1)).all():
                    raise FoveateError(f"{split}Ndxs must count from 1 to {count}")
                splits |= {names[int(number) - 1]: split for number in numbers}
    depth = header._replace(dtype="float32", colour=False)
    images, depths = (
        {name: _Labelled(path, key, at, own) for at, name in enumerate(names)}
        for key, own in (("images", header), ("depths", depth))
    )
    return Listing(images, splits, credit=_NYU, layers={"depth": depths})


def _contents(path: Path) -> tuple[int, Header]:
    import h5py

    with located(path):
        try:
            with h5py.File(path, "r") as file:
                # HDF5 can point into other files, which a data set has no reason to do.
                own = all(
                    isinstance(file.get(name, getlink=True), h5py.HardLink) for name in ("images", "depths")
                )
                if not own or any(
                    file[name].external or file[name].is_virtual for name in ("images", "depths")
                ):
                    raise KeyError("they are missing, or in other files")
                (count, channels, width, height), depths, dtype = (
                    file["images"].shape,
                    file["depths"].shape,
                    file["images"].dtype,
                )
        except (OSError, KeyError, ValueError, AttributeError) as error:
            raise FoveateError(
                f"not a MATLAB v7.3 file with `images` and `depths` ({reason(error)})"
            ) from None
        if channels != 3 or depths != (count, width, height) or not 0 < count <= 10**6:
            raise FoveateError("needs up to a million RGB images, and a depth map of the same size for each")
        check_size(height, width)
    return count, Header(height, width, dtype.name, colour=True, alpha=False)


def list_kitti_depth(source: Path) -> Listing:
    """The annotated depth maps with the raw drives, anywhere under one folder; or `val_selection_cropped`."""
    images, depths = {}, {}
    for name, path in find_files(source, (".png", ".jpg")).items():
        drive, camera = (
            re.search(r"\d{4}_\d\d_\d\d_drive_\d{4}_sync", f"{source.name}/{name}"),
            re.findall(r"image_0[23]", name),
        )
        if (
            drive
            and camera
            and (frame := re.findall(r"(?<!\d)\d{10}(?!\d)", name))
            and "velodyne" not in name
        ):
            key = f"{drive[0]}/{camera[-1]}/{frame[-1]}"
            if "groundtruth" in name:
                depths[key] = name, path
            else:
                images[key] = path
    if not (shown := {key: images[key] for key in depths if key in images}):
        raise FoveateError(
            f"{source}: needs KITTI's groundtruth depth maps, and the images of the same drives"
        )
    splits, coding = splits_by_folder(name for name, _ in depths.values()), Coding("depth", 1 / 256)
    layers = {"depth": {key: CodedMap(depths[key][1], coding) for key in shown}}
    return Listing(
        shown,
        {key: splits[depths[key][0]] for key in shown if depths[key][0] in splits},
        credit=_KITTI,
        layers=layers,
    )
