"""From the numbers in depth and disparity files to metres and pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foveate.chunks.variables import Array
from foveate.datasets.images import Decoded, Header, as_grey, read_header, read_pixels
from foveate.errors import FoveateError, located


@dataclass(frozen=True)
class Coding:
    """A variable is its file's value times `scale` plus `offset`."""

    variable: str
    scale: float | None = None
    offset: float = 0.0

    def __post_init__(self) -> None:
        if self.scale == 0 or not np.isfinite([self.scale or 1, self.offset]).all():
            raise FoveateError("--scale and --offset must be finite, and the scale not 0")

    def decode(self, values: Array) -> Array:
        """NaN and infinity are unknown. So is 0, unless there is an offset or it is a float disparity."""
        is_depth, whole = "depth" in self.variable.split("_"), values.dtype.kind != "f"
        if whole and self.scale is None:
            hint = "0.001 for millimetres" if is_depth else "1 for pixels"
            raise FoveateError(
                f"holds whole numbers, whose unit it does not say; give --scale, such as {hint}"
            )
        decoded = (values * np.float64(self.scale or 1) + self.offset).astype(np.float32)
        decoded[np.isinf(decoded) | ((values == 0) & ((whole or is_depth) and not self.offset))] = np.nan
        if is_depth and (decoded < 0).any():
            y, x = np.argwhere(decoded < 0)[0][:2]
            raise FoveateError(f"has a negative depth at x={x}, y={y}")
        return decoded


@dataclass(frozen=True)
class CodedMap(Decoded):
    """A grey file whose values become float32 by `coding.decode`."""

    coding: Any

    def header(self) -> Header:
        return Header(*read_header(self.path)[:2], "float32", colour=False, alpha=False)

    def read(self) -> Array:
        pixels, _ = read_pixels(self.path)
        with located(self.path):
            return self.coding.decode(as_grey(pixels)).astype(np.float32, copy=False)
