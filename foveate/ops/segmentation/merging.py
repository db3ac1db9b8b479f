"""Merging atoms into a hierarchy, always across the border that people are least likely to draw."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import f32, kernel
from foveate.chunks.variables import Array
from foveate.ops.segmentation.atoms import Borders

FEATURES = 10
# The columns of a region's sums: its area, its colour in Lab, and then its texture.
AREA, COLOUR, TEXTURE = 0, 1, 4


class Judge(NamedTuple):
    """A perceptron from a border's features to the log odds that it parts two of a person's regions."""

    inner: Array
    bias: Array
    outer: Array
    direct: Array


@cache
def trained_judge() -> Judge:
    with np.load(Path(__file__).with_suffix(".npz")) as file:
        return Judge(**file)


@kernel(reorder=True, allocates=False, inner=True)
def describe(one: Array, other: Array, length: float, strength: float, features: Array) -> None:
    """From two regions' sums, and their border's.

    Lengths and areas are in the pixels that cues were found on.
    """
    near, far, colour, texture = f32(1) / one[AREA], f32(1) / other[AREA], f32(0), f32(0)
    for at in range(COLOUR, TEXTURE):
        colour += (one[at] * near - other[at] * far) ** 2
    for at in range(TEXTURE, len(one)):
        texture += (one[at] * near - other[at] * far) ** 2
    small, large, mean = min(one[AREA], other[AREA]), max(one[AREA], other[AREA]), f32(strength / length)
    features[0], features[1] = np.log(mean + f32(0.01)) + f32(1.5), f32(4) * mean - f32(1)
    features[2], features[3] = np.sqrt(texture) - f32(1), np.sqrt(np.sqrt(colour)) / f32(2) - f32(1.5)
    features[4], features[5] = np.log(small) / f32(2) - f32(3), np.log(large) / f32(2) - f32(4)
    features[6] = np.log(f32(length)) - f32(3.5)
    features[7], features[8], features[9] = features[0] * features[4], features[2] * features[4], f32(1)


@kernel(reorder=True, allocates=False, inner=True)
def _odds(features: Array, judge: Judge) -> float:
    odds = f32(0)
    for unit in range(len(judge.bias)):
        total = judge.bias[unit]
        for at in range(FEATURES):
            total += judge.inner[unit, at] * features[at]
        odds += judge.outer[unit] * max(total, f32(0))
    for at in range(FEATURES):
        odds += judge.direct[at] * features[at]
    return odds


@kernel()
def merge_all(regions: Array, borders: Borders, judge: Judge) -> tuple[Array, Array]:
    """The pairs in the order of merging, as the region that stays and the one that goes, and their levels.

    Halving the log odds spreads the levels evenly over 0..1.
    """
    sums, (first, second, length, strength) = regions.copy(), borders
    first, second, length, strength = first.copy(), second.copy(), length.copy(), strength.copy()
    features, odds, count = np.empty(FEATURES, np.float32), np.empty(len(first), np.float32), len(first)
    for at in range(count):
        describe(sums[first[at]], sums[second[at]], length[at], strength[at], features)
        odds[at] = _odds(features, judge)
    pairs, levels = np.empty((len(sums) - 1, 2), np.int32), np.empty(len(sums) - 1, np.float32)
    seen, touching, level = np.full(len(sums), -1), np.empty(count, np.int64), -np.inf
    for step in range(len(pairs)):
        weakest, least = 0, odds[0]
        for at in range(count):
            if odds[at] < least:
                weakest, least = at, odds[at]
        kept, gone, level = first[weakest], second[weakest], max(level, least)
        pairs[step, 0], pairs[step, 1], levels[step] = kept, gone, 1 / (1 + np.exp(-level / 2))
        sums[kept] += sums[gone]
        at = found = 0
        while at < count:
            one, other = first[at], second[at]
            if not ((one == kept) | (one == gone) | (other == kept) | (other == gone)):
                at += 1
                continue
            neighbour = other if one in (kept, gone) else one
            if neighbour not in (kept, gone):
                if seen[neighbour] < 0:
                    first[at], second[at], seen[neighbour], touching[found] = kept, neighbour, at, at
                    at, found = at + 1, found + 1
                    continue
                length[seen[neighbour]] += length[at]
                strength[seen[neighbour]] += strength[at]
            count -= 1  # the last border takes this one's place
            first[at], second[at], odds[at] = first[count], second[count], odds[count]
            length[at], strength[at] = length[count], strength[count]
        for at in touching[:found]:
            describe(sums[kept], sums[second[at]], length[at], strength[at], features)
            odds[at], seen[second[at]] = _odds(features, judge), -1
    return pairs, levels


@kernel()
def merged_by(pairs: Array, count: int) -> Array:
    """For each of so many atoms, the region that it is in after these merges."""
    owners = np.arange(count, dtype=np.int32)
    for kept, gone in pairs[::-1]:
        owners[gone] = owners[kept]
    return owners


@kernel()
def crack_levels(atoms: Array, pairs: Array, levels: Array) -> Array:
    """The hierarchy: for the crack right of and below each pixel, the level at which its two sides merge."""
    steps, (height, width) = np.full(len(pairs) + 1, len(pairs)), atoms.shape
    steps[pairs[:, 1]] = np.arange(len(pairs))
    hierarchy = np.zeros((height, width, 2), np.float32)
    for y in range(height):
        for x in range(width):
            for side, beside in enumerate(
                (atoms[y, min(x + 1, width - 1)], atoms[min(y + 1, height - 1), x])
            ):
                one, other = atoms[y, x], beside
                while one != other:
                    one, other = (one, other) if steps[one] < steps[other] else (other, one)
                    hierarchy[y, x, side], one = levels[steps[one]], pairs[steps[one], 0]
    return hierarchy
