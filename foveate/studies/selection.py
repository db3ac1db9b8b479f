"""Choosing a study's items, and the values that it reads for each."""

from collections.abc import Mapping, Sequence

import numpy as np

from foveate import ops
from foveate.chunks.reduction import Reduction
from foveate.chunks.source import Source, readable_variables
from foveate.chunks.steps import Value, bind, find_input, stored_scope
from foveate.chunks.store import Store
from foveate.chunks.variables import KNOWN, Array, Variable
from foveate.errors import FoveateError, unknown

ALL = "all"


def fixated(store: Store, positions: Array) -> Array:
    """Those of the items that have fixations."""
    if "fixation_item" not in store:
        raise FoveateError("needs fixations; `foveate add STORE fixations TABLE` adds them")
    if not len(positions := positions[np.isin(positions, store.column("fixation_item"))]):
        raise FoveateError("none of the selected items has fixations")
    return positions


def usual_model(store: Store) -> str:
    return "saliency" if "saliency" in store.variables else "itti"


def reduction(
    store: Store,
    positions: Array,
    needed: Sequence[str],
    optional: Sequence[str] = (),
    maps: Sequence[str] = (),
) -> Reduction:
    """Read these variables, for those of the items that have the needed ones.

    Each of `maps` is a stored map or an operator to run on the way, and is read as `map:NAME`.
    """
    scope = stored_scope(readable_variables(store))
    inputs = {name: find_input(KNOWN.get(name, Variable(name, "any")), name, scope) for name in needed}
    inputs |= {f"map:{name}": _map(name, scope) for name in maps}
    sources = {
        name
        for value in inputs.values()
        for name in (value.step.sources if value.step else [value.variable.name])
    }
    positions = store.having(positions, sources)
    extra = {name: scope[name] for name in optional if name in scope}
    return Reduction(
        Source.of(store, positions, {*sources, *extra}), store.column("item")[positions], inputs | extra
    )


def _map(name: str, scope: Mapping[str, Value]) -> Value:
    known = dict(scope)
    if name not in scope:
        if name not in (registry := ops.registry()):
            raise unknown("map or operator", name, [*scope, *registry])
        known[name] = bind(registry[name], {}, known)[0].outputs[0]
    return find_input(KNOWN["saliency"], name, known)


def conditions(values: Mapping[str, Array]) -> Array:
    """Each fixation's condition. Without any, all are in one."""
    if "condition" not in values:
        return np.full(len(values["x"]), ALL, object)
    return np.where(values["condition"] == "", "(none)", values["condition"])
