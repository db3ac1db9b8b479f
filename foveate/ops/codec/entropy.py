"""The one arithmetic coder: binary, adaptive, and in integers, so that every machine decodes the same.

Each `code_` function encodes the value that it is given, or ignores it and decodes one, and returns the
value. So a model is written once for both directions. Probabilities are of a 1, in 65536ths.
"""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array
from foveate.errors import FoveateError

_LOW, _HIGH, _VALUE, _AT, _DECODING = range(5)
# The encoder leaves out trailing bytes that the decoder will read as zeros.
_UNWRITTEN = 4
# A counter holds a probability above ten bits that count its uses. It adapts by 1 / (uses + 1.5).
_RATES = (65536 / (np.arange(1024) + 1.5)).astype(np.int32)
_EVEN = 1 << 30
# Counters that `code_number` takes.
NUMBER = 68
_MOST_BITS = 33


class Coder(NamedTuple):
    state: Array
    data: Array


def encoder(capacity: int) -> Coder:
    return Coder(np.array([0, 2**32 - 1, 0, 0, 0], np.int64), np.zeros(capacity + 64, np.uint8))


def decoder(data: bytes) -> Coder:
    first = int.from_bytes(data[:4].ljust(4, b"\0"))
    return Coder(np.array([0, 2**32 - 1, first, 4, 1], np.int64), np.frombuffer(data, np.uint8).copy())


def finished(coder: Coder) -> bytes:
    """The encoder's bytes. One more than it has written picks a value inside the last interval."""
    if coder.state[_AT] >= len(coder.data):
        raise FoveateError("the depth map is too much like noise for this codec")
    return coder.data[: coder.state[_AT]].tobytes() + bytes([(coder.state[_LOW] >> 24) + 1])


def corrupt() -> FoveateError:
    return FoveateError("the stream is corrupt, although its checksum is right")


def require_end(coder: Coder) -> None:
    """A decoder must have used up exactly its bytes."""
    if coder.state[_AT] != len(coder.data) + _UNWRITTEN - 1:
        raise corrupt()


@kernel(inline=True)
def decoding(coder: Coder) -> bool:
    return coder.state[_DECODING] != 0


@kernel(inline=True)
def exhausted(coder: Coder) -> bool:
    """Whether it has run past its bytes. Long loops check this, so that a corrupt stream ends quickly."""
    return coder.state[_AT] > len(coder.data) + _UNWRITTEN


@kernel(inline=True)
def give_up(coder: Coder) -> None:
    coder.state[_AT] = len(coder.data) + 2 * _UNWRITTEN


@kernel()
def counters(count: int) -> Array:
    return np.full(count, _EVEN, np.int32)


@kernel(inline=True)
def code_bit(coder: Coder, probability: int, bit: bool) -> bool:
    state, data = coder
    low, high = state[_LOW], state[_HIGH]
    middle = low + (((high - low) * probability) >> 16)
    bit = state[_VALUE] <= middle if state[_DECODING] else bit
    low, high = (low, middle) if bit else (middle + 1, high)
    while (low ^ high) >> 24 == 0:
        at = unsigned(state[_AT])
        if state[_DECODING]:
            state[_VALUE] = (state[_VALUE] << 8 & 0xFFFFFFFF) | (data[at] if at < len(data) else 0)
        elif at < len(data):
            data[at] = high >> 24
        low, high, state[_AT] = low << 8 & 0xFFFFFFFF, (high << 8 & 0xFFFFFFFF) | 255, state[_AT] + 1
    state[_LOW], state[_HIGH] = low, high
    return bit


@kernel(inline=True)
def adapted(counter: int, bit: bool, memory: int) -> int:
    uses, probability = counter & 1023, counter >> 10
    probability += (((0x1FFFFF if bit else 0) - probability) * _RATES[uses]) >> 16
    return probability << 10 | min(uses + 1, memory)


@kernel(inline=True)
def code_flag(coder: Coder, model: Array, context: int, bit: bool) -> bool:
    """A bit under one counter."""
    counter = model[unsigned(context)]
    bit = code_bit(coder, min(max(counter >> 15, 4), 65532), bit)
    model[unsigned(context)] = adapted(counter, bit, 1000)
    return bit


@kernel(allocates=False, inner=True)
def code_number(coder: Coder, model: Array, first: int, number: int) -> int:
    """A number from 0 to 2 ** 33: its length in bits, and then those bits. It takes `NUMBER` counters."""
    length, value = 0, 1
    while length < _MOST_BITS and code_flag(coder, model, first + length, (number + 1) >> (length + 1) != 0):
        length += 1
    for place in range(length - 1, -1, -1):
        bit = (number + 1) >> place & 1 != 0
        if value == 1:
            bit = code_flag(coder, model, first + _MOST_BITS + length, bit)
        else:
            bit = code_bit(coder, 32768, bit)
        value = 2 * value + bit
    return value - 1


@kernel(inline=True)
def code_signed(coder: Coder, model: Array, first: int, number: int) -> int:
    size = code_number(coder, model, first, abs(number))
    return -size if size and code_flag(coder, model, first + NUMBER - 1, number < 0) else size


@kernel()
def code_numbers(coder: Coder, numbers: Array) -> None:
    """A list of numbers from 0 up, under one model."""
    model = counters(NUMBER)
    for n in range(len(numbers)):
        numbers[n] = code_number(coder, model, 0, numbers[n])


def code_settings(coder: Coder, *limited: tuple[int, int]) -> list[int]:
    """A few numbers, each given with the largest that is valid."""
    numbers = np.array([number for number, _ in limited], np.int64)
    code_numbers(coder, numbers)
    if any(number > most for number, (_, most) in zip(numbers, limited, strict=True)):
        raise corrupt()
    return numbers.tolist()
