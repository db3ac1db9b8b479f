import os

import numpy as np
import pytest
import xarray as xr

import foveate
from foveate import FoveateError, ops
from tests.support import contents, save_images, unpadded

RNG = np.random.default_rng(1)


def picture(*shape, dtype=np.uint8):
    return RNG.integers(1, 256, shape).astype(dtype)


def append(sample, images, **options):
    save_images(sample.folder / "images", images)
    foveate.import_dataset(sample.folder / "images", sample.store, append=True, **options)


def assert_holds(store, images):
    for dataset in (xr.open_zarr(store, consolidated=False, chunks=None), foveate.open(store).compute()):
        assert sorted(dataset["item"].values) == sorted(images)
        for name, pixels in images.items():
            whole = np.atleast_3d(pixels)[..., :3] + np.zeros(3, np.uint8)
            np.testing.assert_array_equal(unpadded(dataset, "image", name), whole)
            assert dataset["image"].sel(item=name).sum() == whole.sum()  # nothing in the padding


NEW = {
    "the same form": {"a": picture(40, 60, 3), "z": picture(10, 10, 3)},
    "a larger canvas": {"a": picture(70, 90, 3)},
    "a giant": {"a": picture(900, 900, 3)},
    "grey": {"a": picture(40, 60)},
    "sixteen bits": {"a": picture(40, 60, dtype=np.uint16) * 200},
    "alpha": {"a": picture(40, 60, 4)},
}


@pytest.mark.parametrize("kind", NEW)
def test_appending_keeps_everything_and_sweeps_compute_only_the_new(sample, command, kind):
    (sample.folder / "s.toml").write_text('store = "store.zarr"\nsteps = [{op = "itti"}, {op = "nss"}]')
    line = "sweep", sample.folder / "s.toml", "--out", sample.folder / "out", "--cluster", "threads"
    command(*line)
    foveate.run("nss", sample.store)
    append(sample, NEW[kind])
    append(sample, later := {"b": picture(5, 6, 4)})
    assert_holds(sample.store, sample.images | NEW[kind] | later)
    dataset = foveate.open(sample.store)
    np.testing.assert_array_equal(unpadded(dataset, "saliency", "im6"), sample.maps["im6"])
    assert dataset["nss"].isnull().values.tolist() == [False] * 7 + [True] * (len(NEW[kind]) + 1)
    np.testing.assert_array_equal(
        unpadded(foveate.apply(dataset, ops.itti), "saliency", "a"), ops.itti(NEW[kind]["a"])
    )
    assert f"{len(NEW[kind]) + 1} results computed, 7 reused, 0 failed" in command(*line)[1]


def test_full_shards_are_not_written_again_and_nothing_new_changes_nothing(sample):
    first = (sample.store / "image/c/0/0/0/0").stat().st_ino
    append(sample, NEW["the same form"])
    assert (sample.store / "image/c/0/0/0/0").stat().st_ino == first
    before = contents(sample.store)
    append(sample, {})
    assert contents(sample.store) == before


def test_a_failed_append_leaves_the_store_as_it_read_and_no_trace_later(sample):
    new = {f"n{at}": picture(80, 80, 3) for at in range(9)}
    broken = save_images(sample.folder / "images", new) / "n8.png"
    broken.write_bytes(broken.read_bytes()[:-500])
    with pytest.raises(FoveateError, match=r"n8\.png"):
        append(sample, {})
    assert_holds(sample.store, sample.images)
    broken.unlink()
    smaller = {name: picture(8, 8, 3) for name in list(new)[:8]} | {"z": picture(80, 80, 3)}
    append(sample, smaller)
    assert_holds(sample.store, sample.images | smaller)


def test_a_changed_image_is_replaced_only_when_asked(sample):
    os.utime(sample.folder / "images/im1.png", (1, 1))
    append(sample, {})
    changed = {"im2": picture(40, 60, 3)}
    with pytest.raises(FoveateError, match=r"image of item 'im2' differs.*--overwrite"):
        append(sample, changed)
    append(sample, changed, overwrite=True)
    assert_holds(sample.store, sample.images | changed)
    assert len(foveate.open(sample.store)["fixation_x"]) == len(sample.fixations)
    with pytest.raises(FoveateError, match="is now 3x2, and 60x40 in the store"):
        append(sample, {"im2": picture(2, 3, 3)}, overwrite=True)


def test_maps_append(sample, command, refused):
    append(sample, {"a": picture(4, 5, 3)})
    given = {"a": RNG.random((4, 5)), "im0": sample.maps["im0"]}
    line = "add", sample.store, "saliency", save_images(sample.folder / "more", given, ".npy"), "--append"
    assert command(*line)[0] == 0
    save_images(sample.folder / "more", other := {"im1": -sample.maps["im1"]}, ".npy")
    assert "item 'im1' differs" in refused(*line)
    assert command(*line, "--overwrite")[0] == 0
    for name, plane in (sample.maps | given | other).items():
        np.testing.assert_array_equal(unpadded(foveate.open(sample.store), "saliency", name), plane)


def test_fixations_append_by_trial(sample, command, refused):
    def rows():
        dataset = foveate.open(sample.store, items="im0")
        return list(zip(dataset["fixation_observer"].values, dataset["fixation_x"].values, strict=True))

    table, before = sample.folder / "more.csv", rows()
    assert command("add", sample.store, "fixations", sample.folder / "fixations.csv", "--append")[0] == 0
    table.write_text("item,observer,x,y\nim0,new,1,1\nim0,new,-4,1\n")
    for _ in range(2):
        assert command("add", sample.store, "fixations", table, "--append")[0] == 0
    assert rows() == [*before, ("new", 1)]
    assert "43 on 7 items; 1 dropped" in command("info", sample.store)[1]
    table.write_text("item,observer,x,y,duration\nim0,p0,2,2,100\n")
    assert "item 'im0' by 'p0' differs" in refused("add", sample.store, "fixations", table, "--append")
    assert command("add", sample.store, "fixations", table, "--append", "--overwrite")[0] == 0
    assert rows() == [*before[1::2], ("new", 1), ("p0", 2)]


def test_append_makes_a_missing_store_and_extends_splits(tmp_path):
    for name in ("train/a", "test/b"):
        folder = save_images(tmp_path / name.replace("/", "-"), {name: picture(4, 4)})
        foveate.import_dataset(folder, tmp_path / "s", append=True)
    assert foveate.open(tmp_path / "s")["split"].values.tolist() == ["train", "test"]
