"""Operators bound to their inputs and parameters, and run together on one item."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from pydantic_core import to_json, to_jsonable_python
from xxhash import xxh3_64_hexdigest

from foveate.chunks.clips import NEXT
from foveate.chunks.fixations import COLUMNS
from foveate.chunks.operator import AnyOperator, Operator
from foveate.chunks.regions import Region
from foveate.chunks.source import Getter, Source
from foveate.chunks.variables import FACTS, KNOWN, OF_A_VIEW, PICTURES, RESULTS, Shape, Variable
from foveate.errors import FoveateError, located, reason, unknown

_REMEMBERED_PIXELS = 2**24


@dataclass(frozen=True, eq=False)
class Value:
    """A variable as stored, or as the output of a step. Its kind is `image` only if it can have colour."""

    variable: Variable
    step: "Step | None" = None
    chosen: bool = False  # stored, but picked by a sweep's step as if it had made it

    @property
    def key(self) -> tuple[str, str]:
        return self.step.key if self.step else "", self.variable.name

    @property
    def origin(self) -> str:
        return self.step.operator.name if self.step else self.variable.name


# The values that a step can read, by name. The newest come last.
Scope = dict[str, Value]


def stored_scope(variables: Mapping[str, Variable]) -> Scope:
    return {name: Value(variable) for name, variable in variables.items()}


@dataclass(frozen=True, eq=False)
class Step:
    operator: AnyOperator
    parameters: Mapping[str, Any]
    inputs: Mapping[str, Value]
    # For a step that learns: the name of its model, and once that is trained, the parameter that finds it.
    lesson: str = ""
    learned: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        """Equal for steps that give equal results on equal items."""
        parameters = {name: _content(value) for name, value in self.parameters.items()}
        inputs = {name: value.key for name, value in self.inputs.items()}
        return xxh3_64_hexdigest(
            to_json([self.operator.identity + self.lesson, parameters, inputs], fallback=_pickled_digest)
        )

    @cached_property
    def sources(self) -> frozenset[str]:
        """The stored variables that it depends on."""
        parts = (
            value.step.sources if value.step else {value.variable.name} for value in self.inputs.values()
        )
        return frozenset().union(*parts)

    @cached_property
    def follows_from_shape(self) -> bool:
        """Whether equal-sized items get equal results. A user's operator might draw random numbers."""
        before = (value.step for value in self.inputs.values() if value.step)
        return (
            self.operator.builtin
            and self.sources == {"shape"}
            and all(step.follows_from_shape for step in before)
        )

    @cached_property
    def halo(self) -> int | None:
        """The margin that a region needs, if the step can run on regions at all."""
        stored = NEXT not in self.sources and all(
            value.variable.is_raster and not value.step for value in self.inputs.values()
        )
        return self.operator.reach(self.parameters) if stored else None

    def on_region(
        self, source: Source, item: int, region: Region, given: Callable[[str, int], Any] | None = None
    ) -> dict[str, Any]:
        """The outputs within a region, computed with the halo around it."""
        around = region.grown(self.halo or 0, source.shape(item))
        (get,) = source.getters(np.array([item]), given, around)
        with located(f"the region from x={around.left}, y={around.top}"):
            outputs = Schedule([self]).outputs(get)
        return {name: pixels[region.inside(around)] for name, pixels in outputs.items()}

    @property
    def outputs(self) -> list[Value]:
        colour = any(value.variable.kind in ("image", "field") for value in self.inputs.values())
        outputs = []
        for variable in self.operator.outputs:
            if variable.dtype == "input":
                first = next(iter(self.inputs.values())).variable
                variable = replace(
                    variable, dtype=first.dtype, kind=first.kind if variable.kind == "image" else "map"
                )
            outputs.append(
                replace(variable, kind="map") if variable.kind == "image" and not colour else variable
            )
        return [Value(variable, self) for variable in outputs]

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, as they are shown."""
        return {name: "default" if value is None else value for name, value in self.parameters.items()}

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "operator": self.operator.name,
            "version": self.operator.version,
            "parameters": to_jsonable_python(dict(self.parameters), fallback=repr),
            "inputs": {
                name: value.step.provenance if value.step else value.variable.name
                for name, value in self.inputs.items()
            },
        }


def _pickled_digest(parameter: Any) -> str:
    """For what JSON cannot hold, such as an array."""
    import cloudpickle

    return xxh3_64_hexdigest(cloudpickle.dumps(parameter))


def _content(parameter: Any) -> Any:
    """A file counts by what is in it, and a folder by the sizes and times of the files directly in it."""
    if isinstance(parameter, Path) and parameter.is_file():
        return xxh3_64_hexdigest(parameter.read_bytes())
    if isinstance(parameter, Path) and parameter.is_dir():
        files = {file.name: file.stat() for file in sorted(parameter.iterdir()) if file.is_file()}
        return [str(parameter), *((name, each.st_size, each.st_mtime_ns) for name, each in files.items())]
    return parameter


def bind(
    operator: AnyOperator,
    settings: Mapping[str, Any],
    scope: Scope,
    lesson: Callable[[Step], str] | None = None,
) -> tuple[Step, Scope]:
    """Check everything that can be known before any work starts. Returns the step and its outputs by name.

    `settings` holds the parameters. There an input's name, or `input` for the first, gives the variable to
    read in its place, and `output` renames the output. `none` leaves an optional input out, and an
    operator in a variable's place is run on the way.
    """
    settings = {
        name: value for name, value in settings.items() if value is not None or name in operator.parameters
    }
    with located(operator.name):
        for name in (
            name for name in (*operator.inputs, "input") if isinstance(settings.get(name), Operator)
        ):
            scope = scope | {settings[name].name: _made_for(operator, settings[name], scope)}
            settings[name] = settings[name].name
        first = next(iter(operator.inputs))
        if (given := settings.pop("input", settings.pop(first, None))) is not None:
            settings[_input_for(operator, scope.get(str(given)))] = given
        for choices in operator.either:
            settings |= dict.fromkeys(_passed_over(choices, settings, scope), "none")
        renamed = settings.pop("output", None)
        names = input_names(operator, {name: settings.pop(name, None) for name in operator.inputs}, scope)
        inputs = {
            name: find_input(operator.inputs[name], str(source), scope)
            for name, source in names.items()
            if source in scope or source not in (name, "none") or name not in operator.optional
        }
        step = Step(operator, operator.checked_parameters(settings), inputs)
        if len(read := [names[name] for name in operator.traits.reads]) > len(set(read)):
            raise FoveateError(
                f"{' and '.join(operator.traits.reads)} both read {read[0]!r}; name another for one"
            )
        if operator.learns:
            if not lesson or step.parameters["model"]:
                raise FoveateError("is a step for sweeps, which set its model; see `foveate train --help`")
            step = replace(step, lesson=lesson(step))
        moved = [each.operator.name for each in lineage([step]) if each.operator.geometry]
        if moved and not step.sources.isdisjoint({"x", "y", "others"}):
            raise FoveateError(
                f"fixations do not follow {moved[0]} here; `foveate run {moved[0]} STORE --into NEW` moves "
                "both"
            )
        if len(step.outputs) > 1:
            prefix = f"{renamed}_" if renamed else ""
            return step, {prefix + value.variable.name: value for value in step.outputs}
        default = names.get("picture", "picture") if operator.is_filter else operator.outputs[0].name
        return step, {str(renamed or default): step.outputs[0]}


def _made_for(reader: AnyOperator, maker: AnyOperator, scope: Scope) -> Value:
    """Of several outputs, the one that the reader has an input for."""
    _, outputs = bind(maker, {}, scope)
    wanted = [*(name for choices in reader.either for name in choices), *reader.inputs]
    return next((outputs[name] for name in wanted if name in outputs), next(iter(outputs.values())))


def _input_for(operator: AnyOperator, value: Value | None) -> str:
    """The input that `input` sets: the first, unless the value is plainly one of its alternatives."""
    for name in operator.either[0] if operator.either and value else ():
        assert value
        given, known = value.variable, KNOWN[name]
        if (
            given.is_named(name)
            or given.kind == known.kind == "field"
            or given.dtype == known.dtype == "int32"
        ):
            return name
    return next(iter(operator.inputs))


def _passed_over(choices: Sequence[str], settings: Mapping[str, Any], scope: Scope) -> set[str]:
    named = [name for name in choices if settings.get(name, "none") != "none"]
    offered = [name for name in choices if name in scope and name not in settings]
    made = [name for name, value in scope.items() if name in offered and (value.step or value.chosen)]
    if len(chosen := named or made[-1:] or offered[:1]) != 1:
        raise FoveateError(f"needs one variable to read, as either {' or '.join(choices)}")
    return {*choices} - {*chosen}


def input_names(operator: AnyOperator, chosen: Mapping[str, Any], scope: Scope) -> dict[str, str]:
    """What each input reads. Another view brings its own depth, disparity and camera along."""
    names: dict[str, str] = {}
    for name in operator.inputs:
        owner, _, part = name.rpartition("_")
        view = names.get(owner or "image", "") if part in OF_A_VIEW else ""
        follows = re.fullmatch(r"view\d+", view) or (view != (owner or "image") and f"{view}_{part}" in scope)
        names[name] = str(
            chosen[name] or (f"{view}_{part}" if follows else _default_input(operator, name, scope))
        )
    return names


def _default_input(operator: AnyOperator, name: str, scope: Scope) -> str:
    made = {key: value.variable for key, value in scope.items() if value.step or value.chosen}
    stored: Sequence[str]
    if stored := operator.traits.reads.get(name, ()):
        # Two inputs must not fall back on one variable, or a truth would be scored against itself.
        others = (own for key, own in operator.traits.reads.items() if key != name and name in own)
        taken = {next((each for each in own if each in scope), "") for own in others}
        return next((each for each in stored if each in scope and each not in taken), stored[0])
    if name == "picture":
        latest, stored = (
            [key for key, variable in made.items() if variable.kind in ("image", "map")],
            PICTURES,
        )
    elif name in ("panorama", "faces"):
        latest, stored = [key for key in made if key in (name, "image")], (name, "image")
    elif name == "image" and "mask" in operator.inputs:  # it repairs or scores a result
        latest, stored = [key for key, variable in made.items() if _is_result(key, variable)], RESULTS
    else:
        return (
            "holes"
            if name == "mask" and "mask" not in scope.keys() | operator.optional and "holes" in scope
            else name
        )
    return latest[-1] if latest else next((key for key in stored if key in scope), stored[-1])


def _is_result(name: str, variable: Variable) -> bool:
    return name != "reference" and (variable.kind == "image" or variable.name in RESULTS)


def find_input(wanted: Variable, name: str, scope: Scope) -> Value:
    if name not in scope:
        if name in ("x", "y", "others"):
            raise FoveateError("needs fixations; `foveate add STORE fixations TABLE` adds them")
        if name == NEXT:
            raise FoveateError("needs the frames of clips; import them with --format frames or video")
        if name in COLUMNS:
            raise FoveateError(f"needs the {name} of each fixation, and these fixations have none")
        if name == wanted.name or name in KNOWN:
            held = ", ".join(
                name for name in scope if name not in (*COLUMNS, *FACTS, "shape", "others", "frame")
            )
            raise FoveateError(f"needs the variable {name!r}, which nothing has made yet (there is: {held})")
        raise unknown("variable", name, scope)
    found = scope[name].variable.kind
    accepted = {"image": ("image", "map"), "stack": ("stack", "map"), "any": (found,)}.get(
        wanted.kind, (wanted.kind,)
    )
    if found not in accepted:
        article = "a colour image" if found == "image" else f"a {found}"
        raise FoveateError(f"its input {wanted.name!r} must be a {wanted.kind}, and {name!r} is {article}")
    return scope[name]


def extended(scope: Scope, outputs: Scope) -> Scope:
    return {name: value for name, value in scope.items() if name not in outputs} | outputs


def lineage(steps: Iterable[Step]) -> list[Step]:
    """The steps and all that they depend on, once each, every one after its inputs."""
    ordered: dict[str, Step] = {}

    def visit(step: Step) -> None:
        if step.key not in ordered:
            for value in step.inputs.values():
                if value.step:
                    visit(value.step)
            ordered[step.key] = step

    for step in steps:
        visit(step)
    return list(ordered.values())


class Schedule:
    """Runs steps on an item: shared ones once, and each value freed after its last use."""

    def __init__(self, targets: Sequence[Step]) -> None:
        self.steps = lineage(targets)
        self.seconds: dict[str, float] = defaultdict(float)
        self._targets = {step.key for step in targets}
        self._by_shape: dict[tuple[str, Shape], dict[str, Any] | FoveateError] = {}
        self._uses = Counter(value.key for step in self.steps for value in step.inputs.values())

    def run(self, get: Getter) -> Iterator[tuple[Step, dict[str, Any] | FoveateError]]:
        """Yield each target with its outputs, or with the error that stopped it."""
        values: dict[tuple[str, str], Any] = {}
        uses = dict(self._uses)
        for step in self.steps:
            inputs = {}
            for name, value in step.inputs.items():
                key = value.key
                if key not in values:
                    values[key] = _read(get, value.variable.name)
                uses[key] -= 1
                inputs[name] = values[key] if uses[key] else values.pop(key)
            outcome = (
                self._remembered(step, inputs, get("shape"))
                if step.follows_from_shape
                else self._compute(step, inputs)
            )
            for variable in step.operator.outputs:
                if (key := (step.key, variable.name)) in uses:
                    values[key] = outcome if isinstance(outcome, FoveateError) else outcome[variable.name]
            if step.key in self._targets:
                yield step, outcome

    def _remembered(
        self, step: Step, inputs: Mapping[str, Any], shape: Shape
    ) -> dict[str, Any] | FoveateError:
        if (step.key, shape) in self._by_shape:
            return self._by_shape[step.key, shape]
        outcome = self._compute(step, inputs)
        if (
            shape[0] * shape[1] + sum(height * width for _, (height, width) in self._by_shape)
            <= _REMEMBERED_PIXELS
        ):
            self._by_shape[step.key, shape] = outcome
        return outcome

    def _compute(self, step: Step, inputs: Mapping[str, Any]) -> dict[str, Any] | FoveateError:
        for value in inputs.values():
            if isinstance(value, FoveateError):
                return value
        started = perf_counter()
        try:
            return step.operator.compute(inputs, {**step.parameters, **step.learned})
        except (Exception, SystemExit) as error:
            failure = FoveateError(f"{step.operator.name}: {reason(error)}")
            failure.__cause__ = error
            return failure
        finally:
            self.seconds[step.operator.name] += perf_counter() - started

    def outputs(self, get: Getter) -> dict[str, Any]:
        """The outputs of the only target; its error is raised."""
        ((_, outcome),) = self.run(get)
        if isinstance(outcome, FoveateError):
            raise outcome
        return outcome


def computed(value: Value, get: Getter) -> Any:
    """One item's value, read or worked out."""
    return (
        Schedule([value.step]).outputs(get)[value.variable.name] if value.step else get(value.variable.name)
    )


def _read(get: Getter, name: str) -> Any:
    try:
        return get(name)
    except FoveateError as error:
        return error
