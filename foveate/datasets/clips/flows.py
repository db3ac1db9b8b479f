"""Flow files: Middlebury's `.flo`, KITTI's 16-bit PNG, and `.npy`."""

from dataclasses import dataclass

import cv2
import numpy as np

from foveate.chunks.variables import Array, check_size
from foveate.datasets.images import Decoded, Header, read_header, read_pixels
from foveate.errors import FoveateError, located

FLOW_SUFFIXES = (".flo", ".png", ".npy")

_TAG, _UNKNOWN = b"PIEH", 1e9
_ZERO, _STEPS = 2**15, 64


@dataclass(frozen=True)
class FlowFile(Decoded):
    def header(self) -> Header:
        if self.path.suffix.lower() != ".flo":
            return Header(*read_header(self.path)[:2], "float32", colour=False, alpha=False, vectors=True)
        with located(self.path), self.path.open("rb") as file:
            if len(start := file.read(12)) < 12 or start[:4] != _TAG:
                raise FoveateError("not a .flo file, or its header is corrupt")
            width, height = np.frombuffer(start[4:], "<u4").tolist()
            check_size(height, width)
            if self.path.stat().st_size != 12 + 8 * height * width:
                raise FoveateError(f"does not hold the {width}x{height} vectors that its header says")
        return Header(height, width, "float32", colour=False, alpha=False, vectors=True)

    def read(self) -> Array:
        if (suffix := self.path.suffix.lower()) == ".flo":
            flow = np.fromfile(self.path, "<f4", offset=12).reshape(*self.header()[:2], 2)
        elif suffix == ".npy":
            flow = read_pixels(self.path)[0].astype(np.float32)
        else:
            pixels, _ = read_pixels(self.path)
            if pixels.dtype != np.uint16 or pixels.ndim != 3:
                raise FoveateError(
                    f"{self.path}: flow in a PNG must be 16-bit RGB as in KITTI, not a picture of flow"
                )
            flow = np.where(
                pixels[..., 2:] > 0, (pixels[..., :2].astype(np.float32) - _ZERO) / _STEPS, np.nan
            )
        return np.where((np.abs(flow) <= _UNKNOWN).all(axis=-1, keepdims=True), flow, np.nan)


def as_flo(flow: Array) -> bytes:
    values = np.nan_to_num(flow.astype("<f4"), nan=10 * _UNKNOWN)
    return _TAG + np.array(flow.shape[1::-1], "<u4").tobytes() + values.tobytes()


def as_kitti_png(flow: Array) -> bytes:
    known, steps = np.isfinite(flow).all(axis=2), np.rint(np.nan_to_num(flow) * _STEPS) + _ZERO
    if not 0 <= steps.min() <= steps.max() < 2**16:
        raise FoveateError("KITTI's PNG holds flow up to 512 pixels; use the format flo")
    return cv2.imencode(".png", np.dstack([known, steps[..., ::-1]]).astype(np.uint16))[1].tobytes()
