"""Train the filter bank of `segment`. It takes a quarter of an hour on one core, and needs the extra `nets`.

    python tools/learn_contours.py path/to/bsds500 SCRATCH_FOLDER

It learns from the training split, less every seventh image: `learn_merging.py` needs some that it has not
seen.
"""

import sys
from collections.abc import Hashable
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.io import loadmat
from torch import Tensor, nn
from torch.nn import functional

from foveate.chunks.location import Location
from foveate.datasets.images import read_pixels
from foveate.nets.hardware import Team
from foveate.nets.trainer import Batch, Objective, Plan, Trainer
from foveate.nets.weights import pretrained
from foveate.ops.segmentation import cues

PLAN = Plan(epochs=50, batch_size=6, learning_rate=3e-3, weight_decay=0.05, seed=0)
SIDE, CROPS, PAIRS, PEOPLE, WIDTH = 14 * cues.STRIDE + 1, 4, 4096, 5, 32


class Filter(nn.Module):
    """A convolution, as a change to given weights. Its steps are in proportion to each output's weights."""

    def __init__(self, weight: Tensor, bias: Tensor, pace: float) -> None:
        super().__init__()
        self.register_buffer("start", weight.detach())
        self.register_buffer("pace", pace * self.start.square().mean((1, 2, 3), keepdim=True).sqrt())
        self.change, self.bias = nn.Parameter(torch.zeros_like(weight)), nn.Parameter(bias.detach().clone())

    @property
    def weight(self) -> Tensor:
        return self.start + self.pace * self.change


def folded(convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> Filter:
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    return Filter(convolution.weight * gain[:, None, None, None], norm.bias - gain * norm.running_mean, 2)


def fresh(inputs: int, side: int, gain: float = 1.0, outputs: int = WIDTH) -> Filter:
    weight = torch.randn(outputs, inputs, side, side) * gain / (inputs * side**2) ** 0.5
    return Filter(weight, torch.zeros(outputs), 8)


class TorchLayers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        resnet = pretrained("resnet18.a1_in1k")
        self.named = {"stem": folded(resnet.conv1, resnet.bn1)}
        for name in ("layer1.0", "layer1.1", "layer2.0", "layer2.1", "layer3.0"):
            block = resnet.get_submodule(name)
            self.named |= {f"{name}.1": folded(block.conv1, block.bn1)}
            self.named |= {f"{name}.2": folded(block.conv2, block.bn2)}
            self.named |= {f"{name}.skip": folded(*block.downsample)} if block.downsample else {}
        for step, inputs in ((16, 256), (8, 128), (4, 64), (2, 64)):
            self.named |= {f"join{step}": fresh(inputs, 1, 0.3)}
            self.named |= {f"mix{step}": fresh(WIDTH, 3)} if step > 2 else {}
        self.named |= {"edge": fresh(WIDTH, 1), "texture": fresh(WIDTH, 1, 0.3)}
        self.named["boundary"] = fresh(WIDTH, 1, outputs=1)
        self.filters = nn.ModuleList(self.named.values())

    def convolve(
        self, name: str, maps: Tensor, stride: int = 1, plus: Tensor | None = None, rectify: bool = True
    ) -> Tensor:
        weight = self.named[name].weight
        sums = functional.conv2d(maps, weight, self.named[name].bias, stride, weight.shape[-1] // 2)
        sums = sums if plus is None else sums + plus
        return sums.relu_() if rectify else sums

    def pool(self, maps: Tensor) -> Tensor:
        return functional.max_pool2d(maps, 3, 2, 1)

    def double(self, maps: Tensor) -> Tensor:
        size = [2 * side - 1 for side in maps.shape[2:]]
        return functional.interpolate(maps, size, mode="bilinear", align_corners=True).to(maps.dtype)


class Agreement(Objective):
    """Predict the share of people who drew a boundary at a place, and who put two places in one region."""

    kind = "contour filters"

    def __init__(self) -> None:
        super().__init__()
        self.network = TorchLayers()

    def forward(self, batch: Batch) -> Batch:
        fine, textures = cues.network(self.network, batch["colours"].permute(0, 3, 1, 2))
        logits = self.network.convolve("boundary", fine, rectify=False)[:, 0].float() - 2
        drawn = batch["drawn"]
        entropy = functional.binary_cross_entropy_with_logits
        boundary = entropy(logits, drawn, pos_weight=torch.tensor(2.0), reduction="none").mean((1, 2))
        rows = torch.arange(len(drawn))[:, None, None]
        first, second = textures.flatten(2).transpose(1, 2).float()[rows, batch["pairs"]].unbind(1)
        apart = ((first - second).square().sum(-1) + 1e-4).sqrt()
        texture = entropy(4 - 2 * apart, batch["together"], reduction="none").mean(1)
        return {"loss": boundary + 0.15 * texture, "boundary": boundary, "texture": texture}


class Crops:
    """Turned, mirrored, scaled and recoloured at random."""

    def __init__(self, images: list[Path], each: int) -> None:
        self.items, self.each = [], each
        for path in images:
            people = loadmat(str(path.with_suffix(".mat")).replace("images", "groundTruth"))["groundTruth"][0]
            labels = np.stack([person["Segmentation"][0, 0] for person in people])
            edges = (cv2.morphologyEx(one, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0 for one in labels)
            far = [cv2.distanceTransform((~one).astype(np.uint8), cv2.DIST_L2, 5) for one in edges]
            drawn = np.exp(-0.5 * np.square(np.minimum(far, 9))).mean(axis=0)
            self.items.append((read_pixels(path)[0], drawn, labels))

    def __len__(self) -> int:
        return len(self.items) * self.each

    def draw(self, index: int, rng: np.random.Generator | None) -> tuple[Hashable, tuple[int, int]]:
        return SIDE, (index % len(self.items), int(rng.integers(2**62)) if rng else index)

    def load(self, decision: tuple[int, int]) -> dict[str, np.ndarray]:
        (image, drawn, labels), rng = self.items[decision[0]], np.random.default_rng(decision[1])
        angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.4 else rng.normal(0, 0.1)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = (
            turn
            * [rng.choice([-1, 1]), 1]
            * np.exp(rng.uniform(-0.3, 0.4, 2) * 0.3 + rng.uniform(-0.25, 0.3))
        )
        centre = rng.uniform(70, np.subtract(drawn.shape[::-1], 70))

        def warped(plane: np.ndarray, step: int, how: int = cv2.INTER_LINEAR) -> np.ndarray:
            matrix = np.column_stack([linear * step, centre - linear.sum(1) * (SIDE // 2)])
            size = (SIDE // step + (step > 1),) * 2
            return cv2.warpAffine(
                plane, matrix, size, flags=how | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
            )

        colours = warped(image, 1, cv2.INTER_CUBIC).astype(np.float32) / 255
        colours = colours[..., rng.permutation(3)] if rng.random() < 0.25 else colours
        grey = colours.mean(axis=2, keepdims=True)
        colours = grey + (colours - grey) * (rng.uniform(0.6, 1.3) if rng.random() < 0.92 else 0)
        colours = colours.clip(0, 1) ** np.exp(rng.normal(0, 0.2)) * rng.uniform(0.8, 1.15, 3)
        if rng.random() < 0.15:
            colours = colours + rng.standard_normal(colours.shape, np.float32) * rng.uniform(0, 0.1)
        regions = [
            warped(one, cues.TEXTURE_STEP, cv2.INTER_NEAREST) for one in rng.permutation(labels)[:PEOPLE]
        ]
        side = len(regions[0])
        first = rng.integers(side, size=(2, PAIRS))
        second = np.rint(first + rng.normal(size=(2, PAIRS)) * rng.uniform(2, 20, PAIRS)).clip(0, side - 1)
        pairs = np.stack([first[0] * side + first[1], second[0] * side + second[1]]).astype(np.int64)
        together = np.mean([one.ravel()[pairs[0]] == one.ravel()[pairs[1]] for one in regions], axis=0)
        return {
            "colours": (4 * colours.clip(0, 1) - 2).astype(np.float32),
            "drawn": warped(drawn, cues.BOUNDARY_STEP).astype(np.float32),
            "pairs": pairs,
            "together": together.astype(np.float32),
        }


def main(source: Path, scratch: Path) -> None:
    images = sorted((source / "data" / "images" / "train").glob("*.jpg"))
    held = images[::7]
    trainer = Trainer(Agreement, PLAN, Location.of(scratch), {}, Team())
    trainer.resume()
    training = Crops([path for path in images if path not in held], CROPS)
    trainer.fit(training, Crops(held, 2), False, lambda: print(trainer.history[-1], flush=True))
    arrays = {}
    for name, layer in trainer.objective.network.named.items():
        arrays[name] = layer.weight.detach().permute(2, 3, 1, 0).numpy().astype(np.float16)
        arrays[f"{name}.bias"] = layer.bias.detach().numpy()
    np.savez_compressed(Path(cues.__file__).with_name("cues.npz"), **arrays)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
