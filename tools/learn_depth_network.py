"""Train the network of the lossless depth codec. New weights need a new format version.

    python tools/learn_depth_network.py path/to/data

It learns from three of Middlebury's scenes, with and without their holes, and from one map each of Middlebury
2014, Breakdancers and NYUv2. Art, Baby1 and Bowling1 stay out.
"""

import sys
from pathlib import Path

import numba
import numpy as np
import torch
from torch import nn

from foveate.datasets.images import as_grey, read_pixels
from foveate.ops.codec import neighbours as codec
from foveate.ops.codec.levels import palette_of
from foveate.ops.synthesis.filling import continued_background

STEPS, BATCH = 40_000, 2048
# Classes share weights through four features: unequal, the sign, the size beyond that, and far.
FEATURES = torch.tensor(
    [
        [1, 1, 1, 1, 0, 1, 1, 1, 1],
        [0, -1, -1, -1, 0, 1, 1, 1, 0],
        [0, -2, -1, 0, 0, 0, 1, 2, 0],
        [-1, 0, 0, 0, 0, 0, 0, 0, 1],
    ]
).T.float()


@numba.njit
def lessons(padded: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A row for each question that the codec would ask: the classes, the question and the answer."""
    flat, rows, total = padded.reshape(-1), np.empty((4 * padded.size, codec.COUNT + 2), np.uint8), 0
    tried = np.empty(codec.MOST_TRIED, np.int32)
    for y in range(codec.REACH, len(padded)):
        for x in range(codec.REACH, padded.shape[1] - codec.REACH):
            around, truth = flat[y * padded.shape[1] + x + offsets], padded[y, x]
            tried[0], count = around[0], int((around[: codec.FLAT] == around[0]).all())
            for source in range(0 if count and truth == around[0] else codec.SOURCES):
                value = codec.candidate(around, source)
                if count < len(tried) and total < len(rows) and not codec.among(tried, count, value):
                    codec.classify(around, value, rows[total])
                    rows[total, -2], rows[total, -1] = codec.question(count, source), value == truth
                    tried[count], count, total = value, count + 1, total + 1
                    if value == truth:
                        break
    return rows[:total].copy()


def maps(data: Path) -> list[np.ndarray]:
    def read(name: str) -> np.ndarray:
        return as_grey(read_pixels(data / name)[0])

    found = []
    for scene in ("Aloe", "Books", "Reindeer"):
        for view in (1, 5):
            holed = read(f"middlebury-multiview/{scene}/disp{view}.png")
            whole = continued_background(np.where(holed, holed, np.float32(np.nan))).astype(np.uint8)
            found += [whole, whole[::-1], whole[:, ::-1], whole[::-1, ::-1], holed.T, holed[::-1, ::-1].T]
    found.append(
        np.nan_to_num(np.rint(2 * read("middlebury-2014/Adirondack/disp0GT.pfm")), posinf=0).astype(np.uint8)
    )
    return [
        *found,
        read("breakdancers/depth-cam0-f001.png"),
        read(sorted((data / "nyuv2/train/depth").iterdir())[0]),
    ]


def main(data: Path) -> None:
    torch.manual_seed(0)
    margins = (codec.REACH, 0), (codec.REACH, codec.REACH)
    padded = [
        np.pad(np.ascontiguousarray(palette_of(each)[1], np.int32), margins, "edge") for each in maps(data)
    ]
    rows = torch.from_numpy(
        np.concatenate([lessons(each, codec.AROUND @ (each.shape[1], 1)) for each in padded])
    )
    first, questions = nn.Linear(4 * codec.COUNT, codec.FIRST), nn.Embedding(32, codec.FIRST)
    rest = nn.Sequential(
        nn.ReLU(), nn.Linear(codec.FIRST, codec.SECOND), nn.ReLU(), nn.Linear(codec.SECOND, 1)
    )
    nn.init.zeros_(questions.weight)
    optimiser = torch.optim.AdamW(
        nn.ModuleList([first, questions, rest]).parameters(), weight_decay=0.03, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS, pct_start=0.05)
    for _ in range(STEPS):
        batch = rows[torch.randint(len(rows), (BATCH,))].int()
        with torch.autocast("cpu", torch.bfloat16):
            features = nn.functional.embedding(batch[:, :-2], FEATURES.bfloat16()).flatten(1)
            odds = rest(first(features) + questions(batch[:, -2]))[:, 0]
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(odds.float(), batch[:, -1].float()).backward()
        optimiser.step()
        schedule.step()

    def whole(values: torch.Tensor, scale: int, dtype: type) -> np.ndarray:
        return np.ascontiguousarray(np.rint(values.detach().numpy() * scale), dtype)

    by_class = torch.einsum("nkf,cf->kcn", first.weight.view(codec.FIRST, -1, 4), FEATURES).flatten(0, 1)
    np.savez_compressed(
        codec.WEIGHTS,
        questions=whole(questions.weight + first.bias + 4 / 256, 256, np.int16),
        neighbours=whole(by_class, 256, np.int16),
        second=whole(rest[1].weight.T, 256, np.int32),
        biases=whole(rest[1].bias + 64 / 8192, 8192, np.int32),
        last=whole(torch.cat([rest[3].weight[0], rest[3].bias]), 2**18, np.int32),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
