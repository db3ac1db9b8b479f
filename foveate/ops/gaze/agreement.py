"""How far observers agree with each other, and one map with another (Gautier 2012, chapter 2)."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from annotated_types import Interval

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Shape, Variable
from foveate.errors import FoveateError
from foveate.ops.filters.gaussian import Sigma
from foveate.ops.gaze.density import blur_width, fixation_density
from foveate.ops.saliency.scores import SUITE, Fixated, as_distribution

Area = Annotated[float, Interval(gt=0, lt=1)]

CONGRUENCY = Variable("congruency", "score", "share of an observer's fixations where the others look most")
MAP_AUC = Variable("map_auc", "score", "AUC of a map at telling the density's top area from the rest")

# The uniform share of the ceiling's density. Without it, one stray fixation would cost 30 bits.
_STRAY = 0.05


def _numbered(observer: Array) -> Array:
    names, numbers = np.unique(observer, return_inverse=True)
    if len(names) < 2:
        raise FoveateError("needs at least two observers, and these fixations are all by one")
    return numbers


def _left_out(
    shape: Shape, x: Array, y: Array, numbers: Array, sigma: float
) -> Iterator[tuple[Array, Array]]:
    """For each observer: which fixations are theirs, and the density of all the others."""
    for number in range(numbers.max() + 1):
        own = numbers == number
        yield own, fixation_density.function(shape, x[~own], y[~own], sigma=sigma)


@operator(output=CONGRUENCY)
def congruency(
    shape: Shape,
    x: Array,
    y: Array,
    observer: Array,
    pixels_per_degree: float | None = None,
    *,
    sigma: Sigma | None = None,
    area: Area = 0.25,
) -> float:
    """Leave-one-out agreement between observers, from `area` for strangers to 1.

    It is the mean over observers of the share of their fixations that fall in the top of the others' density.

    Parameters
    ----------
    sigma
        The density's blur in pixels. By default one degree of visual angle, or else 24.
    area
        The share of the image that counts as the top.

    Examples
    --------
    >>> congruency((1, 4), x=[0, 0, 3], y=[0, 0, 0], observer=["a", "b", "b"], sigma=0)
    0.5
    """
    if not len(x):
        return np.nan
    turns = _left_out(shape, x, y, _numbered(observer), blur_width(sigma, pixels_per_degree))
    return float(
        np.mean([Fixated(density, x[own], y[own]).ranks.within_top(area).mean() for own, density in turns])
    )


@operator(output=SUITE)
def human_ceiling(
    shape: Shape,
    x: Array,
    y: Array,
    observer: Array,
    others: Array | None = None,
    baseline: Array | None = None,
    pixels_per_degree: float | None = None,
    *,
    sigma: Sigma | None = None,
) -> dict[str, float]:
    """The saliency scores of observers predicting each other.

    Each observer's fixations are scored on the density of all the others. cc, sim and kl compare densities,
    so there one half of the observers predicts the other. A twentieth of each prediction is uniform.

    Parameters
    ----------
    sigma
        The density's blur in pixels. By default one degree of visual angle, or else 24.
    """
    if not len(x):
        return {score.name: np.nan for score in SUITE}
    sigma, numbers = blur_width(sigma, pixels_per_degree), _numbered(observer)
    floor = np.float32(_STRAY / (1 - _STRAY) / (shape[0] * shape[1]))
    scores = dict.fromkeys((score.name for score in SUITE), 0.0)
    for own, density in _left_out(shape, x, y, numbers, sigma):
        for name, value in Fixated(density + floor, x[own], y[own], others).scores(baseline).items():
            scores[name] += value * own.mean()
    halves = [density for _, density in _left_out(shape, x, y, numbers % 2, sigma)]
    for predicted, empirical in (halves, halves[::-1]):
        for name, value in as_distribution(predicted + floor).compare(as_distribution(empirical)).items():
            scores[name] += value / 2
    return scores


@operator(output=MAP_AUC)
def map_auc(saliency: Array, density: Array, *, area: Area = 0.2) -> float:
    """Map-to-map AUC: how well a map tells the top of a reference density from the rest. Ties count half.

    Parameters
    ----------
    area
        The share of the image that counts as the top. Where the density covers less, that part does.

    Examples
    --------
    >>> map_auc([[0, 3, 1, 2]], density=[[0, 1, 2, 9]], area=0.25)
    0.6666666666666666
    """
    if not density.any():
        return np.nan
    place = min(int((1 - area) * density.size), density.size - 1)
    threshold = np.partition(density, place, axis=None)[place]
    top = density >= threshold if threshold > density.min() else density > threshold
    if not top.any():
        raise FoveateError("the density is constant, so no part of it is the top")
    positives, negatives = np.sort(saliency[top]), np.sort(saliency[~top])
    below, up_to = (
        np.searchsorted(negatives, positives, "left"),
        np.searchsorted(negatives, positives, "right"),
    )
    return float((below.mean() + up_to.mean()) / 2 / len(negatives))
