import json
import shutil

import pandas as pd
import pytest
import xarray as xr

import foveate
from foveate import ops
from foveate.cluster.folder import SweepFolder
from tests.support import SIZES, contents, make_store, save_images

COUNTING = """
from pathlib import Path
import foveate

@foveate.operator(output="saliency")
def counted(image, *, gain: float = 1.0):
    with open(Path(__file__).with_name("calls"), "a") as calls:
        calls.write("x")
    if Path(__file__).with_name("broken").exists() and image.shape[0] == 33:
        raise RuntimeError("no <luck>")
    return image[..., 0] * gain
"""
GRID = """
store = "store.zarr"
operators = ["mine.py"]
[[steps]]
op = "counted"
[[steps]]
op = "blur"
sigma = {}
[[steps]]
op = "nss"
"""


@pytest.fixture
def sweep(sample, command):
    """Runs the grid, and returns the status, the output, and how often the first step ran."""
    (sample.folder / "mine.py").write_text(COUNTING)

    def run(sigmas="[0, 2]"):
        (sample.folder / "calls").write_text("")
        (sample.folder / "sweep.toml").write_text(GRID.format(sigmas))
        status, text, messages = command(
            "sweep", sample.folder / "sweep.toml", "--out", sample.folder / "out", "--cluster", "threads"
        )
        return status, text + messages, len((sample.folder / "calls").read_text())

    return run


def results(sample):
    return xr.open_zarr(sample.folder / "out/results.zarr").compute()


def test_results_are_right_in_both_forms_and_leading_steps_are_shared(sample, sweep):
    status, _, calls = sweep("[0, 2, 5.5]")
    assert (status, calls) == (0, 7 + 7)  # once an item, and once for each picture in the report
    dataset, table = results(sample), pd.read_csv(sample.folder / "out/results.csv")
    assert dataset["nss"].dims == ("item", "blur_sigma")
    assert len(table) == 21
    for name, sigma, found in table.itertuples(index=False):
        expected = ops.nss(ops.blur(sample.images[name][..., 0], sigma=sigma), *sample.points(name))
        assert dataset["nss"].sel(item=name, blur_sigma=sigma) == expected == pytest.approx(found)


def test_only_missing_results_are_computed(sample, sweep):
    sweep()
    assert sweep()[2] == 0
    assert "7 results computed, 14 reused" in sweep("[0.0, 1, 2]")[1]
    make_store(sample.folder, [*SIZES, (9, 9)])
    assert "3 results computed, 21 reused" in sweep("[0, 1, 2]")[1]
    resumed = results(sample)
    shutil.rmtree(sample.folder / "out")
    assert "24 results computed" in sweep("[0, 1, 2]")[1]
    xr.testing.assert_identical(results(sample), resumed)


def test_changed_inputs_and_changed_code_are_noticed(sample, sweep):
    sweep()
    sample.fixations.loc[0, "x"] = 0.5
    sample.fixations.to_csv(sample.folder / "moved.csv", index=False)
    foveate.add_fixations(sample.store, sample.folder / "moved.csv", overwrite=True)
    assert "2 results computed, 12 reused" in sweep()[1]
    (sample.folder / "helper.py").write_text("CHANNEL = 1")
    (sample.folder / "mine.py").write_text(
        "from helper import CHANNEL" + COUNTING.replace("..., 0", "..., CHANNEL")
    )
    assert "14 results computed" in sweep()[1]
    assert "0 results computed" in sweep()[1]
    (sample.folder / "helper.py").write_text("CHANNEL = 2  # blue")
    assert "14 results computed" in sweep()[1]
    assert results(sample)["nss"][1, 0] == ops.nss(sample.images["im1"][..., 2], *sample.points("im1"))


def test_shuffled_scores_are_redone_when_the_other_items_change(sample):
    definition = {"store": sample.store, "steps": [{"op": "sauc"}]}
    for items in (["im0", "im1"], ["im0", "im2"]):
        found = foveate.sweep(definition | {"items": items}, sample.folder / "out", cluster="threads")
        assert (
            found["sauc"].values.tolist() == foveate.score("sauc", sample.store, items=items)["sauc"].tolist()
        )


def test_without_negatives_the_suite_keeps_its_results_as_items_are_added(sample, command):
    (sample.folder / "s.toml").write_text(
        'store = "store.zarr"\nsteps = [{op = "saliency_scores", others = "none"}]'
    )
    line = "sweep", sample.folder / "s.toml", "--out", sample.folder / "out", "--cluster", "threads"
    command(*line)
    make_store(sample.folder, [*SIZES, (9, 9)])
    assert "1 results computed, 7 reused" in command(*line)[1]
    assert results(sample)["sauc"].isnull().all()


def test_one_bad_item_is_recorded_and_retried(sample, sweep):
    (sample.folder / "broken").touch()
    status, text, _ = sweep()
    assert status == 3
    assert "item im3: counted: RuntimeError: no <luck>" in text
    assert results(sample)["nss"].isnull().sum("blur_sigma").values.tolist() == [0, 0, 0, 2, 0, 0, 0]
    failures = pd.read_csv(sample.folder / "out/failures.csv")
    assert failures[["item", "blur_sigma"]].values.tolist() == [["im3", 0], ["im3", 2]]
    assert "no &lt;luck&gt;" in (sample.folder / "out/report.html").read_text()
    (sample.folder / "broken").unlink()
    status, text, _ = sweep()
    assert (status, "2 results computed, 12 reused" in text) == (0, True)
    assert pd.read_csv(sample.folder / "out/failures.csv").empty


@pytest.mark.parametrize(
    "files",
    [
        "ledger/*.npz",
        "results.zarr/nss/c/0/0",
        "results.zarr/zarr.json",
        "results.csv",
        "*.html",
        "manifest.json",
    ],
)
def test_damaged_output_is_made_again(sample, sweep, files):
    sweep()
    clean, published = results(sample), (sample.folder / "out/results.csv").read_bytes()
    damaged = next((sample.folder / "out").glob(files))
    damaged.write_bytes(damaged.read_bytes()[:40])
    if "ledger" in files:
        assert "is damaged" in sweep("[0, 2, 3]")[1]  # it is read only when something has changed
    assert sweep()[0] == 0
    xr.testing.assert_identical(results(sample), clean)
    assert (sample.folder / "out/results.csv").read_bytes() == published
    assert (sample.folder / "out/report.html").read_text().endswith("</html>")
    assert json.loads((sample.folder / "out/manifest.json").read_text())["complete"]


def test_a_busy_or_foreign_folder_is_left_alone(sample, sweep):
    (sample.folder / "out").mkdir()
    (sample.folder / "out/results.csv").write_text("mine")
    assert "no sweep wrote it" in sweep()[1]
    assert list(contents(sample.folder / "out").values()) == [b"mine"]
    (sample.folder / "out/results.csv").unlink()
    with SweepFolder(sample.folder / "out").claimed():
        assert "another sweep is running" in sweep()[1]


def test_models_stored_maps_and_their_own_parameters_share_a_grid(sample):
    foveate.add_maps(
        sample.store,
        "theirs",
        save_images(sample.folder / "theirs", {k: -v for k, v in sample.maps.items()}, ".npy"),
    )
    steps = [
        {"op": "center_bias", "output": "baseline", "width": 0.4},
        {"op": ["itti", "center_bias", "stored:theirs"], "width": [0.2, 0.3]},
        {"op": "blur", "sigma": 1},
        {"op": "ig"},
    ]
    found = foveate.sweep({"store": sample.store, "steps": steps}, sample.folder / "out", cluster="threads")[
        "ig"
    ]
    for name, image in sample.images.items():
        maps = [
            [ops.itti(image)] * 2,
            [ops.center_bias(image, width=w) for w in (0.2, 0.3)],
            [-sample.maps[name]] * 2,
        ]
        baseline = ops.center_bias(image, width=0.4)
        expected = [
            [ops.ig(ops.blur(m, sigma=1), *sample.points(name), baseline) for m in row] for row in maps
        ]
        assert found.sel(item=name).values.tolist() == expected
    assert found.dims == ("item", "model", "model_width")
    assert "4 configurations" in (sample.folder / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('steps = [{op = "iti"}]', "step 1: unknown operator 'iti'; did you mean 'itti'"),
        ('steps = [{op = "blur", sgima = 1}]', "unknown parameter 'sgima'; did you mean 'sigma'"),
        ('steps = [{op = "blur", sigma = [1, -1]}, {op = "nss"}]', "sigma=-1"),
        ('steps = [{op = "blur", sigma = [1, 1.0]}, {op = "nss"}]', "each once"),
        ('steps = [{op = "blur", sigma = []}, {op = "nss"}]', "one or more"),
        ("steps = [{op = []}]", "one or more"),
        ('steps = [{op = "itti"}]', "no step gives a score"),
        ('steps = [{op = "kl"}]', "needs the variable 'density'"),
        ('steps = [{op = "nss", input = "image"}]', "is a colour image"),
        ('steps = [{op = "blur"}, {op = "itti"}, {op = "nss"}]', "step 1: no score depends on blur"),
        ('steps = [{op = "nss"}, {op = "nss"}]', "gives 'nss' too"),
        ('steps = [{op = ["nss", "auc"]}]', "the same scores"),
        ("steps = [{sigma = 1}]", "needs an operator"),
        ('step = [{op = "nss"}]', "did you mean 'steps'"),
        ('rank_by = "ns"\nsteps = [{op = "nss"}]', "did you mean 'nss'"),
        ('operators = ["absent.py"]\nsteps = [{op = "nss"}]', "absent.py: no such file"),
        ("steps = [", "not valid TOML"),
        ("steps = " + "[" * 5000, "nest too deep"),
        ("steps = [" + f'{{op = "blur", sigma = {list(range(400))}}},' * 2 + "]", "past the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_file_is_refused_before_any_work(sample, refused, text, cause):
    (sample.folder / "bad.toml").write_text(text)
    message = refused(
        "sweep", sample.folder / "bad.toml", "--store", sample.store, "--out", sample.folder / "out"
    )
    assert "bad.toml" in message
    assert cause in message
    assert not (sample.folder / "out").exists()


def test_letter_case_is_free_in_a_sweep_file(sample, tmp_path):
    clean = 'rank_by = "nss"\n[[steps]]\nop = "blur"\nsigma = [0, 2]\n[[steps]]\nop = "saliency_scores"'
    found = []
    for name, text in (("clean", clean), ("loud", clean.upper())):
        (file := tmp_path / f"{name}.toml").write_text(text)
        found.append(foveate.sweep(file, tmp_path / name, store=sample.store, cluster="threads"))
    assert found[0].equals(found[1])
    assert foveate.ops.inpaint.checked_parameters({"method": "Gautier"})["method"] == "gautier"
    with pytest.raises(foveate.FoveateError, match="'sigma' is given twice"):
        foveate.sweep({"steps": [{"op": "blur", "sigma": 1, "Sigma": 2}]}, tmp_path, store=sample.store)
