"""Options and help that come from a function's signature and docstring, once the line has named it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from cyclopts import App, Group, Parameter

from foveate.console import out

Token = Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]


def usage(
    command: Callable[..., int], tokens: Sequence[str], choices: Callable[[], Mapping[str, Any]] = dict
) -> int | None:
    """If the line names nothing, print the help with what it may name, and return the exit status."""
    if tokens and not tokens[0].startswith("-"):
        return None
    out.print("\n\n".join(filter(None, (inspect.getdoc(command), _summaries(choices())))))
    return 0 if {"-h", "--help"} & set(tokens) else 1


def _summaries(functions: Mapping[str, Any]) -> str:
    width = max(map(len, functions), default=0)
    return "\n".join(
        f"{name:{width}}  {(inspect.getdoc(function) or '').splitlines()[0]}"
        for name, function in functions.items()
    )


def parse_and_call(
    action: Callable[..., int],
    options: Sequence[inspect.Parameter],
    command: str,
    tokens: Sequence[str],
    help: str,
) -> int:
    def bound(*arguments: Any, **settings: Any) -> int:
        return action(*arguments, **settings)

    bound.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    bound.__annotations__ = {each.name: each.annotation for each in options}
    app = App(
        name=f"foveate {command}",
        help=help,
        help_format="plaintext",
        default_command=bound,
        default_parameter=Parameter(negative=()),
        version_flags=[],
    )
    return app(tokens, exit_on_error=False, print_error=False, result_action="return_value") or 0


def arguments_of(action: Callable[..., int]) -> list[inspect.Parameter]:
    """Those that the line gives by their names: not one that is already bound, nor `**settings`."""
    return [
        each for each in inspect.signature(action).parameters.values() if each.kind is not each.VAR_KEYWORD
    ]


def option(name: str, kind: Any, default: Any, /, **details: Any) -> inspect.Parameter:
    annotation = Annotated[kind, Parameter(**details)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def plain_type(kind: Any) -> Any:
    return get_args(kind)[0] if get_origin(kind) is Annotated else str if kind is Any else kind


def options_of(
    function: Callable[..., Any], kinds: Mapping[str, Any], group: Group
) -> list[inspect.Parameter]:
    """An option for each of these parameters of the function. Their bounds are checked when it is called."""
    from foveate.chunks.describing import parameter_help
    from foveate.chunks.parameters import takes_path

    options = []
    for name, kind in kinds.items():
        default = inspect.signature(function).parameters[name].default
        kind = plain_type(kind)
        kind = Path | None if takes_path(kind) and default is None else Path if takes_path(kind) else kind
        negative = f"--no-{name.replace('_', '-')}" if default is True else ()
        options.append(
            option(name, kind, default, help=parameter_help(function, name), negative=negative, group=group)
        )
    return options
