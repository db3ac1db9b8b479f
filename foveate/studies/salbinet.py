"""Training SalBiNet360: on flat images, and then on the faces of rotated cubes."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foveate import ops
from foveate.api import Names
from foveate.chunks.location import Address, Location
from foveate.chunks.parameters import Count, LearningRate, Seed, checked
from foveate.chunks.source import Getter, Source
from foveate.chunks.store import Store
from foveate.chunks.variables import Array
from foveate.errors import FoveateError, located, require_extra
from foveate.ops.gaze.density import one_degree
from foveate.ops.saliency.salbinet import network_colours, network_shape
from foveate.report.drawing import overlay_uri
from foveate.report.findings import Findings, Part
from foveate.studies.selection import fixated, reduction
from foveate.studies.training import Training, Validation, divided, file_digest, training_in

_FACE = 224
# The cube is turned by 45 degrees each way, so a panorama gives 24 faces.
_TURNS = ((0, 0), (45, 0), (0, 45), (45, 45))


@dataclass(frozen=True)
class _Images:
    """Mirrored half of the time."""

    source: Source
    items: Array

    def __len__(self) -> int:
        return len(self.items)

    def draw(self, index: int, rng: np.random.Generator | None) -> tuple[Hashable, tuple[int, bool]]:
        return network_shape(self.source.shape(self.items[index])), (index, bool(rng and rng.random() < 0.5))

    def load(self, decision: tuple[int, bool]) -> dict[str, Array]:
        colours, density, x, y = self.view(decision[0])
        counts = ops.fixation_counts(density.shape, x, y)
        planes = {"colours": colours, "density": density, "fixated": counts / max(len(x), 1)}
        return {
            name: np.array(each[:, :: -1 if decision[1] else 1], np.float32) for name, each in planes.items()
        }

    def view(self, index: int) -> tuple[Array, Array, Array, Array]:
        """Colours, the density with white at 1, and fixations."""
        get = self._getter(index)
        colours, (height, width) = network_colours(get("image")), get("shape")
        x, y = get("x") * (zoom := colours.shape[1] / width), get("y") * (len(colours) / height)
        degree = one_degree(get("pixels_per_degree") if "pixels_per_degree" in self.source.columns else None)
        density = ops.fixation_density(colours.shape[:2], x, y, sigma=degree * zoom)
        return colours, density / density.max(), x, y

    def _getter(self, at: int) -> Getter:
        return next(self.source.getters(self.items[[at]]))


class _Faces(_Images):
    def __len__(self) -> int:
        return 6 * len(_TURNS) * len(self.items)

    def draw(self, index: int, rng: np.random.Generator | None) -> tuple[Hashable, tuple[int, bool]]:
        return _FACE, (index, bool(rng and rng.random() < 0.5))

    def view(self, index: int) -> tuple[Array, Array, Array, Array]:
        at, turn, face = np.unravel_index(index, (len(self.items), len(_TURNS), 6))
        get = self._getter(int(at))
        cube: dict[str, Any] = {"size": _FACE, "yaw": _TURNS[turn][0], "pitch": _TURNS[turn][1]}
        zoom = _FACE / get("shape")[0]
        density = ops.sphere_density((_FACE, 2 * _FACE), get("x") * zoom, get("y") * zoom)
        x, y = ops.to_cubemap.move_points(get("shape"), get("x"), get("y"), **cube)
        on_face = y // _FACE == face
        colours, density = (
            ops.to_cubemap(each, **cube)[face] for each in (get("image"), density / density.max())
        )
        return network_colours(colours), density, x[on_face], y[on_face] % _FACE


@checked
def train_salbinet(
    store: Address,
    out: Address,
    *,
    start: Path | None = None,
    epochs: Count = 6,
    batch_size: Count = 10,
    learning_rate: LearningRate = 1e-3,
    validation: Validation = None,
    seed: Seed = 0,
    split: Names = None,
    items: Names = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Findings | None:
    """Pre-train SalBiNet360 on flat images and their fixations, or fine-tune it on panoramas.

    Run it again to carry on from its checkpoint.

    Parameters
    ----------
    start
        A pre-trained model to fine-tune, on the faces of rotated cubes and with its backbone frozen.
    epochs
        Passes over the items.
    batch_size
        Images or faces in a step, over all processes.
    """
    require_extra("nets")
    from foveate.nets.salbinet import Saliency
    from foveate.nets.trainer import Plan

    opened, folder = Store.open(store), Location.of(out)
    trained, held = divided(opened, split, items, validation)
    with located(opened.location):
        chosen = fixated(opened, np.union1d(fixated(opened, trained), held))
        source = reduction(opened, chosen, ("image", "x", "y"), ["pixels_per_degree"]).source
        if start and (source.widths != 2 * source.heights).any():
            raise FoveateError("--start fine-tunes on panoramas, which are twice as wide as they are high")
    is_held = np.isin(source.positions, held)
    training, checking = (
        (_Faces if start else _Images)(source, np.flatnonzero(each)) for each in (~is_held, is_held)
    )

    def examples() -> Iterator[Part]:
        samples, pictures = checking or training, []
        for index in np.unique(np.linspace(0, len(samples) - 1, 4).astype(int)).tolist():
            colours, _, x, y = samples.view(index)
            pictures += [
                (
                    each,
                    overlay_uri(colours, ops.salbinet(colours, model=Path(folder.path), branch=each), x, y),
                )
                for each in ("global", "local")
            ]
        yield Part(
            "Predictions",
            "Of each branch, on validation items if there are any. Dots are fixations.",
            pictures=pictures,
        )

    with training_in(folder, overwrite, "threads", workers) as team:
        run = Training("SalBiNet360", opened, folder, team, source, is_held)
        plan = Plan(epochs, batch_size, learning_rate, 0.05, seed)
        trainer = run.trainer(lambda: Saliency(start), plan, overwrite, start=file_digest(start))
        return run.fit(trainer, training, checking, progress, examples)
