"""The simulated lens against OpenCV, and depth from defocus on NYUv2."""

import tomllib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

import foveate
from benchmarks.harness import ROOT, Figure, Workspace, speedup, timed
from foveate import ops
from foveate.ops.depth.lens import point_spread


@cache
def _nyu(data: Path, folder: Path) -> Path:
    foveate.import_dataset(
        data / "nyuv2", store := folder / "nyu.zarr", format="nyuv2", scale=10 / 255, offset=5 / 255
    )
    return store


def _by_levels(image: np.ndarray, depth: np.ndarray, continued: bool = False) -> np.ndarray:
    """Each depth is blurred with its own disc and laid over the farther ones.

    The fourth channel is its cover. With `continued`, a layer goes on behind the nearer ones.
    """
    whole, total = (
        np.dstack([image, np.ones_like(depth)]).astype(np.float32),
        np.zeros((*depth.shape, 4), np.float32),
    )
    for level in np.unique(depth)[::-1]:
        own = cv2.copyTo(whole, (depth == level).view(np.uint8))
        disc = point_spread(float(ops.blur_diameter(level)), "disc")
        blurred = partial(cv2.filter2D, ddepth=-1, kernel=disc, borderType=cv2.BORDER_REFLECT)
        layer = blurred(own)
        if continued:
            layer /= blurred(np.float32(depth >= level)).clip(1e-4)[..., None]
        total = cv2.add(cv2.multiply(total, cv2.merge([1 - layer[..., 3]] * 4)), layer)
    return np.rint(total[..., :3] / total[..., 3:]).astype(np.uint8)


def lens(space: Workspace) -> Iterator[Figure]:
    dataset = foveate.open(_nyu(space.data, space.folder), split="test").isel(item=slice(0, None, 8))
    pairs = list(zip(dataset["image"].values, dataset["depth"].values, strict=True))
    times = (
        np.mean([timed(partial(render, *pair)) for pair in pairs]) for render in (_by_levels, ops.defocus)
    )
    yield speedup("defocus / cv2.filter2D for each depth", *times, 8)
    for name, continued in (("that", False), ("the same with layers that go on behind nearer ones", True)):
        agreement = [ops.psnr(_by_levels(*pair, continued), ops.defocus(*pair)) for pair in pairs]
        yield Figure(f"mean PSNR against {name}", np.mean(agreement), "dB", f"least {min(agreement):.1f}", 40)
    steps = [
        {"op": "defocus", "focus": 8},
        {"op": ["zhuo_sim", "trouve"], "focus": 8},
        {"op": "depth_scores", "protocol": "nyuv2"},
    ]
    found = foveate.sweep(
        {"steps": steps, "split": "test"}, space.fresh(), store=_nyu(space.data, space.folder), progress=False
    ).mean("item")
    for name, paper in (("zhuo_sim", 0.273), ("trouve", 0.429)):
        yield Figure(
            f"{name} at a focus of 8 m, relative error",
            float(found["rel"].sel(model=name)),
            "",
            f"Carvalho's: {paper}",
        )


def d3net(space: Workspace) -> Iterator[Figure]:
    example = tomllib.loads((ROOT / "examples/defocus.toml").read_text())
    found = foveate.sweep(example, space.fresh(), store=_nyu(space.data, space.folder), progress=False).mean(
        "item"
    )
    sharp, blurred = (found.sel(lens=name) for name in ("stored:image", "defocus"))
    for name, own in (("sharp", sharp), ("focused at 2 m", blurred)):
        detail = ", ".join(f"{score} {own[score].item():.3f}" for score in ("rmse", "delta1", "spearman"))
        yield Figure(f"D3-Net, {name}, relative error", own["rel"].item(), "", detail)
    yield Figure(
        "the same, lowered by defocus", 100 * (1 - float(blurred["rel"] / sharp["rel"])), "%", at_least=30
    )
