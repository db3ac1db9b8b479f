"""Clips in a store, and the frames that operators get from them."""

import cv2
import numpy as np
import pytest
import xarray as xr

import foveate
from foveate import FoveateError, ops
from foveate.datasets.clips.flows import as_kitti_png
from tests.support import save_images, unpadded

LEVELS = {"a/f1": 1, "a/f2": 2, "a/f10": 4, "b/1": 8, "b/2": 16}


@foveate.operator(output="step")
def step(frame, next_frame) -> float:
    return next_frame.mean() - frame.mean()


def frames(folder, levels):
    return save_images(
        folder,
        {name: np.full((20, 30 - 9 * ("b" in name)), level, np.uint8) for name, level in levels.items()},
    )


@pytest.fixture
def store(tmp_path):
    foveate.import_dataset(frames(tmp_path / "in", LEVELS), tmp_path / "s", format="frames")
    return tmp_path / "s"


@pytest.mark.parametrize("opener", [foveate.open, xr.open_zarr])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_lazy_pairs_cross_blocks_and_never_clips(store, opener, size):
    dataset = opener(store).chunk(item=size)
    np.testing.assert_array_equal(foveate.apply(dataset, step)["step"], [1, 2, np.nan, 8, np.nan])
    flow = foveate.apply(dataset, ops.optical_flow)["flow"][:, 0, 0, 0]
    assert flow.isnull().values.tolist() == [False, False, True, False, True]
    np.testing.assert_array_equal(foveate.apply(dataset.isel(item=[0, 2]), step)["step"], [np.nan, np.nan])


def test_a_clip_grows_and_a_sweep_follows_the_next_frame(store, tmp_path):
    def swept():
        return (
            foveate.sweep({"steps": [{"op": step}]}, tmp_path / "out", store=store, cluster="threads")["step"]
            .to_series()
            .to_dict()
        )

    assert swept() == {"a/f1": 1, "a/f2": 2, "b/1": 8}
    foveate.import_dataset(
        frames(tmp_path / "in", {"a/f3": 50, "a/f11": 7}), store, format="frames", append=True
    )
    assert swept() == {"a/f1": 1, "a/f2": 48, "a/f3": -46, "a/f10": 3, "b/1": 8}
    assert foveate.apply(foveate.open(store), step)["step"].dropna("item").to_series().to_dict() == swept()


def test_bad_clips(tmp_path, refused, sample):
    assert "'b' has only one frame" in refused(
        "import", frames(tmp_path / "x", {"b/1": 0}), tmp_path / "s", "--format", "frames"
    )
    assert "frame 2 is 21x20, and its first 30x20" in refused(
        "import", frames(tmp_path / "y", {"a": 0, "b": 0}), tmp_path / "s", "--format", "frames"
    )
    assert "--format frames or video" in refused("run", "optical_flow", sample.store)


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "mp4v"), (".avi", "MJPG"), (".mkv", "mp4v")])
def test_videos_whole_and_cut_short(tmp_path, refused, suffix, codec):
    writer = cv2.VideoWriter(
        str(video := tmp_path / f"clip{suffix}"), cv2.VideoWriter.fourcc(*codec), 25, (64, 48)
    )
    for number in range(90):
        frame = np.random.default_rng(number).integers(0, 256, (48, 64, 3), np.uint8)
        frame[:32] = 0, 0, 2 * number
        writer.write(frame)
    writer.release()
    foveate.import_dataset(video, tmp_path / "s")
    dataset, capture = foveate.open(tmp_path / "s"), cv2.VideoCapture(str(video))
    np.testing.assert_array_equal(dataset["image"], [capture.read()[1][..., ::-1] for _ in range(90)])
    assert dataset["item"][-1] == "clip/000089"
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "damaged" in refused("import", video, tmp_path / "t")
    assert not (tmp_path / "t/zarr.json").exists()


def test_flow_files_in_and_out(store, tmp_path):
    flow = np.random.default_rng(0).integers(-999, 999, (20, 30, 2)).astype(np.float32) / 64
    flow[3, 4] = np.nan
    foveate.add_maps(store, "flow", save_images(tmp_path / "npy", {"a/f1": flow}, ".npy"))
    for format in ("flo", "png"):
        foveate.export(store, "flow", tmp_path / format, format=format)
        foveate.add_maps(store, f"{format}_flow", tmp_path / format)
        np.testing.assert_array_equal(unpadded(foveate.open(store), f"{format}_flow", "a/f1"), flow)
    np.testing.assert_array_equal(cv2.readOpticalFlow(str(tmp_path / "flo/a/f1.flo"))[:3], flow[:3])
    assert cv2.imread(str(tmp_path / "png/a/f1.png"), -1)[0, 0].tolist() == [
        1,
        *(flow[0, 0, ::-1] * 64 + 32768),
    ]
    (file := tmp_path / "flo/a/f1.flo").write_bytes(file.read_bytes()[:-8])
    with pytest.raises(FoveateError, match=r"f1\.flo: does not hold the 30x20"):
        foveate.add_maps(store, "other_flow", tmp_path / "flo")
    with pytest.raises(FoveateError, match="up to 512"):
        as_kitti_png(flow * 100)


def test_the_kitti_and_davis_layouts(tmp_path):
    root = tmp_path / "kitti/training"
    frames(root / "image_2", {f"00000{scene}_{at}": scene * at for scene in (1, 2) for at in (10, 11)})
    (root / "flow_occ").mkdir()
    (root / "flow_occ/000002_10.png").write_bytes(as_kitti_png(np.full((20, 30, 2), [3, 4])))
    foveate.import_dataset(root.parent, tmp_path / "k", format="kitti-flow")
    assert foveate.score(step, tmp_path / "k")["step"].tolist() == [1, 2]
    assert foveate.score("flow", tmp_path / "k", input="optical_flow")["epe"].to_dict() == {
        "000002_10": pytest.approx(5)
    }
    for part in ("JPEGImages", "Annotations"):
        frames(tmp_path / "davis" / part / "480p", LEVELS)
    (tmp_path / "davis/ImageSets/480p").mkdir(parents=True)
    (tmp_path / "davis/ImageSets/480p/val.txt").write_text(
        "/JPEGImages/480p/b/1.jpg /Annotations/480p/b/1.png \r\n"
    )
    foveate.import_dataset(tmp_path / "davis", tmp_path / "d", format="davis")
    assert foveate.open(tmp_path / "d", split="val")["true_objects"][:, 0, 0].values.tolist() == [8, 16]


def test_tracks_and_their_video(store, tmp_path, command, refused):
    halves = {
        name: np.tile(np.repeat([0, level, 30 - level], 7 if "b" in name else 10), (20, 1))
        for name, level in LEVELS.items()
    }
    foveate.add_maps(store, "labels", save_images(tmp_path / "labels", halves, ".npy"))
    assert "followed: 4." in command("track", store)[1]
    assert foveate.open(store)["tracks"][:, 0, [0, 12, 20]].values.tolist() == [[0, 1, 2]] * 5
    assert "choose one" in refused("video", "overlay", store, "--out", tmp_path / "a.gif")
    assert "3 frames" in command("video", "overlay", store, "--out", tmp_path / "a.gif", "--items", "a/*")[1]
