"""What the convolutional networks share."""

import numpy as np
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor
from torch.nn import functional

from foveate.chunks.variables import Array
from foveate.nets.hardware import best_device


def as_batch(colours: Array) -> Tensor:
    return torch.from_numpy(np.array(colours[None], np.float32)).to(best_device())


def standardised(colours: Tensor) -> Tensor:
    """From `(sample, y, x, 3)` within 0..1 to what ImageNet's backbones take.

    Channels stay last in memory.
    """
    mean, deviation = (colours.new_tensor(each) for each in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    return ((colours - mean) / deviation).permute(0, 3, 1, 2)


def resized(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, like.shape[2:], mode="bilinear").to(maps.dtype)
