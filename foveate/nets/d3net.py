"""D3-Net (Carvalho et al. 2018): DenseNet-121, and a decoder with skip connections."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from foveate.chunks.variables import Array
from foveate.nets import weights
from foveate.nets.depth_losses import LOSSES, Adversary, masked_mean
from foveate.nets.hardware import fast_precision
from foveate.nets.layers import as_batch, standardised
from foveate.nets.trainer import Batch, Objective

BACKBONE = "densenet121.ra_in1k"
# Sides must be multiples of this.
STRIDE = 32

# The channels of the encoder from its deepest level up, and of the decoder's blocks.
_SKIPS, _WIDTHS = (1024, 1024, 512, 256, 64), (128, 96, 64, 32, 16)
_DROPPING, _DROPOUT = 2, 0.5


class D3Net(nn.Module):
    """It gives the logarithms of the depth and of its variance.

    `typical` is the depth that it starts from.
    """

    def __init__(self, pretrained: bool = False, typical: float = 1.0) -> None:
        super().__init__()
        self.encoder: Any = (weights.pretrained if pretrained else timm.create_model)(
            BACKBONE, features_only=True
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *(
                    nn.ConvTranspose2d(skip + below, width, 4, 2, 1, bias=False),
                    nn.BatchNorm2d(width),
                    nn.ReLU(inplace=True),
                ),
                *(
                    nn.Conv2d(width, width, 3, padding=1, bias=False),
                    nn.BatchNorm2d(width),
                    nn.ReLU(inplace=True),
                ),
            )
            for skip, below, width in zip(_SKIPS, (0, *_WIDTHS), _WIDTHS, strict=False)
        )
        self.head = nn.Conv2d(_WIDTHS[-1], 2, 3, padding=1)
        self.head.weight.data *= 0.1
        self.start = nn.Parameter(torch.tensor([float(np.log(typical)), 0.0]))
        self.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> "D3Net":
        super().train(mode)
        self.encoder.eval()  # batches are too small to improve on ImageNet's statistics
        return self

    def encode(self, colours: Tensor) -> list[Tensor]:
        return self.encoder(standardised(colours))[::-1]

    def decode(self, levels: list[Tensor], generator: torch.Generator | None = None) -> Tensor:
        """Dropout is on in training, or with a generator."""
        maps = levels[0][:, :0]
        for number, (block, level) in enumerate(zip(self.blocks, levels, strict=True)):
            maps = block(torch.cat([maps, level], dim=1) if number else level)
            if number < _DROPPING and (self.training or generator):
                # Whole channels are dropped: single values would average out in the next block.
                kept = torch.rand((*maps.shape[:2], 1, 1), generator=generator) >= _DROPOUT
                maps = maps * (kept / (1 - _DROPOUT)).to(maps)
        return (self.head(maps).float() + self.start[:, None, None]).clamp(-12, 8)


class Depth(Objective):
    """Validation compares epochs by the relative error, which means the same under every loss."""

    kind = "D3-Net"
    network: D3Net

    def __init__(self, loss: str, typical: float) -> None:
        super().__init__()
        self.network, self._name = D3Net(pretrained=True, typical=typical), loss
        self.loss = Adversary() if loss == "gan" else LOSSES[loss]

    def notes(self) -> dict[str, Any]:
        return {"loss": self._name}

    def pretrained(self) -> Iterable[nn.Parameter]:
        return self.network.encoder.parameters()

    def forward(self, batch: Batch) -> Batch:
        logs, log_variances = self.network.decode(self.network.encode(batch["colours"])).unbind(1)
        known = batch["depth"] > 0
        truth = torch.where(known, batch["depth"], 1)
        rel = masked_mean((logs.detach().exp() - truth).abs() / truth, known)
        return {
            "loss": self.loss(logs, log_variances, truth, known, batch["colours"]) if self.training else rel,
            "rel": rel,
        }


@weights.once_per_process
def _load(file: Path, stamp: Hashable) -> tuple[D3Net, dict[str, Any]]:
    return weights.restored(D3Net, file, Depth.kind)


@torch.inference_mode()
def predict(light: Array, model: Path, samples: int) -> tuple[Array, Array]:
    """The mean and the variance. No dropout comes before the decoder, so the encoder runs once."""
    (network, notes), (height, width) = _load(*weights.model_file(model)), light.shape[:2]
    generator, total, squares, noise = torch.Generator().manual_seed(0), *torch.zeros(3, dtype=torch.float64)
    with fast_precision():
        levels = network.encode(
            as_batch(np.pad(light, ((0, -height % STRIDE), (0, -width % STRIDE), (0, 0)), "symmetric"))
        )
        for _ in range(samples):
            depth, variance = network.decode(levels, generator)[0, :, :height, :width].double().exp().cpu()
            total, squares, noise = total + depth, squares + depth**2, noise + variance
    spread = (squares - total**2 / samples).clamp(0) / (samples - 1)
    return (total / samples).numpy(), (
        spread + noise / samples * (notes.get("loss") == "heteroscedastic")
    ).numpy()
