"""MPEG's multi-view sequences: raw YUV 4:2:0 for colour and depth, with the camera files of VSRS."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import cv2
import numpy as np

from foveate.chunks.variables import Array, check_size
from foveate.datasets.files import find_files
from foveate.datasets.images import Decoded, Header
from foveate.datasets.listing import Listing
from foveate.datasets.options import option_numbers
from foveate.datasets.views.rig import InverseCoding, Rig, from_bottom_left, number_in, read_camera_file
from foveate.errors import FoveateError, located, some
from foveate.text import read_text

_SIZE = re.compile(r"(\d+)x(\d+)")
# What a file's name says besides the view's number.
_DETAILS = re.compile(r"\d+x\d+|(yuv|cf|_)4[024][024]p?(\d\d(le)?)?|gray\d*(le)?|\d+(bps|bit|fps)")
# From studio-range Y, U and V less 128, by BT.601.
_TO_RGB = np.array([[1.164383, 0, 1.596027], [1.164383, -0.391762, -0.812968], [1.164383, 2.017232, 0]])


@dataclass(frozen=True)
class _Frame(Decoded):
    """It is depth if it has a `coding`."""

    start: int
    height: int
    width: int
    bits: int
    coding: InverseCoding | None

    def header(self) -> Header:
        dtype = "float32" if self.coding else "uint8" if self.bits == 8 else "uint16"
        return Header(self.height, self.width, dtype, colour=not self.coding, alpha=False)

    def read(self) -> Array:
        area, half = self.height * self.width, ((self.height + 1) // 2, (self.width + 1) // 2)
        count = area if self.coding else area + 2 * half[0] * half[1]
        samples = np.fromfile(self.path, "u1" if self.bits == 8 else "<u2", count, offset=self.start)
        luma = samples[:area].reshape(self.height, self.width)
        if self.coding:
            with located(self.path):
                return self.coding.decode(luma).astype(np.float32)
        step, white = 2 ** (self.bits - 8), 255 if self.bits == 8 else 65535
        chroma = [
            cv2.resize(plane.astype(np.float32), luma.shape[::-1])
            for plane in samples[area:].reshape(2, *half)
        ]
        matrix = np.column_stack([_TO_RGB / step, -_TO_RGB @ (16, 128, 128)]) * (white / 255)
        rgb = cv2.transform(cv2.merge([luma.astype(np.float32), *chroma]), matrix)
        return np.rint(rgb).clip(0, white).astype(self.header().dtype)


def list_yuv(
    source: Path,
    *,
    size: str | None = None,
    near: float | None = None,
    far: float | None = None,
    depth_origin: Literal["camera", "world"] | None = None,
) -> Listing:
    """One MPEG sequence. VSRS's `.cfg` files beside it supply what the options do not.

    Parameters
    ----------
    size
        WIDTHxHEIGHT.
    near
        The depth of the largest value.
    far
        The depth of the value 0.
    depth_origin
        Whether depth is measured from each camera, or is the world's z.
    """
    files, (settings, planes) = _by_view(source), _configured(source)
    named = next(filter(None, (_SIZE.search(path.name) for path in files.values())), None)
    size = (
        size
        or (named and named[0])
        or (
            "sourcewidth" in settings
            and "{sourcewidth}x{sourceheight}".format_map({"sourceheight": ""} | settings)
        )
        or None
    )
    if not size:
        raise FoveateError(f"{source}: raw YUV does not say its size; give --size WIDTHxHEIGHT")
    width, height = map(int, option_numbers(size, 2, "--size", "WIDTHxHEIGHT"))
    check_size(height, width)
    cameras, rig = _cameras(source, settings, height), Rig()
    in_world = depth_origin == "world" if depth_origin else settings.get("depthtype", "1") != "0"
    frames = None
    for (is_depth, view), path in sorted(files.items()):
        if cameras and view not in cameras:
            raise FoveateError(f"{path}: the camera file has no camera whose name ends in {view}")
        bits = (
            int(found[1] or found[2])
            if (found := re.search(r"(?:p|gray)(10|12|16)|(10|12|16)(?:bps|bit)", path.name.lower()))
            else 8
        )
        step = _frame_bytes(path, height, width, bits, frames if is_depth else None)
        frames, coding = frames or path.stat().st_size // step, None
        if is_depth:
            own: Any = [
                given or planes.get(path.name.lower(), (None, None))[at]
                for at, given in enumerate((near, far))
            ]
            if None in own:
                raise FoveateError(f"{path}: raw depth does not say its range; give --near and --far")
            camera = tuple(cameras[view].ravel().tolist()) if cameras and in_world else None
            coding = InverseCoding(own[0], own[1], 2**bits - 1, camera)
        for frame in range(path.stat().st_size // step):
            rig.layers[f"view{view}{'_depth' * is_depth}"][f"f{frame:03}"] = _Frame(
                path, frame * step, height, width, bits, coding
            )
            if cameras:
                rig.cameras[f"view{view}_camera"][f"f{frame:03}"] = cameras[view]
    return rig.listing()


def _by_view(source: Path) -> dict[tuple[bool, int], Path]:
    """A view's number is the last one in its file's name."""
    files: dict[tuple[bool, int], Path] = {}
    for name, path in find_files(source, [".yuv"]).items():
        number = re.findall(r"\d+", _DETAILS.sub("", path.stem.lower())) or ["0"]
        if (other := files.setdefault(("depth" in name.lower(), int(number[-1])), path)) != path:
            raise FoveateError(
                f"{path}: has the same view number as {other.name}; import one sequence at a time"
            )
    if all(is_depth for is_depth, _ in files):
        raise FoveateError(f"{source}: holds only depth; the colour files' names must not contain that word")
    return files


def _frame_bytes(path: Path, height: int, width: int, bits: int, colour_frames: int | None) -> int:
    """Depth may be 4:2:0 or luma alone, and has as many frames as the colour."""
    length, luma = path.stat().st_size, height * width * (1 + (bits > 8))
    whole = luma + 2 * ((height + 1) // 2) * ((width + 1) // 2) * (1 + (bits > 8))
    for step in (whole, luma) if colour_frames else (whole,):
        if length and (length == colour_frames * step if colour_frames else length % step == 0):
            return step
    wanted = f"the colour's {colour_frames} frames" if colour_frames else "a whole number of frames"
    raise FoveateError(
        f"{path}: its {length:,} bytes are not {wanted} of {width}x{height}; is it truncated, or the size "
        "wrong?"
    )


def _configured(source: Path) -> tuple[dict[str, str], dict[str, tuple[float | None, ...]]]:
    """The settings of the `.cfg` files, and the near and far planes of each depth file that they name."""
    settings: dict[str, str] = {}
    planes = {}
    for path in sorted(source.glob("[!.]*.[cC][fF][gG]")):
        lines = (line.partition("#")[0].split(None, 1) for line in read_text(path).splitlines())
        own = {words[0].lower(): words[1].strip() for words in lines if len(words) == 2}
        settings |= own
        for side in ("left", "right"):
            ends = tuple(number_in(own.get(f"{side}{end}depthvalue", "")) for end in ("nearest", "farthest"))
            planes[PureWindowsPath(own.get(f"{side}depthmapname", "")).name.lower()] = ends
    return settings, planes


def _cameras(source: Path, settings: dict[str, str], height: int) -> dict[int, Array]:
    """VSRS gives each camera's centre in place of t."""
    named = PureWindowsPath(settings.get("cameraparameterfile", "")).name.lower()
    files = [
        path
        for path in sorted(source.iterdir())
        if path.name.lower() == named
        or (not named and re.fullmatch(r"(?!\.).*(cam|param).*\.txt", path.name.lower()))
    ]
    if len(files) > 1:
        raise FoveateError(
            f"{source}: {some([path.name for path in files])} could each be the camera file; keep one"
        )
    if named and not files:
        raise FoveateError(f"{source / named}: no such file, though a .cfg file names it")
    cameras = {}
    for name, (intrinsics, pose) in read_camera_file(files[0]).items() if files else ():
        # A virtual camera between two real ones is named as in param_cam3.5.
        if number := re.search(r"(?<![\d.])\d+$", name):
            cameras[int(number[0])] = from_bottom_left(
                intrinsics, pose[:, :3], -pose[:, :3] @ pose[:, 3], height
            )
    return cameras
