"""What the multi-view formats share.

An item is a scene or an instant, with variables for each of its views.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from foveate.chunks.cameras import center, normalised, pinhole
from foveate.chunks.variables import OF_A_VIEW, Array
from foveate.datasets.images import Entry
from foveate.datasets.listing import Listing
from foveate.errors import FoveateError, located
from foveate.text import read_text

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Rig:
    """Collects `view3`, `view3_depth`, `view3_camera` and so on."""

    def __init__(self) -> None:
        self.layers: dict[str, dict[str, Entry]] = defaultdict(dict)
        self.cameras: dict[str, dict[str, Array]] = defaultdict(dict)

    def listing(self, credit: str = "") -> Listing:
        layers = dict(sorted(self.layers.items(), key=lambda layer: (_number(layer[0]), layer[0])))
        return Listing({}, credit=credit, layers=layers, cameras=self.cameras, roles=self._roles())

    def _roles(self) -> dict[str, str]:
        """The first two views with geometry that have a view half-way, which is then the reference."""
        views = sorted(_number(name) for name in self.layers if name.isalnum())
        deep = [
            view for view in views if self.layers.keys() & {f"view{view}_depth", f"view{view}_disparity"}
        ] or views
        pairs = [(a, b) for a, b in combinations(deep, 2) if (a + b) / 2 in views] or list(
            combinations(deep, 2)
        )
        left, right = (
            pairs[0] if pairs else (deep[0], next((view for view in views if view != deep[0]), deep[0]))
        )
        roles = {
            "image": f"view{left}",
            "left": f"view{left}",
            "right": f"view{right}",
            "target": f"view{right}_camera",
        }
        if left != right and (middle := (left + right) / 2) in views:
            roles |= {"reference": f"view{middle:g}", "target": f"view{middle:g}_camera"}
        for part in OF_A_VIEW:
            roles |= {
                part: f"view{left}_{part}",
                f"left_{part}": f"view{left}_{part}",
                f"right_{part}": f"view{right}_{part}",
            }
        return {role: name for role, name in roles.items() if name in self.layers or name in self.cameras}


def _number(variable: str) -> int:
    return int(variable.removeprefix("view").partition("_")[0])


def number_in(word: str) -> float | None:
    return float(word.replace(",", ".")) if _NUMBER.fullmatch(word := word.replace("\u2212", "-")) else None


def read_camera_file(path: Path) -> dict[str, tuple[Array, Array]]:
    """K and the 3x4 extrinsics by camera name, from MSR's or MPEG's text.

    The distortion between them is unused.
    """
    cameras = {}
    for line, name, numbers in _blocks(path):
        if len(numbers) == 27 and numbers[23:] == [0, 0, 0, 1]:
            numbers = numbers[:23]
        if len(numbers) != 23:
            cause = (
                f"camera {name!r} has {len(numbers)} numbers, not 9 for K, 2 for distortion and 12 for R "
                "and t"
            )
            raise FoveateError(f"{path}, line {line}: {cause}")
        intrinsics, extrinsics = np.reshape(numbers[:9], (3, 3)), np.reshape(numbers[11:], (3, 4))
        with located(f"{path}, line {line}"):
            pinhole(intrinsics, extrinsics[:, :3])
        cameras[name] = intrinsics, extrinsics
    if not cameras:
        raise FoveateError(f"{path}: holds no cameras")
    return cameras


def _blocks(path: Path) -> Iterator[tuple[int, str, list[float]]]:
    """A camera starts with its name alone on a line, and then K's first row. Other text is passed over."""
    lines = [(at, line.partition("#")[0].split()) for at, line in enumerate(read_text(path).splitlines(), 1)]
    rows = [(at, words, [number_in(word) for word in words]) for at, words in lines if words]
    starts = [
        n
        for n, (_, words, _) in enumerate(rows[:-1])
        if len(words) == 1 and len(rows[n + 1][1]) == 3 and None not in rows[n + 1][2]
    ]
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
        numbers = [
            number
            for _, _, row in rows[start + 1 : stop]
            if None not in row
            for number in row
            if number is not None
        ]
        yield rows[start][0], rows[start][1][0], numbers


def from_bottom_left(intrinsics: Array, rotation: Array, translation: Array, height: int) -> Array:
    """The projection matrix of a camera whose rows count upward. The world's y is turned over with them."""
    upside_down = np.array([[1, 0, 0], [0, -1, height], [0, 0, 1]])
    return upside_down @ pinhole(intrinsics, rotation, translation) @ np.diag([1, -1, 1, 1])


@dataclass(frozen=True)
class InverseCoding:
    """Values from 0 at `far` to `top` at `near`, even in 1 / z.

    With a camera, given as its twelve numbers, z is the world's and is turned into that camera's depth.
    """

    near: float
    far: float
    top: int = 255
    camera: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not (self.near * self.far > 0 and abs(self.near) < abs(self.far)):
            raise FoveateError(
                f"the near and far planes, {self.near:g} and {self.far:g}, must be in order, with one sign"
            )

    def decode(self, values: Array) -> Array:
        if values.max() > self.top:
            raise FoveateError(f"has depth values up to {values.max()}, past the {self.top} of its bit depth")
        z = 1 / (values * ((1 / self.near - 1 / self.far) / self.top) + 1 / self.far)
        if self.camera is None:
            return np.abs(z)
        camera = normalised(np.reshape(self.camera, (3, 4)))
        across, down, rest = np.linalg.inv(camera[:, :3])[2]
        y, x = np.ogrid[: len(values), : values.shape[1]]
        depth = (z - center(camera)[2]) / (across * (x + 0.5) + down * (y + 0.5) + rest)
        if not (depth > 0).all():
            raise FoveateError("these near and far planes put the scene behind the camera; check their signs")
        return depth
