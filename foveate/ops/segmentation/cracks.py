"""Labels, boundary maps, and hierarchies: a level for the cracks right of and below each pixel."""

import cv2
import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.operator import operator
from foveate.chunks.parameters import Share
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.filters.sets import join, number_sets


def whole_labels(labels: Array, name: str = "labels") -> Array:
    if labels.dtype.kind == "f" and (labels != np.rint(labels)).any():
        raise FoveateError(f"{name} must be whole numbers, one for each region")
    return labels


def renumbered(labels: Array, name: str = "labels") -> tuple[Array, int]:
    """The regions numbered from 0 in the order of their labels, and their count."""
    if whole_labels(labels, name).dtype.kind == "f" or labels.min() < 0 or labels.max() > 4 * labels.size:
        distinct, numbers = np.unique(labels, return_inverse=True)
        return numbers.reshape(labels.shape).astype(np.int32), len(distinct)
    used = np.zeros(int(labels.max()) + 1, bool)
    used[labels] = True
    return (np.cumsum(used, dtype=np.int32) - 1).take(labels), int(used.sum())


def unit_map(soft: Array, name: str) -> Array:
    """Values within 0..1. Those of 8 and 16 bits span their type, unless they are all 0 or 1."""
    low, high = soft.min(), soft.max()
    if soft.dtype in (np.uint8, np.uint16) and high > 1:
        return soft / np.iinfo(soft.dtype).max
    if not -0.01 <= low <= high <= 1.01:
        raise FoveateError(f"{name} must be within 0..1, not {low:g}..{high:g}; give regions as labels")
    return soft if soft.dtype.kind == "f" else soft.astype(np.float32)


def cracks_of(labels: Array) -> Array:
    cracks = np.zeros((*labels.shape, 2), np.uint8)
    cracks[:, :-1, 0], cracks[:-1, :, 1] = labels[:, :-1] != labels[:, 1:], labels[:-1] != labels[1:]
    return cracks


def at_corners(cracks: Array) -> Array:
    """The strongest crack at each pixel's lower right corner, which is where BSDS draws a boundary."""
    right, down = cracks[..., 0], cracks[..., 1]
    corners = np.maximum(right, down)
    np.maximum(corners[:-1], right[1:], out=corners[:-1])
    np.maximum(corners[:, :-1], down[:, 1:], out=corners[:, :-1])
    return corners


def distances_to(targets: Array) -> Array:
    """From each pixel to the nearest that is not 0."""
    return cv2.distanceTransform((targets == 0).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


@operator(output="boundary")
def label_boundaries(labels: Array) -> Array:
    """1 where regions meet and 0 elsewhere, as the BSDS benchmark draws them.

    Examples
    --------
    >>> label_boundaries([[4, 4, 7]])
    array([[0., 1., 0.]], dtype=float32)
    """
    return at_corners(cracks_of(whole_labels(labels)))


@kernel()
def components(is_open: Array) -> tuple[Array, int]:
    """The regions that open cracks connect, and their count."""
    height, width = is_open.shape[:2]
    parents = np.arange(height * width, dtype=np.int32)
    for y in range(height):
        for x in range(width):
            at = y * width + x
            if x and is_open[y, x - 1, 0]:
                parents[at] = parents[at - 1]
            if y and is_open[y - 1, x, 1] and parents[at] != parents[at - width]:
                join(parents, at, at - width)
    count = number_sets(parents)
    return parents.reshape(height, width), count


@operator(output="labels")
def cut_hierarchy(hierarchy: Array, *, threshold: Share = 0.5) -> Array:
    """The regions that a hierarchy has at one level.

    Parameters
    ----------
    threshold
        Boundaries up to this strength are dissolved.
    """
    levels = unit_map(hierarchy, "hierarchy")
    return components(levels <= levels.dtype.type(threshold))[0]
