"""Le Meur and others (2006): saliency from what early vision sees. Frequencies are cycles a degree."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import scipy  # its submodules load on first use, which keeps every command quick to start
from annotated_types import Interval

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Shape
from foveate.ops.filters.gaussian import blur
from foveate.ops.filters.light import shrunk
from foveate.ops.filters.pyramid import resize
from foveate.ops.saliency.itti import faded

# Linear RGB to the cones' L, M and S, each scaled so that white gives 1.
_CONES = np.array([[17.88, 43.52, 4.119], [3.456, 27.16, 3.867], [0.02996, 0.1843, 1.467]])
_CONES /= _CONES.sum(axis=1, keepdims=True)
# The achromatic A = (L + M) / 2, the red-green L - M, and the blue-yellow S - A.
_OPPONENTS = (np.array([[0.5, 0.5, 0], [1, -1, 0], [-0.5, -0.5, 1]]) @ _CONES).astype(np.float32)
# Rings of the spectrum: their edges, and how many orientations divide each.
_RINGS = ((0.0, 1.5, 1), (1.5, 5.7, 4), (5.7, 14.2, 6), (14.2, 28.2, 6))
_CHROMATIC_RINGS = 2
_GRID = 3  # samples a degree at which sub-bands are pooled
_MOST_PIXELS = 2**22
_UNSEEN = 1e-3  # of the threshold: rounding error
_MASKING_SLOPE = 0.7
_SURROUND_DEGREES = 3.0
_SMOOTHING_DEGREES = 0.8


def _achromatic_sensitivity(frequency: Array, angle: Array) -> Array:
    """Mannos and Sakrison's curve, with a peak near 100, narrowed for oblique patterns."""
    scaled = 0.114 * frequency / (0.85 + 0.15 * np.cos(4 * angle))
    return 260 * (0.0192 + scaled) * np.exp(-(scaled**1.1))


def _red_green_sensitivity(frequency: Array, angle: Array) -> Array:
    return 33 / (1 + (frequency / 5.52) ** 1.72) * (1 - 0.27 * np.abs(np.sin(2 * angle)))


def _blue_yellow_sensitivity(frequency: Array, angle: Array) -> Array:
    return 5 / (1 + (frequency / 4.12) ** 1.64) * (1 - 0.24 * np.abs(np.sin(2 * angle)))


Sensitivity = Callable[[Array, Array], Array]


class _Band(NamedTuple):
    """A sub-band's gain within the rectangle of the spectrum that holds it."""

    rows: Array
    columns: slice
    gain: Array


@operator(output="saliency")
def le_meur(
    image: Array,
    *,
    pixels_per_degree: Annotated[float, Interval(ge=4, le=500)] = 24.0,
    border: Annotated[float, Interval(ge=0, le=0.5)] = 0.1,
) -> Array:
    """Bottom-up saliency after Le Meur and others (2006).

    Opponent colour contrasts are weighted by the eye's contrast sensitivity, split into perceptual sub-bands,
    masked by their own strength, and inhibited by their surround. What remains is summed.

    Parameters
    ----------
    pixels_per_degree
        How many pixels one degree of visual angle covered.
    border
        The map fades to zero over this share of the longer side, as in `itti`.
    """
    scale = min(1, 2 * _RINGS[-1][1] / pixels_per_degree, np.sqrt(_MOST_PIXELS / np.prod(image.shape[:2])))
    light, resolution = _linear_light(image, scale), pixels_per_degree * scale
    grid = [max(1, round(side * _GRID / pixels_per_degree)) for side in image.shape[:2]]
    achromatic = cv2.transform(light, _OPPONENTS[:1]) if light.ndim == 3 else light
    mean = cv2.mean(achromatic)[0] or 1
    visible = [_visible(achromatic, mean, resolution, grid, _achromatic_sensitivity, len(_RINGS))]
    if light.ndim == 3:
        # Colour is seen only in the lower rings, which half the resolution holds at usual viewing distances.
        step = 2 if resolution >= 4 * _RINGS[_CHROMATIC_RINGS - 1][1] else 1
        chromatic = cv2.transform(
            resize(light, [max(1, side // step) for side in light.shape[:2]]), _OPPONENTS[1:]
        )
        for plane, sensitivity in zip(
            cv2.split(chromatic), (_red_green_sensitivity, _blue_yellow_sensitivity), strict=True
        ):
            visible.append(_visible(plane, mean, resolution / step, grid, sensitivity, _CHROMATIC_RINGS))
    total = np.zeros(grid, np.float32)
    for band in (band for bands in visible for band in bands):
        total += np.maximum(band - blur.function(band, sigma=_SURROUND_DEGREES * _GRID) - _UNSEEN, 0)
    return resize(blur.function(faded(total, border), sigma=_SMOOTHING_DEGREES * _GRID), image.shape)


def _linear_light(image: Array, scale: float) -> Array:
    if image.dtype == np.uint8 and scale == 1:
        return cv2.LUT(image, (np.arange(256, dtype=np.float32) / np.float32(image.max() or 1)) ** 2.2)
    return shrunk(image, scale) ** np.float32(2.2)


def _visible(
    plane: Array, mean: float, resolution: float, grid: list[int], sensitivity: Sensitivity, rings: int
) -> list[Array]:
    """Each sub-band's strength on the grid, in multiples of the threshold that its own masking raises."""
    # The transform joins opposite edges. A mirrored margin keeps that seam out of the picture.
    margin = round(resolution / 2)
    padding = [
        (margin, scipy.fft.next_fast_len(side + 2 * margin, real=True) - side - margin)
        for side in plane.shape
    ]
    padded: Array = cv2.copyMakeBorder(plane, *padding[0], *padding[1], cv2.BORDER_REFLECT)
    padded -= cv2.mean(plane)[0]
    spectrum = scipy.fft.rfft2(padded, overwrite_x=True)
    strengths = []
    for band in _bands(padded.shape, resolution, sensitivity, rings):
        # A one-sided band, cut out of the spectrum, transforms back to its envelope at a small size.
        held = spectrum[band.rows, band.columns] * band.gain
        envelope = np.abs(
            scipy.fft.ifft2(held, _transform_size(band, padded.shape, resolution), norm="forward")
        )
        strength = _onto_grid(envelope, padded.shape, margin, plane.shape, grid) / (mean * padded.size)
        strengths.append(strength / np.sqrt(np.sqrt(1 + strength ** np.float32(4 * _MASKING_SLOPE))))
    return strengths


def _transform_size(band: _Band, shape: Shape, resolution: float) -> list[int]:
    """Large enough for the band, and for the grid."""
    return [
        scipy.fft.next_fast_len(max(held, round(side * _GRID / resolution)), real=True)
        for held, side in zip(band.gain.shape, shape, strict=True)
    ]


def _onto_grid(envelope: Array, padded: Shape, margin: int, shape: Shape, grid: list[int]) -> Array:
    """Sample k of an envelope lies on pixel k * padded / samples; the grid's are centred on its cells."""
    per_pixel = np.divide(envelope.shape, padded)
    cell = np.divide(shape, grid)
    (down, across), (top, left) = cell * per_pixel, (margin + cell / 2 - 0.5) * per_pixel
    smooth = cv2.blur(envelope, (int(across) | 1, int(down) | 1))
    placing = np.array([[across, 0, left], [0, down, top]])
    return cv2.warpAffine(
        smooth,
        placing,
        grid[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


@lru_cache(maxsize=24)
def _bands(shape: Shape, resolution: float, sensitivity: Sensitivity, rings: int) -> list[_Band]:
    """Smooth-edged rings and fans, times the contrast sensitivity, on the half spectrum of a real image."""
    down = scipy.fft.fftshift(scipy.fft.fftfreq(shape[0], 1 / resolution)).astype(np.float32)[:, None]
    across = scipy.fft.rfftfreq(shape[1], 1 / resolution).astype(np.float32)
    frequency, angle = np.hypot(down, across), np.arctan2(down, across)
    # The corners of the spectrum would favour diagonals.
    weight = 2 * sensitivity(frequency, angle) * (frequency <= resolution / 2)
    bands, unshifted = [], scipy.fft.fftshift(np.arange(shape[0]))
    for low, high, fans in _RINGS[:rings]:
        ring = weight * (_passed_below(frequency, high) - (_passed_below(frequency, low) if low else 0))
        for fan in range(fans):
            # Fans tile the half plane from edge to edge, so that none is split by it.
            offset = np.abs(angle * fans / np.pi - (fan + 0.5 - fans / 2))
            gain = ring * (
                np.cos(np.pi / 2 * np.clip(2 * offset - 0.5, 0, 1)) ** 2 * (offset < 0.75) if fans > 1 else 1
            )
            if gain.any() and low < resolution / 2:
                rows, columns = (np.flatnonzero(gain.max(axis=axis) > gain.max() / 20) for axis in (1, 0))
                box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
                bands.append(_Band(unshifted[box[0]], box[1], gain[box].astype(np.float32)))
    return bands


def _passed_below(frequency: Array, edge: float) -> Array:
    return 0.5 + 0.5 * np.cos(np.pi * np.clip((frequency / edge - 0.8) / 0.4, 0, 1))
