"""Flow as a picture, in the colours of the Middlebury benchmark (Baker et al. 2011)."""

from typing import Annotated

import numpy as np
from annotated_types import Gt

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable

# Red, yellow, green, cyan, blue, magenta and red again, at their places on a wheel of 55 steps.
_PLACES = np.cumsum([0, 15, 6, 4, 11, 13, 6])
_HUES = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 1], [1, 0, 0]])


def usual_speed(flow: Array) -> float:
    """The speed that 99 % of the known pixels stay below."""
    speeds = np.hypot(*np.moveaxis(flow, 2, 0))
    return float(np.percentile(known, 99)) or 1 if len(known := speeds[np.isfinite(speeds)]) else 1


@operator(output=Variable("flow_picture", "image", "hue is direction, and saturation speed", dtype="uint8"))
def flow_picture(flow: Array, *, speed: Annotated[float, Gt(0)] | None = None) -> Array:
    """Draw direction as hue and speed as saturation.

    Red is right, yellow down, white still and black unknown.

    Parameters
    ----------
    speed
        The pixels a frame at which colours are full. By default the 99th percentile.

    Examples
    --------
    >>> flow_picture([[[2, 0], [0, 0]]], speed=2).tolist()
    [[[255, 0, 0], [255, 255, 255]]]
    """
    u, v = np.moveaxis(flow.astype(np.float32), 2, 0)
    turn = np.arctan2(v, u) % (2 * np.pi) * (54 / (2 * np.pi))
    strength = 255 * np.minimum(np.hypot(u, v) / np.float32(speed or usual_speed(flow)), 1)
    picture = np.empty((*turn.shape, 3), np.uint8)
    for channel, hues in enumerate(_HUES.T):
        picture[..., channel] = np.rint(np.fmax(255 - strength * np.interp(turn, _PLACES, 1 - hues), 0))
    return picture
