"""D3-Net's losses, its training, and training as a step of a sweep."""

import numpy as np
import pytest

import foveate
from foveate import FoveateError, ops
from tests.support import save_images

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from foveate.nets.depth_losses import LOSSES, Adversary  # noqa: E402

DEPTH, TRUTH, KNOWN = (
    torch.tensor([[[2.0, 1.1, 9]]]),
    torch.tensor([[[1.0, 1, 1]]]),
    torch.tensor([[[True, True, False]]]),
)
A, B = np.log([2, 1.1])
EIGEN = (A**2 + B**2) / 2 - (A + B) ** 2 / 8
BY_HAND = {
    "l1": 0.55,
    "l2": 0.505,
    "berhu": (1.04 / 0.4 + 0.1) / 2,
    "eigen": EIGEN,
    "eigen_gradient": EIGEN + (A - B) ** 2,
}
BY_HAND["heteroscedastic"] = 0.5 * (0.505 / np.e + 1)


@pytest.mark.parametrize("name", LOSSES)
def test_losses_by_hand_and_blind_to_unknown_pixels(name):
    logs = DEPTH.log().requires_grad_()
    (loss := LOSSES[name](logs, torch.ones_like(logs), TRUTH, KNOWN)).backward()
    assert loss.item() == pytest.approx(BY_HAND[name], rel=1e-5)
    assert (logs.grad[0, 0] != 0).tolist() == [True, True, False]
    assert LOSSES[name](logs, logs, TRUTH, KNOWN & False).item() == 0


def test_the_judge_learns_to_tell_and_holes_get_no_gradient():
    torch.manual_seed(0)
    adversary, colours, truth = Adversary(), torch.rand(2, 16, 16, 3), torch.full((2, 16, 16), 3.0)
    logs, known = torch.zeros(2, 16, 16, requires_grad=True), torch.rand(2, 16, 16) < 0.8
    optimiser = torch.optim.Adam(adversary.parameters(), 1e-3)
    for _ in range(60):
        optimiser.zero_grad()
        (loss := adversary(logs, logs, truth, known, colours).mean()).backward()
        optimiser.step()
    # A judge that is always right costs the fake a whole point, at a tenth of L1's weight.
    assert loss.item() == pytest.approx(2.1, abs=0.02)
    assert not logs.grad[~known].any()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Simulated scenes, where bright is far."""
    folder, rng, files = tmp_path_factory.mktemp("d3net"), np.random.default_rng(0), {}
    for number in range(10):
        far = np.kron(rng.random((2, 3)) < 0.5, np.ones((35, 30)))
        split = "train" if number < 8 else "test"
        files[f"{split}/rgb/{number}"] = np.uint8(40 + 150 * far + rng.integers(40, size=far.shape))
        files[f"{split}/depth/{number}"] = np.uint16((1000 + 2000 * far) * (rng.random(far.shape) < 0.9))
    foveate.import_dataset(save_images(folder / "in", files), folder / "s", format="rgbd", scale=0.001)
    return folder / "s"


def test_it_learns_and_its_variance_repeats(store, tmp_path):
    foveate.train_d3net(store, tmp_path, epochs=6, learning_rate=3e-3, validation="none")
    item = foveate.open(store, split="test").isel(item=0)
    first, second = (ops.d3net(item["image"], model=tmp_path) for _ in range(2))
    assert ops.depth_scores(first["predicted_depth"], item["depth"])["rel"] < 0.3
    assert first["depth_variance"].mean() > 1e-6
    np.testing.assert_array_equal(first["depth_variance"], second["depth_variance"])


def test_a_sweep_trains_each_model_once(store, tmp_path, refused):
    def swept(split="test", **settings):
        learn = {"op": "train_d3net", "name": "net", "epochs": 1, "train_items": 2, "samples": 2} | settings
        steps = [{"op": "defocus"}, learn, {"op": "depth_scores"}, {"op": "uncertainty_scores"}]
        return foveate.sweep({"steps": steps, "split": split}, tmp_path, store=store, cluster="threads")

    first = swept(loss=["gan"])
    (model,) = tmp_path.glob("models/*/model.safetensors")
    written, wider = model.stat().st_mtime_ns, swept(loss=["gan", "heteroscedastic"], samples=[2, 3])
    assert (len(list(tmp_path.glob("models/*"))), model.stat().st_mtime_ns) == (2, written)
    np.testing.assert_array_equal(wider["rel"][:, 0, 0], first["rel"][:, 0])
    assert wider["rel"].notnull().all()
    assert "standard deviation" in (tmp_path / "report.html").read_text()
    with pytest.raises(FoveateError, match="items that it trained on"):
        swept(split=[])
    assert "step for sweeps" in refused("run", "train_d3net", store)
