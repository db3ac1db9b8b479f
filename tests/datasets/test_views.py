import cv2
import numpy as np
import pytest
from PIL import Image

import foveate
from foveate import FoveateError, ops
from foveate.chunks.cameras import center
from foveate.datasets.views.rig import read_camera_file
from tests.support import save_images


def imported(folder, format, **options):
    foveate.import_dataset(folder, folder.parent / "s", format=format, overwrite=True, **options)
    return foveate.open(folder.parent / "s").compute()


@pytest.fixture
def scenes(tmp_path):
    """A wall that moves 8 pixels from view 1 to view 5, at Middlebury's third size."""
    wall = cv2.blur(np.random.default_rng(0).integers(0, 256, (24, 460, 3), np.uint8), (3, 3))
    views = {f"Wall/view{k}": wall[:, 2 * k : 2 * k + 440] for k in (1, 3, 5)}
    codes = np.full((24, 440), 24, np.uint8)
    codes[0, 0] = 0
    folder = save_images(tmp_path / "in", views | {"Wall/disp1": codes, "Wall/disp5": codes})
    (folder / "Wall/dmin.txt").write_text("300\r\n")
    return folder


def test_middlebury_2005(scenes, command, refused):
    scene = imported(scenes, "middlebury").sel(item="Wall")
    np.testing.assert_allclose(scene["view1_disparity"][0, :2], [np.nan, 8])
    assert scene["view5_depth"][3, 3] == pytest.approx(3740 * 0.16 / (24 + 300))
    store = scenes.parent / "s"
    for view in ("interpolate_view", "interpolate_to_camera"):
        assert foveate.score("psnr", store, image=view)["psnr"].item() == np.inf
    assert command("run", "extrapolate_view", store, "--image", "view5", "--shift", -0.5)[0] == 0
    assert foveate.open(store)["view"].attrs["inputs"] == {"image": "view5", "disparity": "view5_disparity"}
    assert "reference=view3, image=view," in command("score", "quality", store)[1]
    assert "view3_disparity" in refused("run", "warp_view", store, "--image", "view3")
    assert "does not apply" in refused("import", scenes, store, "--overwrite", "--near", 3)
    save_images(scenes, {"Wall/disp5": np.ones((24, 439), np.uint8)})
    with pytest.raises(FoveateError, match=r"disp5\.png: is 439x24, and view1\.png beside it 440x24"):
        imported(scenes, "middlebury")


def test_appending_a_scene_keeps_the_cameras(scenes):
    first = imported(scenes, "middlebury")
    (scenes / "Wall").rename(scenes / "Other")
    foveate.import_dataset(scenes, scenes.parent / "s", format="middlebury", append=True)
    both = foveate.open(scenes.parent / "s")
    assert both["item"].values.tolist() == ["Wall", "Other"]
    for name in ("view3_camera", "view5_depth", "view1"):
        np.testing.assert_array_equal(both[name], np.concatenate([first[name]] * 2))


@pytest.mark.parametrize("order", "<>")
def test_middlebury_2014_ignores_the_size_of_a_pfms_scale(tmp_path, order):
    folder = save_images(tmp_path / "in", dict.fromkeys(("im0", "im1"), np.zeros((2, 2, 3), np.uint8)))
    header = f"Pf\n2 2\n{'-' * (order == '<')}0.003922\n".encode()
    (folder / "disp0GT.pfm").write_bytes(header + np.array([30, 10, np.inf, 40], f"{order}f4").tobytes())
    (folder / "calib.txt").write_text("cam0=[100 0 1; 0 100 1; 0 0 1]\n doffs= 10\nbaseline=200\nwidth=2")
    scene = imported(folder, "middlebury").isel(item=0)
    np.testing.assert_allclose(scene["view0_depth"], [[np.nan, 0.4], [0.5, 1]])
    np.testing.assert_allclose(center(scene["view1_camera"].values), (0.2, 0, 0))
    assert "reference" not in scene.attrs["roles"]
    (folder / "disp0GT.pfm").write_bytes(header + bytes(15))
    with pytest.raises(FoveateError, match="cut short"):
        imported(folder, "middlebury")


def camera_text(names, positions, focal=100):
    rows = "{}\r\n{} 0 16\r\n0 100 8\r\n0 0 1\r\n0.0\r\n0.0\r\n1 0 0 {}\r\n0 -1 0 0\r\n0 0 -1 0\r\n\r\n"
    return "".join(rows.format(name, focal, x) for name, x in zip(names, positions, strict=True))


@pytest.fixture
def sequence(tmp_path):
    """Eleven frames of a wall at z = -50, which camera 4 sees 4 pixels to the left of where camera 2 does."""
    (folder := tmp_path / "in").mkdir()
    wall = np.random.default_rng(0).integers(16, 235, (11, 16, 40), np.uint8)
    for view in (2, 3, 4):
        frames = wall[:, :, 2 * view - 4 : 2 * view + 28].reshape(11, -1)
        np.hstack([frames, np.full((11, 256), 128, np.uint8)]).tofile(folder / f"News_{view:02}.yuv")
    np.full((11, 768), 255, np.uint8).tofile(folder / "depth_News_02.yuv")
    np.full((11, 512), 255, np.uint8).tofile(folder / "depth_News_04.yuv")
    (folder / "cam_param.txt").write_text(camera_text(["p02", "p03", "p04"], [0, 1, 2]))
    return folder, wall


def test_mpeg_yuv(sequence):
    folder, wall = sequence
    frames = imported(folder, "yuv", size="32x16", near=-50, far=-200)
    assert frames["item"].values.tolist() == [f"f{n:03}" for n in range(11)]
    np.testing.assert_allclose(frames["view2"][..., 1], (wall[:, :, :32] - 16.0) * 255 / 219, atol=0.51)
    np.testing.assert_allclose(frames["view4_depth"], 50, rtol=1e-6)
    assert foveate.apply(foveate.apply(frames, ops.interpolate_to_camera), ops.psnr)["psnr"].min() > 60

    lines = ["SourceWidth 32 # px", "SourceHeight\t16", "DepthType 0"]
    for side, view in (("Left", 2), ("Right", 4)):
        lines += [f"{side}DepthMapName ..\\depth_News_0{view}.yuv", f"{side}NearestDepthValue {view}"]
        lines += [f"{side}FarthestDepthValue 9"]
    (folder / "News.cfg").write_text("\n".join(lines))
    np.testing.assert_allclose(imported(folder, "yuv")["view4_depth"], 4)


def test_yuv_colours_equal_opencvs(tmp_path):
    (folder := tmp_path / "in").mkdir()
    planar = cv2.cvtColor(np.full((8, 8, 3), (200, 40, 90), np.uint8), cv2.COLOR_RGB2YUV_I420)
    planar.tofile(folder / "v1_8x8.yuv")
    (planar.astype("<u2") * 4).tofile(folder / "v2_8x8_yuv420p10le.yuv")
    frames = imported(folder, "yuv")
    np.testing.assert_allclose(frames["view1"][0], cv2.cvtColor(planar, cv2.COLOR_YUV2RGB_I420), atol=1)
    np.testing.assert_allclose(frames["view2"] / 257, frames["view1"], atol=0.51)


def test_yuv_faults_leave_no_store(sequence):
    folder, _ = sequence
    good = {"size": "32x16", "near": -50, "far": -200}

    def refuses(cause, **changes):
        with pytest.raises(FoveateError, match=cause):
            imported(folder, "yuv", **good | changes)
        assert not (folder.parent / "s").exists()

    refuses("--size", size=None)
    refuses("--near", near=None)
    refuses("behind the camera", near=50, far=200)
    refuses("in order", near=-300)
    with (folder / "depth_News_04.yuv").open("r+b") as file:
        file.truncate(5000)
    refuses(r"depth_News_04\.yuv: its 5,000 bytes .* truncated")
    (folder / "cam_param.txt").write_text(camera_text(["p02"], [0], focal=0))
    refuses(r"cam_param\.txt, line 1: camera is singular")
    (folder / "cam_param.txt").write_text(camera_text(["p02"], ["1 1"]))
    refuses("line 1: camera 'p02' has 24 numbers")


def test_real_camera_files(real_data):
    ballet = read_camera_file(real_data / "data/camera-files/calibParams-ballet.txt")
    assert list(ballet) == list("01234567")
    assert (ballet["1"][0][0, 2], ballet["1"][1][2, 3]) == (533.307, 1.045534)
    news = read_camera_file(real_data / "data/camera-files/cam_param_news.txt")
    assert news["param_news01"][1][0, 3] == pytest.approx(155.275)


def test_rgbd_pairs_by_name_or_by_time(tmp_path):
    colour, depth = np.zeros((4, 6, 3), np.uint8), np.full((4, 6), 1500, np.uint16)
    files = {"test/RGB/rgb_10": colour, "test/depth/sync_depth_10": depth, "test/RGB/rgb_9": colour}
    frames = imported(save_images(tmp_path / "a", files), "rgbd", scale=0.001, intrinsics="5,5,2.5,1.5")
    assert frames["item"].values.tolist() == ["test/9", "test/10"]
    assert (frames["depth_digest"].values[0], frames["depth"].values[1, 0, 0]) == (0, 1.5)
    assert frames["camera"].values[0, :2, 2].tolist() == [3, 2]
    with pytest.raises(FoveateError, match="give --scale"):
        imported(tmp_path / "a", "rgbd")
    files = {"rgb/1305031102.175": colour, "depth/1305031102.160": depth, "depth/1305031102.194": 2 * depth}
    assert imported(save_images(tmp_path / "b", files), "rgbd", scale=1 / 5000)["depth"].max() == np.float32(
        0.3
    )


@pytest.mark.parametrize("name", ["v.mp4", "v.webp"])
def test_bullet_time(scenes, command, refused, name):
    scene, file = imported(scenes, "middlebury").isel(item=0), scenes.parent / name
    line = "video", "bullet-time", scenes.parent / "s", "--out", file, "--frames", 12
    assert "12 frames" in command(*line)[1]
    if name == "v.mp4":
        video = cv2.VideoCapture(str(file))
        frames = [video.read()[1][..., ::-1] for _ in range(12)]
    else:
        with Image.open(file) as video:
            frames = [video.seek(at) or np.asarray(video.convert("RGB")) for at in range(12)]
    for at, nearest in ((0, 0), (3, 1), (6, 2), (9, 1)):
        assert np.argmax([ops.psnr(scene[f"view{k}"], frames[at], grey=True) for k in (1, 3, 5)]) == nearest
    assert "already exists" in refused(*line)


def test_a_sweep_reports_close_ups(scenes, tmp_path):
    imported(scenes, "middlebury")
    steps = [
        {"op": "warp_view"},
        {"op": "inpaint", "method": ["smooth", "gautier"]},
        {"op": "psnr", "mask": "holes"},
    ]
    results = foveate.sweep({"steps": steps}, tmp_path / "out", store=tmp_path / "s", cluster="threads")
    assert (results["psnr"] < 30).all()
    assert (tmp_path / "out/report.html").read_text().count("data:image/png") == 4
