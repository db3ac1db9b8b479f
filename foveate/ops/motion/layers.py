"""Segmentation by motion, after chapter 5 of Monteiro's thesis."""

from typing import Annotated

import cv2
import numpy as np
from annotated_types import Gt, Interval

from foveate.chunks.operator import operator
from foveate.chunks.parameters import Share
from foveate.chunks.variables import Array
from foveate.ops.filters.levels import as_bytes
from foveate.ops.motion.regions import moving_atoms, perceived
from foveate.ops.segmentation.atoms import absorb_small, region_means
from foveate.ops.segmentation.energy import orientation_energy
from foveate.ops.segmentation.segment import DETAIL
from foveate.ops.segmentation.spectral import by_size, discretised, embedding
from foveate.ops.segmentation.wncut import region_graph

_ATOMS, _MOST_MOTIONS = 500, 10
# A motion stands apart if a random walk on the graph stays within it with at least this chance.
_APART = 0.75
# Its mean must also be so many spreads from every other.
_DISTINCT = 1.6


@operator(output="labels")
def segment_motion(
    frame: Array,
    next_frame: Array,
    flow: Array | None = None,
    *,
    motions: Annotated[int, Interval(ge=1, le=100)] | None = None,
    spread: Annotated[float, Gt(0)] = 0.5,
    sensitivity: Annotated[float, Gt(0)] = 1.0,
    weight: Share = 0.95,
) -> Array:
    """Label each pixel with its motion. 0 is the background's, and the others go from the largest.

    The camera's motion is taken out first. Any flow that is given is used, and otherwise it is computed.

    Parameters
    ----------
    motions
        How many. By default as many as stand apart, up to 10.
    spread
        The perceived difference at which the likeness of two motions has fallen to 1/e.
    sensitivity
        A speed v is perceived as log(1 + sensitivity v), after Yoshida (2002).
    weight
        The share of motion in the likeness of two regions. The rest is that of region_graph.
    """
    moving = moving_atoms(frame, next_frame, flow)
    if np.abs(moving.vectors).max() < 0.01:
        return np.zeros(frame.shape[:2], np.int32)
    # Speeds are judged as if a small frame were shown larger.
    zoom = min(max(DETAIL / moving.graph.atoms.size**0.5, 1), 1.5)
    seen = perceived(zoom * moving.vectors, sensitivity).astype(np.float32)[moving.graph.atoms]
    atoms, count = absorb_small(moving.graph.atoms, len(moving.vectors), seen, 1, _ATOMS)
    places, areas = region_means(atoms, count, seen) / spread, np.bincount(atoms.ravel())
    small = cv2.resize(as_bytes(frame), atoms.shape[::-1], interpolation=cv2.INTER_AREA)
    affinity = weight * np.exp(-np.square(places[:, None] - places).sum(axis=2))
    affinity += (1 - weight) * region_graph(atoms, small, orientation_energy(small))
    values, vectors = embedding(affinity, min(motions or _MOST_MOTIONS, count), areas)
    groups = discretised(vectors if motions else vectors[:, values > _APART])
    groups = groups if motions else _distinct(groups, places, areas)
    still = np.bincount(groups, areas * np.exp(-np.square(places).sum(axis=1))).argmax()
    labels = np.empty(len(moving.vectors), np.int32)
    labels[moving.graph.atoms] = by_size(groups, np.where(groups == still, np.inf, areas))[atoms]
    return moving.painted(labels, frame)


def _distinct(groups: Array, places: Array, areas: Array) -> Array:
    """A cut also halves one motion that varies smoothly. Join the groups whose means are alike."""
    while (count := groups.max() + 1) > 1:
        means = np.transpose(
            [np.bincount(groups, areas * part) / np.bincount(groups, areas) for part in places.T]
        )
        gaps = np.linalg.norm(means[:, None] - means, axis=2) + np.diag(np.full(count, np.inf))
        if gaps.min() > _DISTINCT:
            break
        kept, gone = divmod(gaps.argmin(), count)
        groups = np.unique(np.where(groups == gone, kept, groups), return_inverse=True)[1]
    return groups
