"""A new store in which an operator has moved every picture, and the fixations with them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from foveate.chunks.fixations import COLUMNS
from foveate.chunks.location import Address, Location
from foveate.chunks.runner import Runner
from foveate.chunks.source import Source
from foveate.chunks.steps import Step
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, Variable
from foveate.chunks.writing import Output, creating
from foveate.errors import FoveateError, located


def project(
    store: Store, positions: Array, step: Step, into: Address, overwrite: bool, runner: Runner
) -> list[str]:
    """Returns the variables that it wrote. Scores, cameras and flow would no longer hold, and stay behind."""
    if not (geometry := step.operator.geometry):
        raise FoveateError(f"--into is for operators that move pixels, and {step.operator.name} does not")
    if Location.of(into).path == store.location.path:
        raise FoveateError("--into must name another store")
    names, heights, widths = (
        store.column("item")[positions],
        store.heights[positions],
        store.widths[positions],
    )
    pictures = [
        each
        for each in store.variables.values()
        if each.kind in ("image", "map") and store.has(each.name)[positions].any()
    ]
    with creating(into, overwrite, credit=store.group.attributes.get("credit", "")) as writer:
        writer.add_items(names.tolist(), *geometry.sizes(heights, widths, step.parameters))
        if "split" in store:
            writer.write_splits(store.column("split")[positions])
        for variable in pictures:
            move = partial(_moved, Source.of(store, positions, [variable.name]), names, variable, step)
            having = np.flatnonzero(store.has(variable.name)[positions])
            writer.write_variables([Output(variable, step.provenance)], having, move, runner, variable.name)
        if "fixation_item" in store:
            rows = np.isin(store.column("fixation_item"), positions)
            columns = {
                name: store.column(f"fixation_{name}")[rows]
                for name in COLUMNS
                if f"fixation_{name}" in store
            }
            item = np.searchsorted(positions, store.column("fixation_item")[rows])
            shapes = np.column_stack([heights, widths])[item]
            columns["x"], columns["y"], shown = geometry.fixations(
                shapes, columns["x"], columns["y"], step.parameters
            )
            if shown.any():
                writer.write_fixations(item, columns)
    return [variable.name for variable in pictures]


def _moved(
    source: Source, names: Array, variable: Variable, step: Step, items: Array
) -> Iterator[dict[str, Array]]:
    # Mixing would make labels and depths that are not there.
    exact = variable.has_unknowns or variable.is_named(
        "labels", "segmentations", "objects", "tracks", "mask", "truths", "faces"
    )
    parameters = dict(step.parameters) | ({"interpolation": "nearest"} if exact else {})
    for item, get in zip(items, source.getters(items), strict=True):
        with located(f"item {names[item]}"):
            yield {variable.name: step.operator.function(get(variable.name), **parameters)}
