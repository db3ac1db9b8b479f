"""Flow and motion segmentation, on simulated motion with known answers and on public clips."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.morphology import disk

import foveate
from foveate import FoveateError, ops
from foveate.datasets.images import read_pixels
from foveate.ops.motion.regions import dominant_vectors, perceived

SCENE = data.coffee()[50:290, 100:420]


def moved(image, u, v):
    return ndimage.shift(image, (v, u, 0)[: image.ndim], mode="nearest")


def scene(camera, *things):
    """Two frames and the first's labels. Each thing is a patch's top, left and motion."""
    frames, labels = [SCENE.copy(), moved(SCENE, *camera)], np.zeros(SCENE.shape[:2], int)
    for number, (top, left, u, v) in enumerate(things, 1):
        patch = data.astronaut()[100 * number :, 170:][:70, : 90 - 10 * number]
        frames[0][top:, left:][:70, : patch.shape[1]] = frames[1][top + v :, left + u :][
            :70, : patch.shape[1]
        ] = patch
        labels[top:, left:][:70, : patch.shape[1]] = number
    return *frames, labels


@pytest.mark.parametrize("preset", ["fast", "accurate"])
@pytest.mark.parametrize("motion", [(0.4, -0.3), (-13.5, 7.25)])
def test_a_shift_is_found_under_a_change_of_light(preset, motion):
    flow = ops.optical_flow(SCENE, (0.9 * moved(SCENE, *motion) + 5).round().astype(np.uint8), preset=preset)
    assert flow.shape == (240, 320, 2)
    assert np.linalg.norm(flow - motion, axis=2).mean() < 0.1


def test_a_thing_that_moves_farther_than_it_is_wide():
    first, second, labels = scene((2, 0), (60, 40, 110, 30))
    assert np.median(ops.optical_flow(first, second)[labels == 1], axis=0) == pytest.approx(
        (110, 30), abs=0.2
    )


@pytest.mark.parametrize("shape", [(240, 320), (1, 1), (1, 40), (40, 1), (17, 33)])
def test_identical_frames_give_no_flow_and_one_label(shape):
    for frame in (SCENE[: shape[0], : shape[1]], np.zeros(shape)):
        for operator in (ops.optical_flow, ops.segment_motion, ops.moving_objects):
            assert not operator(frame, frame).any()


@pytest.mark.parametrize("shape", [(1, 40), (2, 2), (70, 5), (64, 64)])
def test_unrelated_frames_give_finite_results(shape):
    frames = np.random.default_rng(0).random((2, *shape))
    assert np.isfinite(ops.optical_flow(*frames)).all()
    assert ops.segment_motion(*frames).shape == ops.moving_objects(*frames).shape == shape


def test_frames_of_different_sizes_are_refused():
    with pytest.raises(FoveateError, match="frame is 320x240, next_frame is 320x239"):
        ops.optical_flow(SCENE, SCENE[1:])


def test_two_things_before_a_moving_camera():
    first, second, true = scene((-3, 1), (30, 30, 4, 0), (130, 200, -3, -5))
    for motions in (None, 3):
        labels = ops.segment_motion(first, second, motions=motions)
        assert labels.max() == 2
        assert np.mean(labels == true) > 0.96
    assert ops.object_scores(ops.moving_objects(first, second), true)["iou"] > 0.85


@pytest.mark.parametrize(("angle", "zoom"), [(1.5, 1.04), (0, 1.03), (-2, 1.07)])
def test_a_camera_that_turns_and_zooms_is_no_object(angle, zoom):
    second = cv2.warpAffine(
        SCENE, cv2.getRotationMatrix2D((150, 100), angle, zoom), (320, 240), flags=cv2.INTER_CUBIC
    )
    assert not ops.moving_objects(SCENE, second).any()
    assert not ops.segment_motion(SCENE, second).any()


def test_the_dominant_vector_and_yoshidas_plane():
    flow = np.float32([[[9, -1], [2, -1], [2, 7], [2, -1], [-40, 3], [5, 6]]])
    np.testing.assert_allclose(dominant_vectors(np.array([[0, 0, 0, 0, 0, 1]]), flow), [[2, -1], [5, 6]])
    np.testing.assert_allclose(perceived(np.array([3.0, 4.0]), 2), np.log(11) * np.array([0.6, 0.8]))


def test_tracks_survive_renumbering_motion_and_a_gap():
    frames = np.zeros((4, 1, 30), int)
    frames[0, 0, :4], frames[0, 0, 25:] = 1, 2
    frames[1, 0, 5:9], frames[1, 0, 25:] = 2, 1
    frames[2, 0, 25:] = 1
    frames[3, 0, 15:19], frames[3, 0, 25:], frames[3, 0, :2] = 3, 2, 1
    flow = np.dstack([5.0 * (np.arange(30) < 20), np.zeros(30)])
    tracks = np.array(list(ops.track_labels(frames, [flow] * 3)))[:, 0]
    assert tracks[:, 27].tolist() == [2] * 4
    assert tracks[[0, 1, 3, 3], [0, 5, 15, 0]].tolist() == [1, 1, 1, 3]


def test_flow_scores():
    scores = ops.flow_scores([[[1, 0], [104, 0], [0, 4]]], [[[0, 0], [100, 0], [0, 0]]])
    angles = 45, np.degrees(np.arctan(104) - np.arctan(100)), np.degrees(np.arctan(4))
    assert scores == pytest.approx({"epe": 3, "aae": np.mean(angles), "outliers": 1 / 3})
    with pytest.raises(FoveateError, match="unknown at 1 pixels"):
        ops.flow_scores([[[np.nan, 0]]], [[[0, 0]]])


def test_object_scores_equal_the_definition_by_dilation():
    found, true = (
        ndimage.gaussian_filter(np.random.default_rng(seed).random((200, 300)), 9) > 0.5 for seed in (0, 1)
    )
    ours, theirs = (ops.label_boundaries(each) > 0 for each in (found, true))
    precision, recall = (
        ndimage.binary_dilation(a, disk(3))[b].mean() for a, b in ((theirs, ours), (ours, theirs))
    )
    expected = {
        "iou": (found & true).sum() / (found | true).sum(),
        "boundary_f": 2 / (1 / precision + 1 / recall),
    }
    assert ops.object_scores(found, true) == pytest.approx(expected)
    assert ops.object_scores([[0, 0]], [[0, 0]]) == {"iou": 1, "boundary_f": 1}
    assert ops.object_scores([[7, 7, 0, 0]], [[1, 1, 0, 2]], separately=True)["iou"] == 0.5


def test_flow_colours():
    picture = ops.flow_picture([[[0, 1], [-1, 0], [np.nan, np.nan]]], speed=1)
    np.testing.assert_allclose(picture[0], [[255, 229, 0], [0, 209, 255], [0, 0, 0]], atol=1)


def test_quality_on_public_clips(real_data, tmp_path):
    foveate.import_dataset(real_data / "data/middlebury-flow", tmp_path / "m", format="middlebury-flow")
    assert foveate.score("flow", tmp_path / "m", input="optical_flow")["epe"].mean() < 0.19
    foveate.import_dataset(real_data / "data/davis", tmp_path / "d", format="davis")
    assert (
        foveate.score("objects", tmp_path / "d", input="moving_objects", items="*[27]")["iou"].mean() > 0.65
    )
    frames = [read_pixels(path)[0] for path in sorted(real_data.glob("data/flower-garden/*/*.pgm"))[:2]]
    labels = ops.segment_motion(*frames)
    assert np.unique(labels[10:110, 114:124]).tolist() == [1]
    assert not labels[40:110, :95].any()
