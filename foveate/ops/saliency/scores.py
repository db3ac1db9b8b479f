"""Saliency scores, by the protocol of the MIT/Tuebingen benchmark.

Fixations are a list: two on one pixel count twice. An item without fixations scores NaN.
"""

from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np
from annotated_types import Ge, doc

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Shape, Variable, read_only
from foveate.errors import FoveateError
from foveate.ops.filters.gaussian import Sigma
from foveate.ops.gaze.density import blur_width, fixation_density
from foveate.ops.saliency.distribution import EPSILON, Distribution
from foveate.ops.saliency.ranks import Ranks

LogDensity = Annotated[bool, doc("The saliency map holds natural logarithms of a density.")]

AUC = Variable("auc", "score", "area under the ROC curve against all pixels; ties count half")
AUC_JUDD = Variable("auc_judd", "score", "AUC with thresholds at fixated values, against unfixated pixels")
AUC_BORJI = Variable("auc_borji", "score", "AUC at eleven thresholds, against random pixels")
SAUC = Variable("sauc", "score", "AUC against all fixations of all the other selected items")
NSS = Variable("nss", "score", "mean z-score of the map at fixations")
CC = Variable("cc", "score", "Pearson correlation with the fixation density")
SIM = Variable("sim", "score", "sum of the minima of the predicted and the fixation density")
KL = Variable("kl", "score", "divergence of the prediction from the fixation density", lower_is_better=True)
IG = Variable("ig", "score", "bits per fixation gained over the baseline, which is uniform if none is named")

SUITE = (AUC, AUC_JUDD, SAUC, NSS, CC, SIM, KL, IG)


class Fixated:
    """A map and its fixations. Each pass over the pixels is made once, for whichever scores ask."""

    def __init__(
        self,
        saliency: Array,
        x: Array,
        y: Array,
        others: Array | None = None,
        log: bool = False,
        areas: Array | None = None,
    ) -> None:
        """With `areas`, the pixels of each row weigh so much as negatives.

        They take the place of `others`.
        """
        self._areas = areas
        if areas is not None:
            whole = np.floor(areas * ((2**32 - 1) / (areas.sum() * saliency.shape[1]))).astype(np.uint32)
            others = np.repeat(whole, saliency.shape[1])
        self._saliency, self._others, self._log = saliency, others, log
        self._at = y.astype(np.intp) * saliency.shape[1] + x.astype(np.intp)

    @cached_property
    def distribution(self) -> Distribution:
        return as_distribution(self._saliency, self._log)

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks.of(_scorable(self._saliency), self._at, _counts(self._others))

    def scores(self, baseline: Array | None) -> dict[str, float]:
        """Those of the suite that need no density."""
        ranked = {"auc": self.auc(), "auc_judd": self.auc_judd(), "sauc": self.sauc()}
        return ranked | {"nss": self.nss(), "ig": self.ig(baseline)}

    def auc(self) -> float:
        return self.ranks.auc(self.ranks.pixels if self._areas is None else self.ranks.others)

    def auc_judd(self) -> float:
        return self.ranks.auc_judd(self._at, None if self._areas is None else self._others)

    def sauc(self) -> float:
        return self.ranks.auc(self.ranks.others)

    def z_scores(self) -> Array:
        return self.distribution.z_scores(self._at)

    def nss(self) -> float:
        return float(self.z_scores().mean())

    def ig(self, baseline: Array | None) -> float:
        return float(self.bits_gained(baseline).mean())

    def bits_gained(self, baseline: Array | None = None) -> Array:
        prior = 1 / self._saliency.size if baseline is None else as_distribution(baseline).density(self._at)
        return np.log2((self.distribution.density(self._at) + EPSILON) / (prior + EPSILON))


def _scorable(plane: Array) -> Array:
    """The same values in one of the three types that the kernels are compiled for."""
    if plane.dtype != np.uint8:
        plane = plane.astype(np.result_type(plane.dtype, np.float32), copy=False)
    return read_only(plane)


def _counts(others: Array | None) -> Array | None:
    if others is None:
        return None
    counts = others.astype(np.uint32, copy=False)
    if counts is not others and not np.array_equal(counts, others):
        raise FoveateError("others must count fixations, as `fixation_counts` does")
    return read_only(counts)


def as_distribution(plane: Array, log: bool = False) -> Distribution:
    return Distribution.of(_scorable(np.exp(plane.astype(np.float64) - plane.max()) if log else plane))


@lru_cache(maxsize=2)
def _empirical(shape: Shape, x: bytes, y: bytes, sigma: float) -> Distribution:
    """Remembered, since a sweep scores many maps in a row against one item's fixations."""
    return as_distribution(fixation_density.function(shape, np.frombuffer(x), np.frombuffer(y), sigma=sigma))


def _against_density(score: str, saliency: Array, density: Array, log: bool) -> float:
    return (
        as_distribution(saliency, log).compare(as_distribution(density))[score] if density.any() else np.nan
    )


@operator(output=SUITE, suite="saliency")
def saliency_scores(
    saliency: Array,
    x: Array,
    y: Array,
    others: Array | None = None,
    baseline: Array | None = None,
    pixels_per_degree: float | None = None,
    *,
    sigma: Sigma | None = None,
    log_density: LogDensity = False,
) -> dict[str, float]:
    """All eight saliency scores, by the MIT/Tuebingen protocol, in shared passes over the pixels.

    Parameters
    ----------
    sigma
        The blur, in pixels, that turns fixations into the density for cc, sim and kl. By default one degree,
        or else 24.
    """
    if not len(x):
        return {score.name: np.nan for score in SUITE}
    fixated = Fixated(saliency, x, y, others, log_density)
    empirical = _empirical(saliency.shape, x.tobytes(), y.tobytes(), blur_width(sigma, pixels_per_degree))
    return fixated.scores(baseline) | fixated.distribution.compare(empirical)


@operator(output=AUC)
def auc(saliency: Array, x: Array, y: Array) -> float:
    """The exact rank of the fixated values among all pixels; ties count half.

    Examples
    --------
    >>> auc([[0, 1, 2, 3]], x=[2], y=[0])
    0.625
    """
    return Fixated(saliency, x, y).auc() if len(x) else np.nan


@operator(output=AUC_JUDD)
def auc_judd(saliency: Array, x: Array, y: Array) -> float:
    """AUC with thresholds at the fixated values only, against the unfixated pixels, without jitter.

    Examples
    --------
    >>> round(auc_judd([[0, 1, 2, 3]], x=[2], y=[0]), 5)
    0.83333
    """
    return Fixated(saliency, x, y).auc_judd() if len(x) else np.nan


@operator(output=AUC_BORJI)
def auc_borji(saliency: Array, x: Array, y: Array, *, seed: Annotated[int, Ge(0)] = 0) -> float:
    """The mean AUC over 100 draws of as many random pixels as fixations, in steps of 0.1 of the range.

    Parameters
    ----------
    seed
        Fixes the draws.
    """
    if not len(x):
        return np.nan
    low, high = float(saliency.min()), float(saliency.max())
    drawn = saliency.reshape(-1)[np.random.default_rng(seed).integers(saliency.size, size=(100, len(x)))]

    def shares(values: Array) -> Array:
        """The share at or above each threshold, from the highest down. The area is linear in each draw's."""
        levels = np.floor((values.astype(np.float64) - low) / (high - low or 1) * 10 + 1e-9).astype(np.intp)
        return np.cumsum([0, *np.bincount(levels.ravel(), minlength=11)[::-1]]) / levels.size

    return float(np.trapezoid(shares(saliency[y.astype(np.intp), x.astype(np.intp)]), shares(drawn)))


@operator(output=SAUC)
def sauc(saliency: Array, x: Array, y: Array, others: Array) -> float:
    """Shuffled AUC: the fixations of all other items are the negatives, which cancels the centre bias.

    On a data set `others` is supplied for you. On bare arrays, `fixation_counts` makes it.

    Examples
    --------
    >>> sauc([[0, 1, 2, 3]], x=[2], y=[0], others=[[3, 0, 0, 1]])
    0.75
    """
    return Fixated(saliency, x, y, others).sauc() if len(x) else np.nan


@operator(output=NSS)
def nss(saliency: Array, x: Array, y: Array, *, log_density: LogDensity = False) -> float:
    """Normalised scanpath saliency: the mean z-score of the map at the fixations.

    Examples
    --------
    >>> nss([[0, 2]], x=[1], y=[0])
    1.0
    """
    return Fixated(saliency, x, y, log=log_density).nss() if len(x) else np.nan


@operator(output=CC)
def cc(saliency: Array, density: Array, *, log_density: LogDensity = False) -> float:
    """The Pearson correlation of the map with the fixation density."""
    return _against_density("cc", saliency, density, log_density)


@operator(output=SIM)
def sim(saliency: Array, density: Array, *, log_density: LogDensity = False) -> float:
    """Similarity: the sum of the minima of the two maps, each scaled to sum to 1."""
    return _against_density("sim", saliency, density, log_density)


@operator(output=KL)
def kl(saliency: Array, density: Array, *, log_density: LogDensity = False) -> float:
    """The Kullback-Leibler divergence of the prediction from the fixation density, in nats."""
    return _against_density("kl", saliency, density, log_density)


@operator(output=IG)
def ig(
    saliency: Array, x: Array, y: Array, baseline: Array | None = None, *, log_density: LogDensity = False
) -> float:
    """Information gain: bits per fixation over a baseline map, or over the uniform density.

    Examples
    --------
    >>> round(ig(np.log([[0.1, 0.2, 0.3, 0.4]]), x=[3], y=[0], log_density=True), 5)
    0.67807
    """
    return Fixated(saliency, x, y, log=log_density).ig(baseline) if len(x) else np.nan
