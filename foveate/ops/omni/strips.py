"""Between an omnidirectional image's pixels and an unwrapped one's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.polynomial.polynomial import polyval

from foveate.chunks.variables import Array, Shape
from foveate.errors import FoveateError
from foveate.ops.omni.cameras import Camera, rays_at

Method = Literal["spherical", "cylindrical", "polynomial", "perspective"]

# A cylinder ends this far from the horizon.
_STEEPEST = np.radians(70)


@dataclass(frozen=True)
class Strip:
    """The parameters are `unwrap`'s. The top row is the farthest from the camera's axis."""

    camera: Camera
    method: Method = "spherical"
    width: int | None = None
    height: int | None = None
    azimuth: float = 0.0
    angle: float | None = None
    fov: float = 90.0
    upside_down: bool = False
    mirrored: bool = False

    def __post_init__(self) -> None:
        if self.method == "polynomial" and not self.camera.polynomial:
            raise FoveateError(
                "this camera has no optimised unwrapping; `foveate calibrate` fits one to its boards"
            )
        if self.method == "cylindrical" and not np.less(*self._field):
            raise FoveateError(
                "a cylinder shows 20 to 160 degrees from the axis, and this camera sees none of that"
            )

    @property
    def _field(self) -> Array:
        limit = _STEEPEST if self.method == "cylindrical" else np.pi / 2
        return np.clip(self.camera.angles, np.pi / 2 - limit, np.pi / 2 + limit)

    @cached_property
    def shape(self) -> Shape:
        """By default no detail is lost at the top, and pixels are square at the horizon.

        The polynomial gets the rows of Mercator's projection, which keeps all angles.
        """
        if self.method == "perspective":
            near, far = self.camera.radii(np.mean(self._field) + np.array([-0.01, 0.01]))
            width = self.width or max(
                1, round((far - near) / 0.01 * min(np.tan(np.radians(self.fov / 2)), 4))
            )
            return self.height or width, width
        radii = self.camera.radii(np.linspace(self._field[0], self._field[1], 50))
        width, elevations = self.width or max(1, round(2 * np.pi * np.nanmax(radii))), self._field - np.pi / 2
        slopes = np.tan(elevations.clip(-_STEEPEST, _STEEPEST))
        extent = np.ptp(
            {"cylindrical": slopes, "polynomial": np.arcsinh(slopes)}.get(self.method, elevations)
        )
        return self.height or max(1, round(width * max(extent, np.ptp(elevations)) / (2 * np.pi))), width

    def heights(self, angles: Array) -> Array:
        """The share of the height, from the bottom, at which angles from the axis are shown."""
        low, high = self._field
        if self.method == "cylindrical":
            angles, low, high = (np.tan(each - np.pi / 2) for each in (angles, low, high))
        shares = (angles - low) / (high - low)
        inside = shares.clip(0, 1)
        return (
            polyval(inside, (0, *self.camera.polynomial)) + shares - inside
            if self.method == "polynomial" and self.camera.polynomial
            else shares
        )

    @cached_property
    def _view(self) -> tuple[Array, float]:
        """A perspective view's right, down and ahead, and its focal length."""
        angle, azimuth = (
            np.mean(self._field) if self.angle is None else np.radians(self.angle),
            np.radians(self.azimuth),
        )
        ahead, down = rays_at(angle, azimuth), rays_at(angle - np.pi / 2, azimuth)
        return np.array([np.cross(down, ahead), down, ahead]), self.shape[1] / 2 / np.tan(
            np.radians(self.fov / 2)
        )

    def _turned(self, x: Array, y: Array) -> tuple[Array, Array]:
        height, width = self.shape
        return width - x if self.upside_down != self.mirrored else x, height - y if self.upside_down else y

    def to_image(self, x: Array, y: Array) -> tuple[Array, Array]:
        (height, width), (x, y) = self.shape, self._turned(x, y)
        if self.method == "perspective":
            axes, focal = self._view
            rays = np.stack(np.broadcast_arrays(x - width / 2, y - height / 2, focal), axis=-1) @ axes
        else:
            angles = np.linspace(self._field[0], self._field[1], 2**13)
            rays = rays_at(
                np.interp(1 - y / height, self.heights(angles), angles),
                np.radians(self.azimuth) + 2 * np.pi * (x / width - 0.5),
            )
        return tuple(np.moveaxis(self.camera.project(rays), -1, 0))

    def from_rays(self, rays: Array) -> tuple[Array, Array]:
        height, width = self.shape
        if self.method == "perspective":
            right, down, ahead = np.moveaxis(rays @ self._view[0].T, -1, 0)
            gain = self._view[1] / np.where(ahead > 0, ahead, np.nan)
            return self._turned(width / 2 + gain * right, height / 2 + gain * down)
        x, y, z = np.moveaxis(rays, -1, 0)
        turns = (np.arctan2(y, x) - np.radians(self.azimuth)) / (2 * np.pi) + 0.5
        return self._turned(turns % 1 * width, (1 - self.heights(np.arctan2(np.hypot(x, y), z))) * height)

    def from_image(self, x: Array, y: Array) -> tuple[Array, Array]:
        return self.from_rays(self.camera.unproject(np.stack([x, y], axis=-1)))
