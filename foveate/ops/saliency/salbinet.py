"""SalBiNet360 on a flat image. Its network is in `foveate.nets`, which loads on first use."""

from pathlib import Path
from typing import Literal

import cv2

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Shape
from foveate.ops.filters.levels import as_rgb
from foveate.ops.filters.light import unit_light
from foveate.ops.filters.pyramid import resize

# The sides of 256x192, in cells of 32 pixels.
_CELLS, _MOST_CELLS = 48, 32


def network_shape(shape: Shape) -> Shape:
    """In about the image's proportions. A panorama gets more, since it shows four views.

    >>> network_shape((600, 800)), network_shape((90, 90)), network_shape((500, 1000))
    ((192, 256), (224, 224), (256, 512))
    """
    cells = 128 if shape[1] == 2 * shape[0] else _CELLS
    rows, columns = (
        32 * min(max(2, round((cells * a / b) ** 0.5)), _MOST_CELLS) for a, b in (shape, shape[::-1])
    )
    return rows, columns


def network_colours(image: Array) -> Array:
    size = network_shape(image.shape[:2])[::-1]
    return as_rgb(cv2.resize(unit_light(image), size, interpolation=cv2.INTER_AREA))


@operator(output="saliency", extra="nets")
def salbinet(image: Array, *, model: Path, branch: Literal["global", "local"] = "global") -> Array:
    """One branch of SalBiNet360, within 0..1. panorama_saliency joins the two on the sphere.

    Parameters
    ----------
    model
        The folder or the model.safetensors that `foveate train salbinet` wrote.
    branch
        global is for whole panoramas, and local for the faces of a cube.
    """
    from foveate.nets.salbinet import predict

    return resize(predict(network_colours(image), model, branch), image.shape)
