"""Segmenting, stage by stage and whole."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.measure import label
from skimage.morphology import local_minima
from skimage.segmentation import felzenszwalb

import foveate
from foveate import FoveateError, ops
from foveate.ops.filters.convolution import Filters, convolve


def shapes(scale=1):
    y, x = np.mgrid[: 120 * scale, : 160 * scale] / scale
    true = (np.hypot(y - 50, x - 45) < 28) + 2 * ((abs(y - 70) < 30) & (abs(x - 118) < 22))
    return ops.add_noise(np.uint8([[90, 120, 150], [240, 220, 90], [70, 10, 20]])[true], sigma=4), true


def test_the_bilateral_filter_equals_its_formula():
    picture = np.random.default_rng(0).integers(0, 256, (9, 9)).astype(float)
    far = np.square(np.indices((9, 9)) - 4).sum(axis=0)
    weights = np.exp(-far / 32 - (picture - picture[4, 4]) ** 2 / 1800) * ((far > 0) & (far <= 16))
    assert ops.bilateral(picture)[4, 4] == pytest.approx((weights * picture).sum() / weights.sum(), abs=0.01)


def test_energy_peaks_on_steps_and_lines_alike():
    step, line = np.zeros((2, 41, 41))
    step[:, 20], step[:, 21:], line[20] = 50, 100, 100
    assert ops.orientation_energy(step)[20].argmax() == ops.orientation_energy(line)[:, 20].argmax() == 20
    assert not ops.orientation_energy(np.full((30, 30), 7)).any()


@pytest.mark.parametrize("levels", [3, 10, 10**6])
@pytest.mark.parametrize("diagonals", [True, False])
def test_each_regional_minimum_has_one_connected_basin(levels, diagonals):
    land = np.random.default_rng(0).integers(0, levels, (40, 50))
    basins, reach = ops.watershed(land, diagonals=diagonals), 1 + diagonals
    minima = label(local_minima(land, connectivity=reach), connectivity=reach)
    assert label(basins + 1, connectivity=reach).max() == basins.max() + 1 == minima.max()
    assert len(set(zip(basins[minima > 0], minima[minima > 0], strict=True))) == minima.max()


def test_water_takes_the_steepest_way_and_flooding_joins_shallow_basins():
    assert ops.watershed([[0, 5, 9, 3, 2]]).tolist() == [[0, 0, 1, 1, 1]]
    assert ops.watershed([[0, 1, 0, 50, 2]], flooding=0.1).tolist() == [[0, 0, 0, 0, 1]]


def test_an_intervening_contour_parts_regions_of_one_grey():
    labels, grey, energy = np.repeat([[0, 1, 2]], 5, axis=1), np.full((1, 15), 9, np.uint8), np.zeros((1, 15))
    energy[0, 10] = 0.02 * 255
    np.testing.assert_allclose(ops.region_graph(labels, grey, energy)[0], [1, 1, np.exp(-1)], rtol=1e-6)


def test_the_cut_finds_planted_groups():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(4), [30, 20, 10, 5]))
    affinity = rng.random((65, 65)) * np.where(groups[:, None] == groups, 1, 0.05)
    assert ops.normalized_cut([np.arange(65)], affinity + affinity.T, regions=4).tolist() == [groups.tolist()]
    with pytest.raises(FoveateError, match="symmetric"):
        ops.normalized_cut([np.arange(65)], affinity)


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (3, 1), (7, 2)])
def test_convolution_equals_scipys(side, stride):
    rng = np.random.default_rng(0)
    maps, weights, bias = (
        rng.standard_normal(shape, np.float32) for shape in ((9, 15, 3), (side, side, 3, 64), 64)
    )
    sums = [
        ndimage.correlate(maps, weights[..., at], mode="constant")[::stride, ::stride, 1] for at in range(64)
    ]
    expected = np.dstack(sums) + bias
    found = convolve(maps, Filters.of(weights, bias), stride, np.ones_like(expected), rectify=True)
    np.testing.assert_allclose(found, np.maximum(expected + 1, 0), atol=1e-4)


@pytest.mark.parametrize("scale", [1, 6])
def test_plain_shapes_are_found(scale):
    image, true = shapes(scale)
    for labels in (ops.segment(image), ops.wncut(image, regions=3)):
        assert labels.max() == 2
        assert ops.region_scores(labels, true)["covering"] > 0.95


@pytest.mark.parametrize("method", [ops.segment, ops.wncut])
def test_odd_images(method):
    assert not method(np.full((30, 40, 3), 90, np.uint8), regions=5).any()
    for shape in ((1, 1), (1, 50, 3), (50, 1), (2, 20000)):
        image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        assert method(image).shape == shape[:2]
    image = data.coffee()[::3, ::3]
    assert len(np.unique(method(image, regions=7))) == 7
    for other in (image / 255, image.astype(np.uint16) * 257):
        assert ops.region_scores(method(other), method(image))["covering"] > 0.9


def test_contours_hold_every_level_of_segment():
    found = ops.contours(image := data.coffee()[::2, ::2])
    for threshold in (0.2, 0.6):
        labels = ops.segment(image, threshold=threshold)
        assert (
            ops.region_scores(ops.cut_hierarchy(found["hierarchy"], threshold=threshold), labels)["vi"] < 1e-9
        )
        np.testing.assert_array_equal(found["boundary"] > threshold, ops.label_boundaries(labels))


def test_another_process_with_other_threads_gives_the_same_labels(tmp_path):
    np.save(file := tmp_path / "a.npy", image := data.coffee()[::2, ::2])
    code = "import sys, numpy as n; from foveate import ops; a = n.load(f := sys.argv[1]); "
    code += "n.save(f, [ops.wncut(a), ops.segment(a)]); assert 'torch' not in sys.modules"
    threads = "2" if os.environ.get("OPENBLAS_NUM_THREADS") == "1" else "1"
    subprocess.run(
        [sys.executable, "-c", code, file], check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": threads}
    )
    np.testing.assert_array_equal(np.load(file), [ops.wncut(image), ops.segment(image)])


def test_the_stages_run_as_commands_and_as_steps(sample, command, refused, tmp_path):
    for line in ("orientation_energy", "watershed", "normalized_cut --affinity region_graph --output groups"):
        name, *options = line.split()
        assert command("run", name, sample.store, *options)[0] == 0
    assert "cannot be stored" in refused("run", "region_graph", sample.store)
    steps = [{"op": name, "picture": "saliency"} for name in ("orientation_energy", "region_graph")]
    steps += [
        {"op": "normalized_cut", "regions": [5, 12]},
        {"op": "region_scores", "segmentations": "groups"},
    ]
    covering = foveate.sweep({"steps": steps}, tmp_path / "out", store=sample.store, cluster="threads")[
        "covering_ods"
    ]
    assert covering[0] < covering[1] == 1


def test_quality_on_bsds(real_data, tmp_path):
    foveate.import_dataset(real_data / "data/bsds500", store := tmp_path / "s", format="bsds")
    regions = foveate.score("regions", store, split="val", input="segment").attrs
    assert regions["covering_ods"] > 0.62
    assert regions["pri_ods"] > 0.81
    assert foveate.score("boundaries", store, split="val", input="contours").attrs["ods"] > 0.75


@pytest.mark.parametrize("shape", [(60, 80), (1, 40), (40, 1), (30, 2)])
def test_the_chunk_graph_equals_scikit_images(shape):
    grey = np.random.default_rng(0).random(shape, np.float32) / 4
    expected = felzenszwalb(grey.astype(float), 20, sigma=0, min_size=1, channel_axis=None)
    labels = ops.chunk_graph(grey)
    assert (
        1 < labels.max() + 1 == expected.max() + 1 == len(set(zip(labels.flat, expected.flat, strict=True)))
    )
