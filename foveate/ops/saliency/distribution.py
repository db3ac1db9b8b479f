"""A map read as a probability density, and the one pass that compares two of them."""

from dataclasses import dataclass

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array

EPSILON = 2.2204e-16

# Sums run in float32, for speed, over runs this short, and in float64 between runs.
_RUN = 2048


@dataclass(frozen=True)
class Distribution:
    """A map with its moments.

    Everything is held in terms of u = (value - low) * scale, which runs from 0 to 1, so that neither a large
    offset nor extreme units cost precision. The density is `gain * u + floor`.
    """

    values: Array
    low: float
    scale: float
    mean: float
    deviation: float
    gain: float
    floor: float

    @classmethod
    def of(cls, plane: Array) -> "Distribution":
        """A map with negative values is shifted up to 0; a constant one is uniform."""
        values = plane.reshape(-1)
        low, high = float(values.min()), float(values.max())
        limits = np.finfo(np.float64 if values.dtype == np.float64 else np.float32)
        if high > low and not float(limits.tiny) < high - low < 1 / float(limits.tiny):
            # Neither such a range nor its reciprocal is safe in the map's own type.
            return cls.of(values.astype(np.float64) / max(abs(low), abs(high)))
        scale = 1 / (high - low) if high > low else 0.0
        mean, variance = _moments(values, *_in_kind(values, low, scale))
        lift = max(low, 0) * scale if scale else 1.0
        gain = 1 / (len(values) * (mean + lift))
        return cls(values, low, scale, mean, float(np.sqrt(max(variance, 0))), gain, lift * gain)

    def _unit(self, at: Array) -> Array:
        return (self.values[at].astype(np.float64) - self.low) * self.scale

    def z_scores(self, at: Array) -> Array:
        return (self._unit(at) - self.mean) / self.deviation if self.deviation else np.zeros(len(at))

    def density(self, at: Array) -> Array:
        return self._unit(at) * self.gain + self.floor

    def compare(self, empirical: "Distribution") -> dict[str, float]:
        """`cc`, `sim` and `kl` of this prediction against the empirical density."""
        covariance, sim, kl = _compare(*self._terms(), *empirical._terms())
        spread = self.deviation * empirical.deviation
        return {"cc": float(np.clip(covariance / spread, -1, 1)) if spread else 0.0, "sim": sim, "kl": kl}

    def _terms(self) -> tuple[Array, tuple[float, float], tuple[np.float32, ...]]:
        linear = tuple(map(np.float32, (self.mean, self.gain, self.floor)))
        return self.values, _in_kind(self.values, self.low, self.scale), linear


def _in_kind(values: Array, low: float, scale: float) -> tuple[float, float]:
    """Scalars no wider than the map needs, so that its arithmetic fills the vector lanes."""
    real = np.float64 if values.dtype == np.float64 else np.float32
    return real(low), real(scale)  # type: ignore[return-value]


@kernel(inner=True)
def _to_unit(values: Array, low: float, scale: float, unit: Array) -> None:
    # Apart from the sums, where regrouping could scale before it subtracts.
    for n in range(len(values)):
        unit[n] = (values[n] - low) * scale


@kernel(reorder=True)
def _moments(values: Array, low: float, scale: float) -> tuple[float, float]:
    unit = np.empty(_RUN, np.float32)
    total = squares = 0.0
    for start in range(0, len(values), _RUN):
        run = values[start : start + _RUN]
        _to_unit(run, low, scale, unit)
        for n in range(len(run)):
            u = np.float64(unit[n])
            total += u
            squares += u * u
    mean = total / len(values)
    return mean, squares / len(values) - mean * mean


@kernel(inline=True)
def _log(x: np.float32) -> np.float32:
    """The natural logarithm of a positive number, to float32 precision, in a form that vectorises.

    With x = m 2^e and m in [sqrt(1/2), sqrt(2)), ln m is twice the inverse tanh of s = (m - 1) / (m + 1).
    """
    bits = np.float32(x).view(np.int32)
    e = np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23)
    m = np.int32(bits - (e << np.int32(23))).view(np.float32)
    s = (m - np.float32(1)) / (m + np.float32(1))
    t = s * s
    series = np.float32(2) + t * (np.float32(2 / 3) + t * (np.float32(2 / 5) + t * np.float32(2 / 7)))
    return np.float32(np.int32(e)) * np.float32(0.6931471805599453) + s * series


@kernel(reorder=True)
def _compare(
    predicted: Array,
    p_range: tuple[float, float],
    p_linear: tuple[np.float32, ...],
    empirical: Array,
    g_range: tuple[float, float],
    g_linear: tuple[np.float32, ...],
) -> tuple[float, float, float]:
    """Covariance, similarity and divergence; P is the predicted density and G the empirical one."""
    (p_mean, p_gain, p_floor), (g_mean, g_gain, g_floor) = p_linear, g_linear
    p_unit, g_unit = np.empty(_RUN, np.float32), np.empty(_RUN, np.float32)
    epsilon = np.float32(EPSILON)
    products = similarity = divergence = 0.0
    for start in range(0, len(predicted), _RUN):
        _to_unit(predicted[start : start + _RUN], p_range[0], p_range[1], p_unit)
        _to_unit(empirical[start : start + _RUN], g_range[0], g_range[1], g_unit)
        run_products = run_similarity = run_divergence = np.float32(0)
        for n in range(min(_RUN, len(predicted) - start)):
            p, g = p_unit[n] * p_gain + p_floor, g_unit[n] * g_gain + g_floor
            run_products += (p_unit[n] - p_mean) * (g_unit[n] - g_mean)
            run_similarity += p if p < g else g
            run_divergence += g * _log(epsilon + g / (p + epsilon))
        products += np.float64(run_products)
        similarity += np.float64(run_similarity)
        divergence += np.float64(run_divergence)
    return products / len(predicted), similarity, divergence
