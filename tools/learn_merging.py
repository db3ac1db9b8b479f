"""Fit the affinities by which `segment` merges regions, on the training split. It needs the extra `nets`.

    python tools/learn_merging.py path/to/bsds500

Each round merges by the affinities so far, and learns from the borders that this meets on its way.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat

from foveate.datasets.images import read_pixels
from foveate.ops.segmentation import merging
from foveate.ops.segmentation.cracks import renumbered
from foveate.ops.segmentation.overlaps import Overlaps
from foveate.ops.segmentation.segment import AtomGraph, atom_graph

UNITS, ROUNDS = 16, 3
REGION_COUNTS = (400, 200, 100, 60, 40, 25, 15, 9, 5, 3)


def examples(graph: AtomGraph, people: list[Overlaps], judge: merging.Judge) -> Iterator[list[float]]:
    """A border's features, the share of people who part its regions' majorities, and its weight."""
    pairs, _ = merging.merge_all(graph.sums, graph.borders, judge)
    features = np.empty(merging.FEATURES, np.float32)
    for count in (count for count in REGION_COUNTS if count < len(graph.sums)):
        owners = renumbered(merging.merged_by(pairs[: len(graph.sums) - count], len(graph.sums)))[0]
        np.add.at(sums := np.zeros((count, graph.sums.shape[1]), np.float32), owners, graph.sums)
        homes = []
        for table in people:
            np.add.at(
                shared := np.zeros((count, table.true.max() + 1)),
                (owners[table.found], table.true),
                table.shared,
            )
            homes.append(shared.argmax(axis=1))
        ends = np.sort([owners[graph.borders.first], owners[graph.borders.second]], axis=0)
        distinct, which = np.unique(ends, axis=1, return_inverse=True)
        apart = np.not_equal(*np.transpose(homes)[distinct]).mean(axis=1)
        totals = (np.bincount(which, values) for values in graph.borders[2:])
        for one, other, share, length, strength in zip(*distinct, apart, *totals, strict=True):
            if one != other:
                merging.describe(sums[one], sums[other], length, strength, features)
                yield [*features, share, length]


def fitted(rows: np.ndarray) -> merging.Judge:
    torch.manual_seed(0)
    table = torch.tensor(rows, dtype=torch.float32)
    features, shares, weights = table[:, :-2], table[:, -2], table[:, -1]
    shapes = (UNITS, merging.FEATURES), (UNITS,), (UNITS,), (merging.FEATURES,)
    inner, bias, outer, direct = learned = [(0.3 * torch.randn(shape)).requires_grad_() for shape in shapes]
    optimiser = torch.optim.AdamW(learned, 0.02, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 3000)
    for batch in torch.multinomial(weights, 3000 * 1024, replacement=True).reshape(3000, -1):
        odds = (features[batch] @ inner.T + bias).relu() @ outer + features[batch] @ direct
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(odds, shares[batch]).backward()
        optimiser.step()
        schedule.step()
    return merging.Judge(*(each.detach().numpy() for each in learned))


def main(source: Path) -> None:
    items = []
    for path in sorted((source / "data" / "images" / "train").glob("*.jpg")):
        people = loadmat(source / "data" / "groundTruth" / "train" / f"{path.stem}.mat")["groundTruth"][0]
        graph = atom_graph(read_pixels(path)[0])
        items.append((graph, [Overlaps.of(graph.atoms, each["Segmentation"][0, 0]) for each in people]))
    zeros = (np.zeros(shape, np.float32) for shape in ((UNITS, merging.FEATURES), UNITS, UNITS))
    judge, rows = merging.Judge(*zeros, np.eye(merging.FEATURES, dtype=np.float32)[0]), []
    for _ in range(ROUNDS):
        rows += [row for graph, people in items for row in examples(graph, people, judge)]
        judge = fitted(np.array(rows))
    np.savez(Path(merging.__file__).with_suffix(".npz"), **judge._asdict())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
