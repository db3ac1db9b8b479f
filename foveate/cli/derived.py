"""Options and help that come from a function's signature and docstring, once the line has named it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from cyclopts import App, Group, Parameter

from foveate.console import out

Token = Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]


def usage(command: Callable[..., int], tokens: Sequence[str]) -> int | None:
    """If the line names nothing, print the command's help and return the exit status."""
    if tokens and not tokens[0].startswith("-"):
        return None
    out.print(inspect.getdoc(command))
    return 0 if {"-h", "--help"} & set(tokens) else 1


def parse_and_call(
    action: Callable[..., int],
    options: Sequence[inspect.Parameter],
    command: Callable[..., int],
    tokens: Sequence[str],
    help: str,
) -> int:
    def bound(*arguments: Any, **settings: Any) -> int:
        return action(*arguments, **settings)

    bound.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    bound.__annotations__ = {each.name: each.annotation for each in options}
    app = App(
        name=f"foveate {command.__name__} {tokens[0]}",
        help=help,
        help_format="plaintext",
        default_command=bound,
        default_parameter=Parameter(negative=()),
        version_flags=[],
    )
    return app(tokens[1:], exit_on_error=False, print_error=False, result_action="return_value") or 0


def option(name: str, kind: Any, default: Any, /, **details: Any) -> inspect.Parameter:
    annotation = Annotated[kind, Parameter(**details)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def options_of(
    function: Callable[..., Any], kinds: Mapping[str, Any], group: Group
) -> list[inspect.Parameter]:
    """An option for each of these parameters of the function. Their bounds are checked when it is called."""
    from foveate.chunks.parameters import takes_path

    options = []
    for name, kind in kinds.items():
        default = inspect.signature(function).parameters[name].default
        kind = get_args(kind)[0] if get_origin(kind) is Annotated else str if kind is Any else kind
        kind = Path | None if takes_path(kind) and default is None else Path if takes_path(kind) else kind
        negative = f"--no-{name.replace('_', '-')}" if default is True else ()
        options.append(
            option(name, kind, default, help=parameter_help(function, name), negative=negative, group=group)
        )
    return options


def _docstring(function: Callable[..., Any]) -> Any:
    import docstring_parser

    return docstring_parser.parse(inspect.getdoc(function) or "")


def description(function: Callable[..., Any]) -> str:
    parsed = _docstring(function)
    return "\n\n".join(filter(None, (parsed.short_description, parsed.long_description)))


def parameter_help(function: Callable[..., Any], name: str) -> str:
    described = (entry.description or "" for entry in _docstring(function).params if entry.arg_name == name)
    return " ".join(next(described, "").split())
