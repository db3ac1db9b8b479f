"""Microsoft Research's Ballet and Breakdancers (Zitnick and others 2004)."""

import re
from pathlib import Path

import numpy as np

from foveate.chunks.variables import Array
from foveate.datasets.depth import CodedMap
from foveate.datasets.files import IMAGE_SUFFIXES, find_files
from foveate.datasets.images import read_header
from foveate.datasets.listing import Listing
from foveate.datasets.matlab import read_mat
from foveate.datasets.views.rig import InverseCoding, Rig, from_bottom_left, read_camera_file
from foveate.errors import FoveateError, located

_FILE = re.compile(r"(color|depth)-cam(\d+)-(f\d+)")
_PLANES = {"ballet": (42.0, 130.0), "breakdancer": (44.0, 120.0)}
_CREDIT = "MSR 3D Video: Zitnick, Kang, Uyttendaele, Winder and Szeliski 2004"


def list_msr(source: Path, *, near: float | None = None, far: float | None = None) -> Listing:
    """Ballet or Breakdancers, with an item for each frame. Depth is in the calibration's own unit.

    Parameters
    ----------
    near
        The depth of the largest value.
    far
        The depth of the value 0.
    """
    found = (
        (_FILE.fullmatch(path.stem.lower()), path) for path in find_files(source, IMAGE_SUFFIXES).values()
    )
    files = [(parts[1], parts[2], parts[3], path) for parts, path in found if parts]
    calibrations = [
        path
        for path in sorted(source.iterdir())
        if re.fullmatch(r"(calib)?param.*\.(txt|mat)", path.name.lower())
    ]
    if not files or not calibrations:
        raise FoveateError(f"{source}: must hold files such as color-cam0-f000.jpg, and calibParams-NAME.txt")
    calibration = calibrations[0]
    known = next((planes for name, planes in _PLANES.items() if name in calibration.name.lower()), None)
    if not known and (near is None or far is None):
        raise FoveateError(f"{calibration}: is neither Ballet's nor Breakdancers'; give --near and --far")
    planes = near or known[0], far or known[1]  # type: ignore[index]
    cameras, rig = _cameras(calibration, read_header(files[0][-1]).height), Rig()
    for kind, number, frame, path in files:
        if (view := int(number)) not in cameras:
            raise FoveateError(f"{calibration}: has no camera {view}, which {path.name} needs")
        depth = CodedMap(path, InverseCoding(*planes, camera=tuple(cameras[view].ravel().tolist())))
        layer, entry = (f"view{view}", path) if kind == "color" else (f"view{view}_depth", depth)
        if rig.layers[layer].setdefault(frame, entry) is not entry:
            raise FoveateError(f"{path}: another file is this frame too; import one sequence at a time")
        rig.cameras[f"view{view}_camera"][frame] = cameras[view]
    return rig.listing(_CREDIT if known else "")


def _cameras(path: Path, height: int) -> dict[int, Array]:
    if path.suffix.lower() == ".txt":
        matrices = {int(name): pair for name, pair in read_camera_file(path).items() if name.isdecimal()}
    else:
        with located(path):
            intrinsics, extrinsics = (np.atleast_3d(read_mat(path, name)) for name in ("Intr", "Extr"))
            if intrinsics.shape[:2] != (3, 3) or extrinsics.shape != (3, 4, intrinsics.shape[2]):
                raise FoveateError("Intr must be 3 x 3 x cameras, and Extr 3 x 4 x cameras")
        matrices = {
            view: (intrinsics[..., view], extrinsics[..., view]) for view in range(intrinsics.shape[2])
        }
    with located(path):
        return {
            view: from_bottom_left(k, pose[:, :3], pose[:, 3], height) for view, (k, pose) in matrices.items()
        }
