"""Gaze on the sphere: density by great-circle distance, scores by solid angle, and the equator prior."""

from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from foveate.chunks.jit import kernel
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Shape
from foveate.errors import FoveateError
from foveate.ops.saliency.distribution import EPSILON
from foveate.ops.saliency.scores import AUC, AUC_JUDD, CC, IG, KL, NSS, SIM, Fixated, as_distribution
from foveate.ops.sphere.geometry import check_panorama, latitudes

Degrees = Annotated[float, Interval(ge=0.01, le=180)]

SCORES = (CC, KL, SIM, NSS, AUC, AUC_JUDD, IG)
# Salient360! blurs its maps by this many degrees (Rai, Gutierrez and Le Callet 2017).
SIGMA = 3.34
_STEPS = 4096


def solid_angles(height: int) -> Array:
    """Of each row's pixels, as a column with a mean of 1."""
    return (weights := np.cos(latitudes(height))[:, None]) / weights.mean()


@operator(output="saliency")
def equator_bias(shape: Shape, *, width: Degrees = 18.58) -> Array:
    """Where people look in any panorama: a Laplacian in latitude with a peak of 1 (Sitzmann et al. 2018).

    Parameters
    ----------
    width
        The degrees over which it falls to 1/e.
    """
    check_panorama(shape)
    return np.broadcast_to(np.exp(-np.abs(np.degrees(latitudes(shape[0]))) / width)[:, None], shape)


@operator(output="density")
def sphere_density(shape: Shape, x: Array, y: Array, *, sigma: Degrees = SIGMA) -> Array:
    """Fixations for each solid angle: a Gaussian of the great-circle distance around each, cut at 4 sigma.

    The pixels sum to 1. A fixation near a pole covers more of them, and is no brighter.

    Parameters
    ----------
    sigma
        In degrees.
    """
    check_panorama(shape)
    spread = np.radians(max(sigma, 45 / shape[0]))  # a narrower one could miss every pixel's centre
    reach = min(4 * spread, np.pi)
    # The haversine of a distance is smooth in the coordinates, so the Gaussian is tabulated by it.
    distances = 2 * np.arcsin(np.sin(reach / 2) * np.sqrt(np.arange(_STEPS + 1) / _STEPS))
    table = np.append(np.exp(-0.5 * (distances / spread) ** 2), 0)
    density = _stamped(latitudes(shape[0]), np.pi * (0.5 - y / shape[0]), x, table, reach)
    return density / (density.sum(dtype=np.float64) or 1)


@kernel()
def _stamped(rows: Array, norths: Array, xs: Array, table: Array, reach: float) -> Array:
    width, limit = 2 * len(rows), np.sin(reach / 2) ** 2
    density, around = np.zeros((len(rows), width), np.float32), np.empty(width)
    for north, x in zip(norths, xs):  # noqa: B905
        around[:] = np.sin((np.arange(width) + 0.5 - x) * (np.pi / width)) ** 2 * (_STEPS / limit)
        for row in np.flatnonzero(np.abs(rows - north) <= reach):
            base, gain = (
                np.sin((rows[row] - north) / 2) ** 2 * (_STEPS / limit),
                np.cos(rows[row]) * np.cos(north),
            )
            for way, first in ((1, int(x)), (-1, int(x) - 1)):
                for step in range(width // 2):
                    column = first + way * step
                    column += width * (column < 0) - width * (column >= width)
                    place = base + gain * around[column]
                    if place > _STEPS:
                        break
                    at = int(place)
                    density[row, column] += table[at] + (place - at) * (table[at + 1] - table[at])
    return density


@operator(output=SCORES, suite="sphere")
def sphere_scores(
    saliency: Array,
    x: Array | None = None,
    y: Array | None = None,
    density: Array | None = None,
    *,
    sigma: Degrees = SIGMA,
    protocol: Literal["sphere", "salient360"] = "sphere",
) -> dict[str, float]:
    """The saliency scores of a panorama, with each pixel weighted by its solid angle.

    cc, kl and sim use the density if there is one, and else blur the fixations. The others need fixations.

    Parameters
    ----------
    sigma
        The blur in degrees, where there is no density.
    protocol
        salient360 is that toolbox's: for cc, kl and sim both maps are multiplied by sin(linspace(0, pi,
        height)), and the other scores are not weighted.
    """
    check_panorama(saliency.shape)
    if density is None:
        if x is None or y is None:
            raise FoveateError("needs fixations, or the observers' map as density")
        density = sphere_density.function(saliency.shape, x, y, sigma=sigma)
    scores, height = dict.fromkeys((score.name for score in SCORES), np.nan), len(saliency)
    weights = solid_angles(height) if protocol == "sphere" else np.sin(np.linspace(0, np.pi, height))[:, None]
    predicted = _light(saliency)
    if density.any():
        scores |= as_distribution(predicted * weights).compare(as_distribution(_light(density) * weights))
    if x is not None and y is not None and len(x):
        weighted = protocol == "sphere"
        fixated = Fixated(saliency, x, y, areas=weights[:, 0] if weighted else None)
        scores |= {name: value for name, value in fixated.scores(None).items() if name in scores}
        if weighted:
            at = y.astype(np.intp), x.astype(np.intp)
            gains = (predicted[at] / np.mean(predicted * weights) / saliency.size + EPSILON) / (
                1 / saliency.size + EPSILON
            )
            scores |= {"nss": _z_scores(predicted, weights)[at].mean(), "ig": np.log2(gains).mean()}
    if protocol == "sphere" and density.any():
        scores["cc"] = np.mean(_z_scores(predicted, weights) * _z_scores(_light(density), weights) * weights)
    return scores


def _light(plane: Array) -> Array:
    """As on the plane, a map with negative values is shifted up to 0, and a constant one is uniform."""
    values = plane.astype(np.float64) - min(float(plane.min()), 0)
    return values / values.max() if np.ptp(values) else np.ones(plane.shape)


def _z_scores(plane: Array, weights: Array) -> Array:
    centred = plane - np.mean(plane * weights)
    return centred / np.sqrt(np.mean(centred**2 * weights)) if np.ptp(plane) else 0 * plane
