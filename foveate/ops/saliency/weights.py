"""The most likely weights of a mixture of known densities, and their bootstrap.

With phi[k, i] the density of feature k at fixation i, and f = w . phi, the gradient of the mean log
likelihood is g[k] = mean(phi[k] / f), and a step of EM is w *= g. EM crawls where features overlap, so Newton
steps finish its climb to the same maximum. They use H[k, l] = mean(phi[k] phi[l] / f^2), and g = H w.
"""

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.mixing import mixed
from foveate.chunks.variables import Array, read_only
from foveate.errors import FoveateError

_EM_STEPS = 50
_MOST_NEWTON_STEPS = 100
# A step may cut a weight to this share at most, so that no fixation's density collapses.
_SHRINK = 0.02
# Squared lengths of the last step, in standard errors. What then remains is far shorter still.
_SETTLED, _SETTLED_IN_A_RESAMPLE = 1e-6, 1e-2
_BLOCK = 1024


def _prepared(densities: Array) -> Array:
    """`(feature, fixation)`, with each fixation scaled to a maximum of 1, which changes no weight."""
    densities = np.asarray(densities, np.float64)
    if densities.ndim != 2 or not densities.size or not np.all((densities >= 0) & (densities < np.inf)):
        raise FoveateError("densities must be (fixation, feature), finite and not negative")
    peaks = densities.max(axis=1, keepdims=True)
    if not peaks.all():
        raise FoveateError(f"every feature is 0 at {np.sum(peaks == 0)} fixations; add the uniform feature")
    # Denormal numbers would slow every pass.
    return read_only(np.ascontiguousarray(np.maximum(densities / peaks, 1e-12).T, np.float32))


def mixture_weights(densities: Array) -> Array:
    """The weights, summing to 1, that make fixations most likely. `densities` is `(fixation, feature)`.

    Examples
    --------
    >>> mixture_weights([[1, 0], [1, 0], [1, 0], [0, 1]]).round(4)
    array([0.75, 0.25])
    """
    return _fit(_prepared(densities))


def bootstrap_weights(densities: Array, weights: Array, resamples: range) -> Array:
    """The weights of seeded resamples of the fixations, as `(resample, feature)`, starting from `weights`."""
    phi = _prepared(densities)
    if np.shape(weights) != (len(phi),):
        raise FoveateError(f"weights must have one value for each of the {len(phi)} features")
    return _bootstrap(phi, np.maximum(weights, 1e-9), resamples.start, len(resamples))


@kernel()
def _fit(phi: Array) -> Array:
    counts, weights = np.ones(phi.shape[1], np.float32), np.full(len(phi), 1 / len(phi))
    for _ in range(_EM_STEPS):
        weights = np.maximum(weights * (_curvature(phi, counts, weights) * weights).sum(axis=1), 1e-12)
    return _climb(phi, counts, weights, _SETTLED)


@kernel()
def _bootstrap(phi: Array, start: Array, first: int, count: int) -> Array:
    size = phi.shape[1]
    found, counts = np.empty((count, len(phi))), np.empty(size, np.float32)
    draws = np.empty((size + 1) // 2, np.uint64)
    for resample in range(count):
        salt = mixed(np.uint64(first + resample + 1), np.uint64(size))
        for n in range(len(draws)):
            draws[n] = mixed(np.uint64(n), salt)
        counts[:] = 0
        for draw in draws.view(np.uint32)[:size]:
            counts[(np.uint64(draw) * np.uint64(size)) >> np.uint64(32)] += np.float32(1)
        found[resample] = _climb(phi, counts, start, _SETTLED_IN_A_RESAMPLE)
    return found


@kernel(inner=True)
def _climb(phi: Array, counts: Array, weights: Array, settled: float) -> Array:
    """Newton's method on mean(log f) - sum(w) over w >= 0, whose maximum has sum(w) = 1."""
    for _ in range(_MOST_NEWTON_STEPS):
        curvature = _curvature(phi, counts, weights)
        gradient = (curvature * weights).sum(axis=1)
        step = _bounded_step(curvature, gradient - 1, (_SHRINK - 1) * weights)
        weights = np.maximum(weights + step, 1e-12)
        weights /= weights.sum()
        if len(counts) * (step * (curvature * step).sum(axis=1)).sum() < settled:
            break
    return weights


@kernel(reorder=True, inner=True)
def _curvature(phi: Array, counts: Array, weights: Array) -> Array:
    """H, with each fixation taken `counts` times. Sums are float32 within a block and float64 across."""
    features, size = phi.shape
    curvature = np.zeros((features, features))
    factor, scaled = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    for start in range(0, size, _BLOCK):
        times = counts[start : start + _BLOCK]
        factor[:] = 0
        for k in range(features):
            row, weight = phi[k, start : start + _BLOCK], np.float32(weights[k])
            for i in range(len(row)):
                factor[i] += weight * row[i]
        for i in range(len(times)):
            factor[i] = times[i] / (factor[i] * factor[i])
        for k in range(features):
            row = phi[k, start : start + _BLOCK]
            for i in range(len(row)):
                scaled[i] = factor[i] * row[i]
            for other in range(k + 1):
                row, total = phi[other, start : start + _BLOCK], np.float32(0)
                for i in range(len(row)):
                    total += scaled[i] * row[i]
                curvature[k, other] += total / size
                curvature[other, k] = curvature[k, other]
    return curvature


@kernel(inner=True)
def _bounded_step(curvature: Array, slope: Array, lowest: Array) -> Array:
    """The d >= lowest that maximises slope . d - d . H d / 2, by an active set."""
    size = len(slope)
    step, free, target = np.zeros(size), np.ones(size, np.bool_), np.empty(size)
    for _ in range(8 * size):
        _solve_free(curvature, slope, lowest, free, target)
        reach, blocked = 1.0, -1
        for k in range(size):
            if free[k] and target[k] < lowest[k] and (lowest[k] - step[k]) / (target[k] - step[k]) < reach:
                reach, blocked = (lowest[k] - step[k]) / (target[k] - step[k]), k
        for k in range(size):
            step[k] += reach * (target[k] - step[k])
        if blocked >= 0:
            free[blocked] = False
            continue
        strongest, released = 1e-9, -1
        for k in range(size):
            pull = 0.0 if free[k] else slope[k] - (curvature[k] * step).sum()
            if pull > strongest:
                strongest, released = pull, k
        if released < 0:
            break
        free[released] = True
    return step


@kernel(inner=True)
def _solve_free(curvature: Array, slope: Array, lowest: Array, free: Array, step: Array) -> None:
    """Solve H d = slope with the bound weights held at `lowest`, by Gauss and Jordan's elimination."""
    size = len(slope)
    system = np.zeros((size, size + 1))
    for k in range(size):
        for other in range(size):
            system[k, other] = curvature[k, other] if free[k] else 0
        # The ridge leaves features that cannot be told apart as they are.
        system[k, k] = curvature[k, k] * (1 + 1e-5) + 1e-9 if free[k] else 1
        system[k, size] = slope[k] if free[k] else lowest[k]
    for pivot in range(size):
        for k in range(size):
            ratio = 0.0 if k == pivot else system[k, pivot] / system[pivot, pivot]
            for column in range(pivot, size + 1):
                system[k, column] -= ratio * system[pivot, column]
    for k in range(size):
        step[k] = system[k, size] / system[k, k]
