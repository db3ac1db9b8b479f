import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import foveate
from tests.support import save_images


def cells(*entries):
    array = np.empty((len(entries), 1), object)
    array[:, 0] = entries
    return array


def trial(x, y):
    return {"fix_x": np.array(x, float), "fix_y": np.array(y, float), "fix_duration": np.full(len(x), 200)}


def layout(folder, *entries):
    save_images(folder / "stimuli", {"a": np.zeros((10, 20), "u1"), "b": np.zeros((30, 10), "u1")})
    (folder / "eye").mkdir()
    savemat(folder / "eye/fixations.mat", {"fixations": cells(*entries)})
    return folder


def test_mixed_sizes_empty_trials_and_scalars(tmp_path):
    first = {
        "img": "b.png",
        "subjects": cells(trial([1, 15, 10], [1, 1, 30]), trial([], []), trial([2], [3])),
    }
    layout(tmp_path, first, {"img": "a.png", "subjects": cells(trial([20], [10]))})
    foveate.import_dataset(tmp_path, tmp_path / "s", format="osie")
    dataset = foveate.open(tmp_path / "s")
    rows = zip(
        *(dataset[f"fixation_{name}"].values for name in ("item", "observer", "rank", "x", "y")), strict=True
    )
    assert list(rows) == [
        (0, "1", 1, 19.5, 9.5),
        (1, "1", 1, 0.5, 0.5),
        (1, "1", 3, 9.5, 29.5),
        (1, "3", 1, 1.5, 2.5),
    ]
    assert dataset["fixation_item"].attrs["dropped"] == 1


def test_an_item_without_fixations_stays_out_of_the_mean(tmp_path, command):
    layout(tmp_path, {"img": "a.png", "subjects": cells(trial([10], [5]))})
    foveate.import_dataset(tmp_path, tmp_path / "s", format="osie")
    status, text, _ = command(
        "score", "nss", tmp_path / "s", "--saliency", "center_bias", "--csv", tmp_path / "o.csv"
    )
    found = pd.read_csv(tmp_path / "o.csv")["nss"]
    assert status == 0
    assert found.isna().tolist() == [False, True]
    assert text.split()[-2:] == [f"{found[0]:.4f}", "1"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"img": "c.png", "subjects": cells(trial([1], [1]))}, "entry 1: unknown item 'c.png'"),
        ({"img": "a.png", "subjects": cells(trial([1, 2], [1]))}, "entry 1: subject 1: has 2 fix_x, 1 fix_y"),
        ({"img": "a.png"}, "no field 'subjects'"),
    ],
)
def test_bad_entries_are_named(tmp_path, refused, entry, cause):
    message = refused("import", layout(tmp_path, entry), tmp_path / "s", "--format", "osie")
    assert "fixations.mat" in message
    assert cause in message


def test_real_osie_imports_and_itti_predicts_its_test_split(real_data, tmp_path):
    foveate.import_dataset(real_data / "data/osie", tmp_path / "s", format="osie")
    assert dict(foveate.open(tmp_path / "s").sizes) == {
        "item": 700,
        "y": 600,
        "x": 800,
        "channel": 3,
        "fixation": 98321,
    }
    reference = pd.read_csv(real_data / "reference/saliency/fixations.csv")
    first = foveate.open(tmp_path / "s", items="1001-1030")
    for name in ("x", "y", "rank", "duration"):
        np.testing.assert_allclose(first[f"fixation_{name}"], reference[name])
    aucs = foveate.score("auc", tmp_path / "s", split="test", saliency="itti")["auc"]
    assert (aucs.index[0], len(aucs)) == ("1501", 200)
    assert aucs.mean() >= 0.75
