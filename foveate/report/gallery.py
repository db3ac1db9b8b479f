"""Whole results beside their truth, for a few items."""

from collections.abc import Callable
from typing import Any

import numpy as np

from foveate import ops
from foveate.chunks.source import Source
from foveate.chunks.steps import Schedule, Step, computed
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.motion.colours import usual_speed
from foveate.ops.segmentation.cracks import at_corners, unit_map
from foveate.report.drawing import coloured, depth_colours, lines_over, outlined, photo_uri, tinted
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
    "detections": lambda image, found, _: outlined(image, found["outline"]),
    "depth": lambda _, depth, truth: depth_colours(depth, truth),
    "objects": lambda image, mask, _: tinted(image, mask),
}
TRUTHS: dict[str, Drawing] = {
    "truths": lambda image, maps, _: lines_over(image, (maps != 0).reshape(-1, *image.shape[:2]).any(axis=0)),
    "segmentations": RESULTS["labels"],
    "true_faces": lambda image, faces, _: tinted(image, faces.reshape(-1, *image.shape[:2]).max(axis=0)),
    "truth": RESULTS["depth"],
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
                label, value = sweep.grid.brief(ranked.order[place]), scorers[place].inputs[name]
                made = (
                    Schedule([value.step]).outputs(get)
                    if value.step
                    else {value.variable.name: computed(value, get)}
                )
                result = made[value.variable.name]
                pictures.append((label, values[row, place], photo_uri(RESULTS[name](image, result, truth))))
                pictures += (
                    _depth_errors(result, made.get("depth_variance"), truth) if name == "depth" else []
                )
            rows.append((sweep.names[ranked.items[row]], pictures))
    except FoveateError:
        return None  # an operator may need what only the workers have
    return {"rows": rows}


def _depth_errors(depth: Array, variance: Array | None, truth: Array) -> list[tuple[str, None, str]]:
    scale = float(np.median(truth[truth > 0])) / 2
    maps = {f"its error, up to {scale:.2g} m": np.where(truth > 0, np.abs(depth - truth), np.nan) / scale}
    if variance is not None:
        most = float(np.percentile(variance, 99)) ** 0.5 or 1
        maps[f"its standard deviation, up to {most:.2g} m"] = np.sqrt(variance) / most
    return [(label, None, photo_uri(coloured(each, "inferno"))) for label, each in maps.items()]
