"""The default segmentation: learned cues, their watershed, and merging by learned affinities."""

from typing import Annotated, NamedTuple

import cv2
import numpy as np
from annotated_types import Interval

from foveate.chunks.jit import kernel
from foveate.chunks.operator import operator
from foveate.chunks.parameters import Share
from foveate.chunks.variables import Array
from foveate.ops.filters.levels import as_rgb, full_scale
from foveate.ops.segmentation.atoms import Borders, absorb_small, borders, region_sums
from foveate.ops.segmentation.cracks import at_corners, renumbered
from foveate.ops.segmentation.cues import TEXTURE_STEP, find_cues
from foveate.ops.segmentation.merging import crack_levels, merge_all, merged_by, trained_judge
from foveate.ops.segmentation.spectral import by_size
from foveate.ops.segmentation.watershed import watershed
from foveate.ops.segmentation.wncut import Regions

Detail = Annotated[int, Interval(ge=64, le=4000)]

THRESHOLD, DETAIL = 0.45, 440
_MOST_ATOMS, _LONGEST = 3000, 8192
# Log odds below which the land is level, and what a strong colour edge adds so that borders snap to it.
_FLOOR, _SNAP = -4.5, 0.5


class AtomGraph(NamedTuple):
    atoms: Array
    sums: Array
    borders: Borders


def working_size(image: Array, detail: int = DETAIL) -> tuple[int, int]:
    """The width and height at which an image is analysed."""
    height, width = image.shape[:2]
    scale = min(1, detail / (height * width) ** 0.5, _LONGEST / max(height, width))
    return max(1, round(width * scale)), max(1, round(height * scale))


def atom_graph(image: Array, detail: int = DETAIL, ridges: Array | None = None) -> AtomGraph:
    """`ridges`, of the working size, are log odds to add where other evidence shows a boundary."""
    colours = cv2.resize(as_rgb(image), working_size(image, detail), interpolation=cv2.INTER_AREA).astype(
        np.float32
    )
    colours = (colours / np.float32(full_scale(image))).clip(0, 1)
    cues, lab = find_cues(colours), cv2.cvtColor(cv2.convertScaleAbs(colours, alpha=255), cv2.COLOR_RGB2Lab)
    contrast = cv2.morphologyEx(lab, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    edges = cv2.transform(contrast.astype(np.float32), np.ones((1, 3))).reshape(cues.odds.shape)
    chance = 1 / (1 + np.exp(-cues.odds.clip(-30, 30)))
    land = np.maximum(cv2.GaussianBlur(cues.odds, (0, 0), 1) + _SNAP * chance * edges / (edges + 40), _FLOOR)
    atoms = watershed(land if ridges is None else land + ridges, diagonals=False)
    if (count := int(atoms.max()) + 1) > _MOST_ATOMS:
        atoms, count = absorb_small(atoms, count, lab, 1, _MOST_ATOMS)
    areas = np.bincount(atoms.ravel())[:, None]
    sums = np.hstack(
        [areas, region_sums(atoms, count, lab), region_sums(atoms, count, cues.textures, TEXTURE_STEP)]
    )
    return AtomGraph(atoms, sums.astype(np.float32), borders(atoms, count, chance))


@kernel()
def enlarged(labels: Array, height: int, width: int) -> Array:
    """Of the four labels around a new pixel, the one with the most linear weight. Borders stay smooth."""
    out, (rows, columns) = np.empty((height, width), np.int32), labels.shape
    for y in range(height):
        down = max((y + 0.5) * rows / height - 0.5, 0)
        above, below, v = labels[int(down)], labels[min(int(down) + 1, rows - 1)], down % 1
        for x in range(width):
            across = max((x + 0.5) * columns / width - 0.5, 0)
            left, right, u = int(across), min(int(across) + 1, columns - 1), across - int(across)
            a, b, c, d = above[left], above[right], below[left], below[right]
            out[y, x], most = a, 0.0
            if not a == b == c == d:
                for own in (a, b, c, d):
                    weight = (1 - v) * ((1 - u) * (own == a) + u * (own == b)) + v * (
                        (1 - u) * (own == c) + u * (own == d)
                    )
                    if weight > most:
                        out[y, x], most = own, weight
    return out


def merges(image: Array, detail: int = DETAIL) -> tuple[Array, Array, Array]:
    """The atoms at the image's size, the pairs that merge, and their levels."""
    atoms, sums, touching = atom_graph(image, detail)
    if atoms.shape != image.shape[:2]:
        atoms = enlarged(atoms, *image.shape[:2])
    return atoms, *merge_all(sums, touching, trained_judge())


@operator(output="labels")
def segment(
    image: Array, *, regions: Regions | None = None, threshold: Share = THRESHOLD, detail: Detail = DETAIL
) -> Array:
    """Divide an image into the regions that people would. Each is in one piece, and 0 is the largest.

    Parameters
    ----------
    regions
        How many, in place of a threshold. An image with fewer atoms gets fewer.
    threshold
        Boundaries up to this strength are dissolved. At 0.5, half of all people would draw one.
    detail
        A larger image is analysed at about this many pixels squared. Raise it to find smaller things.
    """
    atoms, pairs, levels = merges(image, detail)
    done = max(0, len(pairs) + 1 - regions) if regions else np.count_nonzero(levels <= np.float32(threshold))
    groups = renumbered(merged_by(pairs[:done], len(pairs) + 1))[0]
    return by_size(groups, np.bincount(atoms.ravel(), minlength=len(groups))).take(atoms)


@operator(output=["boundary", "hierarchy"])
def contours(image: Array, *, detail: Detail = DETAIL) -> dict[str, Array]:
    """All the segmentations of segment at once: a soft map of closed, thin boundaries, and their hierarchy.

    Parameters
    ----------
    detail
        See segment.
    """
    hierarchy = crack_levels(*merges(image, detail))
    return {"boundary": at_corners(hierarchy), "hierarchy": hierarchy}
