"""Atomic regions with the motion that each has of its own, apart from the camera's."""

from typing import NamedTuple

import cv2
import numpy as np

from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.motion.flow import optical_flow
from foveate.ops.segmentation.segment import AtomGraph, atom_graph, enlarged, working_size

_GRID, _LEAST_SAMPLES = 48, 16
# Errors of flow grow with its speed, so this share of the camera's is nothing's own motion.
_SLACK = 0.06


class MovingAtoms(NamedTuple):
    """`vectors` are in the pixels of `graph`, which may be of a smaller frame."""

    graph: AtomGraph
    vectors: Array

    @property
    def areas(self) -> Array:
        return self.graph.sums[:, 0].astype(np.float64)

    def painted(self, values: Array, frame: Array) -> Array:
        """A value for each atom, as a map of the frame's size."""
        small = values.astype(np.int32).take(self.graph.atoms)
        return small if small.shape == frame.shape[:2] else enlarged(small, *frame.shape[:2])


def camera_flow(flow: Array) -> Array:
    """The flow of the homography that most of the frame follows.

    Its rim counts more, since subjects are framed.
    """
    height, width = flow.shape[:2]
    rows, columns = (
        np.unique(np.linspace(0.01 * side, 0.99 * side, _GRID).astype(int)) for side in (height, width)
    )
    places = np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2)
    on_rim = (np.abs((places + 0.5) / (width, height) - 0.5) > 0.35).any(axis=1)
    places = np.concatenate([places, places[on_rim]])
    moves = flow[places[:, 1], places[:, 0]]
    grid = np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))
    if min(len(rows), len(columns)) >= _LEAST_SAMPLES:
        matrix, _ = cv2.findHomography(
            places.astype(np.float32), (places + moves).astype(np.float32), cv2.LMEDS
        )
        # A plane whose horizon is in view is no model of the whole frame.
        if matrix is not None and abs(matrix[2, 0]) * width + abs(matrix[2, 1]) * height < 0.5:
            return cv2.perspectiveTransform(grid, matrix) - grid
    return np.broadcast_to(np.median(moves, axis=0), flow.shape)


def dominant_vectors(atoms: Array, flow: Array) -> Array:
    """Each region's mode of each component: the middle of the shortest range with half of its values."""
    owners, counts, modes = atoms.ravel(), np.bincount(atoms.ravel()), []
    starts, own = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
    ends = np.arange(len(own)) + counts[own] // 2
    for values in flow.reshape(-1, 2).T:
        span = 2.0 * np.abs(values).max() + 1
        ordered = np.sort(values + owners * np.float64(span)) - own * np.float64(span)
        widths = np.where(
            ends < (starts + counts)[own], ordered[np.minimum(ends, len(own) - 1)] - ordered, np.inf
        )
        firsts = np.flatnonzero(widths == np.minimum.reduceat(widths, starts)[own])
        modes.append(ordered[firsts[np.searchsorted(firsts, starts)] + counts // 4])
    return np.transpose(modes)


def perceived(vectors: Array, sensitivity: float) -> Array:
    """Yoshida's plane, where distance is perceived difference: the speed becomes its logarithm."""
    speeds = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return vectors * (np.log1p(sensitivity * speeds) / speeds)


def moving_atoms(frame: Array, next_frame: Array, flow: Array | None) -> MovingAtoms:
    size = working_size(frame)
    if flow is None:
        flow = optical_flow(frame, next_frame)
    elif np.isnan(flow).any():
        raise FoveateError("the flow must be known everywhere; leave it out to have it computed")
    small = cv2.resize(flow.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    small *= np.divide(size, frame.shape[1::-1])
    camera = camera_flow(small)
    # What leaves the frame has no match, and spoils the flow beside it. Both take the nearest sound motion.
    places = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))
    margin = np.minimum(2 * np.abs(camera), np.float32(0.05 * min(size)))
    staying = (places + camera).clip(margin, np.subtract(size, 1) - margin) - camera
    own = cv2.remap(
        small - camera,
        staying.astype(np.float32),
        np.empty(0),
        cv2.INTER_NEAREST,
        borderMode=cv2.BORDER_REPLICATE,
    )
    speeds, panning = (cv2.magnitude(*cv2.split(each.astype(np.float32))) for each in (own, camera))
    own *= np.maximum(1 - _SLACK * panning / (speeds + 1e-9), 0)[..., None]
    # Atoms also end where the motion jumps, though nothing is to be seen there.
    jumps = cv2.morphologyEx(cv2.GaussianBlur(own, (0, 0), 1), cv2.MORPH_GRADIENT, np.ones((3, 3)))
    ridges = np.maximum(np.log1p(4 * np.hypot(jumps[..., 0], jumps[..., 1])) - 0.5, 0)
    graph = atom_graph(frame, ridges=0.5 * ridges)
    return MovingAtoms(graph, dominant_vectors(graph.atoms, own))
