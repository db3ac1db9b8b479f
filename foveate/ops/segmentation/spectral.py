"""The multiclass normalised cut, discretised as by Yu and Shi (2003)."""

import numpy as np

from foveate.chunks.variables import Array

# Every pair gets this much affinity more, relative to the mean. A graph that falls apart has no unique
# eigenvectors.
_GLUE = 2e-3
_MOST_ROUNDS = 100


def embedding(affinity: Array, count: int, sizes: Array | None = None) -> tuple[Array, Array]:
    """The largest eigenvalues of the random walk, descending, and its eigenvectors as columns.

    With `sizes`, a node stands for that many equal ones.
    """
    from scipy.linalg import eigh

    weights = affinity.astype(np.float64) + _GLUE * (affinity.mean(dtype=np.float64) or 1)
    if sizes is not None:
        weights *= np.outer(sizes, sizes)
    scale = weights.sum(axis=1) ** -0.5
    weights *= np.outer(scale, scale)
    wanted = len(weights) - count, len(weights) - 1
    values, vectors = eigh(weights, subset_by_index=wanted, overwrite_a=True, check_finite=False)
    return values[::-1], vectors[:, ::-1] * scale[:, None]


def discretised(vectors: Array) -> Array:
    """A group for each row, as many as there are columns: rotate to the nearest partition, and repeat."""
    count, lengths = vectors.shape[1], np.linalg.norm(vectors, axis=1)
    rows = vectors / lengths[:, None]
    # Rounding lets ties fall the same way, whatever the library's last bits are.
    rotation, nearness = [rows[np.round(lengths / lengths.max(), 7).argmax()]], np.zeros(len(rows))
    while len(rotation) < count:
        nearness += np.abs(rows @ rotation[-1])
        rotation.append(rows[nearness.round(7).argmin()])
    fits, groups = rows @ np.transpose(rotation), np.full(len(rows), -1)
    for _ in range(_MOST_ROUNDS):
        if np.array_equal(groups, groups := _without_empty(fits.round(7))):
            break
        left, _, right = np.linalg.svd(np.eye(count)[groups].T @ rows)
        fits = rows @ (left @ right).T
    return groups


def _without_empty(fits: Array) -> Array:
    """Each row's best group. One that would stay empty gets the row that loses least by moving."""
    groups = fits.argmax(axis=1)
    for empty in np.setdiff1d(np.arange(fits.shape[1]), groups):
        losses = np.where(np.bincount(groups)[groups] > 1, fits.max(axis=1) - fits[:, empty], np.inf)
        groups[losses.argmin()] = empty
    return groups


def by_size(groups: Array, areas: Array) -> Array:
    """The same groups, numbered from the largest."""
    order = np.argsort(-np.bincount(groups, areas), kind="stable")
    return np.argsort(order).astype(np.int32)[groups]
