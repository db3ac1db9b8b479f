"""The unwrapping under which a board's squares stay most nearly rectangles (Dupuis et al. 2014)."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array
from foveate.ops.omni.cameras import Camera
from foveate.ops.omni.strips import Method, Strip

C = TypeVar("C", bound=Camera)

# The weight of the mean squares against their variances.
ALPHA = 0.5
# G's slope at these places must stay above the least one. The rows are for a1 to a4.
SLOPES, LEAST_SLOPE = np.arange(1, 5)[:, None] * np.linspace(0, 1, 65) ** np.arange(4)[:, None], 0.01


def board_squares(points: Array, pixels: Array) -> Array:
    """`(square, 4, 2)`: each cell's corners in turn, for boards whose points make a grid in x and y."""
    squares = []
    for own, seen in zip(points, pixels, strict=True):
        columns, rows = (np.unique(own[:, axis].round(6), return_inverse=True)[1] for axis in (0, 1))
        if (rows.max() + 1) * (columns.max() + 1) <= 4 * len(own):
            grid = np.full((rows.max() + 1, columns.max() + 1, 2), np.nan)
            grid[rows, columns] = seen
            cells = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2).reshape(
                -1, 4, 2
            )
            squares.append(cells[np.isfinite(cells).all(axis=(1, 2))])
    return np.concatenate([np.empty((0, 4, 2)), *squares])


@kernel()
def rectangle_cost(x: Array, y: Array) -> float:
    """Equation 5, for corners as `(square, 4)`. It compares opposite angles, and two neighbouring ones."""
    sums, squares, angles = np.zeros(3), np.zeros(3), np.empty(4)
    for at in range(len(x)):
        for corner in range(4):
            ax, ay = x[at, corner - 1] - x[at, corner], y[at, corner - 1] - y[at, corner]
            bx, by = x[at, corner - 3] - x[at, corner], y[at, corner - 3] - y[at, corner]
            angles[corner] = np.arctan2(abs(ax * by - ay * bx), ax * bx + ay * by) + 1e-12
        for part, (first, second) in enumerate(((0, 2), (1, 3), (0, 1))):
            unlike = (angles[first] - angles[second]) / (angles[first] + angles[second])
            sums[part] += unlike / len(x)
            squares[part] += unlike**2 / len(x)
    return ALPHA * squares.mean() + (1 - ALPHA) * (squares - sums**2).mean()


def _unwrapped(strip: Strip, squares: Array) -> tuple[Array, Array]:
    """A square on the seam is put together again."""
    (x, y), width = strip.from_image(squares[..., 0], squares[..., 1]), strip.shape[1]
    known = np.isfinite(x + y).all(axis=1)
    return ((x - x[:, :1] + width / 2) % width)[known], y[known]


def unwrapping_cost(camera: Camera, squares: Array, method: Method, equal_rows: bool = False) -> float:
    """On the method's own strip, or on one with as many rows as the polynomial's."""
    return rectangle_cost(
        *_unwrapped(Strip(camera, method, height=_rows(camera) if equal_rows else None), squares)
    )


def _rows(camera: Camera) -> int:
    return Strip(replace(camera, polynomial=(1, 0, 0, 0)), "polynomial").shape[0]


@dataclass(frozen=True, eq=False)
class PolynomialCost:
    """The cost as a function of a1 to a4. `powers` are those of each corner's elevation, times the height."""

    x: Array
    powers: Array

    @classmethod
    def of(cls, camera: Camera, squares: Array) -> "PolynomialCost":
        (x, y), height = _unwrapped(strip := Strip(camera, height=_rows(camera)), squares), strip.shape[0]
        return cls(x, height * (1 - y / height)[..., None] ** np.arange(1, 5))

    def __call__(self, coefficients: Array) -> float:
        return rectangle_cost(self.x, self.powers @ coefficients)


def optimised(camera: C, squares: Array) -> C:
    """The camera with the best G that rises all the way and ends at 1."""
    from scipy.optimize import minimize

    cost, identity = PolynomialCost.of(camera, squares), np.array([1.0, 0, 0, 0])
    # Shifted Legendre polynomials as G's slope keep G(1), and are far better conditioned than the powers.
    bends = np.array([[-1, 1, 0, 0], [1, -3, 2, 0], [-1, 6, -10, 5]])
    rising: Any = {
        "type": "ineq",
        "fun": lambda c: (identity + c @ bends) @ SLOPES - LEAST_SLOPE,
        "jac": lambda _: (bends @ SLOPES).T,
    }
    scale = cost(identity) + 1e-12
    found = minimize(
        lambda c: cost(identity + c @ bends) / scale,
        np.zeros(3),
        method="SLSQP",
        constraints=rising,
        tol=1e-10,
    )
    best = (
        identity + found.x @ bends
        if found.fun < 1 and rising["fun"](found.x).min() > -LEAST_SLOPE / 2
        else identity
    )
    return replace(camera, polynomial=tuple(best.tolist()))
