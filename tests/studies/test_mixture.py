import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import foveate
from foveate import FoveateError, Mixture, ops
from tests.support import save_images

# For ranks 1, 2 and 4: saliency, centre, foreground, background, uniform.
TRUTH = {
    "2D": {1: (0.2, 0.7, 0.05, 0.0, 0.05), 2: (0.5, 0.2, 0.1, 0.1, 0.1), 4: (0.4, 0.1, 0.1, 0.2, 0.2)},
    "3D": {1: (0.1, 0.6, 0.3, 0.0, 0.0), 2: (0.3, 0.1, 0.5, 0.0, 0.1), 4: (0.2, 0.1, 0.3, 0.3, 0.1)},
}


def simulate(folder, store, saliency, depths, each):
    """Observers who draw each fixation from a feature picked by TRUTH. The features follow the manual."""
    rng, parts = np.random.default_rng(0), []
    for name, depth in depths.items():
        place = (depth - np.nanmin(depth)) / (np.nanmax(depth) - np.nanmin(depth))
        planes = [side / (1 + np.exp(40 * (0.5 - side))) for side in (1 - place, place)]
        planes = [np.where(np.isnan(plane), np.nanmean(plane), plane) for plane in planes]
        y, x = (np.indices(depth.shape).T + 0.5).T / np.reshape(depth.shape, (2, 1, 1)) - 0.5
        planes = [
            saliency[name],
            np.exp(-0.5 * ((x / 0.15) ** 2 + (y / 0.1) ** 2)),
            *planes,
            np.ones(depth.shape),
        ]
        cumulative = np.cumsum([plane.ravel() / plane.sum(dtype=float) for plane in planes], axis=1)
        for condition, course in TRUTH.items():
            for rank, weights in course.items():
                y, x = np.divmod(np.searchsorted(weights @ cumulative, rng.random(each)), depth.shape[1])
                columns = {"item": name, "condition": condition, "observer": range(each), "rank": rank}
                parts.append(pd.DataFrame(columns | {"x": x + 0.5, "y": y + 0.5}))
    pd.concat(parts).to_csv(folder / "gaze.csv", index=False)
    foveate.add_fixations(store, folder / "gaze.csv")


def assert_recovered(model):
    for condition, course in TRUTH.items():
        for rank, weights in course.items():
            np.testing.assert_allclose(list(model.weights(rank, condition).values()), weights, atol=0.03)
        fitted = model.conditions[condition]
        assert (fitted.center_width, fitted.center_height) == pytest.approx((0.15, 0.1), rel=0.05)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("mixture"), np.random.default_rng(1)
    shapes = {f"im{n}": (30 + n, 44 - n) for n in range(12)}
    saliency = {name: rng.random(shape) ** 8 for name, shape in shapes.items()}
    depths = {name: 1 + rng.random(shape) ** rng.choice([0.3, 1, 4]) for name, shape in shapes.items()}
    depths["im0"][:9] = np.nan
    store = folder / "s.zarr"
    foveate.import_dataset(
        save_images(folder / "i", {k: np.zeros(v, "u1") for k, v in shapes.items()}), store
    )
    foveate.add_maps(store, "saliency", save_images(folder / "s", saliency, ".npy"))
    foveate.add_maps(store, "depth", save_images(folder / "d", depths, ".npy"))
    simulate(folder, store, saliency, depths, 6000)
    return store, saliency, depths, foveate.train_mixture(store, folder / "out", resamples=200)


def test_known_weights_are_recovered_and_lie_in_their_intervals(simulated):
    found = simulated[-1]
    assert_recovered(found.model)
    table = found.tables["weights"]
    truth = [weight for course in TRUTH.values() for weights in course.values() for weight in weights]
    assert ((table["low"] <= truth) & (truth <= table["high"])).mean() > 0.8
    assert (table["high"] - table["low"]).max() < 0.1


def test_known_weights_are_recovered_on_real_depth(real_data, tmp_path):
    files = sorted((real_data / "data/nyuv2").rglob("*.png"))[:40]
    codes = {f"im{n}": np.asarray(Image.open(file).convert("L"))[::2, ::2] for n, file in enumerate(files)}
    photos = sorted((real_data / "data/nyuv2").rglob("*.jpg"))
    images = {name: np.asarray(Image.open(file))[::2, ::2] for name, file in zip(codes, photos, strict=False)}
    store = tmp_path / "s.zarr"
    foveate.import_dataset(save_images(tmp_path / "i", images), store)
    foveate.add_maps(store, "depth", save_images(tmp_path / "d", codes), scale=10 / 255, offset=5 / 255)
    saliency = {name: ops.itti(image) for name, image in images.items()}
    simulate(tmp_path, store, saliency, {name: (code + 0.5) * 10 / 255 for name, code in codes.items()}, 1000)
    assert_recovered(foveate.train_mixture(store, test="none", resamples=0).model)


def test_the_learned_model_is_the_most_likely_on_osie(real_data, tmp_path):
    foveate.import_dataset(real_data / "data/osie", tmp_path / "s", format="osie")
    found = foveate.train_mixture(tmp_path / "s", resamples=0, ranks=12)
    tests = found.tables["tests"].query("rank == 'all' and score == 'ig' and second == 'learned'")
    assert tests["n"].tolist() == [200, 200]
    assert (tests["difference"] > 0.1).all()
    assert (tests["verdict"] == "significant").all()


def test_a_saved_model_predicts_what_was_compared(simulated):
    store, saliency, depths, found = simulated
    model = Mixture.load(store.parent / "out")
    assert model == found.model
    density = model.predict(saliency["im1"], depth=depths["im1"], rank=2, condition="3D")
    assert density.sum() == pytest.approx(1, abs=1e-5)
    gaze = pd.read_csv(store.parent / "gaze.csv").query("item == 'im1' and rank == 2 and condition == '3D'")
    scores = pd.read_csv(store.parent / "out/scores.csv").query("rank == 2 and condition == '3D'")
    assert set(scores["item"]) == {f"im{n}" for n in range(1, 12, 2)}
    rows = scores.set_index(["item", "model"])
    for name, plane in (("learned", density), ("bare", saliency["im1"])):
        for score in (ops.auc, ops.nss, ops.ig):
            assert rows.loc[("im1", name), score.name] == pytest.approx(
                score(plane, gaze["x"], gaze["y"]), 1e-4
            )
    test = found.tables["tests"].query("rank == '2' and condition == '3D' and score == 'nss'").iloc[1]
    expected = stats.ttest_rel(*(rows["nss"].xs(name, level="model") for name in ("learned", "bare")))
    assert (test["t"], test["p"]) == pytest.approx((expected.statistic, expected.pvalue))
    by_rank = found.tables["tests"].query("rank != 'all'")
    np.testing.assert_allclose(by_rank["p_bonferroni"], np.minimum(by_rank["p"] * 54, 1))


def test_missing_ranks_take_the_weights_before_them(simulated):
    model = simulated[-1].model
    assert model.weights(3, "2D") == model.weights(2, "2D")
    assert model.weights(99, "2D") == model.weights(4, "2D")


def test_predictions_refuse_what_is_missing(simulated):
    _, saliency, depths, found = simulated
    good = {"depth": depths["im1"], "condition": "2D"}
    for change, cause in (
        ({"depth": None}, "fitted with depth"),
        ({"condition": None}, "conditions 2D, 3D"),
        ({"condition": "2d"}, "did you mean '2D'"),
        ({"rank": 0}, "rank=0"),
        ({"depth": depths["im2"]}, "differ in size"),
    ):
        with pytest.raises(FoveateError, match=cause):
            found.model.predict(saliency["im1"], **good | change)


def test_format_1_opens_and_other_files_are_refused(tmp_path):
    course = {"center_width": 0.1, "center_height": 0.1, "ranks": [1], "weights": [[0.5, 0.5]]}
    saved = {"foveate": "mixture", "format_version": 1, "maps": ["m"], "standard": ["uniform"]}
    saved |= {"threshold": None, "conditions": {"all": course}}
    (file := tmp_path / "m.json").write_text(json.dumps(saved))
    assert ops.mixture([[0, 2]], model=file).tolist() == [[0.25, 0.75]]
    for change, cause in (({"format_version": 2}, "newer Foveate"), ({"standard": []}, "weight for each")):
        file.write_text(json.dumps(saved | change))
        with pytest.raises(FoveateError, match=cause):
            Mixture.load(file)


def test_the_command_on_a_cluster_with_any_maps_and_no_depth(sample, command, refused, tmp_path):
    line = "train", "mixture", sample.store, "--maps", "saliency", "--maps", "itti", "--resamples", 30
    status, text, _ = command(*line, "--out", tmp_path / "a", "--cluster", "local", "--workers", 1)
    assert status == 0
    assert "24 fixations on 4 items, and tested on 3" in text
    assert command(*line, "--out", tmp_path / "b")[0] == 0
    for file in ("weights.csv", "tests.csv", "mixture.json"):
        assert (tmp_path / "a" / file).read_text() == (tmp_path / "b" / file).read_text()
    weights = pd.read_csv(tmp_path / "a/weights.csv")
    assert list(weights["feature"][:4]) == ["saliency", "itti", "center", "uniform"]
    assert set(weights["fitted_on_ranks"]) == {"1-3"}
    assert "--overwrite" in refused(*line, "--out", tmp_path / "a")
    assert command(*line, "--out", tmp_path / "a", "--overwrite", "--test", "none")[0] == 0
    assert not (tmp_path / "a/tests.csv").exists()
    assert "needs depth" in refused(*line, "--out", tmp_path / "c", "--threshold", 2)
    assert "did you mean 'aim'" in refused(*line, "--out", tmp_path / "c", "--maps", "aimm")
    assert "did you mean 'mixture'" in refused("train", "mixtur")


def test_one_observer_empty_trials_and_unknown_depth(sample, tmp_path):
    sample.fixations.query("observer == 'p0' and item < 'im3'").to_csv(tmp_path / "one.csv", index=False)
    foveate.add_fixations(sample.store, tmp_path / "one.csv", overwrite=True)
    unknown = {"im0": np.full(sample.maps["im0"].shape, np.nan)}
    foveate.add_maps(sample.store, "depth", save_images(tmp_path / "d", unknown, ".npy"))
    found = foveate.train_mixture(sample.store, tmp_path / "out", resamples=50)
    assert "2 of the fitted items have no known depth" in found.lead
    assert found.tables["weights"].notna().all(axis=None)
    assert set(found.tables["tests"]["verdict"]) == {"too few data"}
    sample.fixations[["item", "x", "y"]].to_csv(tmp_path / "bare.csv", index=False)
    foveate.add_fixations(sample.store, tmp_path / "bare.csv", overwrite=True)
    with pytest.raises(FoveateError, match="needs the rank of each fixation"):
        foveate.train_mixture(sample.store)
