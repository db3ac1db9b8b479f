"""Stores as xarray Datasets, and operators mapped over them lazily."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from foveate.chunks.fixations import Fixations, on_image
from foveate.chunks.layout import padded_blocks, spatial_chunks
from foveate.chunks.location import Address
from foveate.chunks.operator import AnyOperator, Operator
from foveate.chunks.source import Source, derived_variables, fixation_columns
from foveate.chunks.steps import Schedule, Step, bind, stored_scope
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, Kind, Shape, Variable
from foveate.errors import FoveateError, located

_DIMS: dict[Kind, tuple[str, ...]] = {
    "score": ("item",),
    "map": ("item", "y", "x"),
    "image": ("item", "y", "x", "channel"),
}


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
        elif len(dims) == 1 and dims[0] in rows:
            data = opened.column(name)[rows[dims[0]]]
            data = data.astype(object) if data.dtype.kind == "T" else data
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
    blocks = _blocks(source.heights, source.widths, [0, *borders.tolist(), len(source)])
    layer = f"read_{name}-{uuid4().hex}"
    graph: dict[Any, Any] = {f"source-{layer}": DataNode(f"source-{layer}", source)}
    for number, block in enumerate(blocks):
        graph[layer, number] = Task((layer, number), _read_block, TaskRef(f"source-{layer}"), name, block)
    canvas = tuple(raster.metadata["shape"][1:3])
    tasks = HighLevelGraph.from_collections(layer, graph)
    return _padded_array(tasks, layer, blocks, store.variables[name], source.heights, source.widths, canvas)


def _read_block(source: Source, name: str, block: range) -> dict[str, list[Any]]:
    items = np.asarray(block)
    present = source.digests(name)[items] != 0
    return {
        name: [get(name) if has else None for get, has in zip(source.getters(items), present, strict=True)]
    }


def apply(dataset: xr.Dataset, operator: AnyOperator, /, **settings: Any) -> xr.Dataset:
    """Return the dataset with an operator's outputs added. Nothing is computed until they are needed.

    Parameters
    ----------
    dataset
        From `foveate.open`, or any Dataset of dimensions `(item, y, x[, channel])` with any chunking. Where
        it has `height` and `width`, each item is cropped to them first.
    settings
        The operator's parameters. `input=` or an input's own name picks another variable to read, and
        `output=` renames the result.
    """
    if not isinstance(operator, Operator):
        raise FoveateError(f"{operator!r} is not an operator; decorate it with @foveate.operator")
    if not isinstance(dataset, xr.Dataset) or not {"item", "y", "x"} <= set(dataset.dims):
        raise FoveateError(
            "apply needs a Dataset with the dimensions item, y and x; isel(item=[i]) keeps item"
        )
    variables = _variables(dataset)
    step, outputs = bind(
        operator, settings, stored_scope(variables | derived_variables(dataset.__contains__))
    )
    heights, widths = _sides(dataset, "height", "y"), _sides(dataset, "width", "x")
    inputs = {
        name: _blocked(dataset, variables[name], heights, widths) for name in step.sources & set(variables)
    }
    edges = [np.cumsum((0, *array.chunks[0])).tolist() for array in inputs.values()] or [_item_edges(dataset)]
    blocks = _blocks(heights, widths, sorted(set().union(*edges)))

    source = _delayed_source(dataset, step, heights, widths)
    layer = f"{operator.name}-{uuid4().hex}"
    graph: dict[Any, Any] = {f"step-{layer}": DataNode(f"step-{layer}", step)}
    for number, block in enumerate(blocks):
        reach = _reach(heights, widths, block)
        pieces = List(*(_crop_task(array, block, reach) for array in inputs.values()))
        arguments = TaskRef(f"step-{layer}"), TaskRef(source.key), block, list(inputs), pieces
        graph[layer, number] = Task((layer, number), _apply_block, *arguments)
    tasks = HighLevelGraph.from_collections(layer, graph, [source, *inputs.values()])  # type: ignore[list-item]

    canvas = dataset.sizes["y"], dataset.sizes["x"]
    stale = [f"{name}_{suffix}" for name in outputs for suffix in ("digest", "native")]
    return dataset.drop_vars(stale, errors="ignore").assign(
        {
            name: xr.Variable(
                _DIMS[value.variable.kind],
                _padded_array(tasks, layer, blocks, value.variable, heights, widths, canvas),
                step.provenance,
            )
            for name, value in outputs.items()
        }
    )


def _variables(dataset: xr.Dataset) -> dict[str, Variable]:
    kinds = {frozenset(dims): kind for kind, dims in _DIMS.items()}
    return {
        str(name): Variable(str(name), kind)
        for name, array in dataset.data_vars.items()
        if (kind := kinds.get(frozenset(map(str, array.dims))))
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
    data = dataset[variable.name].transpose(*_DIMS[variable.kind]).data
    if not isinstance(data, da.Array):
        sizes = tuple(map(len, padded_blocks(heights, widths, 0, len(heights)))) or (0,)
        return da.from_array(data, (sizes, *data.shape[1:]), name=False)
    return data.rechunk({3: -1}) if data.ndim == 4 else data


def _blocks(heights: Array, widths: Array, edges: Sequence[int]) -> list[range]:
    return [block for first, stop in pairwise(edges) for block in padded_blocks(heights, widths, first, stop)]


def _reach(heights: Array, widths: Array, block: range) -> Shape:
    return int(heights[block.start : block.stop].max()), int(widths[block.start : block.stop].max())


def _delayed_source(dataset: xr.Dataset, step: Step, heights: Array, widths: Array) -> Any:
    columns = [f"fixation_{name}" for name in fixation_columns(step.sources)]
    if columns:
        for needed in ("fixation_item", "item_index"):
            if needed not in dataset:
                raise FoveateError(f"the dataset lacks {needed!r}, which links fixations to their items")
        columns += ["fixation_item", "item_index", "fixation_x", "fixation_y"]
    columns += [f"{name}_{suffix}" for name in step.sources for suffix in ("digest", "native")]
    arrays = {"height": heights, "width": widths, "item": np.arange(len(heights))}
    arrays |= {name: dataset[name].data for name in (*columns, "height", "width", "item") if name in dataset}
    return dask.delayed(_source, pure=False)(arrays, (dataset.sizes["y"], dataset.sizes["x"]))


def _source(arrays: Mapping[str, Array], canvas: Shape) -> Source:
    heights, widths = arrays["height"], arrays["width"]
    if np.any(heights > canvas[0]) or np.any(widths > canvas[1]):
        raise FoveateError(
            "y or x is shorter than an item's height or width; crop inside an operator instead"
        )
    source = Source(np.arange(len(heights)), heights, widths, columns=arrays)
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


def _crop_task(array: da.Array, block: range, reach: Shape) -> Task:
    """A task for the block's part of an array, which touches no chunk that lies wholly in the padding."""
    starts = np.cumsum((0, *array.chunks[0]))
    chunk = int(np.searchsorted(starts, block.start, "right")) - 1
    rows = slice(block.start - starts[chunk], block.stop - starts[chunk])
    if array.ndim == 1:
        return Task(None, _join, List(List(TaskRef((array.name, chunk)))), rows)
    down, across = (
        range(min(len(sizes), int(np.searchsorted(np.cumsum(sizes), side)) + 1))
        for sizes, side in zip(array.chunks[1:3], reach, strict=True)
    )
    channel = (0,) * (array.ndim - 3)
    grid = (List(*(TaskRef((array.name, chunk, y, x, *channel)) for x in across)) for y in down)
    return Task(None, _join, List(*grid), rows)


def _join(grid: list[list[Array]], rows: slice) -> Array:
    if len(grid) == len(grid[0]) == 1:
        return grid[0][0][rows]
    return np.concatenate([np.concatenate([part[rows] for part in line], axis=2) for line in grid], axis=1)


def _apply_block(
    step: Step, source: Source, block: range, names: list[str], arrays: list[Array]
) -> dict[str, list[Any]]:
    def given(name: str, item: int) -> Any:
        value, (height, width) = arrays[names.index(name)][item - block.start], source.shape(item)
        return value[:height, :width] if value.ndim else value

    schedule = Schedule([step])
    results: dict[str, list[Any]] = {variable.name: [] for variable in step.operator.outputs}
    for item, get in zip(block, source.getters(np.asarray(block), given), strict=True):
        with located(f"item {source.columns['item'][item]}"):
            for name, value in schedule.outputs(get).items():
                results[name].append(value)
    return results


def _padded_array(
    tasks: HighLevelGraph,
    layer: str,
    blocks: Sequence[range],
    variable: Variable,
    heights: Array,
    widths: Array,
    canvas: tuple[int, ...],
) -> da.Array:
    """An array over the tasks `(layer, number)`, each of which gives a block's unpadded items by variable."""
    name = f"{variable.name}-{uuid4().hex}"
    chunks: list[tuple[int, ...]] = [tuple(map(len, blocks)) or (0,)]
    if variable.is_raster:
        chunks += [spatial_chunks(heights, canvas[0]), spatial_chunks(widths, canvas[1])]
        chunks += [(3,)] if variable.kind == "image" else []
    dtype = variable.dtype if variable.is_raster else "float64"
    if not blocks:
        return da.zeros([sum(sizes) for sizes in chunks], dtype=dtype)
    starts = [np.cumsum((0, *sizes)).tolist() for sizes in chunks]
    graph: dict[Any, Any] = {}
    for index in product(*(range(len(sizes)) for sizes in chunks)):
        key = (name, *index)
        shape = tuple(sizes[at] for sizes, at in zip(chunks, index, strict=True))
        corner = [offsets[at] for offsets, at in zip(starts[1:3], index[1:3], strict=True)]
        if any(np.greater_equal(corner, _reach(heights, widths, blocks[index[0]])[: len(corner)])):
            graph[key] = Task(
                key, np.broadcast_to, np.zeros((), dtype), shape
            )  # all padding: takes no memory
        else:
            cut: Callable[..., Array] = partial(
                _cut, name=variable.name, corner=corner, shape=shape, dtype=dtype
            )
            graph[key] = Task(key, cut, TaskRef((layer, index[0])))
    whole = HighLevelGraph({**tasks.layers, name: graph}, {**tasks.dependencies, name: {layer}})
    return da.Array(whole, name, tuple(chunks), meta=np.empty((0,) * len(chunks), dtype))


def _cut(
    results: Mapping[str, list[Any]], name: str, corner: list[int], shape: tuple[int, ...], dtype: str
) -> Array:
    if len(shape) == 1:
        return np.array(results[name], dtype)
    chunk = np.zeros(shape, dtype)
    for target, pixels in zip(chunk, results[name], strict=True):
        if pixels is not None:
            part = pixels[corner[0] : corner[0] + shape[1], corner[1] : corner[1] + shape[2]]
            target[: part.shape[0], : part.shape[1]] = part[..., None] if part.ndim < target.ndim else part
    return chunk
