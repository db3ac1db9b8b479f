"""What moves of itself, seen from a camera that may move too."""

from dataclasses import dataclass

import numpy as np

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array
from foveate.ops.motion.regions import MovingAtoms, moving_atoms, perceived

# In Yoshida's plane: the differences that are noise, and the least speed that counts as moving.
_NOISE, _MOVING = 0.1, 0.3
# The boundary strength at which an object is taken to be closed.
_CLOSED = 0.4


@dataclass(frozen=True)
class _Paths:
    """Paths between atoms that start at the frame's rim. `rim` has each atom's pixels on it."""

    moving: MovingAtoms
    rim: Array

    def barrier(self, costs: Array, entry: Array, power: float) -> Array:
        """The cheapest way in to each atom. With a high power, the costliest step counts most."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        (first, second, *_), outside, doors = (
            self.moving.graph.borders,
            len(self.rim),
            np.flatnonzero(self.rim),
        )
        ends = np.r_[first, doors], np.r_[second, np.full(len(doors), outside)]
        graph = csr_array((np.r_[costs, entry] ** power + 1e-12, ends), shape=(outside + 1,) * 2)
        return dijkstra(graph, directed=False, indices=outside)[:outside] ** (1 / power)

    def cut_off(self, costs: Array, spread: float) -> Array:
        """For each atom on the rim, near 1 if its surface barely touches it (Zhu et al. 2014)."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        graph = csr_array((costs**2 + 1e-12, self.moving.graph.borders[:2]), shape=(len(self.rim),) * 2)
        squares = dijkstra(graph, directed=False, indices=np.flatnonzero(self.rim), limit=9 * spread**2)
        belonging = np.exp(-squares / (2 * spread**2))
        return np.exp(-((belonging @ self.rim) ** 2) / (2 * belonging @ self.moving.areas))


@operator(output="objects")
def moving_objects(frame: Array, next_frame: Array, flow: Array | None = None) -> Array:
    """1 where something moves apart from the camera's motion, and 0 elsewhere.

    Where much of the frame's rim moves too, through parallax or water, only what is outlined in both motion
    and looks is kept. Any flow that is given is used, and otherwise it is computed.
    """
    moving = moving_atoms(frame, next_frame, flow)
    atoms, (first, second, length, strength) = moving.graph.atoms, moving.graph.borders
    places, chance = perceived(moving.vectors, 1), strength / length
    score = speeds = np.linalg.norm(places, axis=1)
    rim = np.bincount(np.r_[atoms[0], atoms[-1], atoms[:, 0], atoms[:, -1]], minlength=len(places))
    if unrest := np.clip((np.average(speeds > _MOVING, weights=rim) - 0.25) / 0.1, 0, 1):
        paths = _Paths(moving, rim)
        jumps = np.maximum(np.linalg.norm(places[first] - places[second], axis=1) - _NOISE, 0) * (
            0.3 + 0.7 * chance
        )
        apart = paths.barrier(jumps, (0.125 + 0.875 * paths.cut_off(jumps, 0.4)) * speeds[rim > 0], 3)
        closed = np.minimum(
            paths.barrier(chance, 0.05 + _CLOSED * paths.cut_off(chance, 0.35), 4) / _CLOSED, 1
        )
        score = (np.minimum(apart, speeds) * closed**1.5) ** unrest * speeds ** (1 - unrest)
    score = _smoothed(score, moving)
    typical = np.average(score, weights=moving.areas * score**2 + 1e-12)
    return moving.painted((score > 0.58 * typical) & (_smoothed(speeds, moving) > _MOVING / 2), frame)


def _smoothed(values: Array, moving: MovingAtoms) -> Array:
    """Across the borders where no boundary is to be seen."""
    from scipy.sparse import csr_array, diags_array
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import spsolve

    first, second, length, strength = moving.graph.borders
    reach = 0.45 * moving.areas.sum() ** 0.5
    links = csr_array(
        (reach * length * np.exp(-8 * strength / length), (first, second)), shape=(len(values),) * 2
    )
    return spsolve((diags_array(moving.areas) + laplacian(links + links.T)).tocsr(), moving.areas * values)
