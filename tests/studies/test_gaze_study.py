import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import foveate
from foveate import FoveateError, ops
from tests.support import save_images

SHAPE = (60, 80)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Simulated observers. In 3D they start on the near, left side; later they look as in 2D."""
    folder, rng = tmp_path_factory.mktemp("gaze"), np.random.default_rng(0)
    names = [f"im{n}" for n in range(6)]
    index = pd.MultiIndex.from_product([names, ["2D", "<b>3D"], list("abcd"), range(1, 31)])
    gaze = index.to_frame(False, ["item", "condition", "observer", "rank"])
    near = (gaze["condition"] != "2D") & (gaze["rank"] <= 10)
    gaze["x"] = rng.normal(np.where(near, 15, 40), 6).clip(0, 79).round(1)
    gaze["y"] = rng.normal(30, 6, len(gaze)).clip(0, 59).round(1)
    gaze.to_csv(folder / "gaze.csv", index=False)
    store, depth = folder / "s", np.tile(np.linspace(1, 9, 80), (60, 1))
    foveate.import_dataset(save_images(folder / "i", dict.fromkeys(names, np.zeros(SHAPE, "u1"))), store)
    foveate.add_maps(store, "depth", save_images(folder / "d", dict.fromkeys(names[1:], depth), ".npy"))
    foveate.add_fixations(store, folder / "gaze.csv", pixels_per_degree=4)
    return gaze, folder, foveate.study_gaze(store, folder / "out", maps="center_bias")


def test_the_anova_equals_the_textbook_sums_of_squares(study):
    gaze, _, found = study
    gaze = gaze.assign(period=(gaze["rank"] - 1) // 10, value=np.hypot(gaze["x"] - 40, gaze["y"] - 30) / 4)
    rows = gaze.groupby(["item", "observer", "condition", "period"])["value"].mean()
    a, b, cell = (
        rows.groupby(by).transform("mean") for by in ("condition", "period", ["condition", "period"])
    )
    error = ((rows - cell) ** 2).sum() / (144 - 6)
    effects = (a - rows.mean(), 1), (b - rows.mean(), 2), (cell - a - b + rows.mean(), 2)
    anova = found.tables["anova"].query("measure == 'distance'")
    assert anova["effect"].tolist() == ["condition", "period", "condition:period"]
    np.testing.assert_allclose(anova["F"], [(each**2).sum() / df / error for each, df in effects])
    late = [rows.xs((condition, 2), level=["condition", "period"]) for condition in ("2D", "<b>3D")]
    test = found.tables["tests"].query("measure == 'distance' and within == 'late'").iloc[0]
    assert test["p_bonferroni"] == pytest.approx(min(1, 3 * stats.ttest_ind(*late, equal_var=False).pvalue))


def test_the_early_depth_bias_is_found_and_no_other(study):
    tests = study[-1].tables["tests"].query("measure == 'depth' and within in ['early', 'middle', 'late']")
    assert tests["verdict"].tolist() == ["significant", "not significant", "not significant"]
    assert tests["difference"].iloc[0] == pytest.approx(-25 * 8 / 79, abs=0.2)
    assert tests["n"].tolist() == [40] * 3


def test_congruency_similarity_and_the_control(study):
    gaze, folder, found = study
    own = gaze.query("item == 'im2' and condition == '2D' and rank <= 20")
    row = found.tables["congruency"].query("item == 'im2' and condition == '2D' and fixations == 'first 20'")
    assert row["congruency"].item() == ops.congruency(SHAPE, own["x"], own["y"], own["observer"], sigma=4)
    similarity = found.tables["similarity"].groupby("fixations")["auc"].mean()
    assert similarity["first 10"] < 0.7 < similarity["first 20"] < similarity["all"]
    models = found.tables["models"].query("condition == '2D'").groupby("model")["auc"].mean()
    assert models["center_bias"] > 0.95
    assert models["center_bias, shuffled"] < 0.7
    page = (folder / "out/report.html").read_text()
    assert "<b>3D" not in page
    assert page.count("data:image/svg") == 5


def test_one_observer_gets_the_parts_that_need_no_other(sample, command, tmp_path):
    sample.fixations.query("observer == 'p0'").to_csv(tmp_path / "one.csv", index=False)
    foveate.add_fixations(sample.store, tmp_path / "one.csv", overwrite=True)
    status, text, _ = command("study", "gaze", sample.store, "--out", tmp_path / "out", "--degree-is", "fwhm")
    assert status == 0
    assert "24 pixels a degree are assumed" in text
    assert "no item has two observers" in (tmp_path / "out/report.html").read_text()
    assert pd.read_csv(tmp_path / "out/anova.csv")["effect"].tolist() == ["period"]
    with pytest.raises(FoveateError, match="two observers"):
        foveate.sweep({"ceiling": True, "steps": [{"op": "nss"}]}, tmp_path / "s", store=sample.store)


def test_the_human_ceiling_is_a_row_of_the_ranking(sample, command, tmp_path):
    sample.fixations.query("item != 'im0' or observer == 'p0'").to_csv(tmp_path / "some.csv", index=False)
    foveate.add_fixations(sample.store, tmp_path / "some.csv", overwrite=True)
    steps = 'steps = [{op = ["itti", "uniform"]}, {op = "saliency_scores", sigma = 5}]'
    (tmp_path / "s.toml").write_text(f"ceiling = true\n{steps}")
    line = (
        "sweep",
        tmp_path / "s.toml",
        "--store",
        sample.store,
        "--out",
        tmp_path / "o",
        "--cluster",
        "threads",
    )
    status, text, _ = command(*line)
    with pytest.warns(UserWarning, match="two observers"):
        expected = foveate.score("human_ceiling", sample.store, sigma=5)
    assert status == 0
    assert text.splitlines()[1].split()[:3] == ["human", "ceiling", f"{expected['auc'].mean():.4f}"]
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "o/results.zarr")["cc_ceiling"], expected["cc"])
    assert "covers the 6 of these items" in (tmp_path / "o/report.html").read_text()
    assert len(pd.read_csv(tmp_path / "o/results.csv")) == 14
