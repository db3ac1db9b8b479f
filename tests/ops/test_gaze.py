import numpy as np
import pytest
from scipy import ndimage, stats

from foveate import FoveateError, ops
from foveate.ops.gaze.depth import fixated_depth

SHAPE = (40, 50)


@pytest.fixture
def gaze():
    rng = np.random.default_rng(0)
    y, x = (rng.normal(0.5, 0.17, (2, 37)).clip(0, 0.99).T * SHAPE).T
    return x, y, rng.choice(list("abcde"), 37)


def density(x, y, sigma):
    counts = np.histogram2d(y, x, [range(side + 1) for side in SHAPE])[0]
    return ndimage.gaussian_filter(counts, sigma) / len(x)


def test_congruency_equals_thresholding_each_left_out_map(gaze):
    x, y, observer = gaze
    shares = []
    for name in "abcde":
        others = density(x[observer != name], y[observer != name], 5)
        top = others > np.quantile(others, 0.75)
        shares.append(top[y[observer == name].astype(int), x[observer == name].astype(int)].mean())
    assert ops.congruency(SHAPE, *gaze, sigma=5) == pytest.approx(np.mean(shares))


def test_random_observers_agree_by_chance_even_where_the_density_is_mostly_zero():
    x, y = np.random.default_rng(1).random((2, 600)) * 300
    assert ops.congruency((300, 300), x, y, np.arange(600) % 6, sigma=0.5) == pytest.approx(0.25, abs=0.03)


def test_the_ceiling_never_scores_an_observer_on_their_own_fixations(gaze):
    x, y, observer = gaze
    floor, z_scores = 0.05 / 0.95 / 2000, []
    for name in "abcde":
        others = stats.zscore(density(x[observer != name], y[observer != name], 3), axis=None)
        z_scores += list(others[y[observer == name].astype(int), x[observer == name].astype(int)])
    first = np.isin(observer, list("ace"))
    a, b = density(x[first], y[first], 3), density(x[~first], y[~first], 3)
    scores = ops.human_ceiling(SHAPE, *gaze, sigma=3)
    assert scores["nss"] == pytest.approx(np.mean(z_scores), abs=1e-4)
    assert scores["cc"] == pytest.approx(np.corrcoef(a.ravel(), b.ravel())[0, 1], abs=1e-4)
    assert scores["kl"] == pytest.approx((ops.kl(a + floor, b) + ops.kl(b + floor, a)) / 2, abs=1e-4)


@pytest.mark.parametrize("operator", [ops.congruency, ops.human_ceiling])
def test_one_observer_is_refused(operator):
    with pytest.raises(FoveateError, match="at least two observers"):
        operator(SHAPE, [1, 2], [1, 2], ["a", "a"])


def test_the_default_blur_is_one_degree(gaze):
    x, y, _ = gaze
    for degree, sigma in ((3, 3), (None, 24), (np.nan, 24)):
        expected = ops.fixation_density(SHAPE, x, y, sigma=sigma)
        np.testing.assert_array_equal(ops.fixation_density(SHAPE, x, y, degree), expected)


def test_map_auc_is_the_mann_whitney_statistic():
    rng = np.random.default_rng(2)
    reference = rng.random(SHAPE)
    other = (4 * reference + 3 * rng.random(SHAPE)).astype(np.uint8)
    top = reference > np.quantile(reference, 0.8)
    expected = stats.mannwhitneyu(other[top], other[~top]).statistic / top.sum() / (~top).sum()
    assert ops.map_auc(other, reference) == pytest.approx(expected)
    assert ops.map_auc([[1, 2, 9, 0]], [[0, 0, 5, 0]], area=0.9) == 1
    with pytest.raises(FoveateError, match="constant"):
        ops.map_auc(other, np.ones(SHAPE))


def test_shuffling_keeps_the_values_in_blocks_and_scores_at_chance():
    prior = ops.center_bias((75, 100))
    shuffled = [ops.block_shuffle(prior, size=16, seed=seed) for seed in range(150)]
    np.testing.assert_array_equal(np.sort(shuffled[0], axis=None), np.sort(prior, axis=None))
    assert np.median(np.abs(np.diff(shuffled[0]))) < 0.02
    assert np.mean([ops.map_auc(each, prior) for each in shuffled]) == pytest.approx(0.5, abs=0.02)
    assert ops.block_shuffle(np.ones((3, 2, 3))).shape == (3, 2, 3)


def test_fixated_depth_is_the_mean_of_the_known_neighbourhood(gaze):
    x, y, _ = gaze
    depth = np.random.default_rng(3).random(SHAPE, np.float32)
    depth[depth < 0.3] = np.nan
    spots = zip(y.astype(int), x.astype(int), strict=True)
    expected = [np.nanmean(depth[max(0, r - 4) : r + 5, max(0, c - 4) : c + 5]) for r, c in spots]
    np.testing.assert_allclose(fixated_depth(depth, x, y, 9), expected, rtol=1e-5)


def test_depth_features():
    depth = np.linspace(1, 5, 41)[None]
    np.testing.assert_allclose(ops.background(depth), ops.foreground(depth)[:, ::-1], atol=1e-6)
    near = ops.foreground(depth, threshold=2)[0]
    assert (near[10], near[0]) == pytest.approx((0.75 / 2, 1), abs=1e-3)
    assert near[15:].max() < 0.01
    for flat in (np.full((2, 2), np.nan), np.full((2, 2), 3.0)):
        assert ops.foreground(flat).tolist() == [[1, 1], [1, 1]]
    assert np.isfinite(ops.background(depth, threshold=1e6)).all()
