"""The BSDS benchmark and the thesis's measures, against plain definitions and the benchmark's own outputs."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage.metrics import variation_of_information
from skimage.morphology import thin

import foveate
from foveate import FoveateError, ops
from foveate.ops.segmentation.matching import disc, follow, graph_of, numbered
from foveate.ops.segmentation.thinning import thinned_changes


def blobs(seed, shape=(40, 70), sigma=2):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), sigma)
    return (smooth - smooth.min()) / np.ptp(smooth)


def partition(seed, count=4):
    return (blobs(seed, (24, 30), 3) * 0.999 * count).astype(int)


@pytest.mark.parametrize("width", [1, 63, 64, 65, 130])
def test_thinning_equals_scikit_images_at_every_level(width):
    levels = (blobs(width, (33, width)) * 6.9).astype(np.uint16)
    (changes, ends), on = thinned_changes(levels, 6), np.zeros(levels.shape, bool)
    for level, batch in zip(range(6, 0, -1), np.split(changes, ends[:-1]), strict=True):
        on.ravel()[batch] ^= True
        np.testing.assert_array_equal(on, thin(levels >= level))


@pytest.mark.parametrize("seed", range(6))
def test_a_matching_that_is_kept_up_equals_a_fresh_optimum(seed):
    rng = np.random.default_rng(seed)
    truth, batches = rng.random((20, 20)) < 0.2, [rng.permutation(400)[:50] for _ in range(5)]
    (nodes, changes), (offsets, lengths) = numbered(np.concatenate(batches), (20, 20)), disc(2.5, (20, 20))
    graph = graph_of(nodes, truth, offsets, 10**5 - np.rint(100 * lengths).astype(int))
    hits = np.zeros((5, nodes.max() + 1), bool)
    matched, mates = follow(graph, changes, 50 * np.arange(1, 6), hits)
    on = np.bincount(np.concatenate(batches), minlength=400).reshape(20, 20) % 2 == 1
    distances = cdist(np.argwhere(on), np.argwhere(truth))
    best = distances[linear_sum_assignment(np.where(distances <= 2.5, np.rint(100 * distances), 10**5))]
    ours = np.hypot(*(np.argwhere(nodes >= 0)[mates >= 0] - np.argwhere(truth)[mates[mates >= 0]]).T)
    assert matched[-1] == hits[-1].sum() == len(set(mates) - {-1}) == np.sum(best <= 2.5)
    assert np.rint(100 * ours).sum() == np.rint(100 * best[best <= 2.5]).sum()


def test_counts_depend_on_neither_the_other_thresholds_nor_the_order_of_people():
    soft, truths = blobs(0), [thin(blobs(seed) > 0.5) for seed in (1, 2, 3)]
    many = ops.boundary_scores(soft, truths, tolerance=0.04).counts
    few = ops.boundary_scores(soft, truths[::-1], tolerance=0.04, thresholds=3).counts
    np.testing.assert_array_equal(many[[24, 49, 74]], few)
    assert few[:, 3].min() > 0


@pytest.mark.parametrize(("offset", "f"), [(3, 1), (4, 0)])
def test_the_tolerance_at_300_by_400(offset, f):
    truth = np.zeros((300, 400), bool)
    truth[100] = True
    assert ops.boundary_scores(np.roll(truth, offset, axis=0), [truth])["f"] == f


def test_recall_sums_over_people_and_anyone_makes_a_pixel_precise():
    first, second = np.zeros((2, 100, 100), np.uint8)
    first[20], second[[20, 60]] = 1, 255
    scores = ops.boundary_scores(np.uint8(128) * (second > 0), [first, second])
    assert (scores["precision"], scores["recall"]) == (1, 1)
    assert scores.counts[49:51, 4].tolist() == [200, 0]
    assert ops.boundary_scores(first, [first, second])["recall"] == pytest.approx(2 / 3)
    assert ops.boundary_scores(0 * first, [first])["f"] == 0


def test_suppression_leaves_the_ridge():
    soft = np.tile(np.exp(-(((np.arange(40) - 17) / 2) ** 2)), (30, 1))
    for turn in (np.asarray, np.transpose):
        assert set(np.nonzero(turn(ops.suppress_non_maxima(turn(soft))) > 0.01)[1]) == {17}


@pytest.mark.parametrize(
    ("boundary", "truths", "cause"),
    [
        ([[0.0, 7.0]], [[0, 1]], "within 0..1"),
        ([[0, 1, 0]], [[0, 1, 2]], "more than two values"),
        ([[0, 1]], [[[0, 1]], [[0, 1, 0]]], "differ in size"),
        ([[0, 1]], [[0, 1, 0]], "differ in size"),
        (None, [[0, 1]], "either boundary or labels"),
    ],
)
def test_bad_boundaries_are_refused(boundary, truths, cause):
    with pytest.raises(FoveateError, match=cause):
        ops.boundary_scores(boundary, truths)


@pytest.mark.parametrize("seed", range(3))
def test_region_measures_equal_their_definitions(seed):
    found, true = partition(seed, 6), partition(seed + 10)
    a, b = (each.ravel()[:, None] == each.ravel() for each in (found, true))
    scores = ops.region_scores(7.0 * found - 9, true) | ops.partition_scores(found, true)
    table = pd.crosstab(found.ravel(), true.ravel()).to_numpy()
    overlap = table / (table.sum(0) + table.sum(1)[:, None] - table)
    errors = [(one & ~other).sum(1) / one.sum(1) for one, other in ((a, b), (b, a))]
    distances = cdist(*(np.argwhere(ops.label_boundaries(each)) for each in (found, true)))
    gains = np.exp(-distances / 2)
    expected = {
        "covering": overlap.max(0) @ table.sum(0) / true.size,
        "pri": (a == b)[np.triu_indices(true.size, 1)].mean(),
        "vi": variation_of_information(found, true).sum(),
        "hamming": (table.max(0).sum() + table.max(1).sum()) / (2 * true.size),
        "lce": np.minimum(*errors).mean(),
        "bce": np.maximum(*errors).mean(),
        "partition_distance": 1 - table[linear_sum_assignment(-table)].sum() / true.size,
        "d_b": 1 - np.minimum(np.r_[distances.min(0), distances.min(1)], 10).mean() / 10,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    emd = 1 - gains[linear_sum_assignment(-gains)].sum() / max(gains.shape)
    assert scores["boundary_emd"] == pytest.approx(emd, abs=1e-3)


def test_s_w_ranks_errors_of_equal_area_by_their_distance():
    true = np.zeros((120, 120), int)
    true[30:90, :60] = 1
    scores = []
    for height, width in ((48, 2), (12, 8), (2, 48)):
        found = true.copy()
        found[36 : 36 + height, 60 : 60 + width] = 1
        scores.append(ops.partition_scores(found, true))
    table = pd.DataFrame(scores)
    assert table[["lce", "bce", "partition_distance", "hamming"]].nunique().max() == 1
    assert 1 > table["s_w"][0] > table["s_w"][1] > table["s_w"][2]
    by_hand = 48 * (80 * np.log(2 * 3) + 20 * (1 + 2)) / np.hypot(120, 120) / 120**2
    assert table["s_w"][0] == pytest.approx(1 - by_hand)
    assert list(ops.partition_scores(true, true).values()) == [1, 1, 0, 0, 0, 1, 0]


@pytest.fixture(scope="module")
def bench(real_data, tmp_path_factory):
    source, store = real_data / "data/bsds500/bench", tmp_path_factory.mktemp("bench") / "s.zarr"
    foveate.import_dataset(source, store, format="bsds")
    return source, store


@pytest.mark.parametrize(("test", "variable"), [(1, "boundary"), (2, "png"), (3, "labels"), (4, "labels")])
def test_the_benchmarks_own_boundary_tests(bench, test, variable):
    found = foveate.score("boundaries", bench[1], input=variable, thresholds=5).attrs
    names = "ods_threshold", "ods_recall", "ods_precision", "ods", "ois", "ap"
    expected = np.loadtxt(bench[0] / f"test_{test}/eval_bdry.txt")[[0, 1, 2, 3, 6, 7]]
    np.testing.assert_allclose([found[name] for name in names], expected, atol=0.002)
    curve = np.loadtxt(bench[0] / f"test_{test}/eval_bdry_thr.txt")
    np.testing.assert_allclose(pd.DataFrame(found["curve"]), curve, atol=0.002)


@pytest.mark.parametrize(("test", "variable"), [(1, "hierarchy"), (4, "labels"), (5, "labels")])
def test_the_benchmarks_own_region_tests(bench, test, variable):
    table = foveate.score("regions", bench[1], input=variable, thresholds=5)
    folder = bench[0] / f"test_{test}"
    expected = [
        *np.loadtxt(folder / "eval_cover.txt")[1:],
        *np.loadtxt(folder / "eval_RI_VOI.txt")[[1, 2, 4, 5]],
    ]
    names = "covering_ods", "covering_ois", "covering_best", "pri_ods", "pri_ois", "vi_ods", "vi_ois"
    np.testing.assert_allclose([table.attrs[name] for name in names], expected, atol=1e-4)
    np.testing.assert_allclose(table["covering"], np.loadtxt(folder / "eval_cover_img.txt")[:, 2], atol=1e-4)
