"""Operators that move pixels, such as projections. Their result has another frame than their input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from foveate.chunks.fixations import on_image
from foveate.chunks.variables import Array, Shape


@dataclass(frozen=True)
class Geometry:
    """Both functions get the operator's parameters by name.

    Parameters
    ----------
    size
        Gives the result's `(height, width)`. Without it, that is the input's.
    points
        From the input's shape, x and y to the result's x and y, which are NaN for a point that is not shown.
    """

    size: Callable[..., Shape] | None
    points: Callable[..., tuple[Array, Array]]

    def sizes(self, heights: Array, widths: Array, parameters: Mapping[str, Any]) -> tuple[Array, Array]:
        if not self.size:
            return heights, widths
        height, width = self.size(**parameters)
        return np.full(len(heights), height), np.full(len(heights), width)

    def fixations(
        self, shapes: Array, x: Array, y: Array, parameters: Mapping[str, Any]
    ) -> tuple[Array, Array, Array]:
        """The new x and y of points on items of these `(height, width)`, and which are still shown."""
        moved = np.full((2, len(x)), np.nan)
        for shape in np.unique(shapes, axis=0):
            own = (shapes == shape).all(axis=1)
            moved[:, own] = self.points(tuple(shape.tolist()), x[own], y[own], **parameters)
        return (
            moved[0],
            moved[1],
            on_image(moved[0], moved[1], *self.sizes(shapes[:, 0], shapes[:, 1], parameters)),
        )
