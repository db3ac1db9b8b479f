"""Decoding files into a store's variables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from foveate.chunks.runner import Runner
from foveate.chunks.stacks import stacks_in
from foveate.chunks.variables import Array, Variable, size_text
from foveate.chunks.writing import Output, Writer
from foveate.datasets.images import Entry, Header, common_dtype, file_of, read_headers, read_pixels
from foveate.errors import FoveateError, located

# For each variable, by the item's position.
Entries = Mapping[str, Mapping[int, Entry]]
Headers = Mapping[str, Mapping[int, Header]]


def headers_of(layers: Entries, runner: Runner) -> Headers:
    found = iter(read_headers([entry for entries in layers.values() for entry in entries.values()], runner))
    return {variable: {position: next(found) for position in entries} for variable, entries in layers.items()}


def write_layers(layers: Entries, headers: Headers, writer: Writer, runner: Runner, label: str) -> None:
    """Variables that share files, and the layers of stacks, are written in one pass."""
    passes, stacks = defaultdict(list), stacks_in({name: Variable(name) for name in layers})
    stacked, earlier = set().union(*stacks.values()), writer.earlier
    for name, entries in layers.items():
        together = name in stacked or getattr(next(iter(entries.values())), "shares_file", False)
        passes["" if together else name].append(name)
    for key, names in passes.items():
        variables = [
            variable for name in names for variable in _variables(name, list(headers[name].values()))
        ]
        if earlier and not key:  # an item may have lost layers
            others = (name for stack in stacks for name in earlier.stacks.get(stack, ()) if name not in names)
            variables += [earlier.variables[name] for name in others]
        own = {name: layers[name] for name in names}
        produce = partial(
            _decode, {each.name: each for each in variables}, own, writer.heights, writer.widths
        )
        positions = np.array(sorted(set().union(*own.values())))
        writer.write_variables(list(map(Output, variables)), positions, produce, runner, label)


def _variables(name: str, headers: Sequence[Header]) -> Iterator[Variable]:
    colour = any(header.colour for header in headers)
    yield Variable(
        name, "field" if headers[0].vectors else "image" if colour else "map", dtype=common_dtype(headers)
    )
    if name == "image" and (with_alpha := [header for header in headers if header.alpha]):
        yield Variable("alpha", dtype=common_dtype(with_alpha))


def _decode(
    variables: Mapping[str, Variable], layers: Entries, heights: Array, widths: Array, positions: Array
) -> Iterator[dict[str, Array]]:
    for position in positions.tolist():
        values = {}
        for name, entry in ((name, own[position]) for name, own in layers.items() if position in own):
            pixels, alpha = read_pixels(entry)
            with located(file_of(entry)):
                if pixels.shape[:2] != (heights[position], widths[position]):
                    raise FoveateError(f"decodes to {size_text(pixels.shape)}, not the size in its header")
                values[name] = variables[name].check(pixels)
            values |= {"alpha": alpha} if alpha is not None and "alpha" in variables else {}
        yield values
