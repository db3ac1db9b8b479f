"""The learned filter bank behind `segment`: where boundaries are, and which places look alike.

Its layers are the first of a ResNet-18 with a light decoder. `tools/learn_segmentation.py` trains them.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from foveate.chunks.variables import Array
from foveate.ops.filters.convolution import TILE, Filters, convolve, double, pool

# Sides of a multiple of this, plus 1, keep every level's samples on the corners.
STRIDE = 16
# The pixels between two samples of the boundary map, and of the texture map.
BOUNDARY_STEP, TEXTURE_STEP = 2, 4


class Layers(Protocol):
    """What the network is made of, on NumPy's arrays or, for training, on PyTorch's."""

    def convolve(
        self, name: str, maps: Any, stride: int = 1, plus: Any = None, rectify: bool = True
    ) -> Any: ...

    def pool(self, maps: Any) -> Any: ...

    def double(self, maps: Any) -> Any: ...


def network(layers: Layers, colours: Any) -> tuple[Any, Any]:
    """From RGB within -2..2: boundary features at every second pixel, and textures at every fourth."""

    def block(name: str, maps: Any, stride: int = 1) -> Any:
        skipped = layers.convolve(f"{name}.skip", maps, stride, rectify=False) if stride > 1 else maps
        return layers.convolve(f"{name}.2", layers.convolve(f"{name}.1", maps, stride), plus=skipped)

    half = layers.convolve("stem", colours, 2)
    quarter = block("layer1.1", block("layer1.0", layers.pool(half)))
    eighth = block("layer2.1", block("layer2.0", quarter, 2))
    decoded = None
    for step, maps in ((16, block("layer3.0", eighth, 2)), (8, eighth), (4, quarter)):
        coarser = None if decoded is None else layers.double(decoded)
        decoded = layers.convolve(f"mix{step}", layers.convolve(f"join{step}", maps, plus=coarser))
    fine = layers.convolve("join2", half, plus=layers.double(layers.convolve("edge", decoded, rectify=False)))
    return fine, layers.convolve("texture", decoded, rectify=False)


class _Trained:
    def __init__(self) -> None:
        with np.load(Path(__file__).with_suffix(".npz")) as file:
            arrays = {name: file[name].astype(np.float32) for name in file}
        self.read_out = arrays.pop("boundary").ravel(), arrays.pop("boundary.bias") - 2
        self._filters = {
            name: Filters.of(arrays[name], arrays[f"{name}.bias"]) for name in arrays if "bias" not in name
        }

    def convolve(
        self, name: str, maps: Array, stride: int = 1, plus: Any = None, rectify: bool = True
    ) -> Array:
        return convolve(maps, self._filters[name], stride, plus, rectify)

    pool, double = staticmethod(pool), staticmethod(double)


_trained = cache(_Trained)


class Cues(NamedTuple):
    """A boundary's log odds at each pixel, and at every fourth a vector that varies little in a region."""

    odds: Array
    textures: Array


def find_cues(colours: Array) -> Cues:
    """From float32 RGB within 0..1."""
    height, width = colours.shape[:2]
    below, beside = (max((TILE - 1) * STRIDE + 1 - side, (1 - side) % STRIDE) for side in (height, width))
    padded = cv2.copyMakeBorder(4 * colours - 2, 0, below, 0, beside, cv2.BORDER_REFLECT)
    fine, textures = network(layers := _trained(), padded)
    odds = np.einsum("yxc,c->yx", fine, layers.read_out[0]) + layers.read_out[1]
    return Cues(double(odds[..., None])[:height, :width, 0], textures)
