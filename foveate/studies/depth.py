"""Training D3-Net, by a command or as a step of a sweep."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foveate import ops
from foveate.api import Names
from foveate.chunks.location import Address, Location
from foveate.chunks.parameters import Count, LearningRate, Seed, checked
from foveate.chunks.source import Source, readable_variables
from foveate.chunks.steps import Step, Value, computed, find_input, stored_scope
from foveate.chunks.store import Store
from foveate.chunks.variables import KNOWN, Array
from foveate.errors import FoveateError, located, require_extra
from foveate.ops.depth.learned import Crop, Loss
from foveate.ops.depth.lens import in_metres
from foveate.ops.filters.levels import as_bytes, as_rgb
from foveate.ops.filters.light import unit_light
from foveate.report.drawing import depth_colours, photo_uri
from foveate.report.findings import Findings, Part
from foveate.studies.training import Training, Validation, divided, training_in

# An epoch takes so many crops of each training item.
_CROPS = 4


@dataclass(frozen=True)
class _Crops:
    """Cut out, mirrored and relit, but never resized or turned: that would change the blur."""

    source: Source
    image: Value
    items: Array
    crop: int
    each: int

    def __len__(self) -> int:
        return len(self.items) * self.each

    def draw(self, index: int, rng: np.random.Generator | None) -> tuple[Hashable, tuple[int, int | None]]:
        item = int(self.items[index % len(self.items)])
        return self._size(item), (item, int(rng.integers(2**62)) if rng else None)

    def _size(self, item: int) -> tuple[int, ...]:
        return tuple(min(self.crop, side) // 32 * 32 for side in self.source.shape(item))

    def whole(self, item: int) -> tuple[Array, Array]:
        (get,) = self.source.getters(np.array([item]))
        return computed(self.image, get), in_metres(get("depth"))

    def load(self, decision: tuple[int, int | None]) -> dict[str, Array]:
        (item, seed), (image, depth) = decision, self.whole(decision[0])
        size, rng = self._size(item), np.random.default_rng(seed or 0)
        room = np.subtract(depth.shape, size)
        top, left = room // 2 if seed is None else rng.integers(room + 1)
        window = np.s_[top : top + size[0], left : left + size[1]]
        colours, depth = as_rgb(unit_light(image)[window]), np.nan_to_num(depth[window])
        if seed is not None:
            way = rng.choice([-1, 1])
            colours, depth = (
                (colours[:, ::way] * rng.uniform(0.7, 1.15) * rng.uniform(0.9, 1.1, 3)).clip(0, 1),
                depth[:, ::way],
            )
        return {"colours": np.array(colours, np.float32), "depth": np.array(depth, np.float32)}


@checked
def train_d3net(
    store: Address,
    out: Address,
    *,
    input: str = "image",
    loss: Loss = "l1",
    epochs: Count = 20,
    batch_size: Count = 8,
    learning_rate: LearningRate = 1e-3,
    crop: Crop = 224,
    validation: Validation = None,
    seed: Seed = 0,
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Findings | None:
    """Train D3-Net to predict a store's depth from its images. Run it again to carry on from its checkpoint.

    Parameters
    ----------
    input
        The images to learn from, such as those that `foveate run defocus` stored.
    epochs
        Each takes four crops of every item.
    batch_size
        Crops in a step, over all processes.
    """
    require_extra("nets")
    opened = Store.open(store)
    with located(opened.location):
        scope = stored_scope(readable_variables(opened))
        image, _ = (
            find_input(KNOWN[kind], name, scope) for kind, name in (("image", input), ("depth", "depth"))
        )
    settings = {
        "loss": loss,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "crop": crop,
        "seed": seed,
    }
    return _train(
        opened,
        image,
        *divided(opened, split, items, validation),
        settings,
        Location.of(out),
        overwrite,
        workers,
        progress,
    )


def learn_d3net(
    step: Step, store: Store, positions: Array, folder: Location, workers: int | None, progress: bool
) -> None:
    """For the operator `train_d3net`. All the items train, and the last epoch is kept."""
    _train(
        store,
        step.inputs["image"],
        positions,
        positions[:0],
        dict(step.parameters),
        folder,
        False,
        workers,
        progress,
    )


def _train(
    store: Store,
    image: Value,
    trained: Array,
    held: Array,
    settings: dict[str, Any],
    folder: Location,
    overwrite: bool,
    workers: int | None,
    progress: bool,
) -> Findings | None:
    from foveate.nets.d3net import Depth
    from foveate.nets.trainer import Plan

    needed = {"depth", *(image.step.sources if image.step else [image.variable.name])}
    with located(store.location):
        source = Source.of(
            store, store.having(np.union1d(store.having(trained, needed), held), needed), needed
        )
        if min(source.heights.min(), source.widths.min()) < 64:
            raise FoveateError("images must be at least 64 pixels a side")
        is_held = np.isin(source.positions, held)
        training, checking = (
            _Crops(source, image, np.flatnonzero(own), settings["crop"], each)
            for own, each in ((~is_held, _CROPS), (is_held, 1))
        )
        depths = np.concatenate(
            [
                training.whole(item)[1].ravel()[::7]
                for item in training.items[:: -(-len(training.items) // 20)]
            ]
        )
        if np.isnan(depths).all():
            raise FoveateError("no depth is known")

    def examples() -> Iterator[Part]:
        pictures = []
        for item in (checking or training).items[:2]:
            colours, truth = training.whole(item)
            found = ops.d3net(colours, model=Path(folder.path), samples=2)["predicted_depth"]
            shown = {
                "image": as_bytes(colours),
                "truth": depth_colours(truth, truth),
                "prediction": depth_colours(found, truth),
            }
            pictures += [(name, photo_uri(each)) for name, each in shown.items()]
        yield Part("Predictions", "On validation items if there are any. Bright is near.", pictures=pictures)

    with training_in(folder, overwrite, "threads", workers) as team:
        run = Training("D3-Net", store, folder, team, source, is_held)
        plan = Plan(
            settings["epochs"], settings["batch_size"], settings["learning_rate"], 0.05, settings["seed"]
        )
        trainer = run.trainer(
            lambda: Depth(settings["loss"], np.nanmedian(depths)),
            plan,
            overwrite,
            loss=settings["loss"],
            crop=settings["crop"],
        )
        return run.fit(trainer, training, checking, progress, examples)
