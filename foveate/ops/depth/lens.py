"""The thin lens. Lengths are in metres."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval, doc

from foveate.chunks.operator import operator
from foveate.chunks.parameters import Positive
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.filters.gaussian import gaussian_taps

# The bounds catch millimetres and micrometres.
FocalLength = Annotated[float, Interval(gt=0, le=1.5), doc("In metres.")]
PixelSize = Annotated[float, Interval(gt=0, le=1e-3), doc("On the sensor, in metres.")]
Blur = Annotated[
    Literal["disc", "gaussian"], doc("The shape of a point's blur. The Gaussian has the disc's variance.")
]
Focus = Annotated[Positive, doc("The distance that is sharp, in metres.")]
FNumber = Annotated[Positive, doc("The focal length over the aperture's diameter.")]

# No room and no road has a median depth of so many metres, and nearly every one has of so many millimetres.
_FARTHEST = 250


@dataclass(frozen=True)
class Lens:
    focal_length: float
    f_number: float
    pixel_size: float
    focus: float

    def __post_init__(self) -> None:
        if self.focus <= self.focal_length:
            raise FoveateError(
                f"focus={self.focus:g} must be beyond the focal length of {self.focal_length:g} metres"
            )

    @property
    def gain(self) -> float:
        """The blur's diameter in pixels for each dioptre away from the focus."""
        sensor = 1 / (1 / self.focal_length - 1 / self.focus)
        return self.focal_length / self.f_number * sensor / self.pixel_size

    def blur(self, depth: Array) -> Array:
        """The diameter, negative in front of the focus."""
        return self.gain * (1 / self.focus - 1 / depth)


def in_metres(depth: Array, name: str = "depth") -> Array:
    """As floats, with NaN for 0."""
    if (depth < 0).any():
        y, x = np.argwhere(depth < 0)[0]
        raise FoveateError(f"{name} is negative at x={x}, y={y}")
    if np.count_nonzero(depth > _FARTHEST) > np.count_nonzero(depth > 0) / 2:
        raise FoveateError(
            f"{name} must be in metres; with a median of {np.median(depth[depth > 0]):g} it looks like "
            "millimetres"
        )
    return np.where(depth > 0, depth, np.float32(np.nan))


@lru_cache(maxsize=512)
def point_spread(diameter: float, psf: Blur) -> Array:
    """The share of each pixel that a disc covers; or the Gaussian with the disc's variance. It sums to 1."""
    if psf == "gaussian":
        return np.outer(*[gaussian_taps(diameter / 4)] * 2)
    radius = max(0, int(np.ceil(diameter / 2 - 0.5)))
    # Each column of the disc, at 16 to a pixel, is cut to each row.
    across = (np.arange(16 * (2 * radius + 1)) + 0.5) / 16 - radius - 0.5
    heights, rows = (
        np.sqrt(np.maximum(max(diameter, 1) ** 2 / 4 - across**2, 0)),
        np.arange(-radius, radius + 1)[:, None],
    )
    covered = (
        (np.minimum(heights, rows + 0.5) - np.maximum(-heights, rows - 0.5))
        .clip(0)
        .reshape(len(rows), -1, 16)
        .sum(axis=2)
    )
    return ((covered + covered.T) / (2 * covered.sum())).astype(np.float32)


@operator(
    output=Variable("blur_diameter", "map", "in pixels, NaN where the depth is unknown"), pointwise=True
)
def blur_diameter(
    depth: Array,
    *,
    focal_length: FocalLength = 0.015,
    f_number: FNumber = 2.8,
    pixel_size: PixelSize = 5.6e-6,
    focus: Focus = 2.0,
) -> Array:
    """The diameter in pixels of the disc that a thin lens makes of a point.

    Examples
    --------
    >>> blur_diameter([1, 2, 4]).round(2)
    array([7.23, 0.  , 3.61], dtype=float32)
    """
    return np.abs(Lens(focal_length, f_number, pixel_size, focus).blur(in_metres(depth)))
