"""Saliency scores, Itti's model and the blur, each against what a user would run instead."""

import json
from collections.abc import Iterator, Mapping

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import foveate
from benchmarks.harness import FOVEATE, Figure, Workspace, duration, peer, process, speedup, timed
from foveate import ops

_IN_PROCESS_ITEMS = 200


def _same_answers(ours: Mapping[str, float], theirs: Mapping[str, float]) -> None:
    for name, mean in theirs.items():
        np.testing.assert_allclose(ours[name], mean, atol=1e-4, err_msg=name)


def score_command(space: Workspace) -> Iterator[Figure]:
    theirs = process(*peer("pysaliency_scores.py"), space.stimuli, space.maps, space.fixations, "files")
    table = space.fresh() / "scores.csv"
    line = *FOVEATE, "score", "saliency", space.store, "--sigma", 24, "--csv", table
    for workers in (1, 2):
        seconds = timed(lambda workers=workers: process(*line, "--workers", workers))
        yield speedup(
            f"score 700 maps, whole process, {workers} threads / pysaliency", theirs.seconds, seconds, 20
        )
    _same_answers(pd.read_csv(table).mean(), json.loads(theirs.output)["means"])
    adding = timed(
        lambda: process(*FOVEATE, "add", space.store, "again", space.maps, "--overwrite", "--workers", 1), 1
    )
    scoring = timed(lambda: process(*line, "--workers", 1), 1)
    yield speedup("the same, 1 thread, with adding the PNGs to the store", theirs.seconds, adding + scoring)


def scores_in_process(space: Workspace) -> Iterator[Figure]:
    rows = pd.read_csv(space.fixations).groupby("item")
    points = {
        name: (group["x"].to_numpy(), group["y"].to_numpy()) for name, group in list(rows)[:_IN_PROCESS_ITEMS]
    }
    for kind, floor in (("8-bit", 30), ("float", 15)):
        folder, maps = space.fresh(), {}
        for name in points:
            plane = np.asarray(Image.open(space.maps / f"{name}.png"))
            maps[name] = plane if kind == "8-bit" else ops.blur(plane, sigma=2).astype(np.float64)
            np.save(folder / f"{name}.npy", maps[name])

        def score(maps: Mapping[int, np.ndarray] = maps) -> list[dict[str, float]]:
            everyone = ops.fixation_counts((600, 800), *np.concatenate(list(points.values()), axis=1))
            return [
                ops.saliency_scores(maps[name], x, y, everyone - ops.fixation_counts((600, 800), x, y))
                for name, (x, y) in points.items()
            ]

        theirs = json.loads(
            process(*peer("pysaliency_scores.py"), space.stimuli, folder, space.fixations, "memory").output
        )
        _same_answers(pd.DataFrame(score()).mean(), theirs["means"])
        yield speedup(
            f"scores of one {kind} map, in process / pysaliency",
            theirs["seconds"] / len(maps),
            timed(score) / len(maps),
            floor,
        )


def models(space: Workspace) -> Iterator[Figure]:
    files = [np.fromfile(path, np.uint8) for path in sorted(space.stimuli.iterdir())[500:]]
    images = [cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) for data in files]
    decoding = timed(lambda: [cv2.imdecode(data, cv2.IMREAD_COLOR).shape for data in files]) / len(files)
    for model, decodes, floor in ((ops.aim, 20, 0.73), (ops.le_meur, 10, 0.73), (ops.itti, 3, 0.75)):
        ours = timed(lambda model=model: [model(image).shape for image in images]) / len(files)
        detail = f"{duration(ours)} against {duration(decoding)}"
        yield Figure(f"{model.name}, in JPEG decodes", ours / decoding, "", detail, at_most=decodes)
        means = foveate.score("saliency", space.store, split="test", saliency=model.name).mean()
        yield Figure(
            f"{model.name}, AUC on OSIE 1501-1700",
            means["auc"],
            "",
            f"NSS {means['nss']:.2f}",
            at_least=floor,
        )
    literal = foveate.apply(foveate.open(space.store, split="test"), ops.itti, border=0)
    yield Figure("the same with border=0", float(foveate.apply(literal, ops.auc)["auc"].mean()), "")


def blur(space: Workspace) -> Iterator[Figure]:
    plane = np.asarray(Image.open(space.maps / "1001.png"), np.float32)
    for sigma in (2, 8, 32):
        theirs = timed(
            lambda s=sigma: cv2.GaussianBlur(plane, (8 * s + 1,) * 2, s, borderType=cv2.BORDER_REFLECT), 50
        )
        yield speedup(
            f"blur, sigma {sigma} / OpenCV", theirs, timed(lambda s=sigma: ops.blur(plane, sigma=s), 50)
        )
