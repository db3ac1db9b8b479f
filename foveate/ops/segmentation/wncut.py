"""Monteiro's WNCUT: atoms from a watershed, a graph of their likeness, and its normalised cut."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Interval

from foveate.chunks.jit import kernel
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.filters.bilateral import bilateral
from foveate.ops.filters.levels import full_scale, luma
from foveate.ops.segmentation.atoms import absorb_small, region_means
from foveate.ops.segmentation.cracks import renumbered
from foveate.ops.segmentation.energy import orientation_energy
from foveate.ops.segmentation.spectral import by_size, discretised, embedding
from foveate.ops.segmentation.watershed import Flooding, watershed

MAX_ATOMS = 10_000

Regions = Annotated[int, Interval(ge=1, le=1000)]
Atoms = Annotated[int, Interval(ge=1, le=MAX_ATOMS)]
Spread = Annotated[float, Gt(0)]

CONTOUR, INTENSITY, FLOODING, ATOMS = 0.02, 0.03, 0.25, 1000
# Past this exponent two regions count as unrelated, and the line between them is not followed further.
_UNRELATED = 20


@operator(output="labels")
def merge_atoms(
    labels: Array, picture: Array, *, atoms: Atoms = ATOMS, smallest: Annotated[int, Ge(1)] = 1
) -> Array:
    """Give the smallest regions to the neighbour that is most like them.

    Parameters
    ----------
    atoms
        The most regions to leave.
    smallest
        The fewest pixels that a region may keep.
    """
    return absorb_small(*renumbered(labels), picture.astype(np.float32, copy=False), smallest, atoms)[0]


@operator(output="affinity")
def region_graph(
    labels: Array, picture: Array, energy: Array, *, contour: Spread = CONTOUR, intensity: Spread = INTENSITY
) -> Array:
    """How alike each two regions are, by their mean grey and by the strongest edge between their centres.

    Parameters
    ----------
    contour
        The energy, as a share of white, at which likeness has fallen to 1/e.
    intensity
        The difference in grey at which it has.
    """
    own, count = renumbered(labels)
    if count > MAX_ATOMS:
        raise FoveateError(f"{count:,} regions are past the limit of {MAX_ATOMS:,}; merge_atoms leaves fewer")
    white, strengths = full_scale(picture), energy.astype(np.float32, copy=False)
    greys = region_means(own, count, luma(picture))[:, 0] / (intensity * white)
    return _likeness(_centres(own, count), greys, strengths, 1 / (contour * white))


@kernel()
def _centres(labels: Array, count: int) -> Array:
    """The pixel of each region that is nearest to its centroid, as `(y, x)`."""
    sums, centres, least = np.zeros((count, 3)), np.zeros((count, 2), np.int64), np.full(count, np.inf)
    for (y, x), own in np.ndenumerate(labels):
        sums[own, 0], sums[own, 1], sums[own, 2] = sums[own, 0] + y, sums[own, 1] + x, sums[own, 2] + 1
    for (y, x), own in np.ndenumerate(labels):
        distance = (y - sums[own, 0] / sums[own, 2]) ** 2 + (x - sums[own, 1] / sums[own, 2]) ** 2
        if distance < least[own]:
            least[own], centres[own, 0], centres[own, 1] = distance, y, x
    return centres


@kernel()
def _likeness(centres: Array, greys: Array, energy: Array, gain: float) -> Array:
    affinity = np.eye(len(centres), dtype=np.float32)
    for first in range(len(centres)):
        y, x = centres[first, 0] + 0.5, centres[first, 1] + 0.5
        for second in range(first):
            room = _UNRELATED - (greys[first] - greys[second]) ** 2
            if room <= 0:
                continue
            down, across = centres[second, 0] - centres[first, 0], centres[second, 1] - centres[first, 1]
            steps, strongest, limit = max(abs(down), abs(across)), 0.0, np.sqrt(room) / gain
            for step in range(steps + 1):
                strongest = max(
                    strongest, energy[int(y + down / steps * step), int(x + across / steps * step)]
                )
                if strongest > limit:
                    break
            else:
                affinity[first, second] = np.exp(room - _UNRELATED - (strongest * gain) ** 2)
                affinity[second, first] = affinity[first, second]
    return affinity


@operator(output="labels")
def normalized_cut(labels: Array, affinity: Array, *, regions: Regions = 12) -> Array:
    """Group regions so that their affinities lie within the groups. 0 is the largest group.

    A group need not be in one piece. With fewer regions than are asked for, each stays one of its own.

    Parameters
    ----------
    regions
        How many groups.
    """
    own, count = renumbered(labels)
    if affinity.shape != (count, count) or affinity.dtype.kind not in "biuf":
        raise FoveateError(
            f"affinity must be {count} by {count} numbers for these labels, not {affinity.shape}"
        )
    if not (np.isfinite(affinity).all() and affinity.min() >= 0 and np.allclose(affinity, affinity.T)):
        raise FoveateError("affinity must be finite, symmetric and nowhere negative")
    areas = np.bincount(own.ravel())
    groups = discretised(embedding(affinity, regions, areas)[1]) if regions < count else np.arange(count)
    return by_size(groups, areas).take(own)


@operator(output="labels")
def wncut(
    image: Array,
    *,
    regions: Regions = 12,
    flooding: Flooding = FLOODING,
    atoms: Atoms = ATOMS,
    contour: Spread = CONTOUR,
    intensity: Spread = INTENSITY,
) -> Array:
    """Segment by grey alone, with a watershed and a normalised cut (Monteiro 2007).

    It runs bilateral, orientation_energy, watershed, merge_atoms, region_graph and normalized_cut.

    Parameters
    ----------
    regions
        How many. An image with fewer atoms gets fewer.
    flooding
        See watershed.
    atoms
        See merge_atoms. Time grows with its cube.
    contour
        See region_graph.
    intensity
        See region_graph.
    """
    grey = luma(image) / np.float32(full_scale(image))
    smooth = bilateral(grey.clip(0, 1), contrast=30 / 255)
    energy = orientation_energy(smooth)
    small = merge_atoms(watershed(energy, flooding=flooding), smooth, atoms=max(atoms, regions))
    affinity = region_graph(small, smooth, energy, contour=contour, intensity=intensity)
    return normalized_cut(small, affinity, regions=regions)
