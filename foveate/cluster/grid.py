"""Crossing a sweep's lists into configurations, with every name and value checked before work starts."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from foveate import ops
from foveate.chunks.operator import AnyOperator, Operator
from foveate.chunks.parameters import takes_path
from foveate.chunks.scoring import score_names
from foveate.chunks.steps import Scope, Step, Value, bind, extended, lineage
from foveate.chunks.variables import Array, Variable
from foveate.cluster.definition import Definition
from foveate.errors import FoveateError, located, respelt, spelt, unknown

MAX_CONFIGURATIONS = 100_000

_STORED = "stored:"


@dataclass(frozen=True)
class Axis:
    """A list of values in a step. It becomes a dimension of the results."""

    name: str
    setting: str
    values: Sequence[Any]

    @cached_property
    def coordinate(self) -> Array:
        if all(isinstance(value, int | float) for value in self.values):
            return np.array(self.values)
        return np.array(
            [value.name if isinstance(value, Operator) else str(value) for value in self.values], object
        )

    @property
    def is_numeric(self) -> bool:
        return self.coordinate.dtype.kind in "if"


@dataclass(frozen=True)
class Configuration:
    """One point of the grid. `idle` names the axes that its operators do not take."""

    scope: Scope
    point: tuple[int, ...] = ()
    idle: frozenset[str] = frozenset()
    steps: tuple[Step | None, ...] = ()
    scores: Mapping[str, Value] = field(default_factory=dict)

    @property
    def scorers(self) -> list[Step]:
        return [value.step for value in self.scores.values() if value.step]


@dataclass(frozen=True)
class Grid:
    axes: Sequence[Axis]
    configurations: Sequence[Configuration]
    ceiling: Step | None = None

    @cached_property
    def scorers(self) -> list[Step]:
        """The distinct steps that give scores, in an order that keeps those with a common start together."""
        steps = [step for point in self.configurations for step in point.scorers]
        return list({step.key: step for step in (*steps, self.ceiling) if step}.values())

    @property
    def scores(self) -> dict[str, Variable]:
        return {name: value.variable for name, value in self.configurations[0].scores.items()}

    @cached_property
    def distinct(self) -> list[int]:
        """The configurations that differ from every earlier one in more than an idle axis."""
        firsts: dict[tuple[Any, ...], int] = {}
        for number in range(len(self.configurations)):
            firsts.setdefault(tuple(self.settings(number).items()), number)
        return list(firsts.values())

    @cached_property
    def _scorer_numbers(self) -> dict[str, int]:
        return {step.key: number for number, step in enumerate(self.scorers)}

    def place(self, number: int, score: str) -> tuple[int, int]:
        """Which scorer gives a configuration this score, and as which of its scores."""
        value = self.configurations[number].scores[score]
        assert value.step
        return self._scorer_numbers[value.step.key], score_names(value.step).index(value.variable.name)

    @property
    def ceiling_places(self) -> dict[str, tuple[int, int]]:
        """The same for each score that the human ceiling gives too."""
        if not self.ceiling:
            return {}
        outputs, number = self.ceiling.operator.outputs, self._scorer_numbers[self.ceiling.key]
        return {
            name: (number, outputs.index(score)) for name, score in self.scores.items() if score in outputs
        }

    def settings(self, number: int) -> dict[str, Any]:
        chosen = self.configurations[number]
        along = zip(self.axes, chosen.point, strict=True)
        return {axis.name: axis.coordinate.item(at) for axis, at in along if axis.name not in chosen.idle}

    def label(self, number: int, without: str = "") -> str:
        """A configuration in a few words, such as `itti, blur_sigma=8`."""
        bare = {axis.name for axis in self.axes if axis.setting == "op"}
        settings = {name: value for name, value in self.settings(number).items() if name != without}
        parts = [str(value) if name in bare else f"{name}={value}" for name, value in settings.items()]
        return ", ".join(parts or [step.operator.name for step in self.configurations[number].steps if step])

    def brief(self, number: int, without: str = "") -> str:
        """The same where room is short, such as `itti, sigma=8`."""
        settings = [axis.setting for axis in self.axes]
        short = {axis.name: axis.setting for axis in self.axes if settings.count(axis.setting) == 1}
        values = {name: value for name, value in self.settings(number).items() if name != without}
        parts = [
            value if isinstance(value, str) else f"{short.get(name, name)}={value}"
            for name, value in values.items()
        ]
        return ", ".join(parts) or self.label(number, without)


def expand(definition: Definition, scope: Scope, lesson: Callable[[Step], str] | None = None) -> Grid:
    registry = ops.registry(Path(definition.resolve(file)) for file in definition.operators)
    axes: list[Axis] = []
    configurations = [Configuration(scope)]
    for number, written in enumerate(definition.steps, 1):
        with located(f"step {number}"):
            stage = _Stage(written, registry, definition, {axis.name for axis in axes}, number)
            axes += stage.axes
            if (count := prod(len(axis.values) for axis in axes)) > MAX_CONFIGURATIONS:
                raise FoveateError(f"{count:,} configurations are past the limit of {MAX_CONFIGURATIONS:,}")
            configurations = [after for before in configurations for after in stage.follow(before, lesson)]
    grid = Grid(axes, configurations)
    _check_use(grid)
    with located("ceiling"):
        return _with_ceiling(grid) if definition.ceiling else grid


def _with_ceiling(grid: Grid) -> Grid:
    """Observers are scored with the blur, baseline and negatives that the configurations are."""
    scorers = [step for step in lineage(grid.scorers) if step.operator in (ops.saliency_scores, ops.ig)]
    blurring = (ops.saliency_scores, ops.fixation_density)
    sigmas = {step.parameters["sigma"] for step in lineage(grid.scorers) if step.operator in blurring}
    baselines = {step.inputs["baseline"].key if "baseline" in step.inputs else None for step in scorers}
    if len(sigmas) > 1 or len(baselines) > 1:
        raise FoveateError("one row cannot stand for several densities or baselines; sweep those without it")
    shuffled = any("others" in step.inputs for step in grid.scorers)
    settings = {"sigma": next(iter(sigmas), None), "baseline": "none", "others": None if shuffled else "none"}
    step, _ = bind(ops.human_ceiling, settings, grid.configurations[0].scope)
    if scorers and "baseline" in scorers[0].inputs:
        step = replace(step, inputs={**step.inputs, "baseline": scorers[0].inputs["baseline"]})
    if not (grid := replace(grid, ceiling=step)).ceiling_places:
        raise FoveateError(
            f"it is for the scores {', '.join(score_names(step))}, and the sweep gives none of them"
        )
    return grid


class _Stage:
    """One `[[steps]]` table."""

    def __init__(
        self,
        written: Mapping[str, Any],
        registry: Mapping[str, AnyOperator],
        definition: Definition,
        taken: set[str],
        number: int,
    ) -> None:
        self._definition = definition
        self._registry = registry
        named = [_plain(value) for key, value in written.items() if key.lower() == "op"]
        if not named:
            raise FoveateError('needs an operator, such as op = "itti"')
        choices = named[0] if isinstance(named[0], list) else named[:1]
        self._operators = [found for choice in choices if (found := self._operator(choice))]
        accepted = {name for operator in self._operators for name in _accepted(operator)}
        written = respelt("parameter", written, accepted | {"op", "output", "name"})
        self._settings = {key: _plain(value) for key, value in written.items() if key != "name"}
        if isinstance(self._settings.get("output"), list):
            raise FoveateError("output must be one name")

        name = written.get("name") or (
            self._operators[0].name if len(choices) == len(self._operators) == 1 else "model"
        )
        if not isinstance(name, str) or not re.fullmatch(r"[^\W\d_]\w*", name):
            raise FoveateError(f"name={name!r}: use letters, digits and _")
        lists = {key: values for key, values in self._settings.items() if isinstance(values, list)}
        if any(_axis_name(name, key) in taken for key in lists):
            name = f"{name}{number}"
        self.axes = [Axis(_axis_name(name, key), key, values) for key, values in lists.items()]
        for axis in self.axes:
            if not axis.values or len(set(axis.coordinate.tolist())) < len(axis.values):
                raise FoveateError(f"{axis.setting} must list one or more values, each once")

    def _operator(self, choice: Any) -> AnyOperator | None:
        """None stands for a stored variable."""
        if isinstance(choice, Operator):
            return choice
        if str(choice).startswith(_STORED):
            return None
        return self._registry[spelt("operator", str(choice), self._registry)]

    def follow(self, before: Configuration, lesson: Callable[[Step], str] | None) -> Iterator[Configuration]:
        for point in product(*(range(len(axis.values)) for axis in self.axes)):
            settings = self._settings | {
                axis.setting: axis.values[at] for axis, at in zip(self.axes, point, strict=True)
            }
            choice, step = settings.pop("op"), None
            if operator := self._operator(choice):
                settings = {key: self._located(operator, key, value) for key, value in settings.items()}
                settings = {
                    key: value for key, value in settings.items() if key in (*_accepted(operator), "output")
                }
                step, outputs = bind(operator, settings, before.scope, lesson)
            else:
                outputs, settings = self._stored(choice.removeprefix(_STORED), before.scope), {}
            scores = {
                name: value for name, value in outputs.items() if step and value.variable.kind == "score"
            }
            for name in scores.keys() & before.scores.keys():
                raise FoveateError(f"an earlier step gives {name!r} too; rename one with `output`")
            yield replace(
                before,
                scope=extended(before.scope, outputs),
                point=before.point + point,
                idle=before.idle | {axis.name for axis in self.axes if axis.setting not in (*settings, "op")},
                steps=(*before.steps, step),
                scores={**before.scores, **scores},
            )

    def _located(self, operator: AnyOperator, key: str, value: Any) -> Any:
        is_path = key in operator.parameters and takes_path(operator.parameter_type(key))
        return self._definition.resolve(value) if is_path and isinstance(value, str) else value

    def _stored(self, variable: str, scope: Scope) -> Scope:
        if variable not in scope:
            raise unknown("variable", variable, scope)
        beside = next((op.outputs[0].name for op in self._operators if not op.is_filter), "saliency")
        return {self._settings.get("output", beside): replace(scope[variable], chosen=True)}


def _accepted(operator: AnyOperator) -> list[str]:
    return [*operator.parameters, *operator.inputs, "input"]


def _axis_name(step: str, setting: str) -> str:
    return step if setting == "op" else f"{step}_{setting}"


def _plain(value: Any) -> Any:
    """A range or a flat array lists values, as a list does."""
    return (
        np.asarray(value).tolist() if isinstance(value, np.ndarray | range) and np.ndim(value) == 1 else value
    )


def _check_use(grid: Grid) -> None:
    if not grid.scores:
        raise FoveateError('no step gives a score; end with one, such as op = "saliency_scores"')
    if any(point.scores.keys() != grid.scores.keys() for point in grid.configurations):
        raise FoveateError("the operators listed in one step must give the same scores; use a step for each")
    names = ["item", *(axis.name for axis in grid.axes), *grid.scores]
    for name in (name for name in names if names.count(name) > 1):
        raise FoveateError(f"two columns of the results would be named {name!r}; change a `name` or `output`")
    used = {step.key for step in lineage(grid.scorers)}
    for number, column in enumerate(zip(*(point.steps for point in grid.configurations), strict=True), 1):
        if (steps := [step for step in column if step]) and used.isdisjoint(step.key for step in steps):
            name = steps[0].operator.name
            raise FoveateError(f"step {number}: no score depends on {name}; check its `input` and `output`")
