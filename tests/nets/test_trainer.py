"""The trainer, on a regression with a known answer. As a script, this is one of torchrun's processes."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from foveate import FoveateError  # noqa: E402
from foveate.chunks.location import Location  # noqa: E402
from foveate.nets import hardware, weights  # noqa: E402
from foveate.nets.trainer import Objective, Plan, Trainer  # noqa: E402


class Points:
    """y = 3 x - 1, in samples of two sizes."""

    def __init__(self, count, slope=3):
        self.count, self.slope = count, slope

    def __len__(self):
        return self.count

    def draw(self, index, rng):
        return index % 2, index

    def load(self, index):
        x = np.random.default_rng(index).normal(size=(4 + index % 2, 1)).astype(np.float32)
        return {"x": x, "y": self.slope * x - 1}


class Line(Objective):
    kind = "line"

    def __init__(self, dropout):
        super().__init__()
        self.network, self.noise = torch.nn.Linear(1, 1), torch.nn.Dropout(dropout)

    def forward(self, batch):
        with torch.autocast(batch["x"].device.type, enabled=False):
            return {"loss": self.noise((self.network(batch["x"]) - batch["y"]) ** 2).mean((1, 2))}


class KnownOffset(Line):
    def pretrained(self):
        return [self.network.bias]


def train(folder, epochs=30, rate=0.2, dropout=0.0, validation=None, report=lambda: None, kind=KnownOffset):
    with hardware.team() as team:
        trainer = Trainer(lambda: kind(dropout), Plan(epochs, 4, rate, 0, 0), Location.of(folder), {}, team)
        trainer.resume()
        trainer.fit(Points(17), validation, False, report)
    return trainer


def line_in(folder):
    tensors, _ = weights.load(Location.of(folder / "model.safetensors"), "line")
    return tensors["weight"].item(), tensors["bias"].item()


def test_it_learns_and_leaves_the_global_seed_alone(tmp_path):
    before = torch.get_rng_state()
    trainer = train(tmp_path, validation=Points(5), kind=Line)
    assert line_in(tmp_path) == pytest.approx((3, -1), abs=0.02)
    assert trainer.history[0]["validation_loss"] > 1 > 100 * trainer.best["validation_loss"]
    assert torch.equal(torch.get_rng_state(), before)


def test_the_model_file_holds_the_best_epoch(tmp_path):
    trainer = train(tmp_path, rate=0.05, validation=Points(9, slope=1), kind=Line)
    assert 1 < trainer.best["epoch"] < 30
    assert line_in(tmp_path)[0] == pytest.approx(1, abs=0.4)


def test_a_pretrained_part_starts_late(tmp_path):
    lines = []
    train(tmp_path, epochs=10, report=lambda: lines.append(line_in(tmp_path)))
    slopes, offsets = np.transpose(lines)
    assert slopes[0] != slopes[1]
    assert offsets[0] == offsets[2] != offsets[3]


def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path):
    train(tmp_path / "whole", epochs=4, dropout=0.5)
    calls = iter([None])
    with pytest.raises(StopIteration):
        train(tmp_path / "broken", epochs=4, dropout=0.5, report=lambda: next(calls))
    assert line_in(tmp_path / "broken") != line_in(tmp_path / "whole")
    assert len(train(tmp_path / "broken", epochs=4, dropout=0.5).history) == 4
    assert line_in(tmp_path / "broken") == line_in(tmp_path / "whole")
    with pytest.raises(FoveateError, match="another learning_rate"):
        train(tmp_path / "broken", rate=0.1)


def test_a_diverged_run_saves_nothing(tmp_path):
    with pytest.raises(FoveateError, match="not finite"):
        train(tmp_path, rate=1e30)
    assert not list(tmp_path.iterdir())


def test_files_of_other_kinds_are_refused_and_never_unpickled(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "pickled.pt")
    weights.save(Location.of(tmp_path / "other"), "curve", {}, {})
    for name, cause in (
        ("pickled.pt", "not a safetensors file"),
        ("other", "holds a curve"),
        ("no", "no such"),
    ):
        with pytest.raises(FoveateError, match=cause):
            weights.load(Location.of(tmp_path / name), "line")


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run([*line, *map(str, arguments)], env=os.environ | loopback, check=True, timeout=300)


def test_two_processes_learn_what_one_does(tmp_path):
    alone = train(tmp_path / "one", epochs=3, validation=Points(5))
    torchrun(__file__, tmp_path / "two")
    assert line_in(tmp_path / "two") == pytest.approx(line_in(tmp_path / "one"), abs=1e-4)
    _, notes = weights.load(Location.of(tmp_path / "two/checkpoint.safetensors"), "checkpoint")
    for measure in ("loss", "validation_loss"):
        assert notes["history"][-1][measure] == pytest.approx(alone.history[-1][measure], rel=1e-3)


if __name__ == "__main__":
    train(sys.argv[1], epochs=3, validation=Points(5))
