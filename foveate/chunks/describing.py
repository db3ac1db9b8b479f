"""What help and the reference say of a function, from its signature and docstring."""

import inspect
from collections.abc import Callable
from typing import Any, get_args

from annotated_types import DocInfo

from foveate.chunks.operator import AnyOperator
from foveate.chunks.parameters import choices


def _docstring(function: Callable[..., Any]) -> Any:
    import docstring_parser

    return docstring_parser.parse(inspect.getdoc(function) or "")


def description(function: Callable[..., Any]) -> str:
    parsed = _docstring(function)
    return "\n\n".join(filter(None, (parsed.short_description, parsed.long_description)))


def parameter_help(function: Callable[..., Any], name: str) -> str:
    """From the docstring, or else from a `doc` in the parameter's type, which functions can share."""
    described = [entry.description or "" for entry in _docstring(function).params if entry.arg_name == name]
    kind = inspect.signature(function).parameters[name].annotation
    typed = [each.documentation for each in get_args(kind) if isinstance(each, DocInfo)]
    return " ".join([*described, *typed, ""][0].split())


def facts(operator: AnyOperator) -> list[tuple[str, str, str]]:
    """A row for each thing that it reads, writes or takes."""
    rows = [
        ("reads", name, variable.meaning + " (optional)" * (name in operator.optional))
        for name, variable in operator.inputs.items()
    ]
    rows += [("writes", variable.name, variable.meaning) for variable in operator.outputs]
    for name, parameter in operator.parameters.items():
        listed = ", ".join(map(str, choices(operator.parameter_type(name))))
        meaning = parameter_help(operator.function, name) + f" One of {listed}." * bool(listed)
        default = f"{parameter.default:g}" if isinstance(parameter.default, float) else parameter.default
        rows.append(("takes", name if default is parameter.empty else f"{name}={default}", meaning))
    return rows
