"""Any flat saliency model, lifted to the sphere as in SalBiNet360 (Chen et al. 2020)."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from annotated_types import Interval
from pydantic import AfterValidator

from foveate.chunks.operator import Operator, operator
from foveate.chunks.parameters import Share
from foveate.chunks.variables import KNOWN, Array
from foveate.errors import FoveateError
from foveate.ops.filters.gaussian import blur
from foveate.ops.filters.sampling import sampleable
from foveate.ops.sphere.gaze import equator_bias, solid_angles
from foveate.ops.sphere.geometry import check_panorama
from foveate.ops.sphere.projections import from_cubemap, to_cubemap

# Models see panoramas and faces of at most these heights, and their maps are summed at the last.
_PANORAMA, _FACE, _MAP = 512, 256, 128
# Settings that take a model's own centre bias out: a face's centre is nowhere special.
_UNBIASED = {"center_bias": 0, "border": 0}


def _flat_model(model: Any) -> Any:
    """Ours stay names. A user's file is loaded, so that it reaches the workers and its edits count."""
    from foveate.ops import find

    found = find(model) if isinstance(model, str) else model
    if not callable(found) or (
        isinstance(found, Operator) and [each.name for each in found.outputs] != ["saliency"]
    ):
        raise FoveateError(f"model={model!r}: must be an operator or a function that gives saliency")
    return found.name if isinstance(found, Operator) and found.builtin else found


def _predictor(model: Any, checkpoint: Path | None, branch: str) -> Callable[[Array], Array]:
    from foveate.ops import find

    flat = find(model) if isinstance(model, str) else model
    taken = flat.parameters if isinstance(flat, Operator) else ()
    if checkpoint and "model" not in taken:
        raise FoveateError("this model takes no checkpoint")
    if not checkpoint and model == "salbinet":
        raise FoveateError("salbinet needs a checkpoint; `foveate train salbinet` makes one")
    offered = _UNBIASED | {"branch": branch} | ({"model": checkpoint} if checkpoint else {})
    predict = partial(flat, **{name: value for name, value in offered.items() if name in taken})

    def small_map(view: Array, size: tuple[int, int]) -> Array:
        return cv2.resize(
            KNOWN["saliency"].check(predict(view)).astype(np.float32), size, interpolation=cv2.INTER_AREA
        )

    return lambda view: small_map(view, (2 * _MAP, _MAP) if branch == "global" else (_MAP // 2, _MAP // 2))


def _density(plane: Array) -> Array:
    """With a mean of 1 over the sphere."""
    plane = plane - min(plane.min(), 0)
    return plane / np.mean(plane * solid_angles(len(plane))) if plane.any() else plane + 1


@operator(output="saliency")
def panorama_saliency(
    panorama: Array,
    *,
    model: Annotated[Any, AfterValidator(_flat_model)] = "itti",
    checkpoint: Path | None = None,
    weight: Share = 0.55,
    step: Annotated[float, Interval(ge=2, le=90)] = 30,
    equator: Annotated[float, Interval(ge=0, le=20)] = 1.0,
    sigma: Annotated[float, Interval(ge=0, le=30)] = 3.34,
) -> Array:
    """Where people will look in a panorama, from a flat model's view of the whole and of many parts.

    The global map is the mean over four rolls of the panorama, and the local one over the faces of turned
    cubes.

    Parameters
    ----------
    model
        The flat model: an operator's name or FILE.py:NAME. In Python, also any function of an image.
    checkpoint
        What `foveate train` wrote, for salbinet or deep_saliency.
    weight
        The global map's share.
    step
        The cube turns right and up by this many degrees. 10, as in the paper, makes 486 faces.
    equator
        The power of equator_bias that the result is multiplied by. 0 leaves it out.
    sigma
        The result is blurred by about this many degrees, as observers' maps are.
    """
    check_panorama(panorama.shape)
    height = min(len(panorama), _PANORAMA) // 2 * 2 or 2
    small = cv2.resize(sampleable(panorama, "linear"), (2 * height, height), interpolation=cv2.INTER_AREA)
    fused = np.zeros((_MAP, 2 * _MAP))
    if weight:
        predict = _predictor(model, checkpoint, "global")
        rolled = (
            np.roll(predict(np.roll(small, turn * height // 2, axis=1)), -turn * _MAP // 2, axis=1)
            for turn in range(4)
        )
        fused += weight * _density(np.sum(list(rolled), axis=0))
    if weight < 1:
        predict, local = _predictor(model, checkpoint, "local"), np.zeros_like(fused)
        for yaw, pitch in product(np.arange(0, 90, step).tolist(), repeat=2):
            faces = to_cubemap(small, size=min(_FACE, max(height, 32)), yaw=yaw, pitch=pitch)
            local += from_cubemap(np.array(list(map(predict, faces))), height=_MAP, yaw=yaw, pitch=pitch)
        fused += (1 - weight) * _density(local)
    fused = (
        blur(np.tile(fused, 3), sigma=sigma * _MAP / 180) * equator_bias((_MAP, 2 * _MAP))[:, :1] ** equator
    )
    # A pixel from each side lets the enlargement run on across the seam.
    zoom, wrapped = _MAP / len(panorama), fused[:, 2 * _MAP - 1 : 4 * _MAP + 1]
    matrix = np.array([[zoom, 0, zoom / 2 + 0.5], [0, zoom, zoom / 2 - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    large = cv2.warpAffine(
        wrapped, matrix, panorama.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return np.divide(large, large.sum(dtype=np.float64), out=large)
