"""A probabilistic read-out over a frozen vision transformer."""

import math
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional

from foveate.chunks.variables import Array, Shape
from foveate.errors import FoveateError
from foveate.nets import weights
from foveate.nets.hardware import best_device, fast_dtype
from foveate.nets.trainer import Batch, Objective

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
LAYERS = (3, 5, 7, 9, 11)
CHANNELS = 384 * len(LAYERS)
# The read-out predicts this many cells along each side of a patch.
CELLS = 2
SHIPPED = Path(__file__).with_name("deep_saliency.safetensors")

# Features are z-scores, kept as bytes in steps of a sixteenth.
_STEPS = 16
_WIDTH, _FINE_WIDTH, _MEMBERS = 96, 24, 3


def patch_grid(shape: Shape, patches: int) -> Shape:
    """About so many patches, in the image's proportions.

    >>> patch_grid((600, 800), 768), patch_grid((1, 5000), 768)
    ((24, 32), (1, 768))
    """
    rows, columns = (min(max(1, round(math.sqrt(patches * a / b))), patches) for a, b in (shape, shape[::-1]))
    return rows, columns


class Backbone:
    def __init__(self) -> None:
        self._device = best_device()
        self._dtype = fast_dtype(self._device)
        model = weights.pretrained(BACKBONE).eval()
        self._embedding = model.pos_embed.detach().clone()
        self._mean, self._deviation = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
        self._model = model.to(self._device, self._dtype)
        self._positions = lru_cache(maxsize=16)(self._resampled_positions)

    def _resampled_positions(self, grid: Shape) -> Tensor:
        return resample_abs_pos_embed(self._embedding, list(grid)).to(self._device, self._dtype)

    @torch.inference_mode()
    def features(self, light: Array, grid: Shape) -> Tensor:
        """`(row, column, channel)` as int8, from RGB or grey values within 0..1."""
        model = self._model
        size = tuple(count * side for count, side in zip(grid, model.patch_embed.patch_size, strict=True))
        pixels = (torch.from_numpy(np.atleast_3d(_resized(light, size))) - self._mean) / self._deviation
        tokens = model.patch_embed.proj(pixels[None].permute(0, 3, 1, 2).to(self._device, self._dtype))
        tokens = torch.cat([model.cls_token, tokens.flatten(2).transpose(1, 2)], dim=1) + self._positions(
            grid
        )
        taken = []
        for number, block in enumerate(model.blocks):
            tokens = block(tokens)
            if number in LAYERS:
                z_scores = functional.layer_norm(tokens[0, 1:], tokens.shape[-1:])
                taken.append(z_scores.mul_(_STEPS).round_().clamp_(-127, 127).to(torch.int8))
        return torch.cat(taken, dim=1).reshape(*grid, -1)


def _resized(pixels: Array, size: tuple[int, ...]) -> Array:
    shrinks = size[0] <= pixels.shape[0] and size[1] <= pixels.shape[1]
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


backbone = weights.once_per_process(Backbone)


class _Mixing(nn.Sequential):
    """Lets a patch compete with its neighbours and, through the norm, with the whole image."""

    def __init__(self) -> None:
        super().__init__(
            nn.GroupNorm(1, _WIDTH),
            nn.Conv2d(_WIDTH, _WIDTH, 5, padding=2, groups=_WIDTH),
            nn.Conv2d(_WIDTH, 2 * _WIDTH, 1),
            nn.GELU(),
            nn.Dropout2d(0.25),
            nn.Conv2d(2 * _WIDTH, _WIDTH, 1),
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class _Member(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(CHANNELS, _WIDTH)
        self.decode = nn.Sequential(
            *(nn.GELU(), _Mixing(), _Mixing(), nn.GELU()),
            *(nn.Conv2d(_WIDTH, _FINE_WIDTH * CELLS**2, 1), nn.PixelShuffle(CELLS), nn.GELU()),
            *(nn.Conv2d(_FINE_WIDTH, _FINE_WIDTH, 3, padding=1), nn.GELU()),
            nn.Conv2d(_FINE_WIDTH, 1, 3, padding=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        kept = functional.dropout(torch.ones_like(features[:, :1, :1]), 0.5, self.training)
        projected = self.project(features * (kept / _STEPS))
        return 2 * self.decode(projected.permute(0, 3, 1, 2))[:, 0].float()


class ReadOut(nn.Module):
    """A few small networks that learn apart. Their mean overfits less than any one."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(_Member() for _ in range(_MEMBERS))
        self.center = nn.Parameter(torch.ones(2))

    def forward(self, features: Tensor, extent: Tensor, center_bias: float = 1.0) -> Tensor:
        """Each member's log density, as `(sample, member, y, x)`.

        `extent` is `(sample, axis, 2)`: where the view starts and ends along y and x, on an image from -1 to
        1.
        """
        features = features.to(
            fast_dtype(features.device) if torch.is_autocast_enabled(features.device.type) else torch.float32
        )
        logits = torch.stack([member(features) for member in self.members], dim=1)
        down, across = (
            torch.lerp(ends[:, :1], ends[:, 1:], (torch.arange(size, device=ends.device) + 0.5) / size) ** 2
            for ends, size in zip(extent.unbind(1), logits.shape[2:], strict=True)
        )
        prior = -self.center[0] * down[:, None, :, None] - self.center[1] * across[:, None, None, :]
        return _normalised(logits + center_bias * prior)


def _normalised(logits: Tensor) -> Tensor:
    return logits.flatten(-2).log_softmax(-1).view_as(logits)


class Likelihood(Objective):
    """The loss is the negative information gain over the uniform density, in bits per fixation."""

    kind = "saliency read-out"

    def __init__(self, patches: int) -> None:
        super().__init__()
        self.network, self._patches = ReadOut(), patches

    def notes(self) -> dict[str, Any]:
        return {"backbone": BACKBONE, "patches": self._patches}

    def forward(self, batch: Batch) -> Batch:
        members, fixated = self.network(batch["features"], batch["extent"]), batch["fixated"]
        together = _normalised(members.mean(dim=1))
        scored = members.mean(dim=1) if self.training else together
        density = together.detach().exp().flatten(1)
        z_scores = (density - density.mean(1, keepdim=True)) / (density.std(1, keepdim=True) + 1e-20)
        gain = (scored + math.log(density.shape[1])) / math.log(2)
        return {"loss": -(gain * fixated).sum((1, 2)), "nss": (z_scores * fixated.flatten(1)).sum(1)}


@weights.once_per_process
def _read_out(file: Path, stamp: Hashable) -> tuple[ReadOut, int]:
    network, notes = weights.restored(ReadOut, file, Likelihood.kind)
    if not isinstance(patches := notes.get("patches"), int):
        raise FoveateError(f"{file}: does not say how many patches it was trained on")
    return network, patches


@torch.inference_mode()
def log_density(light: Array, model: Path | None, center_bias: float, patches: int | None) -> Array:
    """The prediction on the read-out's own grid, up to a constant."""
    network, trained_on = _read_out(*weights.model_file(model or SHIPPED))
    features = backbone().features(light, patch_grid(light.shape[:2], patches or trained_on))
    whole = torch.tensor([[[-1.0, 1.0]] * 2], device=features.device)
    return network(features[None], whole, center_bias)[0].mean(dim=0).cpu().numpy()
