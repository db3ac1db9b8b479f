"""Sparse matches, which guide the coarse levels to things that move farther than they are wide."""

from itertools import product
from typing import Any

import cv2
import numpy as np

from foveate.chunks.jit import kernel, signed
from foveate.chunks.variables import Array

_FEATURES, _MOST_PIXELS, _SMALLEST_SIDE = 2500, 80_000, 32
# A match is kept if so many of its nearest ones move alike.
_NEIGHBOURS, _AGREEING = 8, 3
# In a level's pixels: the radii of a match's test and of its pull, and the least correction worth making.
_TESTED, _PULLED, _SURPRISE = 3, 2, 1.2
_WEIGHT = 10


@kernel(inline=True)
def _bits(word: Any) -> int:
    """How many are set. The compiler knows this idiom, and uses one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return signed((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel()
def _partners(own: Array, others: Array, ratio: float) -> Array:
    """The nearest of the 256-bit descriptors in columns, or -1 if the next is nearly as near."""
    partners, keys = np.empty(len(own), np.int64), np.empty(others.shape[1], np.int64)
    for at, (a, b, c, d) in enumerate(own):
        best = rival = 2**40
        for other in range(len(keys)):
            distance = (
                _bits(a ^ others[0, other])
                + _bits(b ^ others[1, other])
                + _bits(c ^ others[2, other])
                + _bits(d ^ others[3, other])
            )
            keys[other] = distance << 20 | other
            best = min(best, keys[other])
        keys[best % 2**20] = rival
        for other in range(len(keys)):
            rival = min(rival, keys[other])
        partners[at] = best % 2**20 if best >> 20 < ratio * (rival >> 20) else -1
    return partners


def sparse_matches(first: Array, second: Array) -> Array:
    """Rows of `(x, y, u, v)`, as shares of the width and the height, between two greys that run to 255."""
    scale = min(1, (_MOST_PIXELS / first.size) ** 0.5)
    size = [round(side * scale) for side in first.shape[::-1]]
    if min(size) < _SMALLEST_SIDE:
        return np.empty((0, 4))
    # Equalising spreads the corners over shadows too.
    equaliser = cv2.createCLAHE(5, (6, 6))
    greys = [
        equaliser.apply(cv2.convertScaleAbs(cv2.resize(each, size, interpolation=cv2.INTER_AREA)))
        for each in (first, second)
    ]
    finder = cv2.ORB.create(
        _FEATURES, 1.2, 5, edgeThreshold=8, patchSize=23, scoreType=cv2.ORB_FAST_SCORE, fastThreshold=8
    )
    corners = [finder.detect(each) for each in greys]
    for corner in (*corners[0], *corners[1]):
        corner.angle = 0  # little turns between frames, and upright descriptors tell more apart
    (here, own), (there, others) = map(finder.compute, greys, corners)
    if min(len(here), len(there)) <= _NEIGHBOURS:
        return np.empty((0, 4))
    partners = _partners(own.view(np.uint64), np.ascontiguousarray(others.view(np.uint64).T), 0.9)
    starts, ends = (np.asarray(cv2.KeyPoint.convert(each)) for each in (here, there))
    rows = np.hstack([starts, ends[partners]])[partners >= 0]
    rows[:, 2:] -= rows[:, :2]
    rows = rows[np.unique(rows[:, :2] // 3, axis=0, return_index=True)[1]]
    if len(rows) <= _NEIGHBOURS:
        return np.empty((0, 4))
    from scipy.spatial import KDTree

    apart, nearest = (each[:, 1:] for each in KDTree(rows[:, :2]).query(rows[:, :2], _NEIGHBOURS + 1))
    agreeing = np.linalg.norm(rows[nearest, 2:] - rows[:, None, 2:], axis=2) < 1.5 + 0.4 * np.minimum(
        apart, 30
    )
    return (rows[agreeing.sum(axis=1) >= _AGREEING] + [0.5, 0.5, 0, 0]) / (size * 2)


def scatter(matches: Array, first: Array, second: Array, flow: Array, out: Array) -> None:
    """Put the matches that correct this flow into planes of u, v and weight.

    A match must fit the images far better than the flow does, or a repeating pattern could mislead it.
    """
    rows = (matches * (first.shape[::-1] * 2) - [0.5, 0.5, 0, 0]).astype(np.float32)
    window = rows[:, None, :2] + np.indices((2 * _TESTED + 1,) * 2, np.float32).reshape(2, -1).T - _TESTED
    so_far = np.dstack([_sampled(plane, window) for plane in flow])
    misfits = [
        np.std(_sampled(second, window + moves) - _sampled(first, window), axis=1)
        for moves in (rows[:, None, 2:], so_far)
    ]
    surprising = np.linalg.norm(rows[:, 2:] - so_far[:, so_far.shape[1] // 2], axis=1) > _SURPRISE
    x, y, u, v = rows[surprising & (misfits[0] + 1 < 0.7 * misfits[1])].T
    # Each covers a few pixels, since smoothing would remove a single one.
    for down, across in sorted(
        product(range(-_PULLED, _PULLED + 1), repeat=2), key=lambda at: -(at[0] ** 2) - at[1] ** 2
    ):
        places = tuple(
            np.rint(at).astype(int).clip(0, side - 1)
            for at, side in zip((y + down, x + across), first.shape, strict=True)
        )
        out[0][places], out[1][places], out[2][places] = u, v, _WEIGHT


def _sampled(plane: Array, places: Array) -> Array:
    return cv2.remap(plane, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
