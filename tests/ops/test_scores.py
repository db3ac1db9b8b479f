import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import foveate
from foveate import FoveateError, ops
from tests import references
from tests.support import make_store

MAPS = {
    "bytes": lambda rng, shape: rng.integers(0, 256, shape, np.uint8),
    "ties": lambda rng, shape: rng.integers(0, 4, shape).astype(np.float32),
    "sixteen bits": lambda rng, shape: rng.integers(0, 65536, shape, np.uint16),
    "signed": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "integers": lambda rng, shape: rng.integers(-(2**40), 2**40, shape),
    "heavy tail": lambda rng, shape: np.exp(8 * rng.normal(size=shape)),
    "large offset": lambda rng, shape: 1e9 + rng.random(shape),
    "mostly zero": lambda rng, shape: np.maximum(rng.normal(size=shape) - 1, 0),
    "mask": lambda rng, shape: rng.random(shape) > 0.5,
    "strided": lambda rng, shape: rng.random(shape[::-1]).astype(">f4").T,
}


def scatter(rng, shape, count):
    return rng.random(count) * shape[1], rng.random(count) * shape[0]


@pytest.mark.parametrize("kind", MAPS)
@given(
    seed=st.integers(0, 999), height=st.integers(6, 70), width=st.integers(7, 70), count=st.integers(1, 40)
)
def test_scores_equal_their_definitions(kind, seed, height, width, count):
    rng, shape = np.random.default_rng(seed), (height, width)
    saliency, (x, y), others = MAPS[kind](rng, shape), scatter(rng, shape, count), scatter(rng, shape, 50)
    found = ops.saliency_scores(saliency, x, y, ops.fixation_counts(shape, *others), sigma=2.5)
    assert found == pytest.approx(references.scores(saliency, x, y, *others, 2.5), abs=2e-5, rel=1e-5)


def test_auc_borji_is_the_mean_over_its_draws():
    rng = np.random.default_rng(4)
    saliency, (x, y) = rng.normal(size=(30, 40)), scatter(rng, (30, 40), 9)
    unit, thresholds = (saliency - saliency.min()) / np.ptp(saliency), np.arange(10, -1, -1) / 10
    true = [0, *((unit[y.astype(int), x.astype(int)] >= t).mean() for t in thresholds)]
    draws = unit.ravel()[np.random.default_rng(7).integers(unit.size, size=(100, 9))]
    areas = [np.trapezoid(true, [0, *((draw >= t).mean() for t in thresholds)]) for draw in draws]
    assert ops.auc_borji(saliency, x, y, seed=7) == pytest.approx(np.mean(areas))
    assert ops.auc_borji(np.ones((3, 3)), [1], [1]) == 0.5


def test_emd_equals_scipys_on_maps_shrunk_32_times():
    maps = np.random.default_rng(5).random((2, 4, 5))
    cells = np.argwhere(np.ones((4, 5)))
    expected = stats.wasserstein_distance_nd(cells, cells, maps[0].ravel(), maps[1].ravel())
    saliency, density = maps.repeat(32, 1).repeat(32, 2)
    assert ops.emd(saliency, density) == pytest.approx(expected, abs=1e-6)
    assert ops.emd(density, density) == 0
    with pytest.raises(FoveateError, match="raise shrink"):
        ops.emd(saliency, density, shrink=1)


def test_single_scores_equal_the_suite():
    rng = np.random.default_rng(1)
    saliency, baseline = rng.random((2, 30, 40))
    x, y = scatter(rng, (30, 40), 9)
    others, density = (
        ops.fixation_counts(saliency, *scatter(rng, (30, 40), 9)),
        ops.fixation_density(saliency, x, y),
    )
    single = {op.name: op(saliency, x, y) for op in (ops.auc, ops.auc_judd, ops.nss)}
    single |= {op.name: op(saliency, density) for op in (ops.cc, ops.sim, ops.kl)}
    single |= {"sauc": ops.sauc(saliency, x, y, others), "ig": ops.ig(saliency, x, y, baseline)}
    assert single == ops.saliency_scores(saliency, x, y, others, baseline)


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [("f8", 1e-300), ("f8", 1e300), ("f8", 2.0**-1060), ("f4", 2.0**-140), ("f4", 2.0**120)],
)
def test_units_do_not_matter(dtype, unit):
    rng = np.random.default_rng(2)
    saliency, (x, y) = rng.integers(-200, 200, (20, 20)).astype(dtype), scatter(rng, (20, 20), 9)
    expected = ops.saliency_scores(saliency, x, y, sigma=2)
    assert ops.saliency_scores(saliency * unit, x, y, sigma=2) == pytest.approx(
        expected, abs=1e-5, nan_ok=True
    )


@pytest.mark.parametrize("level", [0, 7, -2.5, np.uint8(9), np.float32(0.1)])
def test_a_constant_map_is_at_chance(level):
    found = ops.saliency_scores(np.full((9, 11), level), [1, 5], [2, 3], np.ones((9, 11)), sigma=1)
    assert [found[name] for name in ("auc", "auc_judd", "sauc", "nss", "cc")] == [0.5, 0.5, 0.5, 0, 0]
    assert found["ig"] == pytest.approx(0)


def test_fixations_are_a_list():
    assert ops.auc([[0, 1, 2, 3]], [3, 3, 0], [0, 0, 0]) == pytest.approx((0.875 * 2 + 0.125) / 3)


def test_off_image_fixations_are_dropped_counted_and_never_wrap():
    with pytest.warns(UserWarning, match="dropped 3 of 5"):
        assert ops.auc([[0, 1, 2, 3]], [-1, 0, 3.9, 4, np.nan], [0] * 5) == 0.5
    with pytest.warns(UserWarning, match="dropped 1 of 1"):
        assert np.isnan(ops.nss([[0, 1]], [-0.5], [0]))


def test_no_fixations_score_nan():
    saliency = np.eye(4)
    assert np.isnan(list(ops.saliency_scores(saliency, [], []).values())).all()
    assert np.isnan(ops.kl(saliency, ops.fixation_density(saliency, [], [])))


def test_information_gain_over_a_baseline():
    assert ops.ig([[1, 3]], [1], [0], baseline=[[5, 3]]) == pytest.approx(1)


def test_a_log_density_scores_as_its_density():
    density = np.random.default_rng(3).random((10, 10)) + 0.1
    declared = ops.saliency_scores(np.log(density) - 900, [1, 7], [2, 3], sigma=1, log_density=True)
    assert declared == pytest.approx(
        ops.saliency_scores(density, [1, 7], [2, 3], sigma=1), abs=1e-6, nan_ok=True
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.nss([[0, np.nan]], [0], [0]), "saliency has NaN at x=1, y=0"),
        (lambda: ops.kl(np.ones((2, 3)), np.ones((3, 2))), "saliency is 3x2, density is 2x3"),
        (lambda: ops.auc(np.ones((2, 2)), [0, 1], [0]), "x has 2, y has 1"),
        (lambda: ops.auc(np.ones((2, 2, 3)), [0], [0]), r"shape \(y, x\)"),
        (lambda: ops.auc(np.ones((0, 2)), [0], [0]), r"shape \(y, x\)"),
        (lambda: ops.sauc(np.eye(2), [0], [0], np.eye(2) / 2), "must count fixations"),
    ],
)
def test_bad_arrays_are_refused(call, message):
    with pytest.raises(FoveateError, match=message):
        call()


def test_shuffled_negatives_are_the_other_items_fixations_rescaled(tmp_path):
    sample = make_store(tmp_path)
    found = foveate.score("saliency", sample.store, sigma=3)
    sizes = np.array([sample.maps[name].shape for name in sample.fixations["item"]])
    for name, saliency in sample.maps.items():
        other = (sample.fixations["item"] != name).to_numpy()
        other_y, other_x = (sample.fixations[["y", "x"]].to_numpy() * (saliency.shape / sizes))[other].T
        expected = references.scores(saliency, *sample.points(name), other_x, other_y, 3)
        assert found.loc[name].to_dict() == pytest.approx(expected, abs=1e-5)


def test_agrees_with_pysaliency_on_osie(real_data, tmp_path, command):
    reference, store = real_data / "reference" / "saliency", tmp_path / "osie.zarr"
    (tmp_path / "images").mkdir()
    for path in (reference / "maps").iterdir():
        (tmp_path / "images" / f"{path.stem}.jpg").symlink_to(
            real_data / "data/osie/stimuli" / f"{path.stem}.jpg"
        )
    assert command("import", tmp_path / "images", store)[0] == 0
    assert command("add", store, "saliency", reference / "maps")[0] == 0
    assert command("add", store, "fixations", reference / "fixations.csv")[0] == 0
    assert command("score", "saliency", store, "--sigma", 24, "--csv", tmp_path / "scores.csv")[0] == 0
    found, expected = (
        pd.read_csv(f, index_col="item") for f in (tmp_path / "scores.csv", reference / "scores.csv")
    )
    assert list(found) == ["auc", "auc_judd", "sauc", "nss", "cc", "sim", "kl", "ig"]
    pd.testing.assert_frame_equal(found[list(expected)], expected, atol=1e-5, rtol=0)
    assert found["auc_judd"].mean() == pytest.approx(0.7507, abs=0.003)
