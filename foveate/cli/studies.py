"""Commands that learn from a whole store, and write a folder with tables and a report."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from cyclopts import Group, Parameter

import foveate
from foveate import console
from foveate.cli.common import ClusterOption, Items, Overwrite, Split, StoreArgument, Workers, print_table
from foveate.cli.derived import Token, description, options_of, parse_and_call, usage
from foveate.errors import unknown


def train(*tokens: Token) -> int:
    """Fit a model to a store.

    Usage: foveate train MODEL STORE --out FOLDER

    MODEL is saliency (the read-out of deep_saliency), salbinet (for panoramas), d3net (depth) or mixture (the
    time-dependent model). `foveate train MODEL --help` gives its options.
    """
    return _dispatch(train, "model", tokens)


def study(*tokens: Token) -> int:
    """Analyse a store, and write tables and a report.

    Usage: foveate study NAME STORE --out FOLDER

    NAME is gaze (agreement, conditions, centre and depth bias), faces (their boxes), or ratings (DMOS), which
    takes a table. `foveate study NAME --help` gives its options.
    """
    return _dispatch(study, "study", tokens)


def video(*tokens: Token) -> int:
    """Render a video from a store.

    Usage: foveate video NAME STORE --out FILE

    NAME is bullet_time (a camera that moves between two views) or overlay (a clip with its labels or flow).
    `foveate video NAME --help` gives its options.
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
    console.out.print(f"Wrote {output}, with {count:,} tracks.")


def _dispatch(command: Callable[..., int], what: str, tokens: Sequence[str]) -> int:
    """`foveate train mixture` is `foveate.train_mixture`."""
    if (status := usage(command, tokens)) is not None:
        return status
    from foveate.chunks.parameters import own_options

    prefix = f"{command.__name__}_"
    tokens = [tokens[0].replace("-", "_"), *tokens[1:]]
    if tokens[0] not in (
        known := [name.removeprefix(prefix) for name in dir(foveate) if name.startswith(prefix)]
    ):
        raise unknown(what, tokens[0], known)
    function = getattr(foveate, prefix + tokens[0])
    first, *shared = list(inspect.signature(_conduct).parameters.values())[1:-1]
    taken = inspect.signature(function).parameters
    options = [first if "store" in taken else first.replace(name="table", annotation=str)]
    options += [each for each in shared if each.name in taken]
    options += options_of(function, own_options(function), Group(f"Options of {tokens[0]}"))
    return parse_and_call(partial(_conduct, function), options, command, tokens, description(function))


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
