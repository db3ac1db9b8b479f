"""The time-dependent mixture, the gaze study and the learned saliency model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from PIL import Image

import foveate
from benchmarks.harness import FOVEATE, Figure, Workspace, duration, once, process, speedup, timed
from foveate import ops
from foveate.ops.saliency.weights import bootstrap_weights

_RANKS, _RESAMPLES = 24, 1000


def _numpy_em(densities: np.ndarray) -> np.ndarray:
    """The thesis's 50 steps, each as two matrix products."""
    weights = np.full(densities.shape[1], 1 / densities.shape[1])
    for _ in range(50):
        weights = weights * (1 / (densities @ weights) @ densities) / len(densities)
    return weights


def mixture(space: Workspace) -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    for count in (168, 7500):  # fixations at a rank, in the thesis and in OSIE
        points = rng.normal(rng.choice(5, (_RANKS, count), p=(0.4, 0.3, 0.2, 0.1, 0)))
        ranks = np.exp(-0.5 * (points[..., None] - np.arange(5)) ** 2)

        def plain(ranks: np.ndarray = ranks, count: int = count) -> None:
            for densities in ranks:
                for _ in range(_RESAMPLES + 1):
                    _numpy_em(densities[rng.integers(count, size=count)])

        def ours(ranks: np.ndarray = ranks) -> None:
            for densities in ranks:
                bootstrap_weights(densities, foveate.mixture_weights(densities), range(_RESAMPLES))

        yield speedup(
            f"EM and bootstrap, 24 ranks of {count:,} fixations / NumPy", once(plain), timed(ours), 10
        )

    out = space.fresh()
    line = *FOVEATE, "train", "mixture", space.store, "--maps", "itti", "--out", out, "--overwrite"
    yield Figure("train mixture on OSIE, whole process", timed(lambda: process(*line), 1), "s")
    bits = (
        pd.read_csv(out / "comparison.csv")
        .query("rank == 'all' and score == 'ig'")
        .set_index("model")["mean"]
    )
    detail = ", ".join(f"{model} {mean:.3f}" for model, mean in bits.items())
    yield Figure("its lead in likelihood on 1501-1700", bits["learned"] - bits[:2].max(), "bits", detail, 0)
    line = *FOVEATE, "study", "gaze", space.store, "--out", space.fresh(), "--overwrite"
    yield Figure("study gaze on OSIE, whole process", process(*line).seconds, "s")


def deep_saliency(space: Workspace) -> Iterator[Figure]:
    import torch

    from foveate.nets import hardware, saliency, weights

    means = foveate.score("saliency", space.store, split="test", saliency="deep_saliency").mean()
    yield Figure("deep_saliency, NSS on OSIE 1501-1700", means["nss"], "", f"CC {means['cc']:.3f}", 3.9)
    yield Figure("deep_saliency, AUC on OSIE 1501-1700", means["auc"], "", f"sAUC {means['sauc']:.3f}", 0.932)
    images = [np.asarray(Image.open(path)) for path in sorted(space.stimuli.iterdir())[500:520]]
    model = weights.pretrained(saliency.BACKBONE, img_size=(336, 448)).eval()
    with hardware.threads(2), torch.inference_mode():
        ours = timed(lambda: [ops.deep_saliency(image) for image in images]) / len(images)
        theirs = timed(lambda: model(torch.ones(1, 3, 336, 448)), 10)
    detail = f"its backbone alone, as timm runs it: {duration(theirs)}"
    yield Figure("deep_saliency, an image on two cores", ours, "s", detail, at_most=0.28)
