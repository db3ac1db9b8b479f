"""Salient360!'s files with simulated observers, cubes on disk, projected stores, and SalBiNet360."""

import numpy as np
import pytest

import foveate
from foveate import FoveateError, ops
from tests.support import make_store, save_images, unpadded

SCANPATH = "Idx, longitude, latitude, start timestamp\n0, 0.5, 0.5, 0\n1, 1.0, 0.25, 300\n0, 0.75, 1, 0\n"


@pytest.fixture
def store(tmp_path):
    rng, root = np.random.default_rng(0), tmp_path / "Images"
    save_images(
        root / "Stimuli", {f"P{n}_128x64": rng.integers(0, 256, (64, 128, 3), np.uint8) for n in (2, 10)}
    )
    for folder in ("SalMaps", "Scanpaths/L"):
        (root / "HE" / folder).mkdir(parents=True)
    for number in (2, 10):
        np.arange(32 * 64, dtype="<f4").tofile(root / f"HE/SalMaps/HEsalmap_{number}_64x32_32b.bin")
        (root / f"HE/Scanpaths/L/HEscanpath_{number}.txt").write_text(SCANPATH)
    foveate.import_dataset(tmp_path, tmp_path / "s", format="salient360")
    return tmp_path / "s"


def test_salient360(store, tmp_path):
    dataset = foveate.open(store, items="10")
    assert dataset["image"].shape == (1, 32, 64, 3)
    assert dataset["density"][0, 1, 2] == 66
    np.testing.assert_allclose(
        [dataset["fixation_x"], dataset["fixation_y"]], [[32, 0, 48], [16, 8, 32]], atol=1e-6
    )
    assert dataset["fixation_observer"].values.tolist() == ["1", "1", "2"]
    assert dataset["fixation_rank"].values.tolist() == [1, 2, 1]
    foveate.export(store, "density", tmp_path / "bin", format="bin")
    foveate.add_maps(store, "saliency", tmp_path / "bin")
    assert foveate.score("sphere", store)["cc"].tolist() == pytest.approx([1, 1])
    (file := tmp_path / "degrees.csv").write_text(SCANPATH.replace("0.75", "-120"))
    with pytest.raises(FoveateError, match=r"line 4, column 'longitude': must lie within 0\.\.1"):
        foveate.add_fixations(store, file, item="2", overwrite=True)


@pytest.mark.parametrize(
    ("operator", "settings"),
    [
        (ops.viewport, dict(size=20, height=10)),
        (ops.to_cubemap, dict(size=8)),
        (ops.rotate_panorama, dict(pitch=30)),
    ],
)
def test_each_interface_moves_pictures_and_fixations(store, tmp_path, command, refused, operator, settings):
    before, options = foveate.open(store), [f"--{name}={value}" for name, value in settings.items()]
    assert "--into" in refused("run", operator.name, store)
    assert "another store" in refused("run", operator.name, store, "--into", store, "--overwrite")
    assert command("run", operator.name, store, "--into", tmp_path / "t", *options)[0] == 0
    x, _ = operator.move_points((32, 64), before["fixation_x"], before["fixation_y"], **settings)
    for name in ("image", "density"):
        expected = operator(unpadded(before, name, "10"), **settings)
        for after in (foveate.open(tmp_path / "t"), foveate.apply(before, operator, input=name, **settings)):
            np.testing.assert_array_equal(unpadded(after, name, "10").reshape(expected.shape), expected)
            np.testing.assert_allclose(after["fixation_x"], x[np.isfinite(x)])


def test_a_sweep_goes_round_a_cube_and_refuses_stale_fixations(store, tmp_path):
    steps = [{"op": "to_cubemap", "size": [8, 64]}, {"op": "from_cubemap", "height": 32}]
    psnr = foveate.sweep(
        {"steps": [*steps, {"op": "psnr", "reference": "image", "image": "panorama"}]},
        tmp_path / "o",
        store=store,
        cluster="threads",
    )["psnr"]
    assert (psnr[:, 0] < psnr[:, 1]).all()
    with pytest.raises(FoveateError, match="fixations do not follow rotate_panorama"):
        foveate.sweep(
            {"steps": [{"op": name} for name in ("rotate_panorama", "panorama_saliency", "nss")]},
            tmp_path / "o",
            store=store,
        )


def test_faces_out_and_in(store, tmp_path):
    foveate.run("to_cubemap", store, size=8, into=tmp_path / "cubes")
    folder = tmp_path / "faces"
    assert foveate.export(tmp_path / "cubes", "image", folder, format="faces") == 12
    (folder / "2_up.png").rename(folder / "2-PY.png")
    foveate.import_dataset(folder, tmp_path / "again", format="cubemaps")
    np.testing.assert_array_equal(*(foveate.open(tmp_path / name)["image"] for name in ("cubes", "again")))
    assert foveate.apply(foveate.open(tmp_path / "again"), ops.from_cubemap, height=9)[
        "image"
    ].values.shape == (2, 9, 18, 3)
    (folder / "10_left.png").unlink()
    with pytest.raises(FoveateError, match="'10' lacks its left face"):
        foveate.import_dataset(folder, tmp_path / "third", format="cubemaps")


def test_salbinet_is_pre_trained_and_then_fine_tuned_with_its_backbone_frozen(tmp_path):
    pytest.importorskip("timm")
    from safetensors.numpy import load_file

    flat = make_store(tmp_path / "flat", [(60, 80)] * 4)
    foveate.train_salbinet(flat.store, tmp_path / "a", epochs=1, batch_size=2, validation="none")
    with pytest.raises(FoveateError, match="on panoramas"):
        foveate.train_salbinet(flat.store, tmp_path / "b", start=tmp_path / "a")

    # Simulated observers look at the bright spots.
    x, y = np.random.default_rng(0).random((2, 12)) * [[448], [124]] + [[0], [50]]
    spots = ops.sphere_density((224, 448), x, y)
    panorama = np.uint8(255 * (spots / spots.max()) ** 0.5)
    foveate.import_dataset(save_images(tmp_path / "p", {"one": panorama}), store := tmp_path / "s")
    np.savetxt(tmp_path / "gaze.csv", np.transpose([x, y]), delimiter=",", header="x,y", comments="")
    foveate.add_fixations(store, tmp_path / "gaze.csv", item="one")
    found = foveate.train_salbinet(
        store, tmp_path / "b", start=tmp_path / "a", epochs=3, batch_size=4, validation="none"
    )
    history = found.tables["history"]
    assert history["cc_local"][2] > history["cc_local"][0] + 0.1
    before, after = (load_file(tmp_path / name / "model.safetensors") for name in "ab")
    changed = {name.partition(".")[0] for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"decoders"}
    lifted = ops.panorama_saliency(panorama, model="salbinet", checkpoint=tmp_path / "b", step=90, weight=0.3)
    assert ops.sphere_scores(lifted, x, y)["nss"] > ops.sphere_scores(ops.equator_bias(panorama), x, y)["nss"]
