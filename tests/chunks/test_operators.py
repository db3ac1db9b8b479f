"""Declaring operators, and the lazy form beyond the registry's contracts."""

import pickle
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
import xarray as xr

import foveate
from foveate import FoveateError, Variable, operator, ops
from tests.support import save_images, unpadded


@operator(output=[Variable("negative", "image", dtype="uint8"), Variable("mean", "score")])
def invert(image, *, top: int = 255, channel: Literal["all", "red"] = "all"):
    image[...] = top - image
    return {"negative": image, "mean": image.mean() if channel == "all" else image[..., 0].mean()}


def test_a_users_operator_has_every_form_and_may_write_to_its_input(sample):
    image = sample.images["im1"].copy()
    assert invert(image)["mean"] == (255 - sample.images["im1"]).mean()
    np.testing.assert_array_equal(image, sample.images["im1"])
    lazy = foveate.apply(foveate.open(sample.store), invert).compute()
    foveate.run(invert, sample.store)
    for dataset in (lazy, xr.open_zarr(sample.store)):
        np.testing.assert_array_equal(unpadded(dataset, "negative", "im1"), 255 - image)
        assert dataset["mean"].sel(item="im1") == (255 - image).mean()
    assert pickle.loads(pickle.dumps(invert))(image)["mean"] == (255 - image).mean()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.blur(np.eye(2), sigma=-1), "sigma=-1: input should be greater than or equal to 0"),
        (lambda: ops.blur(np.eye(2), sigma=float("nan")), "sigma=nan"),
        (lambda: ops.blur(np.eye(2), sigam=1), "did you mean 'sigma'"),
        (lambda: ops.blur(np.eye(2), 3), "parameters go by keyword"),
        (lambda: operator(output="a")(lambda image: image * 1e300)(np.eye(2)), "a has infinity"),
        (lambda: ops.nss(np.eye(2)), "'x' is missing"),
        (lambda: ops.center_bias((10**6, 10**6)), "past the limit"),
        (lambda: invert(np.eye(2), channel="blue"), "'all' or 'red'"),
        (lambda: operator(output="a")(lambda image, gain=2: image), r"put a \* before 'gain'"),
        (lambda: operator(output="a")(lambda image, *, output=2: image), "rename the parameter"),
        (lambda: operator(output="a")(lambda image: image[:1])(np.eye(2)), "a is 2x1, its input 2x2"),
        (lambda: operator(output="a")(lambda image: 1.0)(np.eye(2)), "-> float"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(FoveateError, match=message):
        call()


def test_lazy_steps_chain_and_follow_selections(sample):
    dataset = foveate.open(sample.store).isel(item=[5, 1])
    dataset = dataset.isel(fixation=dataset["fixation_observer"] == "p1")
    dataset = foveate.apply(foveate.apply(foveate.apply(dataset, ops.itti), ops.blur, sigma=2), ops.nss)
    expected = [
        ops.nss(
            ops.blur(ops.itti(sample.images[name]), sigma=2), *(axis[1::2] for axis in sample.points(name))
        )
        for name in ("im5", "im1")
    ]
    assert dataset["nss"].values.tolist() == expected


def test_apply_takes_a_plain_dataset_and_an_empty_one():
    planes = np.random.default_rng(0).random((3, 8, 9))
    dataset = xr.Dataset({"saliency": (("item", "y", "x"), planes)})
    np.testing.assert_array_equal(foveate.apply(dataset, ops.blur)["saliency"][2], ops.blur(planes[2]))
    assert foveate.apply(dataset.isel(item=[]), ops.blur)["saliency"].values.shape == (0, 8, 9)


def test_a_lazy_failure_names_the_item(sample):
    dataset = foveate.open(sample.store)
    with pytest.raises(FoveateError, match="shorter than an item"):
        foveate.apply(dataset.isel(x=slice(5, None)), ops.nss).compute()
    dataset["saliency"] = dataset["saliency"].where(dataset["item"] != "im2")
    with pytest.raises(FoveateError, match="item im2: nss: saliency has NaN"):
        foveate.apply(dataset, ops.nss).compute()


def test_edits_to_a_mixed_store_survive_in_the_lazy_form(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    foveate.import_dataset(save_images(tmp_path / "in", {"a": pixels, "b": pixels[..., 0]}), tmp_path / "s")
    dataset = foveate.open(tmp_path / "s")
    dataset["image"] = dataset["image"] / xr.DataArray([256, 512, 1024], dims="channel")
    np.testing.assert_array_equal(foveate.apply(dataset, ops.blur, sigma=0)["image"], dataset["image"])


@dataclass
class Offset:
    by: float


def test_parameters_may_be_arrays_and_dataclasses(sample):
    @operator(output="total")
    def total(shape, *, weights: np.ndarray, offset: Offset) -> float:
        return weights.sum() + offset.by

    for last in (1, 2):
        step = {
            "op": total,
            "weights": np.array([[0] * 2000, [0] * 999 + [last] + [0] * 1000]),
            "offset": Offset(3),
        }
        found = foveate.sweep(
            {"store": sample.store, "steps": [step]}, sample.folder / "out", cluster="threads"
        )
        assert found["total"].values.tolist() == [last + 3] * 7


def test_an_input_may_be_an_operator(sample):
    lazily = foveate.apply(foveate.open(sample.store), foveate.ops.nss, saliency=foveate.ops.itti)["nss"]
    expected = [
        foveate.ops.nss(foveate.ops.itti(image), *sample.points(name))
        for name, image in sample.images.items()
    ]
    assert lazily.values.tolist() == expected
