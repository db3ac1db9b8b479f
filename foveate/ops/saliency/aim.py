"""Bruce and Tsotsos (2009): attention based on information maximisation."""

from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Interval
from numpy.lib.stride_tricks import sliding_window_view

from foveate.chunks.jit import kernel
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array
from foveate.ops.filters.gaussian import blur
from foveate.ops.filters.light import shrunk
from foveate.ops.filters.pyramid import resize

FILTERS = Path(__file__).with_name("aim_filters.npy")

_STRIDE = 2
_BINS = 32
# Responses have unit variance on photographs. A range this small is rounding error.
_FLAT = 1e-3
_SMOOTHING = 0.02


@cache
def _filters() -> Array:
    return np.load(FILTERS, allow_pickle=False)


def patches(rgb: Array, side: int, stride: int) -> Array:
    """`(y, x, side, side, 3)`, as a view."""
    return sliding_window_view(rgb, (side, side, 3))[::stride, ::stride, 0]


@operator(output="saliency")
def aim(image: Array, *, size: Annotated[int, Interval(ge=16, le=2048)] = 200) -> Array:
    """Saliency as self-information, after Bruce and Tsotsos (2009).

    Each patch is described by independent components learned from photographs. It is salient to the degree
    that its description is rare in this image. The map is in nats above the image's most ordinary patch.

    Parameters
    ----------
    size
        The image is resampled to this longer side, which sets how much of it a patch covers.
    """
    filters = _filters()
    side = filters.shape[1]
    small = np.atleast_3d(shrunk(image, size / max(image.shape[:2])))
    # With an odd size, the patches' centres lie symmetrically, and none reaches over the frame.
    small = resize(small, [max(length, side) | 1 for length in small.shape[:2]])
    windows = patches(np.broadcast_to(np.atleast_3d(small), (*small.shape[:2], 3)), side, _STRIDE)
    weights = filters.reshape(len(filters), -1)
    responses = np.concatenate(
        [
            weights @ band.reshape(-1, weights.shape[1]).T
            for band in np.array_split(windows, -(-len(windows) // 8))
        ],
        axis=1,
    )
    information: Array = _self_information(responses).reshape(windows.shape[:2])
    framed = np.pad(
        resize(information - information.min(), [_STRIDE * n - 1 for n in information.shape]), side // 2
    )
    return resize(blur.function(framed, sigma=_SMOOTHING * size), image.shape)


@kernel()
def _self_information(responses: Array) -> Array:
    """The sum over components of -ln p, with p from a triangular Parzen window over the whole image."""
    count = responses.shape[1]
    information = np.zeros(count, np.float32)
    for response in responses:
        low, high = response.min(), response.max()
        if high - low < _FLAT:
            continue
        places = (response - low) * np.float32((_BINS - 1) / (high - low))
        mass = np.zeros(_BINS + 1, np.float32)
        for place in places:
            below = min(int(place), _BINS - 1)
            mass[below] += 1 - (place - below)
            mass[below + 1] += place - below
        surprise = -np.log((mass + np.float32(0.5)) / np.float32(count))
        for n in range(count):
            below = min(int(places[n]), _BINS - 1)
            information[n] += surprise[below] + (places[n] - below) * (surprise[below + 1] - surprise[below])
    return information
