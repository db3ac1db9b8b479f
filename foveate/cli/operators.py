"""Commands whose options come from an operator's declaration."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from cyclopts import App, Group, Parameter

from foveate.cli.common import (
    ClusterOption,
    Items,
    Overwrite,
    Split,
    StoreArgument,
    Workers,
    print_table,
    report_failures,
)
from foveate.console import out
from foveate.errors import FoveateError, some

if TYPE_CHECKING:
    from foveate.api import Job
    from foveate.chunks.location import Location
    from foveate.chunks.operator import AnyOperator

Token = Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]


def ops(name: str | None = None, /) -> None:
    """List the operators, or describe one.

    Parameters
    ----------
    name
        An operator to describe, FILE.py to list your own, or FILE.py:NAME.
    """
    from foveate.chunks.plugins import load_operators
    from foveate.ops import find, registry

    if name is None or name.endswith(".py"):
        found = load_operators(Path(name)) if name else registry()
        print_table(("operator", "what it does"), ((key, found[key].summary) for key in sorted(found)))
        return
    operator = find(name)
    out.print(f"{operator.name}, version {operator.version}\n\n{_description(operator)}\n")
    rows = [
        ("reads", key, item.meaning + " (optional)" * (key in operator.optional))
        for key, item in operator.inputs.items()
    ]
    rows += [("writes", item.name, item.meaning) for item in operator.outputs]
    for key, parameter in operator.parameters.items():
        shown = key if parameter.default is parameter.empty else f"{key}={parameter.default}"
        rows.append(("takes", shown, _parameter_help(operator, key)))
    print_table(("", "name", "meaning"), rows)


def run(*tokens: Token) -> int:
    """Write an operator's outputs into a store.

    Usage: foveate run OPERATOR STORE [--PARAMETER VALUE]

    OPERATOR is one that `foveate ops` lists, or FILE.py:NAME for your own.
    `foveate run OPERATOR --help` gives its options.
    """
    return _dispatch(run, _run, tokens)


def score(*tokens: Token) -> int:
    """Score a store's variable, and print the means.

    Usage: foveate score SUITE STORE [--csv FILE] [--PARAMETER VALUE]

    SUITE is saliency, or any operator that gives scores.
    `foveate score SUITE --help` gives its options.
    """
    return _dispatch(score, _score, tokens)


def _run(
    operator: "AnyOperator",
    store: StoreArgument,
    /,
    *,
    output: Annotated[str | None, Parameter(help="Store the result under this name.")] = None,
    split: Split = None,
    items: Items = None,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
    **settings: Any,
) -> int:
    from foveate.api import Job

    job = Job.plan(store, operator, settings | {"output": output}, split, items)
    job.write(overwrite, cluster, workers, progress=True)
    out.print(f"Wrote {', '.join(job.outputs)} for {_coverage(job)}.")
    return 0


def _score(
    operator: "AnyOperator",
    store: StoreArgument,
    /,
    *,
    csv: Annotated[str | None, Parameter(help="Write a row per item to this file.")] = None,
    split: Split = None,
    items: Items = None,
    overwrite: Annotated[bool, Parameter(help="Let --csv replace a file that holds something else.")] = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
    **settings: Any,
) -> int:
    import numpy as np

    from foveate.api import Job
    from foveate.chunks.location import Location
    from foveate.datasets.spreadsheet import write_csv

    job = Job.plan(store, operator, settings, split, items)
    if csv and not overwrite:
        _refuse_other_content(Location.of(csv), job)
    scores, failures = job.score(cluster, workers, progress=True)
    if csv:
        write_csv(Location.of(csv), {"item": job.names, **scores})
    out.print(f"{operator.summary}\n{_settings(job)}; {_coverage(job)}")
    known = {name: values[~np.isnan(values)] for name, values in scores.items()}
    print_table(
        ("score", "mean", "items"),
        ((name, v.mean() if len(v) else np.nan, len(v)) for name, v in known.items()),
    )
    return report_failures(failures)


def _refuse_other_content(file: "Location", job: "Job") -> None:
    """Naming the file asks to replace an earlier table of these scores, but nothing else."""
    header = ",".join(["item", *job.outputs]).encode() + b"\n"
    if not file.is_stream and file.exists() and file.read(0, len(header)) not in (header, b""):
        raise FoveateError(f"{file}: exists and is not a table of these scores; --overwrite replaces it")


def _coverage(job: "Job") -> str:
    if len(job.source) == job.selected:
        return f"{job.selected:,} items"
    inputs = some(sorted(job.step.sources & job.store.variables.keys()))
    return f"the {len(job.source):,} of {job.selected:,} items that have {inputs}"


def _settings(job: "Job") -> str:
    read = {
        name: value.origin
        for name, value in job.step.inputs.items()
        if value.variable.is_raster and name != "others"
    }
    unused = dict.fromkeys(job.step.operator.optional - job.step.inputs.keys(), "none")
    return ", ".join(f"{name}={value}" for name, value in (read | unused | dict(job.step.parameters)).items())


def _dispatch(command: Callable[..., int], action: Callable[..., int], tokens: Sequence[str]) -> int:
    """Parse the rest of the line against the action's options and the operator's own."""
    if not tokens or tokens[0].startswith("-"):
        out.print(inspect.getdoc(command))
        return 0 if {"-h", "--help"} & set(tokens) else 1
    from foveate.ops import find

    operator = find(tokens[0])

    def bound(*arguments: Any, **options: Any) -> int:
        return action(operator, *arguments, **options)

    options = [*list(inspect.signature(action).parameters.values())[1:-1], *_options(operator)]
    bound.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    bound.__annotations__ = {option.name: option.annotation for option in options}
    app = App(
        name=f"foveate {command.__name__} {tokens[0]}",
        help=_description(operator),
        help_format="plaintext",
        default_command=bound,
        default_parameter=Parameter(negative=()),
        version_flags=[],
    )
    return app(tokens[1:], exit_on_error=False, print_error=False, result_action="return_value") or 0


def _options(operator: "AnyOperator") -> list[inspect.Parameter]:
    group = Group(f"Options of {operator.name}")
    options = []

    def add(name: str, kind: Any, default: Any, /, **details: Any) -> None:
        annotation = Annotated[kind, Parameter(group=group, **details)]
        options.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )

    for name, parameter in operator.parameters.items():
        kind = operator.parameter_type(name)
        kind = get_args(kind)[0] if get_origin(kind) is Annotated else str if kind is Any else kind
        negative = f"--no-{name.replace('_', '-')}" if parameter.default is True else ()
        add(name, kind, parameter.default, help=_parameter_help(operator, name), negative=negative)
    for at, (name, variable) in enumerate(operator.inputs.items()):
        if variable.kind in ("image", "map", "any") and name != "others":
            flags = [f"--{name.replace('_', '-')}", *["--input"] * (at == 0 and name != "input")]
            add(
                name,
                str | None,
                None,
                name=flags,
                help=f"Read {name} from this variable, or from this operator.",
            )
    return options


def _docstring(operator: "AnyOperator") -> Any:
    import docstring_parser

    return docstring_parser.parse(inspect.getdoc(operator.function) or "")


def _description(operator: "AnyOperator") -> str:
    return "\n\n".join(filter(None, (operator.summary, _docstring(operator).long_description)))


def _parameter_help(operator: "AnyOperator", name: str) -> str:
    described = (entry.description or "" for entry in _docstring(operator).params if entry.arg_name == name)
    return " ".join(next(described, "").split())
