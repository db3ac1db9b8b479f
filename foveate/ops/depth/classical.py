"""Depth from the blur of one image, without learning."""

from functools import lru_cache
from typing import Annotated, Literal

import cv2
import numpy as np
from annotated_types import doc

from foveate.chunks.operator import operator
from foveate.chunks.parameters import Positive
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.depth.lens import Blur, FNumber, FocalLength, Focus, Lens, PixelSize, point_spread
from foveate.ops.filters.gaussian import blur
from foveate.ops.filters.levels import as_bytes, full_scale, luma
from foveate.ops.filters.smoother import smoothed_within_edges

Side = Annotated[
    Literal["front", "behind"] | None,
    doc("Where the scene is, from the focus. By default where more of the range is, by ratio."),
]
Near = Annotated[Positive, doc("The least depth to give.")]
Far = Annotated[Positive, doc("The greatest depth to give.")]

_REBLUR = 1.0
_PATCH, _STRIDE, _CANDIDATES, _WIDEST = 21, 10, 24, 18
_NOISE_RATIOS = np.geomspace(1e-6, 1, 13)


class _Range:
    """The depths on one side of the focus. Blur alone cannot tell the sides apart."""

    def __init__(self, lens: Lens, near: float, far: float, side: Side) -> None:
        front, behind = lens.blur(np.array([near, far]))
        self._sign = {"front": -1, "behind": 1}[side or ("behind" if lens.focus**2 < near * far else "front")]
        self._lens, self.diameters = lens, np.sort(self._sign * np.array([front, behind])).clip(0)
        if near >= far or not np.ptp(self.diameters):
            raise FoveateError("no depth between near and far lies on that side of the focus")

    def depth(self, diameters: Array) -> Array:
        return 1 / (1 / self._lens.focus - self._sign * diameters.clip(*self.diameters) / self._lens.gain)


def _spread(image: Array, values: Array, weights: Array) -> Array:
    """From sparse places to all, without crossing edges."""
    if not weights.any():
        raise FoveateError("the image has no edges or texture whose blur could be read")
    sums, cover = smoothed_within_edges([values * weights, weights], as_bytes(image), 2e4, 8)
    faint = 1e-4 * weights.mean()
    return (sums + faint * np.average(values, weights=weights)) / (cover + faint)


def _slopes(grey: Array) -> list[Array]:
    """Before and after the second blur."""
    both = (grey, blur(grey, sigma=_REBLUR))
    return [np.hypot(*(cv2.Scharr(each, cv2.CV_32F, dx, 1 - dx) / 32 for dx in (0, 1))) for each in both]


@lru_cache
def _flattening(psf: Blur) -> tuple[Array, Array]:
    """The share of its slope that a step keeps under the second blur, and the diameters that give those.

    The paper's formula holds for a Gaussian without pixels, and reads a disc as up to twice its size.
    """
    diameters, shares = np.arange(0, 2 * _WIDEST, 0.5), []
    for diameter in diameters.tolist():
        # A real edge lies a quarter of a pixel from the centre of its steepest pixel, on average.
        step = np.clip(np.arange(-64, 65, dtype=np.float32) + 0.75, 0, 1)[None]
        before, after = _slopes(cv2.filter2D(step, -1, point_spread(diameter, psf)))
        shares.append(after[0, 64] / before[0, 64])
    return np.maximum.accumulate(shares), diameters


@operator(output="predicted_depth")
def zhuo_sim(
    image: Array,
    *,
    focal_length: FocalLength = 0.015,
    f_number: FNumber = 2.8,
    pixel_size: PixelSize = 5.6e-6,
    focus: Focus = 2.0,
    near: Near = 0.7,
    far: Far = 10.0,
    side: Side = None,
    psf: Blur = "disc",
) -> Array:
    """Depth in metres from how much a second blur flattens each edge (Zhuo and Sim 2011)."""
    depths = _Range(Lens(focal_length, f_number, pixel_size, focus), near, far, side)
    grey = luma(image) * np.float32(255 / full_scale(image))
    slopes = _slopes(grey)
    edges = cv2.Canny(cv2.convertScaleAbs(blur(grey, sigma=_REBLUR)), 15, 40, L2gradient=True) > 0
    edges &= slopes[0] > slopes[1]
    diameters = np.zeros(grey.shape)
    diameters[edges] = np.interp(slopes[1][edges] / slopes[0][edges], *_flattening(psf))
    return depths.depth(_spread(image, diameters.clip(*depths.diameters), edges * slopes[1]))


def _folded(patches: Array) -> list[Array]:
    """Each patch's four parts that are even or odd down and across. A symmetric blur mixes none of them."""
    parts, half = [patches], _PATCH // 2
    for _ in range(2):
        pairs = [(each[:, half:], each[:, half::-1]) for each in parts]
        # The middle line is its own mirror image, and these weights keep the change orthonormal.
        weights = np.where(np.arange(half + 1), 0.5**0.5, 0.5).astype(patches.dtype)[:, None]
        parts = [
            each.swapaxes(1, 2) for a, b in pairs for each in ((a + b) * weights, ((a - b) * weights)[:, 1:])
        ]
    return [each.reshape(len(patches), -1) for each in parts]


@lru_cache(maxsize=2 * _CANDIDATES)
def _patch_model(diameter: float, psf: Blur) -> tuple[list[Array], Array]:
    """The axes of each part and their variances, for a scene with Gaussian gradients under this blur."""
    from scipy.linalg import null_space

    waves = 4 * np.sin(np.pi * np.arange(128) / 128) ** 2
    power = np.abs(np.fft.fft2(point_spread(diameter, psf), (128, 128))) ** 2
    power /= waves + waves[:, None] + np.eye(128 * 128, 1).reshape(128, 128)
    y, x = np.divmod(np.arange(_PATCH**2), _PATCH)
    covariance, axes, variances = np.fft.ifft2(power).real[y[:, None] - y, x[:, None] - x], [], []
    for basis in _folded(np.eye(_PATCH**2).reshape(-1, _PATCH, _PATCH)):
        level = null_space(basis.sum(axis=0)[None].round(9))  # the mean says nothing of blur
        values, vectors = np.linalg.eigh(level.T @ (basis.T @ covariance @ basis) @ level)
        axes.append((level @ vectors).astype(np.float32))
        variances.append(np.maximum(values, 0))
    return axes, np.concatenate(variances)


def _costs(patches: Array, models: list[tuple[list[Array], Array]]) -> Array:
    """`(model, patch)`. The scene's contrast is fitted in closed form, and the noise beside it by search."""
    parts, costs = _folded(patches - patches.mean(axis=(1, 2), keepdims=True)), []
    for axes, variances in models:
        energies = np.square(np.hstack([part @ own for part, own in zip(parts, axes, strict=True)]))
        totals = (variances[:, None] + _NOISE_RATIOS).astype(np.float32)
        costs.append((np.log(energies @ (1 / totals) + 1e-9) + np.log(totals).mean(axis=0)).min(axis=1))
    return np.array(costs)


@operator(output="predicted_depth")
def trouve(
    image: Array,
    *,
    focal_length: FocalLength = 0.015,
    f_number: FNumber = 2.8,
    pixel_size: PixelSize = 5.6e-6,
    focus: Focus = 2.0,
    near: Near = 0.7,
    far: Far = 10.0,
    side: Side = None,
    psf: Blur = "disc",
) -> Array:
    """Depth in metres from the blur under which each 21-pixel patch is most likely (Trouve et al. 2011)."""
    depths = _Range(Lens(focal_length, f_number, pixel_size, focus), near, far, side)
    grey = luma(image) * np.float32(255 / full_scale(image))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(grey, _PATCH // 2, "symmetric"), (_PATCH, _PATCH)
    )
    patches, (least, most) = windows[::_STRIDE, ::_STRIDE], depths.diameters
    candidates = np.linspace(least, max(min(most, _WIDEST), least), _CANDIDATES)
    models = [_patch_model(diameter, psf) for diameter in candidates.clip(max=4 * _WIDEST).tolist()]
    # A few rows at a time stay in the cache.
    bands = np.array_split(patches, max(1, min(len(patches), patches[..., 0, 0].size // 400)))
    costs = np.hstack([_costs(band.reshape(-1, _PATCH, _PATCH), models) for band in bands])
    values, weights = np.zeros((2, *grey.shape))
    grid = values[::_STRIDE, ::_STRIDE].shape
    values[::_STRIDE, ::_STRIDE] = candidates[np.argmin(costs, axis=0)].reshape(grid)
    weights[::_STRIDE, ::_STRIDE] = np.ptp(costs, axis=0).reshape(grid) * np.vstack(
        [band.std(axis=(2, 3)) > 1 for band in bands]
    )
    return depths.depth(_spread(image, values, weights))
