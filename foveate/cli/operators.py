"""Commands whose options come from an operator's declaration."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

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
from foveate.cli.derived import Token, arguments_of, option, options_of, parse_and_call, usage
from foveate.console import out
from foveate.errors import FoveateError, some

if TYPE_CHECKING:
    from foveate.api import Job
    from foveate.chunks.location import Location
    from foveate.chunks.operator import AnyOperator


def ops(name: str | None = None, /) -> None:
    """List the operators, or describe one.

    Parameters
    ----------
    name
        An operator to describe, FILE.py to list your own, or FILE.py:NAME.
    """
    from foveate.chunks.describing import description, facts
    from foveate.chunks.plugins import load_operators
    from foveate.ops import find, registry

    if name is None or name.endswith(".py"):
        found = load_operators(Path(name)) if name else registry()
        print_table(("operator", "what it does"), ((key, found[key].summary) for key in sorted(found)))
        return
    operator = find(name)
    out.print(f"{operator.name}, version {operator.version}\n\n{description(operator.function)}\n")
    print_table(("", "name", "meaning"), facts(operator))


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

    SUITE is one of these, or any operator that gives scores. `foveate score SUITE --help` gives its options.
    """
    return _dispatch(score, _score, tokens, _suites)


def _suites() -> dict[str, Any]:
    from foveate.ops import registry

    return {operator.suite: operator for operator in registry().values() if operator.suite}


def _run(
    operator: "AnyOperator",
    store: StoreArgument,
    /,
    *,
    output: Annotated[str | None, Parameter(help="Store the result under this name.")] = None,
    into: Annotated[
        str | None, Parameter(help="For projections: the new store, with all pictures and fixations moved.")
    ] = None,
    split: Split = None,
    items: Items = None,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
    **settings: Any,
) -> int:
    from foveate.api import Job

    job = Job.plan(store, operator, settings | {"output": output}, split, items)
    written = job.write(overwrite, cluster, workers, True, into)
    out.print(f"Wrote {', '.join(written)} for {_coverage(job)}.")
    return 0


def _score(
    operator: "AnyOperator",
    store: StoreArgument,
    /,
    *,
    csv: Annotated[str | None, Parameter(help="Write a row per item to this file.")] = None,
    curve: Annotated[
        str | None, Parameter(help="Write the scores by threshold or distance, if any, to this CSV file.")
    ] = None,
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
    if curve and not operator.pooling:
        raise FoveateError(f"--curve does not apply to {operator.name}, which has none")
    if csv and not overwrite:
        _refuse_other_content(Location.of(csv), ["item", *job.outputs])
    scores, pooled, failures = job.score(cluster, workers, progress=True)
    if curve and pooled and not overwrite:
        _refuse_other_content(Location.of(curve), list(pooled.curve))
    if csv:
        write_csv(Location.of(csv), {"item": job.names, **scores})
    if curve and pooled:
        write_csv(Location.of(curve), pooled.curve)
    out.print(f"{operator.summary}\n{_settings(job)}; {_coverage(job)}")
    if pooled:
        print_table(("score", "all items together"), pooled.scores.items())
        out.print(
            "Each item at its own best threshold:" if "ods" in next(iter(pooled.scores)) else "By item:"
        )
    known = {name: values[~np.isnan(values)] for name, values in scores.items()}
    print_table(
        ("score", "mean", "items"),
        ((name, v.mean() if len(v) else np.nan, len(v)) for name, v in known.items()),
    )
    return report_failures(failures)


def _refuse_other_content(file: "Location", columns: Sequence[str]) -> None:
    """Naming the file asks to replace an earlier table of these scores, but nothing else."""
    header = ",".join(columns).encode() + b"\n"
    if not file.is_stream and file.exists() and file.read(0, len(header)) not in (header, b""):
        raise FoveateError(f"{file}: exists and is not a table of these scores; --overwrite replaces it")


def _coverage(job: "Job") -> str:
    if len(job.source) == job.selected:
        return f"{job.selected:,} items"
    inputs = some(sorted(name for name in job.step.sources if job.store.digests(name) is not None))
    return f"the {len(job.source):,} of {job.selected:,} items that have {inputs}"


def _settings(job: "Job") -> str:
    read = {
        name: value.origin
        for name, value in job.step.inputs.items()
        if (value.variable.is_raster or value.variable.kind == "stack") and name != "others"
    }
    unused = {name: "none" for name in job.step.operator.optional_maps if name not in job.step.inputs}
    return ", ".join(f"{name}={value}" for name, value in (read | unused | job.step.settings).items())


def _dispatch(
    command: Callable[..., int],
    action: Callable[..., int],
    tokens: Sequence[str],
    choices: Callable[[], dict[str, Any]] = dict,
) -> int:
    """Parse the rest of the line against the action's options and the operator's own."""
    if (status := usage(command, tokens, choices)) is not None:
        return status
    from foveate.chunks.describing import description
    from foveate.ops import find

    action = partial(action, operator := find(tokens[0]))
    options, name = [*arguments_of(action), *_options(operator)], f"{command.__name__} {tokens[0]}"
    return parse_and_call(action, options, name, tokens[1:], description(operator.function))


def _options(operator: "AnyOperator") -> list[inspect.Parameter]:
    from foveate.chunks.fixations import COLUMNS

    group = Group(f"Options of {operator.name}")
    kinds = {name: operator.parameter_type(name) for name in operator.parameters}
    options = options_of(operator.function, kinds, group)
    for at, (name, variable) in enumerate(operator.inputs.items()):
        if variable.kind not in ("score", "shape") and name not in ("others", *COLUMNS):
            flags = [f"--{name.replace('_', '-')}", *["--input"] * (at == 0 and name != "input")]
            text = f"Read {name} from this variable, or from this operator."
            options.append(option(name, str | None, None, name=flags, help=text, group=group))
    return options
