"""Close-ups of the images that a sweep scores against a reference."""

from typing import Any

import cv2
import numpy as np

from foveate.chunks.source import Getter
from foveate.chunks.steps import Step, computed
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.filters.levels import full_scale, luma
from foveate.report.drawing import crop_uri
from foveate.report.ranking import Ranking

_SIDE = 96
_MOST_ITEMS = 4


def crops(ranked: Ranking) -> dict[str, Any] | None:
    sweep, grid = ranked.results.sweep, ranked.results.sweep.grid
    places, scorers = list(ranked.showcase), list(ranked.showcase.values())
    if not scorers or not all({"reference", "image"} <= step.inputs.keys() for step in scorers):
        return None
    rows, values = [], ranked.values(ranked.score)
    shown = np.unique(np.linspace(0, len(ranked.items) - 1, _MOST_ITEMS).astype(int))
    for row, get in zip(shown, sweep.source.getters(ranked.items[shown]), strict=True):
        try:
            reference, holes, *images = _pictures(scorers, get)
        except FoveateError:
            continue  # an operator may need what only the workers have
        labels = [
            ("reference", None),
            *((grid.brief(ranked.order[place]), values[row, place]) for place in places),
        ]
        pictures = [(*label, uri) for label, uri in zip(labels, (reference, *images), strict=True)]
        pictures[1:1] = [("masked", None, holes)] * bool(holes)
        rows.append((sweep.names[ranked.items[row]], pictures))
    return {"rows": rows, "masked": "mask" in scorers[0].inputs} if rows else None


def _pictures(scorers: list[Step], get: Getter) -> list[str]:
    """The reference, the same with the mask blacked out or nothing, and each image."""
    first = scorers[0].inputs
    reference, images = (
        computed(first["reference"], get),
        [computed(step.inputs["image"], get) for step in scorers],
    )
    mask = computed(first["mask"], get) != 0 if "mask" in first else np.ones(reference.shape[:2], bool)
    errors = np.sum([np.abs(np.nan_to_num(luma(image) - luma(reference))) for image in images], axis=0) * mask
    window, white = densest(errors), full_scale(np.nan_to_num(reference))
    hidden = crop_uri((reference[window].T * ~mask[window].T).T, white) if "mask" in first else ""
    return [crop_uri(reference[window], white), hidden, *(crop_uri(image[window], white) for image in images)]


def densest(errors: Array) -> tuple[slice, slice]:
    """The window with the most error, clear of the borders if there is room: those are seldom typical."""
    sums = cv2.blur(errors, (_SIDE, _SIDE), borderType=cv2.BORDER_CONSTANT)
    margins = [_SIDE if side > 3 * _SIDE else min(_SIDE, side - 1) // 2 for side in sums.shape]
    inner = sums[margins[0] : len(sums) - margins[0], margins[1] : sums.shape[1] - margins[1]]
    top, left = np.maximum(np.add(np.unravel_index(inner.argmax(), inner.shape), margins) - _SIDE // 2, 0)
    return slice(top, top + _SIDE), slice(left, left + _SIDE)
