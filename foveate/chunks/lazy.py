"""Stores as xarray Datasets, and operators mapped over them lazily."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from foveate.chunks.arrays import Blocking, Piece, Slicer
from foveate.chunks.clips import NEXT, are_consecutive, following
from foveate.chunks.fixations import Fixations, on_image
from foveate.chunks.layout import padded_blocks
from foveate.chunks.location import Address
from foveate.chunks.operator import AnyOperator, Operator
from foveate.chunks.regions import Region
from foveate.chunks.source import Source, derived_variables, fixation_columns, next_frames, with_roles
from foveate.chunks.stacks import stacks_in
from foveate.chunks.steps import Schedule, Step, bind, stored_scope
from foveate.chunks.store import Store
from foveate.chunks.variables import DIMS, FACTS, Array, Shape, Variable, computable
from foveate.errors import FoveateError, located


def open(
    store: Address, *, split: str | Sequence[str] | None = None, items: str | Sequence[str] | None = None
) -> xr.Dataset:
    """Open a store, or a selection of its items. Pixels stay on disk until they are needed.

    Parameters
    ----------
    store
        A path or an fsspec URL.
    split, items
        Keep only these splits, and these names, wildcards or numbered ranges such as `"1501-1700"`.
    """
    opened = Store.open(store)
    positions = opened.select(split, items)
    rows = {"item": positions}
    if "fixation_item" in opened:
        rows["fixation"] = np.flatnonzero(np.isin(opened.column("fixation_item"), positions))
    arrays = {}
    for name, metadata in opened.group.arrays.items():
        dims = metadata["dimension_names"]
        if name in opened.variables and opened.variables[name].is_raster:
            data: Any = _stored_array(opened, positions, name)
        elif (len(dims) == 1 or name in opened.variables) and dims[0] in rows:
            data = opened.column(name)[rows[dims[0]]]
        else:
            continue
        arrays[name] = xr.Variable(dims, data, metadata["attributes"])
    attributes = dict(opened.group.attributes)
    coordinates = attributes.pop("coordinates").split()
    return xr.Dataset(arrays, attrs=attributes).set_coords(coordinates)


def _stored_array(store: Store, positions: Array, name: str) -> da.Array:
    source = Source.of(store, positions, [name])
    raster = store.raster(name)
    # Cutting at the shards' borders makes each task read one file.
    borders = np.flatnonzero(np.diff(positions // raster.chunks_in_a_shard[0])) + 1
    layer, canvas = f"read_{name}-{uuid4().hex}", tuple(raster.metadata["shape"][1:3])
    blocking = Blocking(
        layer, source.heights, source.widths, canvas, [0, *borders.tolist(), len(source)], True
    )
    graph: dict[Any, Any] = {f"source-{layer}": DataNode(f"source-{layer}", source)}
    for piece in blocking.pieces():
        graph[piece.key] = Task(piece.key, partial(_read_piece, piece, name), TaskRef(f"source-{layer}"))
    return blocking.array(HighLevelGraph.from_collections(layer, graph), store.variables[name])


def _read_piece(piece: Piece, name: str, source: Source) -> dict[str, list[Any]]:
    items = np.asarray(piece.items)
    pairs = zip(source.getters(items, region=piece.region), source.digests(name)[items], strict=True)
    return {name: [get(name) if present else None for get, present in pairs]}


def apply(dataset: xr.Dataset, operator: AnyOperator, /, **settings: Any) -> xr.Dataset:
    """Return the dataset with an operator's outputs added. Nothing is computed until they are needed.

    Parameters
    ----------
    dataset
        From `foveate.open`, or any Dataset of dimensions `(item, y, x[, channel])` with any chunking. Where
        it has `height` and `width`, each item is cropped to them first.
    settings
        The operator's parameters. `input=` or an input's own name picks another variable to read, or an
        operator to run on the way, and `output=` renames the result.
    """
    if not isinstance(operator, Operator):
        raise FoveateError(f"{operator!r} is not an operator; decorate it with @foveate.operator")
    if not isinstance(dataset, xr.Dataset) or not {"item", "y", "x"} <= set(dataset.dims):
        raise FoveateError(
            "apply needs a Dataset with the dimensions item, y and x; isel(item=[i]) keeps item"
        )
    variables = _variables(dataset)
    paired = next_frames(variables, "clip" in dataset)
    variables |= paired
    readable = with_roles(variables, dataset.attrs.get("roles", {})) | derived_variables(dataset.__contains__)
    step, outputs = bind(operator, settings, stored_scope(readable))
    operator.require_storable()
    stacks = {name: layers for name, layers in stacks_in(variables).items() if name in step.sources}
    sources = step.sources.union(*stacks.values())
    cameras = {name for name in sources & set(variables) if variables[name].kind == "camera"}
    given, dataset = dataset, _with_next_frames(dataset) if sources & paired.keys() else dataset
    heights, widths = _sides(dataset, "height", "y"), _sides(dataset, "width", "x")
    inputs = {
        name: _blocked(dataset, variables[name], heights, widths)
        for name in sources & set(variables) - cameras
    }
    edges = [np.cumsum((0, *array.chunks[0])).tolist() for array in inputs.values()] or [_item_edges(dataset)]
    layer, canvas = f"{operator.name}-{uuid4().hex}", (dataset.sizes["y"], dataset.sizes["x"])
    blocking = Blocking(layer, heights, widths, canvas, sorted(set().union(*edges)), step.halo is not None)

    source, slicers = (
        _delayed_source(dataset, sources, cameras, stacks, heights, widths),
        list(map(Slicer, inputs.values())),
    )
    graph: dict[Any, Any] = {f"step-{layer}": DataNode(f"step-{layer}", step)}
    for piece in blocking.pieces():
        reach = blocking.reach(piece.items)
        needed = piece.region.grown(step.halo or 0, reach.shape) if piece.region else reach
        arrays = List(*(slicer.task(piece.items, needed) for slicer in slicers))
        work = partial(_apply_piece, piece, list(inputs))
        graph[piece.key] = Task(piece.key, work, TaskRef(f"step-{layer}"), TaskRef(source.key), arrays)
    tasks = HighLevelGraph.from_collections(layer, graph, [source, *inputs.values()])  # type: ignore[list-item]

    if operator.geometry:
        given, size = _moved_frame(given, step), operator.geometry.size
        # As in a store of its own, the result takes its input's name.
        outputs = outputs if settings.get("output") else dict.fromkeys(step.sources, step.outputs[0])
        heights, widths = operator.geometry.sizes(heights, widths, step.parameters)
        blocking = blocking.resized(heights, widths, size(**step.parameters) if size else canvas)
    stale = [f"{name}_{suffix}" for name in outputs for suffix in ("digest", "native")]
    return given.drop_vars(stale, errors="ignore").assign(
        {
            name: xr.Variable(
                DIMS[value.variable.kind],
                blocking.array(tasks, value.variable),
                step.provenance,
            )
            for name, value in outputs.items()
        }
    )


def _moved_frame(dataset: xr.Dataset, step: Step) -> xr.Dataset:
    """What still holds once pixels have moved. Fixations move too, unless reading them would compute."""
    geometry, fixations = (
        step.operator.geometry,
        [name for name, each in dataset.variables.items() if "fixation" in each.dims],
    )
    assert geometry
    pictures = [str(name) for name, each in dataset.variables.items() if {"y", "x"} & set(each.dims)]
    stale = [name + suffix for name in pictures for suffix in ("", "_digest", "_native")]
    moved = dataset.drop_vars([*stale, *FACTS], errors="ignore")
    heights, widths = _sides(dataset, "height", "y"), _sides(dataset, "width", "x")
    if geometry.size:
        sides = geometry.sizes(heights, widths, step.parameters)
        moved = moved.assign_coords(height=("item", sides[0]), width=("item", sides[1]))
    if not fixations or any(dataset[name].chunks for name in (*fixations, "item_index", "height")):
        return moved.drop_vars(fixations)
    item = dataset["item_index"].to_index().get_indexer(dataset["fixation_item"].to_index())
    x, y = (dataset[f"fixation_{axis}"].to_numpy() for axis in "xy")
    x, y, shown = geometry.fixations(np.column_stack([heights, widths])[item], x, y, step.parameters)
    return moved.assign(fixation_x=("fixation", x), fixation_y=("fixation", y)).isel(
        fixation=shown & (item >= 0)
    )


def _with_next_frames(dataset: xr.Dataset) -> xr.Dataset:
    """If the clips' names are lazy too, reading them would compute, so frames must lie side by side."""
    count, clips = dataset.sizes["item"], dataset["clip"].data
    numbers = dataset["frame_number"].data if "frame_number" in dataset else np.arange(count)
    lazy = isinstance(clips, da.Array) or isinstance(numbers, da.Array)
    later = np.full(count, -1) if lazy else following(clips, numbers)
    later = np.where(later < 0, np.minimum(np.arange(count) + 1, count - 1), later)
    present = dask.delayed(are_consecutive)(clips, numbers, later)
    added = {f"{NEXT}_digest": xr.Variable("item", da.from_delayed(present, (count,), bool))}
    for suffix in (suffix for suffix in ("", "_native") if f"image{suffix}" in dataset):
        added[NEXT + suffix] = dataset[f"image{suffix}"].variable.isel(item=later)
    return dataset.assign(added)


def _variables(dataset: xr.Dataset) -> dict[str, Variable]:
    kinds = {frozenset(dims): kind for kind, dims in DIMS.items()}
    return {
        str(name): Variable(str(name), kind, dtype=computable(array.dtype).name)
        for name, array in dataset.data_vars.items()
        if name not in FACTS and (kind := kinds.get(frozenset(map(str, array.dims))))
    }


def _sides(dataset: xr.Dataset, name: str, dim: str) -> Array:
    # Reading lazy sizes now would compute. The tasks crop to the true sizes either way.
    if name not in dataset or dataset[name].chunks:
        return np.full(dataset.sizes["item"], dataset.sizes[dim])
    return dataset[name].to_numpy()


def _item_edges(dataset: xr.Dataset) -> list[int]:
    arrays = (array.variable for array in dataset.data_vars.values() if "y" in array.dims)
    chunked = (array.chunksizes["item"] for array in arrays if "item" in array.chunksizes)
    return np.cumsum((0, *next(chunked, [dataset.sizes["item"]]))).tolist()


def _blocked(dataset: xr.Dataset, variable: Variable, heights: Array, widths: Array) -> da.Array:
    data = dataset[variable.name].transpose(*DIMS[variable.kind]).data
    if not isinstance(data, da.Array):
        sizes = tuple(map(len, padded_blocks(heights, widths, 0, len(heights)))) or (0,)
        return da.from_array(data, (sizes, *data.shape[1:]), name=False)
    return data.rechunk({3: -1}) if data.ndim == 4 else data


def _delayed_source(
    dataset: xr.Dataset,
    sources: frozenset[str],
    cameras: set[str],
    stacks: Mapping[str, list[str]],
    heights: Array,
    widths: Array,
) -> Any:
    columns = [f"fixation_{name}" for name in fixation_columns(sources)]
    if columns:
        for needed in ("fixation_item", "item_index"):
            if needed not in dataset:
                raise FoveateError(f"the dataset lacks {needed!r}, which links fixations to their items")
        columns += ["fixation_item", "item_index", "fixation_x", "fixation_y"]
    columns += [f"{name}_{suffix}" for name in sources for suffix in ("digest", "native")]
    columns += sources.intersection(FACTS) | cameras
    arrays = {"height": heights, "width": widths, "item": np.arange(len(heights))}
    arrays |= {name: dataset[name].data for name in (*columns, "height", "width", "item") if name in dataset}
    return dask.delayed(_source, pure=False)(arrays, stacks, (dataset.sizes["y"], dataset.sizes["x"]))


def _source(arrays: Mapping[str, Array], stacks: Mapping[str, list[str]], canvas: Shape) -> Source:
    heights, widths = arrays["height"], arrays["width"]
    if np.any(heights > canvas[0]) or np.any(widths > canvas[1]):
        raise FoveateError(
            "y or x is shorter than an item's height or width; crop inside an operator instead"
        )
    source = Source(np.arange(len(heights)), heights, widths, columns=arrays, stacks=stacks)
    if "fixation_item" not in arrays:
        return source
    rows = {
        name.removeprefix("fixation_"): column
        for name, column in arrays.items()
        if name.startswith("fixation_")
    }
    owner = rows.pop("item")
    # Users may have moved the fixations since they were stored.
    size = np.zeros((2, max(owner.max(initial=0), arrays["item_index"].max(initial=0)) + 1), np.int64)
    size[:, arrays["item_index"]] = heights, widths
    kept = on_image(rows["x"], rows["y"], *size[:, owner])
    rows = {name: column[kept] for name, column in rows.items()}
    return replace(source, fixations=Fixations.of_items(arrays["item_index"], owner[kept], rows))


def _apply_piece(
    piece: Piece, names: list[str], step: Step, source: Source, arrays: list[Array]
) -> dict[str, list[Any]]:
    def given(name: str, item: int) -> Any:
        held = piece.region.grown(step.halo or 0, source.shape(item)) if piece.region else None
        value = arrays[names.index(name)][item - piece.items.start]
        height, width = held.shape if held else source.shape(item)
        return value[:height, :width] if value.ndim else value

    schedule = Schedule([step])
    results: dict[str, list[Any]] = {variable.name: [] for variable in step.operator.outputs}
    for item, get in zip(piece.items, source.getters(np.asarray(piece.items), given), strict=True):
        with located(f"item {source.columns['item'][item]}"):
            if NEXT in step.sources and not source.has(NEXT, item):
                outputs: dict[str, Any] = dict.fromkeys(results)
            elif not piece.region:
                outputs = schedule.outputs(get)
            elif (region := piece.region.overlap(Region.whole(source.shape(item)))).is_empty:
                outputs = dict.fromkeys(results)
            else:
                outputs = step.on_region(source, item, region, given)
        for name, values in results.items():
            values.append(outputs[name])
    return results
