"""Checking arguments against their annotations."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, get_args, get_origin

import numpy as np
from annotated_types import Ge, Gt, Interval, doc
from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from foveate.errors import FoveateError, unknown

P = ParamSpec("P")
R = TypeVar("R")

Positive = Annotated[float, Gt(0)]
Share = Annotated[float, Interval(ge=0, le=1)]
Count = Annotated[int, Interval(ge=1, le=10**6)]
LearningRate = Annotated[Positive, doc("At its peak.")]
Seed = Annotated[int, Ge(0), doc("Fixes the first weights and the order of the items.")]

# A list, for which a single value will do.
Several = Annotated[
    Sequence[R], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]

# Options that every function over a store takes, and that are checked where they are used.
COMMON = ("store", "out", "split", "items", "cluster", "workers", "progress", "overwrite", "runner")


def checker(name: str, kind: Any) -> Callable[[Any], Any]:
    """A function that converts a value to the type, within its bounds, or says why it cannot."""
    # Inside a tuple, the settings also apply to types that carry their own, such as dataclasses.
    wrapped: Any = GenericAlias(tuple, (kind,))
    adapter = TypeAdapter(wrapped, config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))

    words = {each.lower(): each for each in choices(kind) if isinstance(each, str)}

    def check(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str) and value not in words.values():
            value = words.get(value.lower(), value)
        try:
            return adapter.validate_python((value,))[0]
        except ValidationError as error:
            first = error.errors()[0]
            cause = first.get("ctx", {}).get("error") or first["msg"].lower()
            raise FoveateError(f"{name}={value!r}: {cause}") from None

    return check


def choices(kind: Any) -> tuple[Any, ...]:
    """The values of the `Literal`s in a type."""
    if get_origin(kind) is Literal:
        return get_args(kind)
    return tuple(choice for part in get_args(kind) for choice in choices(part))


def takes_path(kind: Any) -> bool:
    return kind is Path or any(map(takes_path, get_args(kind)))


def own_options(function: Callable[..., Any]) -> dict[str, Any]:
    """The types of a function's keyword-only parameters, apart from the common ones."""
    parameters = inspect.signature(function).parameters.values()
    return {
        each.name: each.annotation
        for each in parameters
        if each.kind is each.KEYWORD_ONLY and each.name not in COMMON
    }


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Check a function's own options as an operator's parameters are checked."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        kinds, known = own_options(function), inspect.signature(function).parameters
        for name, value in kwargs.items():
            if name not in known:
                raise unknown("option", name, known)
            kwargs[name] = checker(name, kinds[name])(value) if name in kinds else value
        return function(*args, **kwargs)

    return call


def invalid(error: ValidationError) -> FoveateError:
    first = error.errors()[0]
    place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
    return FoveateError(f"{place}: {first['msg'].lower()}".removeprefix(": "))
