"""The earth mover's distance between a map and the fixation density."""

from typing import Annotated

import cv2
import numpy as np
from annotated_types import Ge

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError

EMD = Variable(
    "emd", "score", "earth mover's distance to the density, in shrunk pixels", lower_is_better=True
)

_MOST_CELLS = 10_000


@operator(output=EMD)
def emd(saliency: Array, density: Array, *, shrink: Annotated[int, Ge(1)] = 32) -> float:
    """The earth mover's distance: how far the map's mass must travel, on average, to become the density.

    Parameters
    ----------
    shrink
        Both maps are first averaged over cells of about this many pixels a side. Distances count cells.

    Examples
    --------
    >>> emd([[1, 0, 0]], [[0, 0, 1]], shrink=1)
    2.0
    """
    import ot
    from scipy.spatial.distance import cdist

    if not density.any():
        return np.nan
    height, width = (-(-side // shrink) for side in saliency.shape)
    if height * width > _MOST_CELLS:
        raise FoveateError(f"{width}x{height} cells are past the limit of {_MOST_CELLS:,}; raise shrink")
    # Mass that both have in a cell need not move, which leaves a quarter of the pairs.
    surplus = _masses(saliency, height, width) - _masses(density, height, width)
    give, take = surplus > 0, surplus < 0
    if not (give.any() and take.any()):
        return 0.0
    moved = surplus[give].sum()
    distances = cdist(np.argwhere(give), np.argwhere(take))
    return float(
        moved
        * ot.emd2(surplus[give] / moved, surplus[take] / surplus[take].sum(), distances, numItermax=10**9)
    )


def _masses(plane: Array, height: int, width: int) -> Array:
    cells = cv2.resize(plane.astype(np.float64), (width, height), interpolation=cv2.INTER_AREA)
    cells = np.maximum(cells - min(float(plane.min()), 0), 0)
    return cells / cells.sum() if cells.any() and np.ptp(plane) else np.full(cells.shape, 1 / cells.size)
