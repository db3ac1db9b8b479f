"""Maps named `truths_1`, `truths_2` and so on make the stack `truths`. An item need not have them all."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from foveate.chunks.variables import Array, Variable

MAX_LAYERS = 100


def layer_name(stack: str, number: int) -> str:
    return f"{stack}_{number}"


def stacks_in(variables: Mapping[str, Variable]) -> dict[str, list[str]]:
    """Each stack's layers, in order. A variable that has the stack's name goes first."""
    numbered = defaultdict(list)
    for name, variable in variables.items():
        found = re.fullmatch(r"(.+)_(\d+)", name)
        if found and variable.kind == "map" and found[1] not in variables:
            numbered[found[1]].append((int(found[2]), name))
    return {stack: [name for _, name in sorted(layers)] for stack, layers in numbered.items()}


def stack_digests(layers: Sequence[Array]) -> Array:
    """From the digests of its layers; 0 for an item that has none of them."""
    mixed = np.zeros(len(layers[0]), np.uint64)
    for digests in layers:
        mixed = np.where(
            digests != 0, (mixed * np.uint64(0x9E3779B97F4A7C15) + digests) | np.uint64(1), mixed
        )
    return mixed
