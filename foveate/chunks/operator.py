"""`@operator`: one declaration, from which the NumPy, lazy, command and sweep forms derive."""

import inspect
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, update_wrapper
from importlib import import_module
from math import ceil
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints

import numpy as np
from xxhash import xxh3_64_hexdigest

from foveate.chunks.fixations import COLUMNS, on_image
from foveate.chunks.moving import Geometry
from foveate.chunks.parameters import checker
from foveate.chunks.pooling import COUNTS, Pooling, Scores
from foveate.chunks.variables import FACTS, KNOWN, Array, Shape, Variable, check_size, read_only, size_text
from foveate.errors import FoveateError, located, require_extra, unknown

P = ParamSpec("P")
R = TypeVar("R")
Halo = int | Callable[..., int] | None

# A sweep step or `foveate run` would read a parameter with one of these names as its own setting.
_SETTINGS = frozenset(
    (
        "op",
        "name",
        "input",
        "output",
        "into",
        "store",
        "split",
        "items",
        "cluster",
        "workers",
        "overwrite",
        "csv",
    )
)


@dataclass(frozen=True)
class Traits:
    """What a declaration may say besides its outputs. `operator` explains each."""

    version: int = 1
    suite: str | None = None
    halo: Halo = None
    extra: str | None = None
    either: Sequence[Sequence[str]] = ()
    stacked: Sequence[str] = ()
    reads: Mapping[str, Sequence[str]] = field(default_factory=dict)
    pointwise: bool = False
    pooling: Pooling | None = None
    geometry: Geometry | None = None
    learns: Sequence[str] = ()


class Operator(Generic[P, R]):
    """A function of one unpadded item, with what it reads, takes and writes."""

    def __init__(self, function: Callable[P, R], output: Sequence[str | Variable], traits: Traits) -> None:
        update_wrapper(self, function)
        self.function, self.name, self.traits = function, function.__name__, traits
        self.version, self.suite, self.halo, self.extra = (
            traits.version,
            traits.suite,
            traits.halo,
            traits.extra,
        )
        self.either, self.pooling, self.geometry, self.learns = (
            traits.either,
            traits.pooling,
            traits.geometry,
            traits.learns,
        )
        self.builtin = function.__module__.startswith("foveate.")
        # Set for operators of a user's file: how a worker gets the same operator, and that file's digest.
        self.recipe: tuple[Callable[..., Any], tuple[Any, ...]] | None = None
        self.source_digest: str | None = None

        self.signature = inspect.signature(function)
        self.hints = get_type_hints(function, include_extras=True)
        arguments = self.signature.parameters.values()
        positional = [argument for argument in arguments if argument.kind is not argument.KEYWORD_ONLY]
        self.inputs = {item.name: KNOWN.get(item.name, Variable(item.name, "any")) for item in positional}
        self.inputs |= {name: replace(self.inputs[name], kind="stack") for name in traits.stacked}
        self.optional = {item.name for item in positional if item.default is None}.union(*self.either)
        self.parameters = {item.name: item for item in arguments if item.name not in self.inputs}
        self.outputs = tuple(self._declared(variable) for variable in output)
        with located(f"operator {self.name}"):
            self._check_declaration(positional)

    def _declared(self, output: str | Variable) -> Variable:
        if isinstance(output, Variable):
            return output
        return KNOWN.get(output) or Variable(output, "score" if self.hints.get("return") is float else "map")

    def _check_declaration(self, positional: list[inspect.Parameter]) -> None:
        if not positional or not self.outputs:
            raise FoveateError("it needs at least one input and one output")
        for argument in self.signature.parameters.values():
            if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
                raise FoveateError(f"name each input and parameter, in place of {argument}")
        for argument in positional:
            if argument.default is not None and argument.default is not argument.empty:
                raise FoveateError(f"parameters are keyword-only: put a * before {argument.name!r}")
        if taken := sorted(_SETTINGS & self.parameters.keys()):
            raise FoveateError(f"rename the parameter {taken[0]!r}: sweeps and commands use that name")
        for variable in self.outputs:
            if not (variable.is_raster or variable.kind in ("score", "any")):
                raise FoveateError(f"its output {variable.name!r} must be an image, a map or a score")
        if self.halo is not None:
            local = all(variable.kind in ("image", "map", "any") for variable in self.inputs.values())
            if (
                not local
                or {"others", *COLUMNS} & self.inputs.keys()
                or not all(v.kind in ("image", "map") for v in self.outputs)
            ):
                raise FoveateError("only an operator from images and maps to images and maps can have a halo")

    def require_storable(self) -> None:
        for variable in self.outputs:
            if variable.kind == "any":
                raise FoveateError(
                    f"{self.name}: its {variable.name} is no map, and cannot be stored; use it as a step "
                    "of a "
                    f"sweep, or as in --{variable.name} {self.name}"
                )

    def reach(self, parameters: Mapping[str, Any]) -> int | None:
        """The halo in pixels for these parameters."""
        if not callable(self.halo):
            return self.halo
        return ceil(self.halo(**{name: parameters[name] for name in inspect.signature(self.halo).parameters}))

    @property
    def is_filter(self) -> bool:
        """Whether it turns any picture into a new version of that picture."""
        return [variable.name for variable in self.outputs] == ["picture"]

    @property
    def optional_maps(self) -> list[str]:
        """The inputs that a user may choose to leave out."""
        return sorted(self.optional - {*COLUMNS, *FACTS}.union(*self.either))

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        with located(self.name):
            if len(args) > len(self.inputs):
                raise FoveateError(f"takes the inputs {', '.join(self.inputs)}; parameters go by keyword")
            given: dict[str, Any] = dict(zip(self.inputs, args, strict=False)) | kwargs
            inputs = {name: given.pop(name) for name in self.inputs if name in given}
            flat = {np.shape(each) for each in inputs.values()} if self.traits.pointwise else set()
            inputs = {name: np.atleast_2d(each) for name, each in inputs.items()} if flat else inputs
            results: Any = self.compute(inputs, self.checked_parameters(given))
        if self.pooling:
            (results := Scores(results)).counts = results.pop(COUNTS)
        if len(self.outputs) > 1:
            return results
        result = results[self.outputs[0].name]
        if flat and len(shape := min(flat)) < 2:
            return result.reshape(shape)[()]
        is_column = self.outputs[0].faces and len(result) == 6 * result.shape[1]
        return result.reshape(6, -1, *result.shape[1:]) if is_column else result

    def move_points(self, shape: Any, x: Any, y: Any, **parameters: Any) -> tuple[Array, Array]:
        """Where points of an input of this shape are in the result. NaN for one that it does not show."""
        with located(self.name):
            if not self.geometry:
                raise FoveateError("moves no pixels")
            x, y = KNOWN["x"].check(x), KNOWN["y"].check(y)
            if len(x) != len(y):
                raise FoveateError(f"x has {len(x)} values and y {len(y)}")
            shapes = np.tile(KNOWN["shape"].check(shape), (len(x), 1))
            x, y, shown = self.geometry.fixations(shapes, x, y, self.checked_parameters(parameters))
        return np.where(shown, x, np.nan), np.where(shown, y, np.nan)

    def checked_parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every parameter's value, converted to its declared type and within its bounds."""
        for name in given.keys() - self.parameters.keys():
            raise unknown("parameter", name, self.parameters)
        if self.extra:
            require_extra(self.extra)
        checked = {}
        for name, parameter in self.parameters.items():
            if (value := given.get(name, parameter.default)) is parameter.empty:
                raise FoveateError(f"the parameter {name!r} needs a value")
            checked[name] = self._checkers[name](value)
        return checked

    def parameter_type(self, name: str) -> Any:
        """A parameter's annotation or, without one, the type of its default."""
        default = self.parameters[name].default
        return self.hints.get(name, type(default) if isinstance(default, int | float | str) else Any)

    @cached_property
    def _checkers(self) -> dict[str, Callable[[Any], Any]]:
        return {name: checker(name, self.parameter_type(name)) for name in self.parameters}

    def compute(self, inputs: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Check the inputs, since numba checks no bounds, then return each output by name."""
        checked, shape = self._checked_inputs(inputs)
        if self.geometry and self.geometry.size:
            check_size(*(shape := self.geometry.size(**parameters)))
        call: Callable[..., Any] = self.function
        returned = call(*(checked.get(name) for name in self.inputs), **parameters)
        names = [variable.name for variable in self.outputs]
        if not isinstance(returned, Mapping):
            returned = {names[0]: returned}
        counts = {COUNTS: returned[COUNTS]} if self.pooling else {}
        if returned.keys() != {*names, *counts}:
            raise FoveateError(f"it must return a mapping with the keys {', '.join(names)}")
        return {
            item.name: _checked_output(item, returned[item.name], shape) for item in self.outputs
        } | counts

    def _checked_inputs(self, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], Shape | None]:
        checked: dict[str, Any] = {}
        shapes: dict[str, Shape] = {}
        for choices in self.either:
            if sum(inputs.get(name) is not None for name in choices) != 1:
                raise FoveateError(f"takes either {' or '.join(choices)}")
        for name, variable in self.inputs.items():
            if inputs.get(name) is None:
                if name not in self.optional:
                    raise FoveateError(f"the input {name!r} is missing")
                continue
            value = variable.check(inputs[name])
            if variable.is_raster:
                shapes[name] = value.shape[:2]
            elif variable.kind in ("shape", "stack"):
                shapes[name] = value.shape[1:] if variable.kind == "stack" else value
            checked[name] = self._protected(value) if isinstance(value, np.ndarray) else value
        if len(set(shapes.values())) > 1:
            sizes = ", ".join(f"{name} is {size_text(shape)}" for name, shape in shapes.items())
            raise FoveateError(f"the inputs differ in size: {sizes}")
        shape = next(iter(shapes.values()), None)
        if "x" in checked and "y" in checked:
            self._drop_off_image(checked, shape)
        return checked, shape

    def _protected(self, array: Any) -> Any:
        """Steps share their inputs, so none may change them. Users' code gets a copy that it may write to."""
        return read_only(array) if self.builtin else array.copy()

    def _drop_off_image(self, checked: dict[str, Any], shape: Shape | None) -> None:
        columns = [name for name in checked if name in COLUMNS]
        if len({len(checked[name]) for name in columns}) > 1:
            lengths = ", ".join(f"{name} has {len(checked[name])}" for name in columns)
            raise FoveateError(f"the fixations' columns differ in length: {lengths}")
        if shape and not (kept := on_image(checked["x"], checked["y"], *shape)).all():
            message = f"{self.name}: dropped {np.sum(~kept)} of {len(kept)} fixations as off the image"
            warnings.warn(message, stacklevel=5)
            checked.update({name: self._protected(checked[name][kept]) for name in columns})

    @cached_property
    def identity(self) -> str:
        """Changes whenever results may. Users' operators count their code in, as edits outrun versions."""
        if self.builtin:
            return f"{self.name} {self.version}"
        if self.source_digest is None:
            module = sys.modules.get(self.function.__module__)
            file = getattr(module, "__file__", None) if self.function.__module__ != "__main__" else None
            self.source_digest = xxh3_64_hexdigest(
                self._pickled() + (Path(file).read_bytes() if file else b"")
            )
        return f"{self.name} {self.version} {self.source_digest}"

    def _pickled(self) -> bytes:
        import cloudpickle

        return cloudpickle.dumps((self.function, self.outputs, self.traits))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        if self.builtin:
            return _imported, (self.function.__module__, self.name)
        return self.recipe or (_unpickled, (self._pickled(),))

    def __repr__(self) -> str:
        outputs = ", ".join(variable.name for variable in self.outputs)
        return f"<operator {self.name}: {', '.join(self.inputs)} -> {outputs}>"


AnyOperator = Operator[..., Any]


def _checked_output(variable: Variable, value: Any, shape: Shape | None) -> Any:
    with located("its output"):
        if not variable.is_raster:
            return variable.check(value)
        if np.ndim(value) == 0:
            raise FoveateError(f"{variable.name} is a single value; annotate a score with `-> float`")
        raster = variable.check(value)
        if shape and raster.shape[:2] != shape:
            raise FoveateError(f"{variable.name} is {size_text(raster.shape)}, its input {size_text(shape)}")
        if variable.dtype in ("input", raster.dtype.name):
            return raster
        with np.errstate(over="ignore"):
            return variable.check(raster.astype(variable.dtype))


def _imported(module: str, name: str) -> AnyOperator:
    return getattr(import_module(module), name)


def _unpickled(pickled: bytes) -> AnyOperator:
    import cloudpickle

    return Operator(*cloudpickle.loads(pickled))


def operator(
    *, output: str | Variable | Sequence[str | Variable], **traits: Any
) -> Callable[[Callable[P, R]], Operator[P, R]]:
    """Declare a function of one item as an operator.

    Positional arguments name the variables that it reads; keyword-only arguments are its parameters.

    Parameters
    ----------
    output
        The variable that it writes. With several, the function returns a mapping. A new name is a float32
        map, or a score if the function is annotated `-> float`; a `Variable` declares anything else.
    version
        Raise it when results change, so that sweeps compute them again.
    suite
        The name under which `foveate score` offers it.
    halo
        For a local operator: how many pixels away an input can still affect an output, as a number or as a
        function of some of the parameters. Large items are then computed a region at a time.
    extra
        The extra of Foveate that it needs, so that its absence is reported before any work starts.
    either
        Groups of inputs. It gets one of each: the one that is named, or else the newest, or else the first.
    stacked
        Inputs that may be a stack of maps. It gets them as `(layer, y, x)`.
    reads
        For inputs that are not named as their variables: the variables to read, the first there is.
    pointwise
        On NumPy arrays it also takes single numbers and flat lists.
    learns
        The truths of an operator that a sweep first trains, by a function in `sweeping.LEARNERS`.
    pooling
        For scores of all items together. The function then also returns `counts`.
    geometry
        For one that moves the pixels of its only input: the result's size, and where points go.

    Examples
    --------
    >>> @operator(output="saliency")
    ... def brightness(image, *, gamma: float = 1.0):
    ...     return image.mean(axis=2) ** gamma
    >>> brightness(np.full((1, 2, 3), 3), gamma=2)
    array([[9., 9.]], dtype=float32)
    """
    outputs = [output] if isinstance(output, str | Variable) else output
    return lambda function: Operator(function, outputs, Traits(**traits))


def operators_in(namespace: Mapping[str, Any]) -> dict[str, AnyOperator]:
    return {value.name: value for value in namespace.values() if isinstance(value, Operator)}
