"""What lossless coding asks about a pixel, and the small network that guesses the answers.

`tools/learn_depth_network.py` trains it. It computes in whole numbers, and its weights are part of the
format.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array

REACH, COUNT, FLAT = 7, 72, 36
# The pixels already coded around one, nearest first: left, above, above right, above left, and so on.
AROUND = np.array(
    sorted(
        ((y, x) for y in range(-REACH, 1) for x in range(-REACH, REACH + 1) if (y, x) < (0, 0)),
        key=lambda at: (at[0] ** 2 + at[1] ** 2, -at[0], -at[1]),
    )[:COUNT]
)
SOURCES, MOST_TRIED = 40, 12
# A neighbour's class is its difference from the value asked about: far below, near, -2, -1, 0, and so on up.
CLASSES, EQUAL = 9, 4
FIRST, SECOND = 128, 32
_FINE = 12
WEIGHTS = Path(__file__).with_name("network.npz")


class Network(NamedTuple):
    """`first` has a row for each class of each neighbour, and then one for each question.

    Its weights and those of `second` are in 256ths, and `last` is in 2 ** -18. The fine ones have twelve more
    bits, in which the small steps of learning add up.
    """

    first: Array
    second: Array
    biases: Array
    last: Array
    fine_first: Array
    fine_second: Array


class Thought(NamedTuple):
    """The first layer's rows in use, its sums and the units that fired; the second's outputs in 64ths."""

    rows: Array
    sums: Array
    fired: Array
    hidden: Array
    blame: Array
    shares: Array


def new_network() -> Network:
    first, second, biases, last = _trained()
    fine = (np.int32(2 ** (_FINE - 1)) + (each.astype(np.int32) << _FINE) for each in (first, second))
    return Network(first.copy(), second.copy(), biases, last.astype(np.int64), *fine)


def new_thought() -> Thought:
    sizes = COUNT + 2, FIRST, FIRST + 1, SECOND + 1, SECOND, FIRST
    return Thought(*(np.zeros(size, np.int16 if at == 1 else np.int32) for at, size in enumerate(sizes)))


@cache
def _trained() -> tuple[Array, Array, Array, Array]:
    with np.load(WEIGHTS) as file:
        return (
            np.concatenate([file["neighbours"], file["questions"]]),
            file["second"],
            file["biases"],
            file["last"],
        )


@kernel(inline=True)
def candidate(around: Array, source: int) -> int:
    """The three nearest neighbours, then the levels next to two of them, and then farther neighbours."""
    if source < 3:
        return around[source]
    if source < 7:
        return around[(source - 3) >> 1] + (1 if source & 1 else -1)
    return around[source - 4]


@kernel(inline=True)
def among(tried: Array, count: int, value: int) -> bool:
    found = False
    for k in range(count):
        found |= tried[k] == value
    return found


@kernel(inline=True)
def question(count: int, source: int) -> int:
    return min(count, 3) * 8 + min(source, 7)


@kernel(inline=True)
def classify(around: Array, value: int, classes: Array) -> None:
    for k in range(COUNT):
        difference = around[k] - np.int32(value)
        classes[k] = EQUAL + min(max(difference, -3), 3) + (difference > 5) - (difference < -5)


@kernel(allocates=False, inner=True)
def think(net: Network, thought: Thought, asked: int, classes: Array) -> tuple[int, int, int]:
    """The log odds in 256ths, and how many rows and units took part. Equal neighbours take none."""
    rows, sums, fired, hidden = thought.rows, thought.sums, thought.fired, thought.hidden
    rows[0], used, active, odds = COUNT * CLASSES + asked, 1, 0, 0
    for k in range(COUNT):
        rows[unsigned(used)] = k * CLASSES + classes[k]
        used += classes[k] != EQUAL
    first, second = net.first, net.second
    for n in range(FIRST):
        sums[n] = 0
    for at in range(used):
        row = unsigned(rows[at])
        for n in range(FIRST):
            sums[n] += first[row, n]
    for n in range(FIRST):
        fired[unsigned(active)] = n
        active += sums[n] > 7
    for n in range(SECOND):
        hidden[n] = net.biases[n]
    for at in range(active):
        row = unsigned(fired[at])
        strength = np.int32(sums[row] >> 3)
        for n in range(len(net.biases)):
            hidden[n] += strength * second[row, n]
    for n in range(SECOND):
        hidden[n] = max(hidden[n], 0) >> 7
    hidden[SECOND] = 64
    for n in range(SECOND + 1):
        odds += net.last[n] * hidden[n]
    return odds >> 16, used, active


@kernel(allocates=False, inner=True)
def learn(net: Network, thought: Thought, used: int, active: int, error: int) -> None:
    """A step of gradient descent on the last thought. `error` is in 65536ths."""
    rows, sums, fired, hidden, blame, shares = thought
    for n in range(SECOND):
        blame[n] = (error * net.last[n] + (1 << 17)) >> 18 if hidden[n] else 0
    for n in range(SECOND + 1):
        net.last[n] += (error * hidden[n] + (1 << 14)) >> 15
    for n in range(FIRST):
        shares[n] = 0
    for at in range(active):
        row, total = unsigned(fired[at]), 0
        strength = np.int64(sums[row] >> 3)
        for n in range(len(blame)):
            total += blame[n] * net.second[row, n]
            net.fine_second[row, n] += (blame[n] * strength + (1 << 9)) >> 10
            net.second[row, n] = net.fine_second[row, n] >> _FINE
        shares[row] = (total * 24 + (1 << 15)) >> 16
    for at in range(used):
        row = unsigned(rows[at])
        for n in range(FIRST):
            net.fine_first[row, n] += shares[n]
            net.first[row, n] = net.fine_first[row, n] >> _FINE
