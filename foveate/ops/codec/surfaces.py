"""The smooth part of `contour`: a constant for each region, and sparse corrections at each level's nodes."""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array
from foveate.ops.codec.entropy import NUMBER, Coder, code_bit, code_flag, code_number, code_signed, counters
from foveate.ops.codec.mesh import Level, Mesh, coarsened, first_masses, refined, render

# Contexts: how busy the surroundings are, how full the node is, and the level.
_BUSY, _FULL, _LEVELS = 9, 3, 5
CONTEXTS = _BUSY * _FULL * _LEVELS
_LARGEST = 2**24
# A node with less than this share of a full one's pixels is left to the finer levels.
_SLIGHT = 64


class Quantiser(NamedTuple):
    """For each node: its step in 64ths, or 0 if it is too slight to be coded, and how full it is."""

    steps: Array
    fullness: Array


def quantisers(mesh: Mesh, step: int) -> list[Quantiser]:
    """One for each level, and last one for the regions. `step` is that of a lone pixel, in 64ths."""
    levels, unit = mesh.levels, 4 << 2 * mesh.shift
    masses = first_masses(mesh.firsts, mesh.parts, mesh.shift, levels[0].corners, len(levels[0].owners))
    found = []
    for number, level in enumerate(levels):
        found.append(Quantiser(*_steps(masses, unit, unit << 2 * (mesh.shift + number), step)))
        if number + 1 < len(levels):
            masses = coarsened(level, levels[number + 1].corners, masses, len(levels[number + 1].owners)) >> 2
    areas = masses[levels[-1].corners].sum(axis=1)
    return [*found, Quantiser(*_steps(areas, unit, 0, step // 2))]


@kernel()
def _steps(masses: Array, unit: int, full: int, step: int) -> tuple[Array, Array]:
    """A step's effect on the squared error is about the same for all.

    Square roots are exact on every machine.
    """
    steps, fullness = np.zeros(len(masses), np.int32), np.empty(len(masses), np.uint8)
    usual = max(1, int(step / np.sqrt(max(full, 1) / unit)))
    for node, mass in enumerate(masses):
        fullness[node] = 0 if mass >= full else 1 if 3 * mass >= full else 2
        if mass == full:
            steps[node] = usual
        elif mass * _SLIGHT >= full:
            steps[node] = max(1, int(step / np.sqrt(max(mass, 1) / unit)))
    return steps, fullness


@kernel(inline=True)
def _busy(here: Array, above: Array, row: int, column: int) -> int:
    """From the magnitudes coded so far beside a node, and around it in the coarser level. Both are padded."""
    y, x, one = unsigned(row), unsigned(column), unsigned(1)
    near = (
        2 * (here[y + one, x] + here[y, x + one])
        + here[y, x]
        + here[y, x + one + one]
        + 2 * here[y + one, x + one]
    )
    top, left, bottom, right = (
        unsigned((row >> 1) + 1),
        unsigned((column >> 1) + 1),
        unsigned((row + 3) >> 1),
        unsigned((column + 3) >> 1),
    )
    coarser = above[top, left] + above[top, right] + above[bottom, left] + above[bottom, right]
    return (near > 0) + (near > 2) + 3 * ((coarser > 0) + (coarser > 3))


@kernel(inner=True)
def magnitudes(level: Level) -> Array:
    return np.zeros((level.points[:, 0].max() + 4, level.points[:, 1].max() + 4), np.uint8)


@kernel()
def contexts_of(
    level: Level, number: int, quantiser: Quantiser, codes: Array, above: Array
) -> tuple[Array, Array]:
    """The context that each node would be coded under, for the encoder's estimates."""
    here, contexts = magnitudes(level), np.empty(len(codes), np.int32)
    for node in range(len(codes)):
        contexts[node] = _context(level, number, quantiser, here, above, node)
        _note(level, here, node, codes[node])
    return contexts, here


@kernel(inline=True)
def _context(level: Level, number: int, quantiser: Quantiser, here: Array, above: Array, node: int) -> int:
    busy = _busy(here, above, level.points[node, 0], level.points[node, 1])
    return (min(number, _LEVELS - 1) * _FULL + quantiser.fullness[node]) * _BUSY + busy


@kernel(inline=True)
def _note(level: Level, here: Array, node: int, code: int) -> None:
    if code:
        here[level.points[node, 0] + 1, level.points[node, 1] + 1] = min(abs(code), 3)


@kernel()
def _code_level(
    coder: Coder, model: Array, level: Level, number: int, quantiser: Quantiser, codes: Array, above: Array
) -> Array:
    here = magnitudes(level)
    for node in range(len(codes)):
        if not quantiser.steps[node]:
            continue
        context, code = _context(level, number, quantiser, here, above, node), codes[node]
        if code_flag(coder, model, context, code != 0):
            first = CONTEXTS + NUMBER * (2 * min(number, _LEVELS - 1) + (context % 3 == 2))
            size = min(1 + code_number(coder, model, first, abs(code) - 1), _LARGEST)
            codes[node] = -size if code_bit(coder, 32768, code < 0) else size
            _note(level, here, node, codes[node])
    return here


@kernel()
def _code_constants(coder: Coder, steps: Array, codes: Array) -> None:
    """Each against the region before, in reading order."""
    model, last = counters(3 * NUMBER), 0
    for region in range(len(codes)):
        expected, kind = last // steps[region], (steps[region] > 128) + (steps[region] > 512)
        codes[region] = min(
            max(expected + code_signed(coder, model, kind * NUMBER, codes[region] - expected), 0), _LARGEST
        )
        last = codes[region] * steps[region]


def code_surfaces(coder: Coder, mesh: Mesh, steps: list[Quantiser], codes: list[Array]) -> None:
    _code_constants(coder, steps[-1].steps, codes[-1])
    model, above = counters(CONTEXTS + 2 * _LEVELS * NUMBER), np.zeros((4, 4), np.uint8)
    for number in reversed(range(len(mesh.levels))):
        above = _code_level(coder, model, mesh.levels[number], number, steps[number], codes[number], above)


def rendered(mesh: Mesh, steps: list[Quantiser], codes: list[Array], top: int, image: Array) -> None:
    levels = mesh.levels
    values = (codes[-1] * steps[-1].steps)[levels[-1].owners]
    for number in reversed(range(len(levels))):
        values += codes[number] * steps[number].steps
        if number:
            values = (refined(levels[number - 1], levels[number].corners, values) + 2) >> 2
    render(mesh.firsts, mesh.parts, mesh.shift, levels[0].corners, values, top, image)
