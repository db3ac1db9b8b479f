"""Itti, Koch and Niebur (1998), "A model of saliency-based visual attention for rapid scene analysis"."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Gt, Interval

from foveate.chunks.jit import kernel
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable, read_only
from foveate.ops.filters.light import intensities
from foveate.ops.filters.pyramid import gaussian_pyramid, halve, resize

_LEVELS = 9
_CENTRES = (2, 3, 4)
_SURROUND_OFFSETS = (3, 4)
# A map whose whole range is this small a share of the brightest pixel holds only rounding error.
_FLAT = 1e-5
# Local maxima below this share of the range do not count as competing peaks.
_PEAK_FLOOR = 0.1


@operator(output="saliency")
def itti(
    image: Array, *, color: bool = True, border: Annotated[float, Interval(ge=0, le=0.5)] = 0.1
) -> Array:
    """Bottom-up saliency after Itti, Koch and Niebur (1998).

    Intensity, two colour opponencies and four orientations, each at six centre-surround scales, make 42
    feature maps. They are normalised so that lone peaks win, and summed. The result lies between 0 and 1.

    Parameters
    ----------
    color
        Use the colour channel. A grey image has none.
    border
        Feature maps fade to zero over this share of the longer side, since a surround that is cut off by
        the frame gives false contrast. 0 is the paper as printed.
    """
    image = intensities(image)
    if image.ndim == 3:
        intensity, *opponents = _intensity_and_opponents(read_only(image.reshape(len(image), -1)))
    else:
        intensity, opponents = image.astype(np.float32) / np.float32(image.max() or 1), []

    pyramid = gaussian_pyramid(intensity, _LEVELS)
    by_orientation = zip(*(_gabor_energies(level) for level in pyramid[_CENTRES[0] :]), strict=True)
    conspicuities = [
        _across_scales(pyramid[_CENTRES[0] :], border),
        np.sum([_normalised(_across_scales(levels, border)) for levels in by_orientation], axis=0),
    ]
    if color and opponents:
        pyramids = (gaussian_pyramid(opponent, _LEVELS)[_CENTRES[0] :] for opponent in opponents)
        conspicuities.append(np.sum([_across_scales(levels, border) for levels in pyramids], axis=0))
    return resize(np.mean([_normalised(plane) for plane in conspicuities], axis=0), image.shape)


@kernel()
def _intensity_and_opponents(rows: Array) -> tuple[Array, Array, Array]:
    """Intensity as a share of its maximum, R - G and B - Y, from rows of interleaved r, g, b."""
    height, width = rows.shape[0], rows.shape[1] // 3
    intensity = np.empty((height, width), np.float32)
    red_green, blue_yellow = np.empty_like(intensity), np.empty_like(intensity)
    zero, half = np.float32(0), np.float32(0.5)
    brightest = np.int32(0)
    for y in range(height):
        row = rows[y]
        for x in range(width):
            total = np.float32(row[3 * x]) + np.float32(row[3 * x + 1]) + np.float32(row[3 * x + 2])
            # Non-negative floats order as their bits do, and an integer maximum vectorises.
            brightest = max(brightest, np.float32(total).view(np.int32))
    peak = np.int32(brightest).view(np.float32)
    dimmest, scale = peak / np.float32(10), np.float32(1) / peak if peak > 0 else zero
    for y in range(height):
        row = rows[y]
        for x in range(width):
            r, g, b = np.float32(row[3 * x]), np.float32(row[3 * x + 1]), np.float32(row[3 * x + 2])
            total = r + g + b
            # Hue is divided by intensity, and is not perceived below a tenth of the maximum.
            per_intensity = np.float32(3) / total if total > dimmest else zero
            red, green = max(zero, r - (g + b) * half), max(zero, g - (r + b) * half)
            blue, yellow = max(zero, b - (r + g) * half), max(zero, min(r, g) - b)
            intensity[y, x] = total * scale
            red_green[y, x] = (red - green) * per_intensity
            blue_yellow[y, x] = (blue - yellow) * per_intensity
    return intensity, red_green, blue_yellow


def _gabor_taps(frequency: float) -> tuple[Array, Array]:
    """The cosine and sine halves of a complex Gabor along one axis."""
    offsets = np.arange(-4, 5)
    envelope = np.exp(-0.5 * (offsets / (7 / 3)) ** 2)
    wave = envelope / envelope.sum() * np.exp(2j * np.pi * frequency * offsets)
    return wave.real.astype(np.float32), wave.imag.astype(np.float32)


_FREQUENCY = 1 / 4  # cycles a pixel, at every level
_ENVELOPE = _gabor_taps(0)[0]
_AXIAL = _gabor_taps(_FREQUENCY)
_DIAGONAL = _gabor_taps(_FREQUENCY / np.sqrt(2))


def _gabor_energies(level: Array) -> Iterator[Array]:
    """The response at 0, 90, 45 and 135 degrees, from separable filters that the orientations share."""

    def filtered(across: Array, down: Array) -> Array:
        return cv2.sepFilter2D(level, -1, across, down, borderType=cv2.BORDER_REFLECT)

    # The cosine half answers to plain brightness too; taking out the local mean leaves orientation alone.
    mean = filtered(_ENVELOPE, _ENVELOPE)
    cos, sin = _AXIAL
    offset = mean * cos.sum()
    yield _magnitude(filtered(_ENVELOPE, cos) - offset, filtered(_ENVELOPE, sin))
    yield _magnitude(filtered(cos, _ENVELOPE) - offset, filtered(sin, _ENVELOPE))
    cos, sin = _DIAGONAL
    cos_cos, sin_sin = filtered(cos, cos) - mean * cos.sum() ** 2, filtered(sin, sin)
    sin_cos, cos_sin = filtered(sin, cos), filtered(cos, sin)
    yield _magnitude(cos_cos - sin_sin, sin_cos + cos_sin)
    yield _magnitude(cos_cos + sin_sin, sin_cos - cos_sin)


def _magnitude(real: Array, imaginary: Array) -> Array:
    # OpenCV's own rounds differently with where the arrays lie in memory.
    return np.sqrt(real * real + imaginary * imaginary)


def _across_scales(levels: Sequence[Array], border: float) -> Array:
    """Sum one feature's six normalised centre-surround maps at the coarsest centre's scale.

    `levels` starts at the finest centre.
    """
    total = np.zeros_like(levels[0])
    for index, centre in enumerate(levels[: len(_CENTRES)]):
        total = halve(total) if index else total
        for offset in _SURROUND_OFFSETS:
            _add_normalised(_contrast(centre, resize(levels[index + offset], centre.shape), border), total)
    return total


@kernel(inner=True)
def _fade(size: int, margin: float) -> Array:
    fade = np.empty(size, np.float32)
    for at in range(size):
        fade[at] = min(1.0, min(at + 0.5, size - at - 0.5) / margin)
    return fade


@kernel()
def _contrast(centre: Array, surround: Array, border: float) -> Array:
    height, width = centre.shape
    down, across = _fade(height, border * max(height, width)), _fade(width, border * max(height, width))
    contrast = np.empty_like(centre)
    for y in range(height):
        for x in range(width):
            contrast[y, x] = abs(centre[y, x] - surround[y, x]) * across[x] * down[y]
    return contrast


def faded(plane: Array, border: float) -> Array:
    """A non-negative plane, brought to zero over a share of its longer side."""
    return _contrast(plane, np.zeros_like(plane), border)


def _normalised(plane: Array) -> Array:
    total = np.zeros_like(plane)
    _add_normalised(plane, total)
    return total


def _add_normalised(plane: Array, total: Array) -> None:
    """The paper's N: scale to [0, 1], then by (1 - m)^2, where m is the mean of the other local maxima."""
    low, high, _, _ = cv2.minMaxLoc(plane)
    if high - low > _FLAT:
        _add_scaled(plane, np.float32(low), np.float32(high), total)


@kernel(reorder=True)
def _add_scaled(plane: Array, low: np.float32, high: np.float32, total: Array) -> None:
    height, width = plane.shape
    floor = low + np.float32(_PEAK_FLOOR) * (high - low)
    peaks, highest, heights = 0, 0, np.float32(0)
    for y in range(1, height - 1):
        above, row, below = plane[y - 1], plane[y], plane[y + 1]
        for x in range(width - 2):
            value = row[x + 1]
            # Strict on two sides only, so that a flat top counts once.
            peak = (value > floor) & (value > row[x]) & (value > above[x + 1])
            peak &= (value >= row[x + 2]) & (value >= below[x + 1])
            peaks += peak
            highest += peak & (value == high)
            heights += (value - low) * np.float32(peak)
    own = min(highest, 1)
    mean_of_others = (heights / (high - low) - own) / (peaks - own) if peaks > own else 0.0
    gain = np.float32((1 - mean_of_others) ** 2 / (high - low))
    for y in range(height):
        for x in range(width):
            total[y, x] += (plane[y, x] - low) * gain


@operator(output=Variable("attended", "map", "when attention first covers each pixel; 0 for never", "uint16"))
def winner_take_all(
    saliency: Array,
    *,
    shifts: Annotated[int, Interval(ge=1, le=1000)] = 5,
    radius: Annotated[float, Gt(0)] = 1 / 6,
) -> Array:
    """Move a focus of attention over a saliency map, with inhibition of return.

    The focus is a disc. It jumps to the most salient place that it has not yet covered, which is the order
    in which the integrate-and-fire network of Itti, Koch and Niebur (1998) fires while inhibition lasts.

    Parameters
    ----------
    shifts
        How many places to attend.
    radius
        The focus's radius, as a share of the shorter side.

    Examples
    --------
    >>> winner_take_all([[1, 0, 0, 5, 4, 0, 0, 2]], shifts=2, radius=1)
    array([[0, 0, 1, 1, 1, 0, 2, 2]], dtype=uint16)
    """
    remaining = saliency.astype(np.float64)
    attended = np.zeros(saliency.shape, np.uint16)
    reach = radius * min(saliency.shape)
    for shift in range(1, shifts + 1):
        winner = np.unravel_index(remaining.argmax(), remaining.shape)
        window = tuple(
            slice(max(0, at - int(reach)), min(size, at + int(reach) + 1))
            for at, size in zip(winner, saliency.shape, strict=True)
        )
        y, x = np.ogrid[window]
        focus = (np.hypot(y - winner[0], x - winner[1]) <= reach) & (attended[window] == 0)
        attended[window][focus] = shift
        remaining[window][focus] = -np.inf
    return attended
