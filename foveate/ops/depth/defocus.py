"""Defocus by layers of equal blur, each in front of the last (Hasinoff and Kutulakos 2007)."""

from typing import Any

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.operator import operator
from foveate.chunks.simd import WIDE, load_wide, store, where_less
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.depth.lens import Blur, FNumber, FocalLength, Focus, Lens, PixelSize, in_metres, point_spread
from foveate.ops.filters.levels import as_rgb, like

MAX_DIAMETER = 128

# Layers are this many pixels of blur apart, and from the knee on a share of their blur.
_STEP, _KNEE = 0.2, 6.0
_ROWS = 4


def layer_numbers(blur: Array) -> Array:
    """From signed diameters. They rise with depth, and 0 is in focus."""
    size = np.abs(blur)
    return np.rint(
        np.copysign(np.minimum(size, _KNEE) + _KNEE * np.log(np.maximum(size / _KNEE, 1)), blur) / _STEP
    )


def layer_diameter(number: float) -> float:
    size = abs(number) * _STEP
    return size if size <= _KNEE else _KNEE * np.exp(size / _KNEE - 1)


@operator(output=Variable("image", "image", "as the lens sees it", "input"))
def defocus(
    image: Array,
    depth: Array,
    *,
    focal_length: FocalLength = 0.015,
    f_number: FNumber = 2.8,
    pixel_size: PixelSize = 5.6e-6,
    focus: Focus = 2.0,
    psf: Blur = "disc",
) -> Array:
    """Simulate a thin lens's depth of field. Near things spread over far ones, and never the other way.

    A pixel of unknown depth takes that of the nearest known one.
    """
    blur = Lens(focal_length, f_number, pixel_size, focus).blur(
        filled(in_metres(depth)).astype(np.float32, copy=False)
    )
    if (widest := max(blur.max(), -blur.min())) > MAX_DIAMETER:
        raise FoveateError(
            f"a blur of {widest:.0f} pixels is past the limit of {MAX_DIAMETER}; check the lens and the "
            "nearest depth"
        )
    layers = layer_numbers(blur)
    spreads = [
        point_spread(layer_diameter(number), psf)
        for number in range(int(layers.min()), int(layers.max()) + 1)
    ]
    radii, (height, width) = np.array([len(each) // 2 for each in spreads]), layers.shape
    margin = int(radii.max())
    planes = np.empty((4, height + 2 * margin, width + 2 * margin + WIDE), np.float32)
    for plane, values in zip(planes, (layers - layers.min(), *np.moveaxis(as_rgb(image), 2, 0)), strict=True):
        plane[...] = np.pad(values, ((margin, margin), (margin, margin + WIDE)), "symmetric")
    taps = [np.nonzero(each) for each in spreads]
    steps = np.concatenate(
        [(y - radius) * planes.shape[2] + x - radius for (y, x), radius in zip(taps, radii, strict=True)]
    )
    weights = np.concatenate([each[where] for each, where in zip(spreads, taps, strict=True)])
    starts, out = np.cumsum([0, *(len(y) for y, _ in taps)]), np.empty((3, height, width + WIDE), np.float32)
    _render(planes, margin, radii, starts, steps, weights, out)
    return like(np.dstack(tuple(out[..., :width])), image)


def filled(depth: Array) -> Array:
    """Each unknown pixel takes the nearest known one's value."""
    if not (unknown := np.isnan(depth)).any():
        return depth
    if unknown.all():
        raise FoveateError("no depth is known")
    from scipy.ndimage import distance_transform_edt

    return depth[tuple(distance_transform_edt(unknown, return_distances=False, return_indices=True))]


@kernel(inline=True)
def _blurred_layer(
    planes: Array, at: int, layer: int, steps: Array, weights: Array
) -> tuple[Any, Any, Any, Any, Any]:
    """A layer's colours and cover under its own blur, and the cover of it and all behind it."""
    red = green = blue = own = behind = load_wide(planes, at) * 0
    for tap, step in enumerate(steps):
        numbers = load_wide(planes, at + step)
        weight = where_less(numbers, layer, 0, weights[tap])
        behind += weight
        weight = where_less(numbers, layer + 1, weight, 0)
        own, red = own + weight, red + weight * load_wide(planes[1], at + step)
        green, blue = (
            green + weight * load_wide(planes[2], at + step),
            blue + weight * load_wide(planes[3], at + step),
        )
    return red, green, blue, own, behind


@kernel()
def _render(
    planes: Array, margin: int, radii: Array, starts: Array, steps: Array, weights: Array, out: Array
) -> None:
    """A tile at a time, with only the layers that reach it.

    What nearer layers hide of a layer is taken to be like the rest of it: its blur is divided by its cover.
    """
    height, width, reaches = out.shape[1], out.shape[2] - WIDE, np.empty(len(radii), np.bool_)
    for top in range(0, height, _ROWS):
        bottom = min(top + _ROWS, height)
        for left in range(0, width, WIDE):
            reaches[:] = False
            for y in range(top - margin, bottom + margin):
                line, off_y = planes[0, y + margin, left:], max(top - y, y + 1 - bottom)
                for x in range(WIDE + 2 * margin):
                    number = np.uintp(np.int32(line[x]))
                    if max(off_y, margin - x, x + 1 - margin - WIDE) <= radii[number]:
                        reaches[number] = True
            layers = np.flatnonzero(reaches)[::-1]
            for y in range(top, bottom):
                at = (y + margin) * planes.shape[2] + left + margin
                red = green = blue = cover = load_wide(planes, at) * 0
                for layer in layers:
                    first, last = starts[layer], starts[layer + 1]
                    r, g, b, own, behind = _blurred_layer(
                        planes, at, layer, steps[first:last], weights[first:last]
                    )
                    gain = 1 / (behind + 1e-12)
                    through = 1 - own * gain
                    red, green, blue = (
                        red * through + r * gain,
                        green * through + g * gain,
                        blue * through + b * gain,
                    )
                    cover = cover * through + own * gain
                for channel, total in enumerate((red, green, blue)):
                    store(out[channel], y * out.shape[2] + left, total / cover)
