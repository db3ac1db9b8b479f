import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foveate import FoveateError, mixture_weights
from foveate.ops.saliency.center import center_density, fit_center
from foveate.ops.saliency.weights import bootstrap_weights


def plain_em(densities, steps):
    weights = np.full(densities.shape[1], 1 / densities.shape[1])
    for _ in range(steps):
        parts = densities * weights
        weights = (parts / parts.sum(axis=1, keepdims=True)).mean(axis=0)
    return weights


def drawn(rng, weights, count):
    """Features that are Gaussians one standard deviation apart."""
    points = rng.normal(rng.choice(len(weights), count, p=weights))
    return np.exp(-0.5 * (points[:, None] - np.arange(len(weights))) ** 2)


@pytest.mark.parametrize("truth", [(0.5, 0.3, 0.2), (0.6, 0, 0.4, 0, 0)])
def test_the_weights_are_where_plain_em_ends(truth):
    densities = drawn(np.random.default_rng(0), truth, 1500)
    np.testing.assert_allclose(mixture_weights(densities), plain_em(densities, 8000), atol=1e-3)


@given(st.integers(0, 2**32 - 1), st.integers(1, 60), st.integers(1, 7), st.sampled_from([0.1, 1, 20]))
def test_no_weights_are_more_likely(seed, count, features, skew):
    rng = np.random.default_rng(seed)
    densities = rng.random((count, features)) ** skew * (rng.random((count, features)) < 0.7)
    densities = np.column_stack([densities, densities[:, 0], np.full(count, 0.1)])
    weights = mixture_weights(densities)
    assert weights.sum() == pytest.approx(1)
    # Concavity makes this gradient a bound on what any other weights could gain.
    assert (densities / (densities @ weights)[:, None]).mean(axis=0).max() < 1 + 1e-3


def test_the_bootstrap_spreads_as_fresh_samples_do():
    rng, truth = np.random.default_rng(1), (0.5, 0.3, 0.2)
    fresh = [mixture_weights(drawn(rng, truth, 4001)) for _ in range(300)]
    densities = drawn(rng, truth, 4001)
    resampled = bootstrap_weights(densities, weights := mixture_weights(densities), range(1000))
    np.testing.assert_allclose(resampled.std(axis=0), np.std(fresh, axis=0), rtol=0.15)
    np.testing.assert_allclose(resampled.mean(axis=0), weights, atol=0.003)
    np.testing.assert_array_equal(bootstrap_weights(densities, weights, range(7, 9)), resampled[7:9])


def test_a_weight_of_zero_can_rise_in_a_resample():
    rng = np.random.default_rng(0)
    densities = next(
        each for _ in range(50) if mixture_weights(each := drawn(rng, (0.5, 0, 0.5), 2000))[1] < 1e-6
    )
    assert bootstrap_weights(densities, mixture_weights(densities), range(300))[:, 1].max() > 0.005


def test_the_centre_is_not_widened_by_other_features():
    rng = np.random.default_rng(2)
    central = rng.normal(0, (0.3, 0.08), (20000, 2))
    offsets = np.concatenate([central[(np.abs(central) < 0.5).all(axis=1)], rng.random((8000, 2)) - 0.5])
    np.testing.assert_allclose(fit_center(offsets, np.ones((len(offsets), 1))), (0.3, 0.08), rtol=0.04)
    assert center_density(rng.random((200_000, 2)) - 0.5, np.array([0.3, 0.08])).mean() == pytest.approx(
        1, 0.01
    )


@pytest.mark.parametrize("bad", [[[0, 0]], [[np.nan, 1]], [[-1, 1]], [1, 2], np.empty((0, 2))])
def test_bad_densities_are_refused(bad):
    with pytest.raises(FoveateError):
        mixture_weights(bad)
