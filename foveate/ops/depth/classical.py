"""Depth from the blur of one image, without learning."""

from functools import lru_cache
from typing import Literal

import cv2
import numpy as np

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.depth.lens import Blur, FocalLength, Lens, PixelSize, Positive, point_spread
from foveate.ops.filters.gaussian import blur
from foveate.ops.filters.levels import as_bytes, full_scale, luma

Side = Literal["front", "behind"]

# The second blur, and the variance that pixels and their differences give the sharpest edge.
_REBLUR, _SHARPEST = 1.0, 0.42
_PATCH, _STRIDE, _CANDIDATES, _WIDEST = 21, 10, 24, 18
_NOISE_RATIOS = np.geomspace(1e-6, 1, 13)


class _Range:
    """The depths on one side of the focus. Blur alone cannot tell the sides apart."""

    def __init__(self, lens: Lens, near: float, far: float, side: Side | None) -> None:
        front, behind = lens.blur(np.array([near, far]))
        self._sign = {"front": -1, "behind": 1}[side or ("behind" if lens.focus**2 < near * far else "front")]
        self._lens, self.diameters = lens, np.sort(self._sign * np.array([front, behind])).clip(0)
        if near >= far or not np.ptp(self.diameters):
            raise FoveateError("no depth between near and far lies on that side of the focus")

    def depth(self, diameters: Array) -> Array:
        return 1 / (1 / self._lens.focus - self._sign * diameters.clip(*self.diameters) / self._lens.gain)


def _spread(image: Array, values: Array, weights: Array) -> Array:
    """From sparse places to all, without crossing edges (Min et al. 2014)."""
    if not weights.any():
        raise FoveateError("the image has no edges or texture whose blur could be read")
    smoother = cv2.ximgproc.createFastGlobalSmootherFilter(as_bytes(image), 2e4, 8)
    sums, cover = (smoother.filter(each.astype(np.float32)) for each in (values * weights, weights))
    faint = 1e-4 * weights.mean()
    return (sums + faint * np.average(values, weights=weights)) / (cover + faint)


@operator(output="predicted_depth")
def zhuo_sim(
    image: Array,
    *,
    focal_length: FocalLength = 0.015,
    f_number: Positive = 2.8,
    pixel_size: PixelSize = 5.6e-6,
    focus: Positive = 2.0,
    near: Positive = 0.7,
    far: Positive = 10.0,
    side: Side | None = None,
) -> Array:
    """Depth in metres from how much a second blur flattens each edge (Zhuo and Sim 2011).

    Parameters
    ----------
    focal_length
        In metres.
    f_number
        The focal length over the aperture's diameter.
    pixel_size
        On the sensor, in metres.
    focus
        The distance that is sharp, in metres.
    near
        The least depth to give.
    far
        The greatest.
    side
        Where the scene is, from the focus. By default the side that has more of that range, by ratio.
    """
    depths = _Range(Lens(focal_length, f_number, pixel_size, focus), near, far, side)
    grey = luma(image) * np.float32(255 / full_scale(image))
    slopes = [
        np.hypot(*(cv2.Scharr(each, cv2.CV_32F, dx, 1 - dx) / 32 for dx in (0, 1)))
        for each in (grey, blur(grey, sigma=_REBLUR))
    ]
    edges = (cv2.Canny(cv2.convertScaleAbs(blur(grey, sigma=_REBLUR)), 15, 40, L2gradient=True) > 0) & (
        slopes[0] > 1.005 * slopes[1]
    )
    variances = _REBLUR**2 / np.where(edges, (slopes[0] / (slopes[1] + 1e-6)) ** 2 - 1, 1)
    diameters = (4 * np.sqrt(np.maximum(variances - _SHARPEST, 0))).clip(*depths.diameters)
    return depths.depth(_spread(image, diameters, edges * slopes[1]))


@lru_cache(maxsize=2 * _CANDIDATES)
def _patch_model(diameter: float, shape: Blur) -> tuple[Array, Array]:
    """The axes and variances of a patch of a scene with Gaussian gradients under this blur, less its mean."""
    from scipy.linalg import null_space

    waves = 4 * np.sin(np.pi * np.arange(128) / 128) ** 2
    power = np.abs(np.fft.fft2(point_spread(diameter, shape), (128, 128))) ** 2 / (
        waves + waves[:, None] + np.eye(128 * 128, 1).reshape(128, 128)
    )
    y, x = np.divmod(np.arange(_PATCH**2), _PATCH)
    covariance, level = (
        np.fft.ifft2(power).real[y[:, None] - y, x[:, None] - x],
        null_space(np.ones((1, _PATCH**2))),
    )
    variances, axes = np.linalg.eigh(level.T @ covariance @ level)
    return (level @ axes).astype(np.float32), np.maximum(variances, 0)


@operator(output="predicted_depth")
def trouve(
    image: Array,
    *,
    focal_length: FocalLength = 0.015,
    f_number: Positive = 2.8,
    pixel_size: PixelSize = 5.6e-6,
    focus: Positive = 2.0,
    near: Positive = 0.7,
    far: Positive = 10.0,
    side: Side | None = None,
    shape: Blur = "disc",
) -> Array:
    """Depth in metres from the blur under which each patch of 21 pixels is most likely (Trouve et al. 2011).

    Parameters
    ----------
    focal_length
        In metres.
    f_number
        The focal length over the aperture's diameter.
    pixel_size
        On the sensor, in metres.
    focus
        The distance that is sharp, in metres.
    near
        The least depth to give.
    far
        The greatest.
    side
        See zhuo_sim.
    shape
        Of a point's blur.
    """
    depths = _Range(Lens(focal_length, f_number, pixel_size, focus), near, far, side)
    grey = luma(image) * np.float32(255 / full_scale(image))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(grey, _PATCH // 2, "symmetric"), (_PATCH, _PATCH)
    )
    patches = windows[::_STRIDE, ::_STRIDE].reshape(-1, _PATCH**2)
    patches = patches - patches.mean(axis=1, keepdims=True)
    candidates, costs = (
        np.linspace(
            depths.diameters[0], max(min(depths.diameters[1], _WIDEST), depths.diameters[0]), _CANDIDATES
        ),
        [],
    )
    for diameter in candidates.clip(max=4 * _WIDEST).tolist():
        axes, variances = _patch_model(diameter, shape)
        # The scene's contrast is fitted in closed form, and the noise beside it by search.
        totals = variances[:, None] + _NOISE_RATIOS
        costs.append(
            (np.log(np.square(patches @ axes) @ (1 / totals) + 1e-9) + np.log(totals).mean(axis=0)).min(
                axis=1
            )
        )
    values, weights = np.zeros((2, *grey.shape))
    grid = values[::_STRIDE, ::_STRIDE].shape
    values[::_STRIDE, ::_STRIDE] = candidates[np.argmin(costs, axis=0)].reshape(grid)
    weights[::_STRIDE, ::_STRIDE] = (np.ptp(costs, axis=0) * (patches.std(axis=1) > 1)).reshape(grid)
    return depths.depth(_spread(image, values, weights))
