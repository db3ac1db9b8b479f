"""Whole results beside their truth, for a few items."""

from collections.abc import Callable
from typing import Any

import numpy as np

from foveate import ops
from foveate.chunks.source import Source
from foveate.chunks.steps import Step, computed
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.motion.colours import usual_speed
from foveate.ops.segmentation.cracks import at_corners, unit_map
from foveate.report.drawing import lines_over, photo_uri, tinted
from foveate.report.ranking import Ranking

_MOST_ITEMS = 4


def _drawn_by_all(layers: Array) -> Array:
    return np.mean([ops.label_boundaries(each) for each in layers.reshape(-1, *layers.shape[-2:])], axis=0)


# By the name of a scorer's input: its picture, given the image, its value and the truth's.
Drawing = Callable[[Array, Array, Array], Array]
RESULTS: dict[str, Drawing] = {
    "boundary": lambda image, soft, _: lines_over(image, 2 * unit_map(soft, "boundary")),
    "hierarchy": lambda image, levels, _: lines_over(image, 2 * at_corners(levels)),
    "labels": lambda image, labels, _: lines_over(image, _drawn_by_all(labels)),
    "flow": lambda _, flow, truth: ops.flow_picture(flow, speed=usual_speed(truth)),
    "objects": lambda image, mask, _: tinted(image, mask),
}
TRUTHS: dict[str, Drawing] = {
    "truths": lambda image, maps, _: lines_over(image, (maps != 0).reshape(-1, *image.shape[:2]).any(axis=0)),
    "segmentations": RESULTS["labels"],
    "true_flow": RESULTS["flow"],
    "true_objects": RESULTS["objects"],
}


def drawn_inputs(step: Step) -> tuple[str, str] | None:
    """The step's result and truth, if it has both."""
    result, truth = ([name for name in known if name in step.inputs] for known in (RESULTS, TRUTHS))
    return (result[0], truth[0]) if result and truth else None


def gallery(ranked: Ranking) -> dict[str, Any] | None:
    sweep, scorers = ranked.results.sweep, ranked.showcase
    inputs = {place: names for place, step in scorers.items() if (names := drawn_inputs(step))}
    if 0 not in inputs:
        return None
    values = ranked.values(ranked.score)
    order = np.argsort(-ranked.sign * values[:, 0], kind="stable")
    shown, rows = order[np.unique(np.linspace(0, len(order) - 1, _MOST_ITEMS).astype(int))], []
    try:
        needed = {"image"}.union(*(step.sources for step in scorers.values()))
        source = Source.of(sweep.store, sweep.source.positions, needed)
        for row, get in zip(shown, source.getters(ranked.items[shown]), strict=True):
            image, truth = get("image"), computed(scorers[0].inputs[inputs[0][1]], get)
            pictures = [("truth", None, photo_uri(TRUTHS[inputs[0][1]](image, truth, truth)))]
            for place, (name, _) in inputs.items():
                picture = RESULTS[name](image, computed(scorers[place].inputs[name], get), truth)
                pictures.append(
                    (sweep.grid.brief(ranked.order[place]), values[row, place], photo_uri(picture))
                )
            rows.append((sweep.names[ranked.items[row]], pictures))
    except FoveateError:
        return None  # an operator may need what only the workers have
    return {"rows": rows}
