"""Regions and boundaries from files, and their pooled scores through each interface."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

import foveate
from foveate import FoveateError, ops
from tests.support import save_images, unpadded

PEOPLE = {"train/7": 1, "val/8": 3, "val/9": 2}


def regions(number):
    return (np.indices((30, 40))[1] // (9 + number) + 1).astype(np.uint16)


def save_truth(path, count):
    path.parent.mkdir(parents=True, exist_ok=True)
    people = [
        {"Segmentation": regions(at), "Boundaries": ops.label_boundaries(regions(at)) > 0}
        for at in range(count)
    ]
    savemat(path, {"groundTruth": np.array(people, object)})


@pytest.fixture
def store(tmp_path):
    images = {name: (60 * regions(count) - 50).astype(np.uint8) for name, count in PEOPLE.items()}
    save_images(tmp_path / "bsds/data/Images", images)
    for name, count in PEOPLE.items():
        save_truth(tmp_path / f"bsds/data/groundTruth/{name}.mat", count)
    foveate.import_dataset(tmp_path / "bsds", tmp_path / "s.zarr", format="bsds")
    return tmp_path / "s.zarr"


def test_each_item_is_scored_against_its_own_people(store, tmp_path):
    foveate.add_maps(store, "labels", save_images(tmp_path / "found", dict.fromkeys("789", regions(0))))
    expected = [ops.region_scores(regions(0), list(map(regions, range(n))))["pri"] for n in PEOPLE.values()]
    assert foveate.score("regions", store)["pri"].tolist() == expected
    assert foveate.apply(foveate.open(store), ops.region_scores)["pri"].values.tolist() == expected
    assert foveate.open(store, split="val")["item"].values.tolist() == ["8", "9"]


def test_a_changed_truth_is_noticed_in_any_layer(store, tmp_path):
    save_truth(tmp_path / "bsds/data/groundTruth/val/8.mat", 2)
    with pytest.raises(FoveateError, match="truths_3 of item '8' differs"):
        foveate.import_dataset(tmp_path / "bsds", store, format="bsds", append=True)
    foveate.import_dataset(tmp_path / "bsds", store, format="bsds", append=True, overwrite=True)
    assert not foveate.open(store)["truths_3_digest"].any()


def test_label_images_in_any_form(store, tmp_path):
    save_images(
        folder := tmp_path / "people",
        {"7": regions(0), "8_1": np.uint8([[0] * 3, *np.eye(3) * 9, [1, 1, 2], [5] * 3])[regions(0)]},
    )
    palette = Image.fromarray(regions(1).astype(np.uint8))
    palette.putpalette([7] * 30)
    palette.save(folder / "8_2.png")
    with pytest.raises(FoveateError, match="already has 'segmentations'"):
        foveate.add_maps(store, "segmentations", folder)
    assert foveate.add_maps(store, "segmentations", folder, overwrite=True) == 2
    dataset = foveate.open(store)
    assert "segmentations_3" not in dataset
    assert ops.region_scores(unpadded(dataset, "segmentations_1", "8"), regions(0))["covering"] == 1
    np.testing.assert_array_equal(unpadded(dataset, "segmentations_2", "8"), regions(1))
    with pytest.raises(FoveateError, match="JPEG"):
        foveate.add_maps(
            store, "labels", save_images(tmp_path / "j", {"7": regions(0).astype(np.uint8)}, ".jpg")
        )


def test_ucm2_gives_boundaries_and_regions(store, tmp_path):
    (folder := tmp_path / "ucm2").mkdir()
    double = np.zeros((61, 81))
    double[:, 18::18] = 0.6
    savemat(folder / "7.mat", {"ucm2": double})
    foveate.add_maps(store, "boundary", folder)
    assert (
        foveate.score("boundaries", store).attrs["ods"]
        == foveate.score("regions", store)["covering"]["7"]
        == 1
    )
    for content, cause in (({"ucm2": double[1:]}, "twice an image's size"), ({"other": 1}, "`ucm2`")):
        savemat(folder / "7.mat", content)
        with pytest.raises(FoveateError, match=rf"7\.mat: .*{cause}"):
            foveate.add_maps(store, "boundary", folder, overwrite=True)


def test_a_sweep_pools_as_the_command_does_and_recalls_its_counts(store, tmp_path, command):
    definition = {"steps": [{"op": ["contours", "wncut"]}, {"op": "boundary_scores", "tolerance": 0.03}]}
    foveate.sweep(definition | {"split": "val"}, out := tmp_path / "out", store=store, cluster="threads")
    results = foveate.sweep(definition, out, store=store, cluster="threads")
    for name in ("contours", "wncut"):
        expected = foveate.score("boundaries", store, input=name, tolerance=0.03).attrs
        assert results["ods"].sel(model=name) == expected["ods"] > 0
    assert pd.read_csv(out / "pooled.csv")["ois"].tolist() == pytest.approx(results["ois"].values)
    page = (out / "report.html").read_text()
    assert 'id="pooled"' in page
    assert 'id="gallery"' in page
    assert (
        "ods"
        in command("score", "boundaries", store, "--input", "contours", "--curve", tmp_path / "c.csv")[1]
    )
    assert pd.read_csv(tmp_path / "c.csv").shape == (99, 4)


def test_labels_are_exported_as_they_are(store, tmp_path):
    foveate.run("wncut", store, regions=3)
    foveate.export(store, "labels", tmp_path / "png", format="png")
    assert np.unique(Image.open(tmp_path / "png/7.png")).tolist() == [0, 1, 2]
