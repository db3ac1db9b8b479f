"""The learned saliency model. Its network is in `foveate.nets`, which loads on first use."""

from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array
from foveate.ops.filters.light import unit_light

Patches = Annotated[int, Interval(ge=16, le=8192)]


@operator(output="saliency", extra="nets")
def deep_saliency(
    image: Array,
    *,
    center_bias: Annotated[float, Interval(ge=0, le=20)] = 1.0,
    model: Path | None = None,
    patches: Patches | None = None,
) -> Array:
    """Where people will look, as a density that sums to 1, from a read-out over DINOv2.

    Parameters
    ----------
    center_bias
        The power of the learned Gaussian centre prior. 0 leaves it out; raise it where observers keep more to
        the centre than OSIE's.
    model
        The folder or the model.safetensors that `foveate train saliency` wrote. By default Foveate's own.
    patches
        The image is resized to about this many patches of 14 pixels. By default as in training, 768.
    """
    from foveate.nets.saliency import log_density

    coarse = log_density(unit_light(image), model, center_bias, patches)
    height, width = image.shape[:2]
    if height < len(coarse):  # a thumbnail: its pixels collect the cells' probabilities
        density = cv2.resize(np.exp(coarse), (width, height), interpolation=cv2.INTER_AREA)
    else:
        density = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
        np.exp(density, out=density)
    return density / np.float32(density.sum(dtype=np.float64))
