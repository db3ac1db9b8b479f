import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data

import foveate
from foveate import FoveateError, ops
from tests.support import contents, save_images

timm = pytest.importorskip("timm")

import torch  # noqa: E402

from foveate.nets import saliency, weights  # noqa: E402
from tests.nets.test_trainer import torchrun  # noqa: E402


def peak(density):
    return np.unravel_index(density.argmax(), density.shape)


def test_features_equal_timms_own():
    light = data.astronaut()[:140, 150:346] / np.float32(255)
    model = weights.pretrained(saliency.BACKBONE, img_size=(140, 196)).eval()
    pixels = (torch.from_numpy(light) - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    with torch.no_grad():
        layers = model.forward_intermediates(
            pixels.permute(2, 0, 1)[None], list(saliency.LAYERS), intermediates_only=True
        )
    expected = torch.cat([torch.layer_norm(each[0].permute(1, 2, 0), (384,)) for each in layers], 2).clamp(
        -8, 8
    )
    assert (saliency.backbone().features(light, (10, 14)).cpu() / 16 - expected).abs().mean() < 0.04


@pytest.mark.parametrize(
    "form",
    [
        lambda image: image,
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.mean(axis=2) / 255,
        lambda image: image[:300],
        lambda image: image[:, 100:360],
    ],
    ids=["bytes", "16 bits", "grey", "wide", "tall"],
)
def test_it_finds_the_face(form):
    face = np.zeros((512, 512, 3), np.uint8)
    face[75:170, 180:270] = 255
    density = ops.deep_saliency(form(data.astronaut()))
    assert np.atleast_3d(form(face))[peak(density)].all()
    assert density.sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (900, 2), (7, 9)])
def test_any_size_gets_a_density(shape):
    density = ops.deep_saliency(np.zeros(shape, np.uint8), patches=64)
    assert density.shape == shape
    assert density.min() > 0


def test_the_centre_prior_is_a_gaussian_factor():
    free, usual, strong = (
        ops.deep_saliency(data.coffee(), center_bias=power, patches=200) for power in (0, 1, 2)
    )
    gain = np.log(usual / free)
    np.testing.assert_allclose(
        np.log(strong / usual) - gain, np.mean(np.log(strong / usual) - gain), atol=1e-3
    )
    assert np.hypot(*np.subtract(peak(gain), (200, 300))) < 25


def test_it_predicts_observers_that_it_never_saw(real_data, tmp_path):
    foveate.import_dataset(real_data / "data/osie", tmp_path / "s", format="osie")
    scores = foveate.score("saliency", tmp_path / "s", items="1501-1530", saliency="deep_saliency").mean()
    assert scores["nss"] > 3.5
    assert scores["auc"] > 0.92


@pytest.fixture
def odd_observers(tmp_path):
    """Simulated observers who look only at a red patch, wherever it is."""
    rng, images, rows = np.random.default_rng(0), {}, []
    for number in range(21):
        shape = (80, 120) if number % 3 else (120, 80)
        image = np.asarray(Image.fromarray(data.astronaut()).resize(shape[::-1])).copy()
        y, x = rng.integers(10, np.subtract(shape, 10))
        image[y - 8 : y + 8, x - 8 : x + 8] = 255, 0, 0
        images[f"im{number}"] = image
        rows += [(f"im{number}", *rng.normal((x, y), 2)) for _ in range(20 * (number != 4))]
    foveate.import_dataset(save_images(tmp_path / "in", images), tmp_path / "s")
    pd.DataFrame(rows, columns=["item", "x", "y"]).to_csv(tmp_path / "f.csv", index=False)
    foveate.add_fixations(tmp_path / "s", tmp_path / "f.csv")
    return "train", "saliency", tmp_path / "s", "--out", tmp_path / "out", "--patches", 54, "--batch-size", 3


def test_training_learns_other_observers_and_resumes(odd_observers, command, refused, tmp_path):
    status, text, _ = command(*odd_observers, "--epochs", 6)
    assert status == 0
    assert "Trained on 18 items, and validated on 2." in text
    features = contents(tmp_path / "out/features.zarr")
    first = pd.read_csv(tmp_path / "out/history.csv")
    assert command(*odd_observers, "--epochs", 10)[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/history.csv")[:6], first)
    assert contents(tmp_path / "out/features.zarr") == features

    held_out = foveate.open(tmp_path / "s", items=["im10", "im20"])
    theirs = foveate.apply(foveate.apply(held_out, ops.deep_saliency, model=tmp_path / "out"), ops.auc)
    assert theirs["auc"].min() > 0.97
    assert "another selection or data" in refused(*odd_observers, "--items", "im1*")
    assert (tmp_path / "out/report.html").read_text().count("data:image/") == 3


def test_training_under_torchrun(odd_observers, tmp_path):
    torchrun("-m", "foveate", *odd_observers, "--epochs", 3, "--views", 2)
    losses = pd.read_csv(tmp_path / "out/history.csv")["validation_loss"]
    assert losses[2] < losses[0]


def test_without_the_hub_the_message_names_a_folder(monkeypatch, tmp_path):
    def offline(*_):
        raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    with pytest.raises(FoveateError, match=r"no route.*\$FOVEATE_MODELS/test_vit"):
        weights.pretrained("test_vit")
    own = timm.create_model("test_vit").state_dict()
    weights.save(foveate.chunks.location.Location.of(tmp_path / "test_vit/model.safetensors"), "", own, {})
    monkeypatch.setenv("FOVEATE_MODELS", str(tmp_path))
    assert torch.equal(weights.pretrained("test_vit").cls_token, own["cls_token"])
