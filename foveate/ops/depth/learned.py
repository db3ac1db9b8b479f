"""D3-Net's predictions. The network is in `foveate.nets`, which loads on first use."""

from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval, doc

from foveate.chunks.operator import operator
from foveate.chunks.parameters import Count, LearningRate, Seed
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.filters.levels import as_rgb
from foveate.ops.filters.light import unit_light

Loss = Annotated[
    Literal["l1", "l2", "berhu", "eigen", "eigen_gradient", "heteroscedastic", "gan"],
    doc("gan is a conditional least-squares GAN plus L1."),
]
Samples = Annotated[
    int,
    Interval(ge=2, le=1000),
    doc("How many times dropout is drawn. The draws are the same for every image."),
]
Crop = Annotated[
    int,
    Interval(ge=64, le=4096),
    doc("The side of a training crop in pixels, rounded down to a multiple of 32."),
]

OUTPUTS = ("predicted_depth", "depth_variance")


@operator(output=OUTPUTS, extra="nets")
def d3net(image: Array, *, model: Path, samples: Samples = 8) -> dict[str, Array]:
    """Depth in metres and its variance, by Monte Carlo dropout in D3-Net (Carvalho et al. 2018).

    The image is never resized, since its blur is the cue. A heteroscedastic model adds the variance that it
    predicts.

    Parameters
    ----------
    model
        The folder or the model.safetensors that `foveate train d3net` wrote.
    """
    from foveate.nets.d3net import predict

    return dict(zip(OUTPUTS, predict(as_rgb(unit_light(image)), model, samples), strict=True))


@operator(output=OUTPUTS, extra="nets", learns=("depth",))
def train_d3net(
    image: Array,
    *,
    train_split: str = "train",
    train_items: Count | None = None,
    loss: Loss = "l1",
    epochs: Count = 20,
    batch_size: Count = 8,
    learning_rate: LearningRate = 1e-3,
    crop: Crop = 224,
    seed: Seed = 0,
    samples: Samples = 8,
    model: Path | None = None,
) -> dict[str, Array]:
    """For sweeps: train D3-Net on the images as the steps before give them, and then predict as d3net does.

    Parameters
    ----------
    train_split
        The split to learn from. None of it may be among the sweep's items.
    train_items
        Learn from only so many of those. Smaller sets lie within larger ones.
    epochs
        Each takes four crops of every item.
    batch_size
        Crops a step.
    model
        Set by the sweep, once it has trained.
    """
    if not model:
        raise FoveateError("is a step for sweeps; elsewhere use `foveate train d3net` and d3net")
    return d3net.function(image, model=model, samples=samples)
