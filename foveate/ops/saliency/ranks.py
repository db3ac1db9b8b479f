"""Where the fixated values stand among a map's pixels: one pass, with no sort, serves every AUC."""

from dataclasses import dataclass

import numpy as np

from foveate.chunks.jit import Integer, kernel
from foveate.chunks.variables import Array

# A tally holds the pixel count in its low bits and the other items' fixations above them.
_PIXEL_BITS = 31
_CELLS = 2**14


@dataclass(frozen=True)
class Ranks:
    """Ordered bins of map values. The bin of a fixated value holds that value alone."""

    pixels: Array
    others: Array
    fixated: Array

    @classmethod
    def of(cls, saliency: Array, at: Array, others: Array | None) -> "Ranks":
        """`at` gives the fixated pixels as flat indices; `others` counts negatives on each pixel."""
        values = saliency.reshape(-1)
        weights = None if others is None else others.reshape(-1)
        if values.dtype == np.uint8:
            tally, fixated = _tally_bytes(values, weights), values[at]
        else:
            levels, level_of = np.unique(values[at], return_inverse=True)
            tally, fixated = _tally_floats(values, weights, levels), 2 * level_of + 1
        return cls(tally & (2**_PIXEL_BITS - 1), tally >> _PIXEL_BITS, fixated)

    def beaten(self, negatives: Array) -> Array:
        """The share of the negatives that each fixation beats; ties count half."""
        return (np.cumsum(negatives) - negatives / 2)[self.fixated] / negatives.sum()

    def auc(self, negatives: Array) -> float:
        return float(self.beaten(negatives).mean()) if negatives.any() else np.nan

    def within_top(self, area: float) -> Array:
        """Whether each fixation is in the highest `area` of the map. Tied pixels share what is left of it."""
        total = self.pixels.sum()
        higher = (total - np.cumsum(self.pixels))[self.fixated]
        return np.clip((area * total - higher) / self.pixels[self.fixated], 0, 1)

    def auc_judd(self, at: Array, weights: Array | None = None) -> float:
        """The area under the curve through the fixated thresholds, against the unfixated pixels.

        `weights` are the `others` that were tallied, if each pixel counts that much.
        """
        hits = np.bincount(self.fixated, minlength=len(self.pixels))
        _, first = np.unique(at, return_index=True)
        pixels, own = (self.pixels, None) if weights is None else (self.others, weights[at[first]])
        unfixated = pixels - np.bincount(self.fixated[first], own, len(self.pixels))
        if not unfixated.any():
            return np.nan
        thresholds = hits[::-1] > 0
        true, false = (
            np.concatenate([[0], np.cumsum(counts[::-1])[thresholds] / counts.sum(), [1]])
            for counts in (hits, unfixated)
        )
        return float(np.trapezoid(true, false))


@kernel(inline=True)
def _entry(weights: Array | None, pixel: Integer) -> Integer:
    return 1 if weights is None else 1 + (np.int64(weights[pixel]) << _PIXEL_BITS)


@kernel()
def _tally_bytes(values: Array, weights: Array | None) -> Array:
    # Neighbours are often equal. Four tallies let their additions overlap.
    tallies = np.zeros((4, 256), np.int64)
    for quad in range(len(values) // 4):
        for lane in range(4):
            pixel = np.uintp(4 * quad + lane)
            tallies[lane, values[pixel]] += _entry(weights, pixel)
    for rest in range(len(values) // 4 * 4, len(values)):
        tallies[0, values[rest]] += _entry(weights, rest)
    return tallies[0] + tallies[1] + tallies[2] + tallies[3]


@kernel(inner=True)
def _cells(values: Array, low: float, scale: float, cells: Array) -> None:
    """A coarse, order-keeping rank of each value; 0 below `low`. The root spreads out skewed maps."""
    for n in range(len(values)):
        position = np.sqrt(np.float32(max(values[n] - low, low - low) * scale))
        cells[n] = np.uint16(min(position + np.float32(1), np.float32(_CELLS - 1))) if values[n] >= low else 0


@kernel()
def _tally_floats(values: Array, weights: Array | None, levels: Array) -> Array:
    """Bin `2k + 1` holds the values equal to `levels[k]`, and bin `2k` those just below.

    A value whose cell contains no level needs no comparison, and nearly all cells are such.
    """
    low, real = levels[0], levels.dtype.type
    scale = real(min((_CELLS - 3) ** 2 / (np.float64(levels[-1]) - low), np.finfo(levels.dtype).max))
    scale = max(scale, real(np.finfo(levels.dtype).tiny))
    level_cells = np.empty(len(levels), np.uint16)
    _cells(levels, low, scale, level_cells)
    levels_before = np.zeros(_CELLS + 1, np.uint32)
    for occupied in level_cells:
        levels_before[occupied + 1] += 1
    for cell in range(_CELLS):
        levels_before[cell + 1] += levels_before[cell]

    tallies = np.zeros((4, 2 * len(levels) + 1), np.int64)
    cells = np.empty(2048, np.uint16)
    for start in range(0, len(values), len(cells)):
        run = values[start : start + len(cells)]
        _cells(run, low, scale, cells)
        for n in range(len(run)):
            below, stop = np.intp(levels_before[cells[n]]), np.intp(levels_before[cells[n] + np.uint16(1)])
            slot = 2 * below if below == stop else _slot(levels, below, stop, run[n])
            tallies[n & 3, np.uintp(slot)] += _entry(weights, np.uintp(start + n))
    return tallies[0] + tallies[1] + tallies[2] + tallies[3]


@kernel(inline=True)
def _slot(levels: Array, below: Integer, stop: Integer, value: float) -> Integer:
    """The bin of a value that lies above `levels[:below]` and under `levels[stop:]`."""
    while stop - below > 1:
        middle = (below + stop) >> 1
        below, stop = (middle, stop) if levels[middle] <= value else (below, middle)
    return 2 * below + (value >= levels[below]) + (value > levels[below])
