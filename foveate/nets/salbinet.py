"""SalBiNet360 (Chen et al. 2020): a ResNet-50 that forks into a global and a local branch."""

from collections.abc import Hashable
from copy import deepcopy
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from foveate.chunks.variables import Array
from foveate.nets import weights
from foveate.nets.hardware import fast_precision
from foveate.nets.layers import as_batch, resized, standardised
from foveate.nets.trainer import Batch, Objective

BACKBONE = "resnet50.a1_in1k"
BRANCHES = ("global", "local")

_STAGES, _WIDTH, _LOCAL_WIDTH = (512, 1024, 2048), 32, 256


def _unit(inputs: int, outputs: int, side: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def _active(inputs: int, outputs: int, side: int = 3) -> nn.Sequential:
    return _unit(inputs, outputs, side).append(nn.ReLU(inplace=True))


class _Context(nn.Module):
    """Four branches that see 1, 3, 5 and 7 cells, joined with a shortcut."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                _active(inputs, width, 1), *[_active(width, width, side)] * (side > 1), _unit(width, width)
            )
            for side in (1, 3, 5, 7)
        )
        self.join, self.shortcut = _unit(4 * width, outputs), _unit(inputs, outputs, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return (
            self.join(torch.cat([branch(maps) for branch in self.branches], dim=1)) + self.shortcut(maps)
        ).relu()


class _Head(nn.Sequential):
    """The last two convolutions of a decoder."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(_active(inputs, outputs), nn.Conv2d(outputs, 1, 3, padding=1))


class _MultiLevel(nn.Module):
    """Each level is multiplied by the deeper ones, and then they are joined from the deepest up."""

    def __init__(self) -> None:
        super().__init__()
        self.contexts = nn.ModuleList(_Context(channels, _WIDTH, _WIDTH) for channels in _STAGES)
        self.gates = nn.ModuleList(_unit(_WIDTH, _WIDTH) for _ in range(3))
        self.lifts = nn.ModuleList(_unit(count * _WIDTH, count * _WIDTH) for count in (1, 2))
        self.joins = nn.ModuleList(_active(count * _WIDTH, count * _WIDTH) for count in (2, 3))
        self.head = _Head(3 * _WIDTH, _WIDTH)

    def forward(self, stages: list[Tensor]) -> Tensor:
        fine, middle, joined = (context(maps) for context, maps in zip(self.contexts, stages, strict=True))
        fine = fine * self.gates[0](resized(middle, fine)) * self.gates[1](resized(joined, fine))
        middle = middle * self.gates[2](resized(joined, middle))
        for level, lift, join in zip((middle, fine), self.lifts, self.joins, strict=True):
            joined = join(torch.cat([level, lift(resized(joined, level))], dim=1))
        return self.head(_doubled(joined))


class _SingleLevel(nn.Module):
    """One context module over all levels, at the deepest one's size, and five convolutions on the way up."""

    def __init__(self) -> None:
        super().__init__()
        self.context = _Context(sum(_STAGES), _LOCAL_WIDTH, 2 * _WIDTH)
        self.steps = nn.ModuleList(
            _active(inputs, outputs) for inputs, outputs in ((_LOCAL_WIDTH, 128), (128, 64), (64, 32))
        )
        self.head = _Head(32, 16)

    def forward(self, stages: list[Tensor]) -> Tensor:
        size = stages[-1].shape[2], stages[-1].shape[3]
        maps = self.context(torch.cat([functional.adaptive_avg_pool2d(each, size) for each in stages], dim=1))
        for step in self.steps:
            maps = _doubled(step(maps))
        return self.head(maps)


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear").to(maps.dtype)


class SalBiNet(nn.Module):
    """`scores` holds the running mean and variance of BCE, CC and NSS on the 2D data."""

    scores: Tensor

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        resnet: Any = weights.pretrained(BACKBONE) if pretrained else timm.create_model(BACKBONE)
        shared = nn.Sequential(
            resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool, resnet.layer1, resnet.layer2
        )
        deep = nn.ModuleList([resnet.layer3, resnet.layer4])
        self.backbone: Any = nn.ModuleDict({"shared": shared, "global": deep, "local": deepcopy(deep)})
        self.decoders: Any = nn.ModuleDict({"global": _MultiLevel(), "local": _SingleLevel()})
        self.register_buffer("scores", torch.tensor([[0.15, 0.5, 2.0], [1e-3, 1e-2, 0.5]]))
        self.renew_heads()

    def renew_heads(self) -> None:
        for decoder in self.decoders.values():
            decoder.head = _Head(decoder.head[0][0].in_channels, decoder.head[0][0].out_channels)
            nn.init.constant_(decoder.head[-1].bias, -3)  # most of an image is not looked at

    def train(self, mode: bool = True) -> "SalBiNet":
        super().train(mode)
        self.backbone.eval()  # batches are too small to improve on ImageNet's statistics
        return self

    def forward(self, colours: Tensor, branches: tuple[str, ...] = BRANCHES) -> Tensor:
        """Logits as `(sample, branch, y, x)`, from RGB within 0..1 as `(sample, y, x, 3)`."""
        shared, logits = self.backbone["shared"](pixels := standardised(colours)), []
        for name in branches:
            third = self.backbone[name][0](shared)
            logits.append(
                resized(self.decoders[name]([shared, third, self.backbone[name][1](third)]).float(), pixels)
            )
        return torch.cat(logits, dim=1)


class Saliency(Objective):
    """Over both branches: the cross-entropy, less the standardised CC and NSS in the cross-entropy's units.

    Given a model, it fine-tunes that: the backbone is frozen, and the heads start afresh.
    """

    kind = "SalBiNet360"
    network: SalBiNet

    def __init__(self, start: Path | None) -> None:
        super().__init__()
        self._tuning = bool(start)
        self.network = deepcopy(load(*weights.model_file(start))) if start else SalBiNet(pretrained=True)
        if start:
            self.network.backbone.requires_grad_(False)
            self.network.renew_heads()

    def forward(self, batch: Batch) -> Batch:
        logits = self.network(batch["colours"]).flatten(2)
        density, fixated = (batch[name].flatten(1)[:, None] for name in ("density", "fixated"))
        entropy = functional.binary_cross_entropy_with_logits(
            logits, density.expand_as(logits), reduction="none"
        )
        z_scores = _z_scores(logits.sigmoid())
        measures = torch.stack(
            [entropy.mean(2), (z_scores * _z_scores(density)).mean(2), (z_scores * fixated).sum(2)], dim=2
        )
        mean, variance = self.network.scores.clone()
        standard = (measures - mean) / variance.sqrt()
        loss = (measures[..., 0] - variance[0].sqrt() * standard[..., 1:].sum(2)).sum(1)
        if self.training and not self._tuning:
            seen = measures.detach().flatten(0, 1)
            self.network.scores.lerp_(torch.stack([seen.mean(0), (seen - mean).square().mean(0)]), 0.01)
        found = {
            f"{name}_{branch}": measures[:, at, part]
            for part, name in ((1, "cc"), (2, "nss"))
            for at, branch in enumerate(BRANCHES)
        }
        # The standardised loss drifts with its statistics, so epochs are compared by CC.
        return {"loss": loss if self.training else 1 - measures[..., 1].mean(1), **found}


def _z_scores(values: Tensor) -> Tensor:
    return (values - values.mean(2, keepdim=True)) / (values.var(2, keepdim=True) + 1e-10).sqrt()


@weights.once_per_process
def load(file: Path, stamp: Hashable) -> SalBiNet:
    return weights.restored(SalBiNet, file, Saliency.kind)[0]


@torch.inference_mode()
def predict(light: Array, model: Path, branch: str) -> Array:
    network = load(*weights.model_file(model))
    with fast_precision():
        return network(as_batch(light), (branch,))[0, 0].sigmoid().cpu().numpy()
