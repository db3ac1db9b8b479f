"""Commands that fill, describe and empty stores."""

from collections import Counter, defaultdict
from inspect import getdoc, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import foveate
from foveate.cli.common import ClusterOption, Items, Overwrite, Split, StoreArgument, Workers, print_table
from foveate.cli.derived import Token, arguments_of, option, parse_and_call, plain_type
from foveate.console import out
from foveate.errors import FoveateError, some

_MAPS = Parameter(group=Group("For maps", sort_key=1))
_FIXATIONS = Parameter(group=Group("For fixations", sort_key=2))
_VIEWING = Parameter(group=Group("Viewing geometry", sort_key=3))
_TABLES = Parameter(group=Group("For tables", sort_key=4))
Append = Annotated[bool, Parameter(help="Keep what the store has. Changed items need --overwrite as well.")]
Column = Annotated[str | None, _TABLES]


def import_(*tokens: Token) -> int:
    """Make a store from a folder of images, a video, or a known layout."""
    from foveate.chunks.describing import parameter_help
    from foveate.chunks.parameters import own_options
    from foveate.datasets.importing import FORMATS

    group, options = Group("For some formats"), arguments_of(_import)
    kinds = {name: own_options(lister) for name, lister in FORMATS.items()}
    for name, kind in {name: kind for own in kinds.values() for name, kind in own.items()}.items():
        takers = defaultdict(list)
        for format in (format for format in FORMATS if name in kinds[format]):
            takers[parameter_help(FORMATS[format], name)].append(format)
        text = " ".join(f"{', '.join(formats)}: {meaning}" for meaning, formats in takers.items())
        options.append(option(name, plain_type(kind) | None, None, help=text, group=group))
    listed = (f"{name}: {(getdoc(lister) or '').splitlines()[0]}" for name, lister in FORMATS.items())
    text = "\n\n".join([f"{import_.__doc__} The formats:", *listed])
    return parse_and_call(_import, options, "import", tokens, text)


def _import(
    source: Annotated[Path, Parameter(help="The folder or file to read.")],
    store: StoreArgument,
    /,
    *,
    format: Annotated[str, Parameter(help="One of those above.")] = "folder",
    append: Append = False,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
    **options: Any,
) -> int:
    with foveate.connect(cluster, workers) as runner:
        foveate.import_dataset(
            source, store, format=format, append=append, overwrite=overwrite, runner=runner, **options
        )
    info(store)
    return 0


def add(
    store: StoreArgument,
    variable: str,
    path: Path,
    /,
    *,
    append: Append = False,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
    log_density: Annotated[bool, _MAPS] = False,
    scale: Annotated[float | None, _MAPS] = None,
    offset: Annotated[float | None, _MAPS] = None,
    item: Annotated[str | None, _FIXATIONS] = None,
    observer: Annotated[str | None, _FIXATIONS] = None,
    condition: Annotated[str | None, _FIXATIONS] = None,
    skip_unknown: Annotated[bool, _FIXATIONS] = False,
    one_based: Annotated[bool, _FIXATIONS] = False,
    units: Annotated[Literal["pixels", "fraction"] | None, _FIXATIONS] = None,
    eye: Annotated[Literal["left", "right"] | None, _FIXATIONS] = None,
    onset: Annotated[str | None, _FIXATIONS] = None,
    screen: Annotated[str | None, _VIEWING] = None,
    placement: Annotated[str | None, _VIEWING, Parameter(allow_leading_hyphen=True)] = None,
    screen_width_cm: Annotated[float | None, _VIEWING] = None,
    distance_cm: Annotated[float | None, _VIEWING] = None,
    pixels_per_degree: Annotated[float | None, _VIEWING] = None,
    decimal: Annotated[Literal["point", "comma"] | None, _TABLES] = None,
    item_column: Column = None,
    x_column: Column = None,
    y_column: Column = None,
    observer_column: Column = None,
    condition_column: Column = None,
    rank_column: Column = None,
    duration_column: Column = None,
    split_column: Column = None,
) -> None:
    """Add maps, fixations or splits to a store.

    Parameters
    ----------
    variable
        fixations, split, or the name for the maps, such as saliency or depth.
    path
        A table, an eye tracker's file or a folder of those; or a folder with an image or .npy file per item.
    log_density
        The maps hold natural logarithms of a density.
    scale
        Metres of depth, or pixels of disparity, for each step of the files' values.
    offset
        Added after the scale.
    item
        The item that all fixations are on, if the file names none.
    observer
        Who made the fixations, if the file does not say.
    condition
        Their viewing condition, such as 3D.
    skip_unknown
        Leave out fixations on stimuli that the store lacks, such as instructions.
    one_based
        The first pixel's centre is at 1, as in MATLAB.
    units
        pixels of the image, or fraction if x and y run from 0 to 1.
    eye
        For EyeLink files. By default the right one, if it was recorded.
    onset
        For EyeLink files: leave out fixations that end before the message that starts so.
    screen
        WIDTHxHEIGHT in pixels, if x and y are on the screen.
    placement
        How images were shown: center (at their own size), fit, stretch, or LEFT,TOP,WIDTH,HEIGHT.
    screen_width_cm
        With the distance, it gives pixels per degree.
    distance_cm
        From the eyes to the screen.
    pixels_per_degree
        Of the screen, in place of those two.
    decimal
        The decimal mark, if the numbers leave it open.
    item_column
        The heading of the images' names, if it is not a usual one; likewise the options below.
    """
    shared = ("store", "variable", "path", "overwrite", "cluster", "workers")
    options = {name: value for name, value in locals().items() if name not in (*shared, "shared")}
    adder = getattr(foveate, {"fixations": "add_fixations", "split": "add_splits"}.get(variable, "add_maps"))
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    for name in given.keys() - signature(adder).parameters.keys():
        raise FoveateError(f"--{name.replace('_', '-')} does not apply to {variable}")
    if variable == "fixations":
        kept, dropped = adder(store, path, overwrite=overwrite, **given)
        out.print(f"Added {kept:,} fixations; dropped {dropped:,} that were off their images.")
    elif variable == "split":
        out.print(f"Added splits for {adder(store, path, overwrite=overwrite, **given):,} items.")
    else:
        with foveate.connect(cluster, workers) as runner:
            count = adder(store, variable, path, overwrite=overwrite, runner=runner, **given)
        out.print(f"Added {variable} for {count:,} items.")


def info(store: StoreArgument, /) -> None:
    """Describe a store."""
    from foveate.chunks.store import Store

    opened = Store.open(store)
    sizes = set(zip(opened.widths.tolist(), opened.heights.tolist(), strict=True))
    smallest, largest = (
        "{}x{}".format(*pick(sizes, key=lambda size: size[0] * size[1])) for pick in (min, max)
    )
    extent = smallest if len(sizes) == 1 else f"{len(sizes)} sizes from {smallest} to {largest}"
    out.print(f"{store}: {len(opened):,} items, {extent}")
    if credit := opened.group.attributes.get("credit"):
        out.print(credit)
    if "split" in opened:
        counts = Counter(opened.column("split").tolist())
        out.print("Splits: " + ", ".join(f"{name or '(none)'} {count:,}" for name, count in counts.items()))
    if "clip" in opened:
        counts = Counter(filter(None, opened.column("clip").tolist()))
        out.print("Clips: " + some([f"{name} {count:,}" for name, count in counts.items()], 12))
    if fixations := opened.group.arrays.get("fixation_item"):
        viewed, dropped = (
            len(set(opened.column("fixation_item").tolist())),
            fixations["attributes"]["dropped"],
        )
        out.print(
            f"Fixations: {fixations['shape'][0]:,} on {viewed:,} items; {dropped:,} dropped as off the image"
        )
    if "fixation_condition" in opened:
        counts = Counter(opened.column("fixation_condition").tolist())
        out.print(
            "Conditions: " + some([f"{name or '(none)'} {count:,}" for name, count in counts.items()], 12)
        )
    if "pixels_per_degree" in opened:
        known = sorted(f for f in opened.column("pixels_per_degree").tolist() if f > 0)
        out.print(
            "Pixels per degree: " + " to ".join(dict.fromkeys(f"{f:.3g}" for f in known[:1] + known[-1:]))
        )
    if roles := [
        f"{role} is {name}" for role, name in opened.roles.items() if name.isalnum() or role == "target"
    ]:
        out.print(f"By default {', '.join(roles)}")
    rows = []
    for name, variable in opened.variables.items():
        made = opened.group.arrays[name]["attributes"]
        settings = ", ".join(f"{key}={value}" for key, value in made.get("parameters", {}).items())
        origin = f"{made['operator']}({settings})" if "operator" in made else "files"
        form = {"image": "RGB", "map": "grey", "field": "vectors"}.get(variable.kind, variable.kind)
        rows.append((name, f"{variable.dtype} {form}", int(opened.has(name).sum()), origin))
    print_table(("variable", "type", "items", "from"), rows)


def export(
    store: StoreArgument,
    variable: str,
    folder: str,
    /,
    *,
    format: Literal["png", "npy", "flo", "bin", "faces"] | None = None,
    split: Split = None,
    items: Items = None,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
) -> None:
    """Write a variable as a file per item, or the fixations as a CSV table.

    Parameters
    ----------
    variable
        An image, map or score of the store, or fixations.
    folder
        Where to write.
    format
        By default 8- and 16-bit values go to PNG and others to .npy. png stretches the others over 16 bits.
        Flow goes to flo, or to png as in KITTI. bin is bare float32; faces is a PNG for each face of a cube.
    """
    with foveate.connect(cluster, workers) as runner:
        count = foveate.export(
            store,
            variable,
            folder,
            format=format,
            split=split,
            items=items,
            overwrite=overwrite,
            runner=runner,
        )
    out.print(f"Wrote {count:,} files to {folder}.")
