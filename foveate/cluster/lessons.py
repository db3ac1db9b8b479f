"""What the steps that learn are trained on."""

import numpy as np
from pydantic_core import to_json
from xxhash import xxh3_64_hexdigest

from foveate.chunks.source import Source
from foveate.chunks.steps import Step
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.errors import FoveateError


def training_items(step: Step, store: Store) -> Array:
    for name in set(step.operator.learns) - store.variables.keys():
        raise FoveateError(f"learns from the variable {name!r}, which the store lacks")
    positions = store.having(
        store.select(step.parameters["train_split"]), {*step.sources, *step.operator.learns}
    )
    if (count := step.parameters["train_items"] or len(positions)) > len(positions):
        raise FoveateError(f"train_items={count}: the split has only {len(positions)}")
    return np.sort(np.random.default_rng(0).permutation(positions)[:count])


def lesson(store: Store, scored: Array, step: Step) -> str:
    """Names a step's model by all that goes into it. How often its dropout is drawn does not."""
    if np.isin(positions := training_items(step, store), scored).any():
        raise FoveateError('would be scored on items that it trained on; give the sweep split = "test"')
    settings = {name: value for name, value in step.parameters.items() if name != "samples"}
    data = Source.of(store, positions, {*step.sources, *step.operator.learns}).checksum()
    return xxh3_64_hexdigest(
        to_json([step.operator.identity, settings, [each.key for each in step.inputs.values()], data])
    )
