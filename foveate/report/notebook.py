"""Data sets and results at a glance, in a notebook."""

from dataclasses import dataclass
from itertools import product

import dask
import numpy as np
import xarray as xr

from foveate.errors import FoveateError, unknown
from foveate.report.drawing import overlay_uri
from foveate.report.ranking import bootstrap, common_items
from foveate.report.templating import render_template

_THUMBNAIL_PIXELS = 2**20


@dataclass(frozen=True)
class View:
    """HTML that a notebook shows."""

    html: str
    summary: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.summary


def view(dataset: xr.Dataset, variable: str | None = None, *, count: int = 8) -> View:
    """A data set's first items as pictures, or a sweep's ranking. Only what is shown is computed.

    Parameters
    ----------
    variable
        The map to lay over the images, by default `saliency` if there is one; or the score to rank by.
    count
        How many items or configurations to show.
    """
    if not isinstance(dataset, xr.Dataset) or "item" not in dataset.dims:
        raise FoveateError("view needs a Dataset with the dimension item; isel(item=[i]) keeps it")
    roles = dataset.attrs.get("roles", {})
    if "image" not in dataset and roles.get("image") in dataset:
        dataset = dataset.assign(image=dataset[roles["image"]])
    per_item = [str(name) for name, array in dataset.data_vars.items() if "item" in array.dims]
    if variable and variable not in per_item:
        raise unknown("variable", variable, per_item)
    if "image" in dataset:
        return _pictures(
            dataset, variable or next((name for name in per_item if name == "saliency"), None), count
        )
    return _ranking(dataset[per_item], variable or dataset.attrs.get("rank_by", per_item[0]), count)


def _pictures(dataset: xr.Dataset, variable: str | None, count: int) -> View:
    if variable and dataset[variable].dims != ("item", "y", "x"):
        raise FoveateError(f"{variable!r} is not a map")
    shown = dataset.isel(item=slice(count))
    scores = shown[[name for name, array in shown.data_vars.items() if array.dims == ("item",)]]
    crops, steps = [], []
    for at, (height, width) in enumerate(zip(shown["height"].values, shown["width"].values, strict=True)):
        steps.append(step := int(np.ceil(np.sqrt(int(height) * int(width) / _THUMBNAIL_PIXELS))))
        pixels = shown[["image", *([variable] if variable else [])]]
        crops.append(pixels.isel(item=at, y=slice(0, height, step), x=slice(0, width, step)))
    scores, *crops = dask.compute(scores, *crops)
    pictures = []
    for at, (crop, step) in enumerate(zip(crops, steps, strict=True)):
        own = shown["fixation_item"].values == crop["item_index"].item() if "fixation_item" in shown else None
        x, y = (np.empty(0) if own is None else shown[f"fixation_{axis}"].values[own] / step for axis in "xy")
        picture = overlay_uri(crop["image"].values, crop[variable].values if variable else None, x, y)
        pictures.append(
            (crop["item"].item(), picture, {name: array.values[at] for name, array in scores.items()})
        )
    summary = f"{len(pictures)} of {dataset.sizes['item']:,} items" + (
        f", with {variable}" if variable else ""
    )
    return View(render_template("view.html", summary=summary, pictures=pictures, rows=[]), summary)


def _ranking(results: xr.Dataset, score: str, count: int) -> View:
    values = results[score].transpose("item", ...)
    dims = values.dims[1:]
    labels = [
        ", ".join(point) or score
        for point in product(*([f"{dim}={value}" for value in results[dim].values] for dim in dims))
    ]
    table = values.values.reshape(len(values), -1)
    items, alive = common_items(table)
    lower = score in results.attrs.get("lower_is_better", ())
    mean, low, high = bootstrap(table[np.ix_(items, alive)])
    best = np.argsort(mean if lower else -mean, kind="stable")[:count]
    rows = [(labels[alive[at]], mean[at], low[at], high[at]) for at in best]
    summary = f"{len(rows)} of {len(labels):,} configurations by {score}, over {len(items):,} items"
    return View(render_template("view.html", summary=summary, pictures=[], rows=rows, score=score), summary)
