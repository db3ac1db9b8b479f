"""Forward and backward projection, for any two pinhole cameras.

Geometry is *nearness*: inverse depth, scaled to be a disparity in pixels. A 4x4 matrix takes a pixel's
(x, y, 1, nearness) to the other view's, up to a factor; here a pixel's centre is at whole numbers. Two points
are on one surface if their nearness differs by `tolerance` at most. `EMPTY` marks a pixel that nothing
reaches.
"""

import cv2
import numpy as np

from foveate.chunks.jit import Integer, f32, kernel
from foveate.chunks.simd import Quad, lanes, load_quad
from foveate.chunks.variables import Array

EMPTY = f32(-3e38)
MARGIN = 2

_HALF, _ONE = f32(0.5), f32(1)
# The widest that a pixel is drawn when the view is magnified.
_MOST_MAGNIFIED = 16


@kernel(inner=True)
def project_row(matrix: Array, y: int, nearness: Array, projected: Array) -> None:
    """Fill `projected` with a row's x, y and nearness in the other view, and how much larger it is there."""
    m, row = matrix, f32(y)
    zoom = f32(np.sqrt(abs(m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0])))
    for axis in (2, 0, 1, 3):
        across, rest, along, line = m[axis, 0], m[axis, 1] * row + m[axis, 2], m[axis, 3], projected[axis]
        for x in range(len(nearness)):
            line[x] = across * f32(x) + rest + along * max(nearness[x], f32(-1e9))
    for x in range(len(nearness)):
        scale = _ONE / projected[2, x]
        projected[0, x] *= scale
        projected[1, x] *= scale
        projected[2, x] = projected[3, x] * scale
        projected[3, x] = zoom * scale


@kernel()
def project_forward(nearness: Array, matrix: Array) -> Array:
    """The nearest point that lands on each pixel of the new view."""
    height, width = nearness.shape
    landed, projected = np.full((height, width), EMPTY), np.empty((4, width), np.float32)
    for y in range(height):
        project_row(matrix, y, nearness[y], projected)
        for x in range(width):
            u, v, near, size = (
                projected[0, x] + _HALF,
                projected[1, x] + _HALF,
                projected[2, x],
                projected[3, x],
            )
            if not (size > 0 and 0 <= u < width and 0 <= v < height) or nearness[y, x] == EMPTY:
                continue
            if size < 1.3:
                landed[np.uint32(v), np.uint32(u)] = max(landed[np.uint32(v), np.uint32(u)], near)
                continue
            reach = min(size, _MOST_MAGNIFIED) / 2
            for row in range(max(0, int(v - reach + 0.5)), min(height, int(v + reach + 0.5))):
                for column in range(max(0, int(u - reach + 0.5)), min(width, int(u + reach + 0.5))):
                    landed[row, column] = max(landed[row, column], near)
    return landed


@kernel(inline=True)
def project(matrix: Array, x: Integer, y: Integer, near: float) -> tuple[float, float, float]:
    """One point's x, y and nearness in the other view. Behind that camera, its x is off the image."""
    m, across, down = matrix, f32(x), f32(y)
    scale = _ONE / (m[2, 0] * across + m[2, 1] * down + m[2, 2] + m[2, 3] * near)
    u = (m[0, 0] * across + m[0, 1] * down + m[0, 2] + m[0, 3] * near) * scale
    v = (m[1, 0] * across + m[1, 1] * down + m[1, 2] + m[1, 3] * near) * scale
    return u if scale > 0 else -_ONE, v, m[3, 3] * near * scale


@kernel(inline=True)
def is_inside(plane: Array, u: float, v: float) -> bool:
    return 0 <= u + _HALF < plane.shape[1] and 0 <= v + _HALF < plane.shape[0]


@kernel(inline=True)
def cover(nearness: Array, back: Array, x: Integer, y: Integer, near: float) -> float:
    """How far the source's surface lies in front of a point of the new view; infinite outside its frame."""
    u, v, expected = project(back, x, y, near)
    return nearness[int(v + _HALF), int(u + _HALF)] - expected if is_inside(nearness, u, v) else np.inf


@kernel()
def fill_cracks(landed: Array, nearness: Array, back: Array, tolerance: float, down: int, right: int) -> None:
    """Close gaps of one or two pixels along one direction, where a stretched surface has come apart.

    A gap that the source has too, as between two fingers, stays.
    """
    height, width = landed.shape
    for y in range(down, height - down):
        before, line = landed[y - down, : width - 2 * right], landed[y, right : width - right]
        for at in range(len(line)):
            if before[at] - line[at] <= tolerance:
                continue
            for gap in (1, 2):
                x_after, y_after = at + right + gap * right, y + gap * down
                if x_after >= width or y_after >= height:
                    break
                after = landed[y_after, x_after]
                if abs(after - before[at]) <= (gap + 1) * tolerance:
                    near = before[at] + (after - before[at]) / f32(gap + 1)
                    if (
                        near - line[at] > tolerance
                        and abs(cover(nearness, back, at + right, y, near)) <= 2 * tolerance
                    ):
                        line[at] = near
                    break


@kernel(inline=True)
def _cubic(t: float) -> tuple[float, float, float, float]:
    """Keys's weights for the four pixels around a point that lies `t` past the second."""
    a, s = f32(-0.75), _ONE - t
    first, last = a * t * s * s, a * s * t * t
    third = t * t * (f32(3) - t - t) - first
    return first, _ONE - first - third - last, third, last


@kernel(inline=True)
def _along_row(pixels: Array, at: Integer, weights: tuple[float, float, float, float]) -> Quad:
    near = weights[0] * load_quad(pixels, at) + weights[1] * load_quad(pixels, at + 3)
    return near + weights[2] * load_quad(pixels, at + 6) + weights[3] * load_quad(pixels, at + 9)


@kernel(inline=True)
def sample(pixels: Array, stride: int, u: float, v: float) -> Quad:
    """Bicubic interpolation inside an RGB image that `pad` made. The fourth lane means nothing."""
    left, top = np.int32(u + f32(MARGIN)), np.int32(v + f32(MARGIN))
    across, start = _cubic(u - (f32(left) - f32(MARGIN))), top * stride + 3 * (left - 1)
    below = v - (f32(top) - f32(MARGIN))
    colour = _along_row(pixels, start, across)
    if below != 0:  # it is 0 between rectified cameras
        down = _cubic(below)
        colour = down[1] * colour + down[0] * _along_row(pixels, start - stride, across)
        colour += down[2] * _along_row(pixels, start + stride, across)
        colour += down[3] * _along_row(pixels, start + 2 * stride, across)
    return colour


def pad(rgb: Array) -> Array:
    """With room for the taps of `sample` anywhere on the image, and for its fourth lane."""
    return cv2.copyMakeBorder(rgb, MARGIN, MARGIN + 1, MARGIN, MARGIN, cv2.BORDER_REPLICATE)


@kernel()
def project_backward(
    padded: Array,
    landed: Array,
    back: Array,
    front: Array,
    slack: float,
    weight: float,
    colours: Array,
    weights: Array,
) -> None:
    """Blend a view into the running mean `colours`, wherever it shows the surface that is in `front`."""
    height, width = landed.shape
    pixels, stride, projected = padded.reshape(-1), padded[0].size, np.empty((4, width), np.float32)
    right, bottom = f32(width) - _HALF, f32(height) - _HALF
    shares = np.empty(width, np.float32)
    for y in range(height):
        project_row(back, y, landed[y], projected)
        for x in range(width):
            shown = f32((landed[y, x] != EMPTY) & (front[y, x] - landed[y, x] <= slack))
            weights[y, x] += shown * weight
            shares[x] = shown * weight / max(weights[y, x], weight)
        for axis, last in ((0, right), (1, bottom)):
            for x in range(width):
                projected[axis, x] = min(last, max(-_HALF, projected[axis, x]))  # NaN gives the bound
        line = colours[y]
        for x in range(width):
            if shares[x]:
                red, green, blue, _ = lanes(sample(pixels, stride, projected[0, x], projected[1, x]))
                line[x, 0] += shares[x] * (red - line[x, 0])
                line[x, 1] += shares[x] * (green - line[x, 1])
                line[x, 2] += shares[x] * (blue - line[x, 2])
