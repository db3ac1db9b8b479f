"""Cameras that see far past a right angle.

A ray has x right, y down and z along the axis, as in the image.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval
from numpy.polynomial.polynomial import polyval

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array, size_text
from foveate.errors import FoveateError

Side = Annotated[int, Interval(ge=1, le=2**16)]
Angle = Annotated[float, Interval(ge=0, le=180)]


@dataclass(frozen=True, kw_only=True)
class Camera:
    """What every model has. Pixel i covers [i, i + 1), as everywhere.

    Parameters
    ----------
    size
        The image's width and height, if known.
    field
        The least and the greatest angle from the axis that unwrapping shows, in degrees.
    polynomial
        a1 to a4 of the optimised unwrapping over that field.
    """

    center: tuple[float, float]
    size: tuple[Side, Side] | None = None
    field: tuple[Angle, Angle] | None = None
    polynomial: tuple[float, float, float, float] | None = None

    def __str__(self) -> str:
        return f"camera at ({self.center[0]:.1f}, {self.center[1]:.1f})"

    def project(self, rays: Any) -> Array:
        """`(..., 3)` to pixels `(..., 2)`; NaN for a ray that the model does not reach."""
        raise NotImplementedError

    def unproject(self, pixels: Any) -> Array:
        """Pixels `(..., 2)` to unit rays `(..., 3)`; NaN for a pixel that no ray reaches."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, int]:
        width, height = self.size or (round(2 * each) for each in self.center)
        return height, width

    def check_image(self, shape: tuple[int, ...]) -> None:
        if self.size and shape[:2] != self.shape:
            raise FoveateError(
                f"the camera is for images of {size_text(self.shape)}, and this is {size_text(shape)}"
            )
        if not self.size and np.abs(np.divide(self.center, shape[1::-1]) - 0.5).max() > 0.15:
            raise FoveateError(
                f"the camera is for images of about {size_text(self.shape)}, and this is {size_text(shape)}"
            )

    def radii(self, angles: Array) -> Array:
        """How far from the centre these angles from the axis are seen, on average."""
        return np.linalg.norm(
            self.project(rays_at(angles[:, None], np.arange(4) * np.pi / 2)) - self.center, axis=2
        ).mean(axis=1)

    @cached_property
    def angles(self) -> tuple[float, float]:
        """The field in radians. By default it ends at the largest circle in the image."""
        if self.field:
            return np.radians(self.field[0]), np.radians(self.field[1])
        angles, (height, width) = np.radians(np.arange(1, 170.0)), self.shape
        room = min(*self.center, width - self.center[0], height - self.center[1])
        widest = angles[self.radii(angles) <= room].max(initial=angles[0])
        return max(widest - np.pi / 2, 0), widest


def rays_at(angle: Any, azimuth: Any) -> Array:
    """From the angle to the axis, and the direction in the image, clockwise from the right."""
    return np.stack(
        np.broadcast_arrays(np.sin(angle) * np.cos(azimuth), np.sin(angle) * np.sin(azimuth), np.cos(angle)),
        axis=-1,
    )


def _unit(rays: Any) -> Array:
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


@kernel(inline=True)
def sphere_pixel(x: float, y: float, z: float, values: Array) -> tuple[float, float]:
    """The unified model without its limits, from `SphereCamera.values`."""
    fx, fy, cx, cy, skew, xi, k1, k2, p1, p2, k3, s1, s2 = values
    gain = 1 / (z + xi * np.sqrt(x * x + y * y + z * z))
    x, y = gain * x, gain * y
    square = x * x + y * y
    radial = 1 + square * (k1 + square * (k2 + square * k3)) + 2 * (p2 * x + p1 * y)
    x, y = x * radial + square * (p2 + s1), y * radial + square * (p1 + s2)
    return fx * x + skew * y + cx, fy * y + cy


@kernel()
def _pixels(rays: Array, values: Array) -> Array:
    pixels = np.empty((len(rays), 2))
    for at in range(len(rays)):
        pixels[at, 0], pixels[at, 1] = sphere_pixel(rays[at, 0], rays[at, 1], rays[at, 2], values)
    return pixels


def sphere_pixels(rays: Array, values: Array) -> Array:
    return _pixels(np.ascontiguousarray(rays).reshape(-1, 3), values).reshape(*rays.shape[:-1], 2)


@dataclass(frozen=True, kw_only=True)
class SphereCamera(Camera):
    """The unified model (Geyer and Daniilidis 2000; Mei and Rives 2007): a pinhole `xi` behind a unit sphere.

    `distortion` is OpenCV's k1, k2, p1 and p2, then a third radial term and two of a thin prism.

    >>> SphereCamera(focal=(100, 100), center=(0, 0), xi=1).project([1, 0, 0]).tolist()
    [100.0, 0.0]
    """

    focal: tuple[float, float]
    xi: float
    skew: float = 0.0
    distortion: tuple[float, float, float, float, float, float, float] = (0, 0, 0, 0, 0, 0, 0)

    @property
    def values(self) -> Array:
        return np.array([*self.focal, *self.center, self.skew, self.xi, *self.distortion], float)

    @cached_property
    def _profile(self) -> tuple[Array, Array]:
        """Angles and their distorted radii, as far as those grow. Past that the model folds back."""
        horizon = np.arccos(-min(self.xi, 1 / self.xi) if self.xi > 0 else -self.xi)
        angles = np.linspace(0, horizon, 2048, endpoint=False)
        k1, k2, _, _, k3, *_ = self.distortion
        radii = sphere_pixels(
            rays_at(angles, 0), np.array([1, 1, 0, 0, 0, self.xi, k1, k2, 0, 0, k3, 0, 0], float)
        )[:, 0]
        count = np.argmin(np.append(np.diff(radii) > 0, False)) + 1
        return angles[:count], radii[:count]

    def project(self, rays: Any) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            unit = _unit(np.asarray(rays, float))
            return np.where(
                unit[..., 2:] >= np.cos(self._profile[0][-1]), sphere_pixels(unit, self.values), np.nan
            )

    def unproject(self, pixels: Any) -> Array:
        x, y = np.moveaxis(np.asarray(pixels, float) - self.center, -1, 0)
        target = np.ravel((x - self.skew * y / self.focal[1]) / self.focal[0] + 1j * y / self.focal[1])
        plain, found = np.r_[1, 1, 0, 0, 0, self.values[5:]], np.full((len(target), 3), np.nan)
        # The radial part is inverted by its table, and what that leaves over is small.
        left, aim, before = np.arange(len(target)), target, np.inf
        for _ in range(50):
            rays = rays_at(np.interp(np.abs(aim), *self._profile[::-1]), np.angle(aim))
            miss = target[left] - sphere_pixels(rays, plain).view(complex)[:, 0]
            size = np.abs(miss)
            found[left[size < 1e-6]] = rays[size < 1e-6]
            # A pixel that no ray reaches comes no nearer.
            if not (going := (size > 1e-9) & (size < 0.99 * before)).any():
                break
            left, aim, before = left[going], (aim + miss)[going], size[going]
        return found.reshape(*np.shape(x), 3)


@dataclass(frozen=True, kw_only=True)
class PolynomialCamera(Camera):
    """OCamCalib's (Scaramuzza, Martinelli and Siegwart 2006): a pixel r from the centre sees z = -f(r).

    `coefficients` are f's from the constant up, and `affine` is c, d and e.
    """

    coefficients: tuple[float, ...]
    affine: tuple[float, float, float] = (1, 0, 0)

    @cached_property
    def _profile(self) -> tuple[Array, Array]:
        radii = np.linspace(0, np.hypot(*self.shape), 2**14)
        angles = np.arctan2(radii, -polyval(radii, self.coefficients))
        count = np.argmin(np.append(np.diff(angles) > 0, False)) + 1
        return angles[:count], radii[:count]

    @property
    def _stretch(self) -> Array:
        """OCamCalib's matrix is for rows and columns, and this for x and y."""
        c, d, e = self.affine
        return np.array([[1, e], [d, c]])

    def project(self, rays: Any) -> Array:
        rays = np.asarray(rays, float)
        across = np.linalg.norm(rays[..., :2], axis=-1, keepdims=True)
        radii = np.interp(np.arctan2(across, rays[..., 2:]), *self._profile, right=np.nan)
        return rays[..., :2] * (radii / np.maximum(across, 1e-300)) @ self._stretch.T + self.center

    def unproject(self, pixels: Any) -> Array:
        plain = (np.asarray(pixels, float) - self.center) @ np.linalg.inv(self._stretch).T
        radii = np.linalg.norm(plain, axis=-1, keepdims=True)
        rays = _unit(np.concatenate([plain, -polyval(radii, self.coefficients)], axis=-1))
        return np.where(radii <= self._profile[1][-1], rays, np.nan)
