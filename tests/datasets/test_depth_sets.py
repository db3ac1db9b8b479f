"""NYUv2's and KITTI's layouts, and which variables the depth scores read."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import foveate
from tests.support import save_images

RNG = np.random.default_rng(0)
IMAGES, DEPTHS = RNG.integers(0, 256, (3, 6, 8, 3), np.uint8), np.float32(1 + RNG.random((3, 6, 8)))


@pytest.fixture
def store(tmp_path):
    with h5py.File(tmp_path / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        file["images"], file["depths"] = IMAGES.transpose(0, 3, 2, 1), DEPTHS.transpose(0, 2, 1)
    savemat(tmp_path / "splits.mat", {"trainNdxs": [[1], [3]], "testNdxs": [[2]]})
    foveate.import_dataset(tmp_path, tmp_path / "s", format="nyuv2")
    return tmp_path / "s"


def test_the_labelled_file(store, tmp_path, refused):
    dataset = foveate.open(store, split="train")
    np.testing.assert_array_equal(dataset["image"], IMAGES[[0, 2]])
    np.testing.assert_array_equal(dataset["depth"], DEPTHS[[0, 2]])
    assert "v7.3" in refused("import", tmp_path / "splits.mat", tmp_path / "t", "--format", "nyuv2")


def test_a_truth_is_never_scored_against_itself(store, tmp_path, refused, command):
    assert "needs the variable 'predicted_depth'" in refused("score", "depth", store)
    assert "both read 'depth'" in refused("score", "depth", store, "--input", "depth")
    foveate.add_maps(store, "predicted_depth", save_images(tmp_path / "p", {"0002": 1.5 * DEPTHS[1]}, ".npy"))
    assert command("score", "depth", store, "--curve", tmp_path / "c.csv")[0] == 0
    curve = pd.read_csv(tmp_path / "c.csv")
    np.testing.assert_allclose(curve["rel"], [0.5] * 4)
    np.testing.assert_allclose(curve["rmse"], curve["distance"] / 2, rtol=0.1)
    assert foveate.run("defocus", store) == ["image_defocus"]


@pytest.mark.parametrize(
    ("image", "depth"),
    [
        (
            "raw/2011_09_26/{}/image_02/data/0000000005",
            "annotated/val/{}/proj_depth/groundtruth/image_02/0000000005",
        ),
        (
            "val/image/{}_image_0000000005_image_02",
            "val/groundtruth_depth/{}_groundtruth_depth_0000000005_image_02",
        ),
    ],
)
def test_kitti(tmp_path, image, depth):
    drive = "2011_09_26_drive_0002_sync"
    files = {image: IMAGES[0], image.replace("05", "06"): IMAGES[1], depth: np.uint16(np.eye(6, 8) * 2560)}
    foveate.import_dataset(
        save_images(tmp_path / "in", {name.format(drive): each for name, each in files.items()}),
        tmp_path / "s",
        format="kitti-depth",
    )
    dataset = foveate.open(tmp_path / "s", split="val")
    np.testing.assert_array_equal(dataset["image"], IMAGES[:1])
    np.testing.assert_array_equal(dataset["depth"][0, 0, :2], [10, np.nan])
