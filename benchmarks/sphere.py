"""Projections against py360convert, and saliency on panoramas."""

import json
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

import foveate
from benchmarks.harness import FOVEATE, Figure, Workspace, peer, process, speedup, timed
from foveate import ops
from foveate.datasets.images import read_pixels

_HUGE = "import numpy; from foveate import ops; a = numpy.ones((8192, 16384, 3), 'u1'); "


def projections(space: Workspace) -> Iterator[Figure]:
    full = read_pixels(space.data / "salient360/full-size/2.jpg")[0]
    np.save(
        file := space.fresh() / "p.npy",
        panorama := cv2.resize(full, (4096, 2048), interpolation=cv2.INTER_AREA),
    )
    theirs = json.loads(process(*peer("py360convert_times.py"), file).output)
    for how in ("nearest", "linear", "cubic"):
        jobs = {"to_cubemap": partial(ops.to_cubemap, panorama, size=1024, interpolation=how)}
        jobs["from_cubemap"] = partial(ops.from_cubemap, jobs["to_cubemap"](), height=2048, interpolation=how)
        jobs["viewport"] = partial(ops.viewport, panorama, yaw=7, pitch=20, interpolation=how)
        for name, job in jobs.items():
            yield speedup(
                f"{name}, {how} / py360convert",
                theirs[f"{name} {how}"],
                timed(job, 5),
                5 if name == "viewport" else 2,
            )
    yield Figure(
        "round trip through a cube, cubic",
        cv2.PSNR(panorama, jobs["from_cubemap"]()),
        "dB",
        f"py360convert's best: {theirs['psnr']:.2f}",
        32.6,
    )
    peaks = [
        process(FOVEATE[0], "-c", _HUGE + job).driver_bytes
        for job in (
            "ops.rotate_panorama(a, pitch=9)",
            "f = ops.to_cubemap(a, size=4096); del a; ops.from_cubemap(f, height=8192)",
        )
    ]
    yield Figure(
        "projections at 16,384x8,192, the process's peak / the image",
        max(peaks) / (3 * 2**27),
        "x",
        at_most=3,
    )


def panoramas(space: Workspace) -> Iterator[Figure]:
    foveate.import_dataset(space.data / "salient360", store := space.fresh() / "s", format="salient360")
    prior = foveate.score("sphere", store, input="equator_bias").mean()
    yield Figure("equator_bias on three panoramas, CC", prior["cc"], "", f"KL {prior['kl']:.3f}")
    for model in ("itti", "aim", "le_meur", "deep_saliency"):
        foveate.run("panorama_saliency", store, model=model, overwrite=True)
        means = foveate.score("sphere", store).mean()
        floor = prior["cc"] if model == "deep_saliency" else -np.inf
        yield Figure(f"panorama_saliency with {model}, CC", means["cc"], "", f"KL {means['kl']:.3f}", floor)


def salbinet(space: Workspace) -> Iterator[Figure]:
    run = process(*FOVEATE, "train", "salbinet", space.store, "--out", out := space.fresh(), "--workers", 1)
    for branch in ("global", "local"):
        steps = [{"op": "salbinet", "model": str(out), "branch": branch}, {"op": "nss"}]
        scores = foveate.sweep(
            {"steps": steps, "split": "test"}, space.fresh(), store=space.store, progress=False
        )
        detail = f"{run.seconds / 60:.0f} minutes of training on one core"
        yield Figure(
            f"SalBiNet360's {branch} branch on OSIE 1501-1700, NSS",
            float(scores["nss"].mean()),
            "",
            detail,
            2.5,
        )
