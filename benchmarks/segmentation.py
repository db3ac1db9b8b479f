"""The BSDS benchmark against pyEdgeEval, and segmentation against scikit-image."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from skimage import data, graph, segmentation

import foveate
from benchmarks.harness import FOVEATE, GIGABYTE, Figure, Workspace, once, peer, process, speedup, timed
from foveate import ops
from foveate.datasets.images import read_pixels
from foveate.datasets.labels import planes_of

THESIS = {"37073": 0.65, "41004": 0.75, "42049": 0.89, "65019": 0.8}
THESIS |= {"90076": 0.85, "118035": 0.74, "143090": 0.71, "241004": 0.81}


def boundary_benchmark(space: Workspace) -> Iterator[Figure]:
    bench = space.data / "bsds500" / "bench"
    (ucm,), truths = (
        planes_of(bench / "ucm2/2018.mat")["boundary"],
        planes_of(bench / "groundTruth/2018.mat")["truths"],
    )
    thick = ops.blur(ucm, sigma=2)
    dense = (0.99 * (thick / thick.max()) ** 0.7 + 0.01 * np.random.default_rng(0).random(ucm.shape)).astype(
        np.float32
    )
    for name, boundary in (("ucm2", ucm), ("a dense soft map", dense)):
        np.savez(file := space.fresh() / "maps.npz", boundary=boundary, truths=truths)
        seconds, f = map(float, process(*peer("pyedgeeval_scores.py"), file).output.split()[-2:])
        if abs(f - (ours := ops.boundary_scores(boundary, truths)["f"])) > 0.002:
            raise RuntimeError(f"on {name}, pyEdgeEval has F {f} and Foveate {ours}")
        yield speedup(
            f"boundary scores of {name} / pyEdgeEval",
            seconds,
            timed(partial(ops.boundary_scores, boundary, truths)),
            100,
        )


def segmenting(space: Workspace) -> Iterator[Figure]:
    source = space.data / "bsds500" / "data"
    foveate.import_dataset(source, store := space.fresh() / "s", format="bsds")
    foveate.run("contours", store, split="val")
    found = foveate.score("boundaries", store).attrs
    yield Figure(
        "contours on BSDS val, boundary ODS",
        found["ods"],
        "",
        f"OIS {found['ois']:.3f}, AP {found['ap']:.3f}",
        0.7,
    )
    yield Figure(
        "foveate score boundaries on them, two cores",
        process(*FOVEATE, "score", "boundaries", store).seconds,
        "s",
    )
    regions, edges = (
        foveate.score(suite, store, split="val", input="segment").attrs for suite in ("regions", "boundaries")
    )
    detail = f"VI {regions['vi_ods']:.2f}, boundary F {edges['ods']:.3f}"
    yield Figure("segment on BSDS val, covering", regions["covering_ods"], "", detail, 0.58)
    yield Figure("segment on BSDS val, PRI", regions["pri_ods"], "", "", 0.81)

    scores = {name: _thesis_f(next(source.glob(f"images/*/{name}.jpg")), source) for name in THESIS}
    each = ", ".join(f"{name} {f:.2f} ({THESIS[name]:.2f})" for name, f in scores.items())
    yield Figure(
        "wncut on table A.1, mean F",
        np.mean([*scores.values()]),
        "",
        f"{each}; the thesis's in brackets",
        0.7,
    )

    images = [read_pixels(path)[0] for path in sorted(source.glob("images/val/*.jpg"))[::10]]

    def normalised_cut(image: np.ndarray) -> np.ndarray:
        atoms = segmentation.slic(image, n_segments=400, compactness=30, start_label=1)
        return graph.cut_normalized(atoms, graph.rag_mean_color(image, atoms, mode="similarity"), rng=0)

    theirs = once(lambda: list(map(normalised_cut, images))) / len(images)
    yield speedup(
        "segment / SLIC and cut_normalized",
        theirs,
        timed(lambda: list(map(ops.segment, images))) / len(images),
        5,
    )
    yield speedup(
        "wncut / SLIC and cut_normalized", theirs, timed(lambda: list(map(ops.wncut, images))) / len(images)
    )
    energies = list(map(ops.orientation_energy, images))
    times = (
        timed(lambda work=work: list(map(work, energies))) / len(images)
        for work in (segmentation.watershed, ops.watershed)
    )
    yield speedup("watershed / scikit-image", *times, 10)

    np.save(folder := space.fresh() / "large.npy", np.tile(data.coffee(), (8, 7, 1))[:3000, :4000])
    for name in ("wncut", "segment"):
        run = process(
            FOVEATE[0],
            "-c",
            f"import sys, numpy; from foveate import ops; ops.{name}(numpy.load(sys.argv[1]))",
            folder,
        )
        yield Figure(
            f"{name} on 12 megapixels, peak",
            run.driver_bytes / GIGABYTE,
            "GB",
            f"{run.seconds:.3g} s as a process",
            at_most=1.5,
        )


def _thesis_f(path: Path, source: Path) -> float:
    people = planes_of(source / "groundTruth" / path.parent.name / f"{path.stem}.mat")
    regions = round(np.mean([len(np.unique(each)) for each in people["segmentations"]]))
    return ops.boundary_scores(None, people["truths"], ops.wncut(read_pixels(path)[0], regions=regions))["f"]
