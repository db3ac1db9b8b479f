"""How the regions of two partitions overlap."""

from typing import NamedTuple

import numpy as np

from foveate.chunks.variables import Array


class Overlaps(NamedTuple):
    """The pairs of regions that share pixels, sorted by the true one, and how many they share."""

    found: Array
    true: Array
    shared: Array

    @classmethod
    def of(cls, labels: Array, truth: Array) -> "Overlaps":
        """Of regions that are numbered from 0."""
        labels, truth = labels.ravel(), truth.ravel()
        # Runs of pixels are far fewer to sort.
        firsts = np.flatnonzero(np.r_[True, (labels[1:] != labels[:-1]) | (truth[1:] != truth[:-1])])
        pairs, inverse = np.unique(truth[firsts].astype(np.int64) << 32 | labels[firsts], return_inverse=True)
        return cls(
            pairs & (2**32 - 1), pairs >> 32, np.bincount(inverse, np.diff(firsts, append=len(labels)))
        )

    def areas(self) -> tuple[Array, Array]:
        """Of each pair's found region, and of its true one."""
        return np.bincount(self.found, self.shared)[self.found], np.bincount(self.true, self.shared)[
            self.true
        ]

    def assignment(self) -> tuple[Array, Array, float]:
        """The pairing of found and true regions, one to one, that shares the most pixels, and how many."""
        from scipy.sparse import csr_array, eye_array, hstack
        from scipy.sparse.csgraph import min_weight_full_bipartite_matching

        swap = self.true.max() > self.found.max()  # the search is quickest from the smaller side
        rows, columns = (self.found, self.true) if swap else (self.true, self.found)
        table = csr_array((self.shared + 1, (rows.astype(np.int32), columns.astype(np.int32))))
        # Each row may also stay single, with a column of its own.
        widened = hstack([table, eye_array(table.shape[0])], format="csr")
        first, second = min_weight_full_bipartite_matching(widened, maximize=True)
        total, real = widened[first, second].sum() - len(first), second < table.shape[1]
        return (first[real], second[real], total) if swap else (second[real], first[real], total)
