"""Context mixing: counters of several contexts vote on a bit, with weights learned on the way."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array
from foveate.ops.codec.entropy import Coder, adapted, code_bit

# Log odds are in 256ths. The tables come from whole numbers alone, to be the same everywhere.
_RANGE = 2560
_GROWTH = 1_157_433_911_791_679_357  # exp(1 / 256), times 2 ** 60
_ODDS = list(accumulate(range(_RANGE), lambda odds, _: odds * _GROWTH >> 60, initial=2**60))
_UPPER = [min(65536 * odds // (odds + 2**60), 65532) for odds in _ODDS]
_SQUASH = np.array([*(65536 - p for p in _UPPER[:0:-1]), *_UPPER], np.int32)
_STRETCH = (np.searchsorted(_SQUASH, np.arange(4096) * 16 + 8) - _RANGE).astype(np.int16)
# A counter's say depends on how often it was used: never, once or twice, and so on.
_TRUSTS = 4
_TRUST = np.searchsorted([1, 3, 12], np.arange(1024), "right").astype(np.uint8)


class Mixer(NamedTuple):
    """`slots` holds the present contexts, hashed. `weights` has a set for each kind of decision."""

    table: Array
    weights: Array
    slots: Array
    inputs: Array


def new_mixer(contexts: int, sets: int, table_bits: int) -> Mixer:
    weights = np.zeros((sets, contexts, _TRUSTS), np.int32)
    weights[...] = np.array([0, 0.6, 1.0, 1.3]) * 65536 // contexts
    table = np.zeros(2**table_bits, np.int32)
    return Mixer(table, weights, np.zeros(contexts, np.int64), np.zeros((contexts, 2), np.int32))


@kernel(inline=True)
def set_context(mixer: Mixer, number: int, context: int) -> None:
    mixer.slots[number] = ((context * 32 + number + 1) * 0x2545F4914F6CDD1D) >> 36


@kernel(allocates=False, inner=True)
def code_mixed(
    coder: Coder, mixer: Mixer, decision: int, kind: int, prior: int, rate: int, bit: bool
) -> tuple[bool, int]:
    """Code a bit, and return it with the error of its probability.

    `decision` picks among the counters of the present contexts, and `kind` the weights. `prior` is in log
    odds.
    """
    table, weights, slots, inputs = mixer
    mask, total, chosen = len(table) - 1, 0, unsigned(kind)
    for n in range(len(slots)):
        counter = table[unsigned((slots[n] + decision) & mask)]
        trust, odds = _TRUST[counter & 1023], _STRETCH[unsigned(counter >> 19)]
        inputs[n, 0], inputs[n, 1] = odds if trust else 0, trust
        total += weights[chosen, n, trust] * inputs[n, 0]
    probability = _SQUASH[unsigned(min(max((total >> 16) + prior, -_RANGE), _RANGE) + _RANGE)]
    bit = code_bit(coder, probability, bit)
    error = (65536 if bit else 0) - probability
    for n in range(len(slots)):
        at = unsigned((slots[n] + decision) & mask)
        weights[chosen, n, unsigned(inputs[n, 1])] += (inputs[n, 0] * error * rate + (1 << 19)) >> 20
        # A new counter starts from the mixture's opinion.
        table[at] = adapted(table[at] if table[at] else probability << 15 | 1, bit, 500)
    return bit, error
