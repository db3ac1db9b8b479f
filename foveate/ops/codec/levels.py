"""Between a depth map and the whole numbers that codecs take, where 0 is unknown."""

from dataclasses import dataclass

import numpy as np

from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.codec.entropy import Coder, code_numbers, code_settings, corrupt

MOST_LEVELS = 65535


def checked_depth(depth: Array) -> Array:
    """As uint8, uint16 or float32."""
    array = Variable("depth").check(depth)
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return Variable("depth").check(array.astype(np.float32, copy=False))
    if array.dtype in (np.uint8, np.uint16):
        return array
    if array.min() < 0 or array.max() > MOST_LEVELS:
        raise FoveateError(
            f"whole-number depth must lie within 0..{MOST_LEVELS}; give other values as floats"
        )
    return array.astype(np.uint16)


def known_in(depth: Array) -> Array:
    return ~np.isnan(depth) if depth.dtype.kind == "f" else depth != 0


@dataclass(frozen=True)
class Grid:
    """Level 1 stands for `first`, and each further one for `step` more."""

    first: float
    step: float

    @classmethod
    def of(cls, depth: Array) -> "Grid":
        """The floats' own even steps if they have some, as a file of whole numbers gives; or else 16 bits."""
        values = np.unique(depth[~np.isnan(depth)]).astype(np.float64)
        if len(values) < 2:
            return cls(float(values.sum()), 1.0)
        span = values[-1] - values[0]
        count = min(np.rint(span / np.diff(values).min()), MOST_LEVELS - 1)
        if not _are_whole((values - values[0]) * (count / span)):
            return cls(float(values[0]), float(span / (MOST_LEVELS - 1)))
        # A byte's multiples of the step are coded as that byte, so that results equal those for the file.
        step = float(span / count)
        natural = _are_whole(values / step) and values[0] > step / 2 and values[-1] < 255.5 * step
        return cls(step if natural else float(values[0]), step)

    def levels(self, depth: Array) -> Array:
        return narrowest(np.nan_to_num(np.rint((depth - np.float64(self.first)) / self.step) + 1))

    def values(self, count: int) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.array([np.nan, *(self.first + self.step * np.arange(count))], np.float32)


def _are_whole(numbers: Array) -> bool:
    return bool(np.abs(numbers - np.rint(numbers)).max() < 0.05)


def narrowest(levels: Array) -> Array:
    return levels.astype(np.uint8 if levels.max() < 256 else np.uint16)


def palette_of(depth: Array) -> tuple[Array, Array]:
    """The distinct values as ascending 32-bit keys, and each pixel's place among them."""
    if depth.dtype.kind == "u":
        used = np.bincount(depth.reshape(-1)) > 0
        return np.flatnonzero(used), narrowest(np.cumsum(used) - 1)[depth]
    # Flipping bits like this orders floats as whole numbers, and 0 is left for NaN.
    bits = depth.view(np.uint32)
    keys, places = np.unique(
        np.where(np.isnan(depth), 0, np.where(bits >> 31, ~bits, bits | 2**31)), return_inverse=True
    )
    if len(keys) > MOST_LEVELS + 1:
        raise FoveateError(
            f"has {len(keys):,} distinct values, and lossless coding takes {MOST_LEVELS + 1:,}; round them "
            "first"
        )
    return keys.astype(np.int64), narrowest(places.reshape(depth.shape))


def palette_values(keys: Array, dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind == "u":
        return keys.astype(dtype)
    bits = np.where(keys >> 31, keys ^ 2**31, ~keys).astype(np.uint32)
    return np.where(keys == 0, np.float32(np.nan), bits.view(np.float32))


def code_palette(coder: Coder, keys: Array, limit: int) -> Array:
    """The decoder's `keys` are empty."""
    (last,) = code_settings(coder, (len(keys) - 1, MOST_LEVELS))
    gaps = np.diff(keys, prepend=-1) - 1 if len(keys) else np.zeros(last + 1, np.int64)
    code_numbers(coder, gaps)
    if (keys := np.cumsum(gaps + 1) - 1)[-1] > limit:
        raise corrupt()
    return keys
