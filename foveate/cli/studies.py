"""Commands that learn from a whole store, and write a folder with tables and a report."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from cyclopts import Group, Parameter

import foveate
from foveate import console
from foveate.cli.common import ClusterOption, Items, Overwrite, Split, StoreArgument, Workers, print_table
from foveate.cli.derived import Token, arguments_of, options_of, parse_and_call, usage
from foveate.errors import unknown


def train(*tokens: Token) -> int:
    """Fit a model to a store.

    Usage: foveate train MODEL STORE --out FOLDER

    `foveate train MODEL --help` gives its options. MODEL is one of these.
    """
    return _dispatch(train, "model", tokens)


def study(*tokens: Token) -> int:
    """Analyse a store, and write tables and a report.

    Usage: foveate study NAME STORE --out FOLDER

    `foveate study NAME --help` gives its options. NAME is one of these; ratings takes a table.
    """
    return _dispatch(study, "study", tokens)


def video(*tokens: Token) -> int:
    """Render a video from a store.

    Usage: foveate video NAME STORE --out FILE

    `foveate video NAME --help` gives its options. NAME is one of these.
    """
    return _dispatch(video, "video", tokens)


def calibrate(
    folder: Annotated[str, Parameter(help="Photographs of one checkerboard, all over the camera's view.")],
    /,
    *,
    board: Annotated[str, Parameter(help="Its inner corners, such as 8x6.")],
    out: Annotated[str, Parameter(help="The folder for camera.json and report.html.")],
    overwrite: Overwrite = False,
    workers: Workers = None,
) -> None:
    """Calibrate a mirror or fisheye camera."""
    _show(foveate.calibrate(**locals(), progress=True), out)


def track(
    store: StoreArgument,
    /,
    *,
    input: Annotated[str, Parameter(help="The labels to follow.")] = "labels",
    output: Annotated[str, Parameter(help="Store the result under this name.")] = "tracks",
    split: Split = None,
    items: Items = None,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
) -> None:
    """Renumber labels so that each thing keeps its number through its clip."""
    count = foveate.track(**locals(), progress=True)
    console.out.print(f"Wrote {output}. Things followed: {count:,}.")


def _dispatch(command: Callable[..., int], what: str, tokens: Sequence[str]) -> int:
    """`foveate train mixture` is `foveate.train_mixture`."""
    prefix = f"{command.__name__}_"
    known = {name.removeprefix(prefix): name for name in dir(foveate) if name.startswith(prefix)}
    status = usage(command, tokens, lambda: {key: getattr(foveate, name) for key, name in known.items()})
    if status is not None:
        return status
    from foveate.chunks.describing import description
    from foveate.chunks.parameters import own_options

    if (name := tokens[0].replace("-", "_")) not in known:
        raise unknown(what, name, known)
    action = partial(_conduct, function := getattr(foveate, known[name]))
    first, *shared = arguments_of(action)
    taken = inspect.signature(function).parameters
    options = [first if "store" in taken else first.replace(name="table", annotation=str)]
    options += [each for each in shared if each.name in taken]
    options += options_of(function, own_options(function), Group(f"Options of {name}"))
    return parse_and_call(action, options, f"{command.__name__} {name}", tokens[1:], description(function))


def _conduct(
    function: Callable[..., Any],
    store: StoreArgument,
    /,
    *,
    out: Annotated[str, Parameter(help="The folder for the results and report.html, or the video's file.")],
    split: Split = None,
    items: Items = None,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
    **settings: Any,
) -> int:
    common = {"split": split, "items": items, "overwrite": overwrite, "cluster": cluster, "workers": workers}
    common = {
        name: value
        for name, value in (common | {"progress": True}).items()
        if name in inspect.signature(function).parameters
    }
    _show(function(store, out, **common, **settings), out)
    return 0


def _show(findings: Any, out: str) -> None:
    if isinstance(findings, int):
        console.out.print(f"Wrote {findings:,} frames to {out}.")
    elif findings:
        console.out.print(findings.lead)
        if (table := findings.headline) is not None:
            print_table(list(table), table.astype(object).itertuples(index=False))
        console.out.print(f"Report: {out.rstrip('/')}/report.html")
