import json
import os
import shutil
import signal
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

import foveate
from foveate import FoveateError, ops
from foveate.chunks.layout import Layout
from foveate.chunks.location import Location
from foveate.chunks.store import Store
from foveate.chunks.writing import updating
from tests.support import contents, make_store, save_images, start, unpadded, wait_until

WITH_A_GIANT = [(20, 30)] * 9 + [(700, 900)] + [(30, 20)] * 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("consolidated", [None, False])
@pytest.mark.parametrize("sizes", [[(5, 7), (9, 3)], WITH_A_GIANT])
def test_plain_xarray_reads_what_went_in(tmp_path, sizes, consolidated):
    sample = make_store(tmp_path, sizes)
    dataset = xr.open_zarr(sample.store, consolidated=consolidated, chunks=None)
    assert dataset["image"].dims == ("item", "y", "x", "channel")
    assert dataset.attrs["format_version"] == 1
    assert zarr.open_group(sample.store, mode="r")["image"].shards
    for name in sample.images:
        np.testing.assert_array_equal(unpadded(dataset, "image", name), sample.images[name])
        np.testing.assert_array_equal(unpadded(dataset, "saliency", name), sample.maps[name])
    np.testing.assert_array_equal(dataset["fixation_x"], sample.fixations["x"])
    np.testing.assert_array_equal(dataset["item"].values[dataset["fixation_item"]], sample.fixations["item"])
    np.testing.assert_array_equal(foveate.open(sample.store)["image"], dataset["image"])


def test_a_giant_among_thumbnails_leaves_their_chunks_small(tmp_path):
    sample = make_store(tmp_path, WITH_A_GIANT)
    assert zarr.open_group(sample.store, mode="r")["image"].chunks == (1, 64, 64, 3)
    lazy = foveate.apply(foveate.open(sample.store), ops.itti)
    assert lazy["saliency"].data.blocks[0, 0, 0].shape[1:] == (30, 30)
    for name in ("im0", "im9", "im12"):
        np.testing.assert_array_equal(unpadded(lazy, "saliency", name), ops.itti(sample.images[name]))


@given(
    st.lists(
        st.tuples(st.integers(1, 9000), st.integers(1, 9000), st.integers(1, 400)), min_size=1, max_size=5
    )
)
def test_a_shard_holds_a_bounded_load_besides_its_largest_item(runs):
    heights, widths, repeats = np.array(runs).T
    heights, widths = np.repeat(heights, repeats), np.repeat(widths, repeats)
    layout = Layout.choose(heights, widths)
    for shard in np.split(heights * widths, range(layout.items, len(heights), layout.items)):
        assert shard.sum() - shard.max() <= 2**25
    assert np.prod(layout.tile) <= 2**24


def test_a_million_small_images_make_few_files():
    assert Layout.choose(np.full(10**6, 224), np.full(10**6, 224)).items >= 256


def test_a_store_works_by_url(tmp_path):
    url = f"memory://{tmp_path.name}/store.zarr"
    sample = make_store(tmp_path, WITH_A_GIANT, store=url)
    foveate.run("itti", url, overwrite=True)
    for dataset in (foveate.open(url), xr.open_zarr(url)):
        np.testing.assert_array_equal(unpadded(dataset, "saliency", "im9"), ops.itti(sample.images["im9"]))


def test_nothing_is_overwritten_unless_asked(sample, refused):
    before = contents(sample.store)
    for line in (
        ("import", sample.folder / "images", sample.store),
        ("add", sample.store, "saliency", sample.folder / "maps"),
        ("add", sample.store, "fixations", sample.folder / "fixations.csv"),
        ("run", "itti", sample.store),
    ):
        assert "--overwrite" in refused(*line)
    assert "letter case" in refused("run", "itti", sample.store, "--output", "Image", "--overwrite")
    for name in ("height", "../up", "image_digest", "fixation_x"):
        assert "cannot name" in refused("run", "itti", sample.store, "--output", name, "--overwrite")
    assert contents(sample.store) == before


def test_overwrite_never_touches_a_folder_that_is_not_a_store(sample, refused):
    other = sample.folder / "other.zarr"
    xr.Dataset({"a": ("n", [1])}).to_zarr(other, consolidated=False)
    for folder in (sample.folder / "images", other):
        before = contents(folder)
        assert "not a Foveate store" in refused("import", sample.folder / "images", folder, "--overwrite")
        assert contents(folder) == before


def test_a_variable_can_replace_its_own_input_again_and_again(sample):
    expected = sample.maps["im1"]
    for _ in range(3):
        foveate.run("blur", sample.store, sigma=1, output="saliency", overwrite=True)
        expected = ops.blur(expected, sigma=1)
        for consolidated in (True, False):
            dataset = xr.open_zarr(sample.store, consolidated=consolidated)
            np.testing.assert_array_equal(unpadded(dataset, "saliency", "im1"), expected)
    assert len(contents(sample.store / "saliency")) == 3  # two shards and the metadata


def test_overwriting_a_store_removes_its_old_variables(sample):
    foveate.import_dataset(sample.folder / "images", sample.store, overwrite=True)
    assert list(xr.open_zarr(sample.store, consolidated=False).data_vars) == ["image"]


def test_an_interruption_at_any_write_leaves_the_old_or_the_new_store(sample, monkeypatch):
    """From the chosen write on, every change fails, as if the process had been killed."""
    others = save_images(sample.folder / "new", {"a": np.full((4, 5), 9, np.uint8)})
    seen = set()
    for allowed in range(30):
        store = shutil.copytree(sample.store, sample.folder / f"copy{allowed}.zarr")
        budget = iter(range(allowed))

        def failing(real, budget=budget):
            def change(*arguments):
                if next(budget, None) is None:
                    raise OSError("killed")
                return real(*arguments)

            return change

        with monkeypatch.context() as patch, suppress(OSError):
            patch.setattr(Location, "stream", failing(Location.stream))
            patch.setattr(Location, "remove", failing(Location.remove))
            foveate.import_dataset(others, store, overwrite=True)
        dataset = xr.open_zarr(store, chunks=None)
        name = dataset["item"].values[-1]
        seen.add(name)
        np.testing.assert_array_equal(
            unpadded(dataset, "image", name), 9 if name == "a" else sample.images[name]
        )
        foveate.import_dataset(others, store, overwrite=True)
        assert foveate.open(store)["image"].values.tolist() == [[[9] * 5] * 4]
    assert seen == {"a", "im6"}


def test_a_killed_run_leaves_no_variable_and_can_be_repeated(sample, command):
    (sample.folder / "slow.py").write_text(
        "import os, time, foveate\n"
        "@foveate.operator(output='slow')\n"
        "def slow(saliency):\n"
        "    time.sleep(60 * (saliency.shape == (21, 64) and 'HANG' in os.environ))\n"
        "    return saliency\n"
    )
    line = "run", f"{sample.folder}/slow.py:slow", sample.store
    with start(*line, env=os.environ | {"HANG": "1"}) as process:
        wait_until(lambda: (sample.store / "slow/c/0/0/0").exists())
        process.send_signal(signal.SIGKILL)
    assert "slow" not in xr.open_zarr(sample.store)
    assert command(*line)[0] == 0
    np.testing.assert_array_equal(unpadded(foveate.open(sample.store), "slow", "im5"), sample.maps["im5"])


def test_an_unfinished_import_does_not_open_and_needs_no_overwrite(sample, refused, command):
    (sample.store / "zarr.json").unlink()
    assert "has not finished" in refused("info", sample.store)
    assert command("import", sample.folder / "images", sample.store)[0] == 0


def test_a_second_writer_is_turned_away(sample):
    with updating(Store.open(sample.store), False), pytest.raises(FoveateError, match="another command"):
        foveate.run("itti", sample.store, output="second")


@pytest.mark.parametrize("file", ["saliency/c/0/0/0", "fixation_x/c/0", "height/c/0"])
@pytest.mark.parametrize("harm", ["delete", "truncate", "empty", "flip"])
def test_damage_is_reported_and_never_read_as_zeros(sample, command, file, harm):
    path = sample.store / file
    data = path.read_bytes()
    path.unlink()
    if harm != "delete":
        flipped = data[:20] + bytes([data[20] ^ 1]) + data[21:]
        path.write_bytes({"truncate": data[:-9], "empty": b"", "flip": flipped}[harm])
    status, _, messages = command("score", "saliency", sample.store)
    assert status
    assert "damaged" in messages
    assert file.split("/")[0] in messages


def test_a_newer_format_is_refused(sample, refused):
    root = json.loads((sample.store / "zarr.json").read_text())
    root["attributes"]["format_version"] = 99
    (sample.store / "zarr.json").write_text(json.dumps(root))
    assert "needs a newer Foveate" in refused("info", sample.store)


def test_format_1_still_opens_and_resumes(tmp_path, command):
    """The archive holds `make_store` of two small items, and the folder of the sweep file beside them."""
    with tarfile.open(Path(__file__).parents[1] / "data" / "format-1.tar.gz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    old, new = foveate.open(tmp_path / "old/store.zarr"), make_store(tmp_path, [(6, 8), (7, 5)])
    for name in new.images:
        np.testing.assert_array_equal(unpadded(old, "image", name), new.images[name])
        np.testing.assert_array_equal(unpadded(old, "saliency", name), new.maps[name])
    np.testing.assert_array_equal(old["fixation_y"], new.fixations["y"])
    assert xr.open_zarr(tmp_path / "old/out/results.zarr")["nss"].sel(
        item="im0", blur_sigma=0
    ) == pytest.approx(ops.nss(new.maps["im0"], *new.points("im0")))
    assert (
        "0 results computed, 4 reused"
        in command("sweep", tmp_path / "old/sweep.toml", "--out", tmp_path / "old/out")[1]
    )


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"split": "Test"}, ["test/3", "test/20"]),
        ({"split": ["test", "train"]}, ["test/3", "test/20", "Train/1"]),
        ({"items": "2-20"}, ["test/3", "test/20"]),
        ({"items": ["[odd]", "T*"]}, ["Train/1", "[odd]"]),
        ({"split": "test", "items": "1-3"}, ["test/3"]),
    ],
)
def test_selection(tmp_path, selection, expected):
    names = ["Train/1", "test/3", "test/20", "[odd]"]
    foveate.import_dataset(
        save_images(tmp_path / "in", dict.fromkeys(names, np.eye(3, dtype="u1"))), tmp_path / "s"
    )
    assert sorted(foveate.open(tmp_path / "s", **selection)["item"].values) == sorted(expected)
    with pytest.raises(FoveateError, match="did you mean 'test'"):
        foveate.open(tmp_path / "s", split="tset")
