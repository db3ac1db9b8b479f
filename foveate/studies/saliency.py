"""Training the read-out of `deep_saliency`: features are extracted on the cluster, then streamed."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Interval

from foveate import ops
from foveate.api import Names
from foveate.chunks.digests import checksum
from foveate.chunks.group import Group
from foveate.chunks.location import Address, Location
from foveate.chunks.parameters import Count, LearningRate, Seed, checked
from foveate.chunks.source import Source
from foveate.chunks.store import Store
from foveate.chunks.variables import Array, Shape, Variable
from foveate.chunks.writing import Output, creating
from foveate.cluster import Cluster, connect
from foveate.errors import located, require_extra
from foveate.ops.filters.light import unit_light
from foveate.ops.saliency.deep import Patches
from foveate.report.drawing import overlay_uri
from foveate.report.findings import Findings, Part
from foveate.studies.selection import fixated, reduction
from foveate.studies.training import Training, Validation, divided, training_in

FEATURES = "features.zarr"

# Crops take these proportions and shares of the patches, so that the read-out meets other framings and
# scales.
_ASPECTS, _BUDGETS = (3 / 4, 1, 16 / 9), (0.6, 1)
# A fixation is spread over the read-out's cells by a Gaussian of this many cells.
_SPREAD = 0.4


class _View(NamedTuple):
    """A crop of an item, perhaps mirrored, as a grid of patches."""

    item: int
    rows: range
    columns: range
    mirrored: bool
    grid: Shape


def _views(item: int, shape: Shape, count: int, patches: int) -> Iterator[_View]:
    """The whole item, its mirror image, and then crops."""
    from foveate.nets.saliency import patch_grid

    rng = np.random.default_rng(item)
    for number in range(count):
        size, grid = shape, patch_grid(shape, patches)
        if number >= 2:
            aspect = rng.choice(_ASPECTS)
            size = (
                max(1, min(shape[0], round(shape[1] / aspect))),
                max(1, min(shape[1], round(shape[0] * aspect))),
            )
            grid = patch_grid((36, round(36 * aspect)), round(patches * rng.choice(_BUDGETS)))
        top, left = rng.integers(np.subtract(shape, size) + 1).tolist()
        yield _View(item, range(top, top + size[0]), range(left, left + size[1]), number % 2 == 1, grid)


@dataclass(frozen=True)
class _Extraction:
    images: Source
    views: list[_View]

    def __call__(self, positions: Array) -> Iterator[dict[str, Array]]:
        from foveate.nets.saliency import backbone

        for item, views in groupby((self.views[at] for at in positions), key=lambda view: view.item):
            (get,) = self.images.getters(np.array([item]))
            light = unit_light(get("image"))
            for view in views:
                crop = light[view.rows.start : view.rows.stop, view.columns.start : view.columns.stop]
                features = backbone().features(crop[:, ::-1] if view.mirrored else crop, view.grid)
                yield {"features": features.flatten(0, 1).cpu().numpy()}


@dataclass(frozen=True)
class _Samples:
    """An item is a sample, and each epoch takes one of its views. `features` has an item for each view."""

    images: Source
    features: Source
    views: list[_View]
    own: list[range]

    def __len__(self) -> int:
        return len(self.own)

    def draw(self, index: int, rng: np.random.Generator | None) -> tuple[Hashable, int]:
        own = self.own[index]
        # Two times in three, one of the two whole views.
        number = rng.integers(len(own) if rng.random() < 2 / 3 else min(2, len(own))) if rng else 0
        return self.views[own[number]].grid, own[number]

    def load(self, decision: int) -> dict[str, Array]:
        from foveate.nets.saliency import CELLS

        view, fixations = self.views[decision], self.images.fixations
        assert fixations
        (get,) = self.features.getters(np.array([decision]))
        profiles, ends = [], []
        for axis, span, side, patches in zip(
            "yx", (view.rows, view.columns), self.images.shape(view.item), view.grid, strict=True
        ):
            place = (fixations.get(axis, view.item) - span.start) / len(span)
            cells = np.arange(patches * CELLS) + 0.5
            inside = (place >= 0) & (place < 1)
            profile = np.exp(-0.5 * ((place.clip(0, 1)[:, None] * len(cells) - cells) / _SPREAD) ** 2)
            profiles.append(profile / profile.sum(axis=1, keepdims=True) * inside[:, None])
            ends.append([2 * span.start / side - 1, 2 * span.stop / side - 1])
        if view.mirrored:
            profiles[1], ends[1] = profiles[1][:, ::-1], ends[1][::-1]
        counts = profiles[0].T @ profiles[1]
        return {
            "features": get("features").reshape(*view.grid, -1),
            "fixated": (counts / (counts.sum() or 1)).astype(np.float32),
            "extent": np.array(ends, np.float32),
        }


@checked
def train_saliency(
    store: Address,
    out: Address,
    *,
    epochs: Count = 20,
    batch_size: Count = 8,
    learning_rate: LearningRate = 3e-3,
    validation: Validation = None,
    views: Annotated[int, Interval(ge=1, le=32)] = 4,
    patches: Patches = 768,
    seed: Seed = 0,
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    cluster: Cluster = "threads",
    workers: int | None = None,
    progress: bool = False,
) -> Findings | None:
    """Train a read-out for deep_saliency on a store's images and fixations.

    By default it trains on the split train, or else on all items outside the split test. Run it again to
    carry on from its checkpoint.

    Parameters
    ----------
    epochs
        Passes over the items.
    batch_size
        Items in a step, over all processes.
    views
        Of each image: itself, its mirror image, and then crops. Each takes about 1.4 MB on disk.
    patches
        Images are resized to about this many patches of 14 pixels.
    """
    require_extra("nets")
    from foveate.nets.saliency import BACKBONE, CHANNELS, Likelihood
    from foveate.nets.trainer import Plan

    opened, folder = Store.open(store), Location.of(out)
    trained, held = divided(opened, split, items, validation)
    with located(opened.location):
        images = reduction(opened, np.union1d(fixated(opened, trained), held), ("image", "x", "y")).source
    assert images.fixations
    is_held, seen = np.isin(images.positions, held), images.fixations.counts > 0
    counts = np.where(is_held, 1, views) * seen
    own = [
        range(stop - count, stop)
        for stop, count in zip(np.cumsum(counts).tolist(), counts.tolist(), strict=True)
    ]
    listed = [
        view for item, count in enumerate(counts) for view in _views(item, images.shape(item), count, patches)
    ]
    extracted = f"{BACKBONE} {patches} {checksum([images.digests('image'), counts])}"

    with training_in(folder, overwrite, cluster, workers) as team:
        run = Training("Saliency read-out", opened, folder, team, images, is_held)
        plan = Plan(epochs, batch_size, learning_rate, 0.2, seed)
        trainer = run.trainer(lambda: Likelihood(patches), plan, overwrite, patches=patches, views=views)
        earlier = Group.find(folder / FEATURES, "store")
        if team.leads and not (earlier and earlier.attributes.get("extracted") == extracted):
            replace = bool(earlier and "extracted" in earlier.attributes)
            with (
                creating(folder / FEATURES, replace, extracted=extracted) as writer,
                connect(cluster, workers, progress=progress) as runner,
            ):
                tokens = np.array([view.grid[0] * view.grid[1] for view in listed])
                writer.add_items(list(map(str, range(len(listed)))), tokens, np.full(len(listed), CHANNELS))
                output, everything = Output(Variable("features", dtype="int8")), np.arange(len(listed))
                writer.write_variables([output], everything, _Extraction(images, listed), runner, "features")
        team.wait()
        features = Source.of(Store.open(folder / FEATURES), np.arange(len(listed)), ["features"])
        training, checking = (
            _Samples(images, features, listed, [own[item] for item in np.flatnonzero(which & seen)])
            for which in (~is_held, is_held)
        )
        return run.fit(
            trainer, training, checking, progress, lambda: _examples(opened, checking or training, folder)
        )


def _examples(store: Store, samples: _Samples, folder: Location) -> Iterator[Part]:
    items = np.array([samples.views[own[0]].item for own in samples.own[:8]])
    pictures = []
    for item, get in zip(items, samples.images.getters(items), strict=True):
        predicted = np.sqrt(ops.deep_saliency(image := get("image"), model=Path(folder.path)))
        pictures.append(
            (store.names[samples.images.positions[item]], overlay_uri(image, predicted, get("x"), get("y")))
        )
    note = "The square root of the density, on validation items if there are any. Dots are fixations."
    yield Part("Predictions", note, pictures=pictures)
