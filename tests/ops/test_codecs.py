import os
import struct
import subprocess
import sys
import zlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from foveate import FoveateError, ops
from foveate.ops.codec import chains, entropy
from foveate.ops.codec.edge import sobel_edges
from foveate.ops.synthesis.filling import continued_background

OURS = ["contour", "edge", "platelet"]
ANCHORS = ["jpeg2000", "jpegxl", "avif", *["hevc", "h264"] * bool(find_spec("av"))]


def scene(dtype=np.uint8, holes=False, shape=(70, 93)):
    """A ball and a tilted bar before a slanted wall."""
    y, x = np.indices(shape)
    ball = 900 - (y - 30) ** 2 - (x - 35) ** 2
    depth = np.where(ball > 300, 120 + np.sqrt(np.abs(ball)) * 2, 30 + 0.4 * x + 0.2 * y)
    depth = np.where(np.abs(x - 0.4 * y - 58) < 4, 230, depth)
    depth = np.rint(depth * {np.uint8: 1, np.uint16: 250, np.float32: 1}[dtype])
    if holes:
        depth[:3, :9] = depth[40:44, 50:70] = depth[60, 7] = np.nan if dtype == np.float32 else 0
    return (depth / 8 if dtype == np.float32 else depth).astype(dtype)


def round_trip(depth, **settings):
    stream = ops.encode_depth(depth, **settings)
    decoded = ops.decode_depth(stream)
    assert (decoded.shape, decoded.dtype) == (depth.shape, depth.dtype)
    return len(stream), decoded


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("codec", OURS + ANCHORS)
def test_more_quality_gives_less_error_and_unknown_stays_unknown(codec, dtype):
    depth, sizes, errors = scene(dtype, holes=True), [], []
    known = depth > 0
    for quality in (4, 80):
        size, decoded = round_trip(depth, codec=codec, quality=quality)
        np.testing.assert_array_equal(decoded > 0, known)
        sizes.append(size)
        errors.append(
            np.sqrt(np.mean((decoded[known] - depth[known].astype(float)) ** 2)) / depth[known].max()
        )
    assert sizes[0] < sizes[1]
    assert errors[1] < min(errors[0], 0.01)


@pytest.mark.parametrize("codec", ["contour", *ANCHORS])
def test_quality_100_is_lossless(codec):
    rng = np.random.default_rng(0)
    floats = np.where(rng.random((9, 40)) < 0.1, np.nan, rng.normal(size=(9, 40))).astype(np.float32)
    ends = np.array([[0, 255, 256, 65535]], np.uint16)
    for depth in (scene(holes=True), scene(np.uint16), floats, ends, np.zeros((1, 1), np.uint8)):
        np.testing.assert_array_equal(round_trip(depth, codec=codec, quality=100)[1], depth)


@settings(max_examples=60)
@given(st.integers(0, 2**32 - 1), st.sampled_from(OURS), st.sampled_from([1, 50, 75, 90, 100]))
def test_any_map_comes_back_within_its_range(seed, codec, quality):
    rng = np.random.default_rng(seed)
    shape, top = rng.choice([1, 2, 7, 8, 9, 33, 130], 2), rng.choice([1, 3, 255, 65535])
    depth = ndimage.median_filter(rng.integers(0, top + 1, shape), int(rng.integers(1, 5))).astype(np.uint16)
    depth[rng.random(shape) < rng.choice([0, 0.1, 1])] = 0
    options = {
        "seeds": rng.choice(["grid", "quadtree"]),
        "reconstruction": rng.choice(["interpolation", "diffusion"]),
    }
    _, decoded = round_trip(depth, codec=codec, quality=quality, **options)
    np.testing.assert_array_equal(decoded == 0, depth == 0)
    assert decoded.max() <= depth.max()
    if quality >= 90 and codec != "edge":
        assert np.abs(decoded - depth.astype(float)).mean() <= (
            0 if (codec, quality) == ("contour", 100) else 1 + top / 100
        )


@given(st.integers(0, 2**32 - 1))
def test_any_contours_come_back(seed):
    rng = np.random.default_rng(seed)
    (height, width), share = rng.integers(1, 30, 2), rng.random()
    cracks = chains.cracks_between(
        rng.random((height, width - 1)) < share, rng.random((height - 1, width)) < share
    )
    chains.code_cracks(coder := entropy.encoder(9999), cracks.copy())
    chains.code_cracks(coder := entropy.decoder(entropy.finished(coder)), decoded := np.zeros_like(cracks))
    entropy.require_end(coder)
    np.testing.assert_array_equal(decoded, cracks)


def test_the_coder_comes_within_a_per_cent_of_the_entropy():
    numbers = (np.random.default_rng(0).random(200_000) < 0.1).astype(np.int64)
    entropy.code_numbers(coder := entropy.encoder(99999), numbers.copy())
    share = numbers.mean()
    bits = -len(numbers) * (share * np.log2(share) + (1 - share) * np.log2(1 - share))
    assert 0.999 < 8 * len(entropy.finished(coder)) / bits < 1.01


def test_contour_and_platelet_draw_planes_from_a_few_bytes():
    y, x = np.indices((128, 128))
    depth = np.where(2 * x > y + 60, 180 + x // 4, 20 + y).astype(np.uint8)
    for codec in ("contour", "platelet"):
        size, decoded = round_trip(depth, codec=codec)
        assert size < (100 if codec == "contour" else 250)
        assert ops.psnr(depth, decoded) > 48


@pytest.mark.parametrize("options", [{}, {"seeds": "quadtree"}, {"reconstruction": "diffusion"}])
def test_edge_keeps_edges_and_the_border_exactly(options):
    depth = scene()
    _, decoded = round_trip(depth, codec="edge", quality=60, **options)
    exact = sobel_edges(depth, 25)
    exact[[0, -1]] = exact[:, [0, -1]] = True
    np.testing.assert_array_equal(decoded[exact], depth[exact])
    assert ops.psnr(depth, decoded) > 38


@pytest.mark.parametrize("codec", ["contour", "platelet", "jpeg2000"])
def test_a_target_rate_is_nearly_filled_and_never_passed(codec):
    depth = np.tile(scene(), (2, 2)) + np.random.default_rng(0).integers(0, 6, (140, 186), np.uint8)
    assert 0.7 * 0.6 < 8 * round_trip(depth, codec=codec, rate=0.6)[0] / depth.size <= 0.6
    with pytest.raises(FoveateError, match="over the rate"):
        ops.encode_depth(depth, codec=codec, rate=0.001)


@pytest.mark.parametrize(
    ("depth", "options", "cause"),
    [
        (np.ones((4, 4, 3)), {}, "shape"),
        ([[-1, 4]], {}, "within 0..65535"),
        ([[np.inf]], {}, "infinity"),
        ([[1]], {"quality": 0}, "quality=0"),
        ([[1]], {"codec": "png"}, "'contour'"),
        (np.arange(9e4).reshape(300, 300), {"quality": 100}, "round them first"),
    ],
)
def test_bad_input(depth, options, cause):
    with pytest.raises(FoveateError, match=cause):
        ops.encode_depth(depth, **options)


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


def test_damaged_streams_are_refused():
    stream = ops.encode_depth(scene(holes=True))
    for at in range(len(stream)):
        for damaged in (stream[:at], stream[:at] + bytes([stream[at] ^ 16]) + stream[at + 1 :]):
            with pytest.raises(FoveateError):
                ops.decode_depth(damaged)
    for size, cause in (((9000, 9000), "header says"), ((2**31, 2**31), "limit"), ((0, 5), "limit")):
        with pytest.raises(FoveateError, match=cause):
            ops.decode_depth(sealed(stream[:6] + struct.pack("<II", *size) + stream[14:-4]))
    with pytest.raises(FoveateError, match="newer Foveate"):
        ops.decode_depth(sealed(b"FVD\2" + stream[4:-4]))


def test_forged_streams_stay_within_bounds(tmp_path):
    """numba checks indices only if it is told before it compiles, so this takes a process of its own."""
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "1"}
    line = [sys.executable, "-m", "tests.ops.forge_streams", "1500"]
    done = subprocess.run(
        line, env=os.environ | checked, cwd=Path(__file__).parents[2], capture_output=True, timeout=600
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def test_format_1_decodes_to_the_same_pixels():
    with np.load(Path(__file__).parents[1] / "data/depth-streams-1.npz") as pinned:
        for name in (name for name in pinned if not name.endswith("pixels")):
            np.testing.assert_array_equal(ops.decode_depth(pinned[name].tobytes()), pinned[f"{name} pixels"])


def test_bd_rate_known_answers():
    anchor = [9487.76, 4593.60, 2486.44, 1358.24], [40.037, 38.615, 36.845, 34.851]
    other = [9787.80, 4469.00, 2451.52, 1356.24], [40.121, 38.651, 36.970, 34.987]
    assert ops.bd_rate(*anchor, *other) == pytest.approx(-4.4175, abs=1e-4)
    halved = [*np.array(anchor[0])[[2, 0, 3, 1]] / 2, 9e4], [*np.array(anchor[1])[[2, 0, 3, 1]], np.inf]
    assert ops.bd_rate(*anchor, *halved) == pytest.approx(-50)
    with pytest.warns(UserWarning, match="share no range"):
        assert np.isnan(ops.bd_rate(*anchor, [1, 2], [20, 30]))


def test_scores_come_from_the_streams():
    depth = scene()
    size, decoded = round_trip(depth, quality=30)
    for given_depth in (depth, depth / 2):
        scores = ops.code_depth(given_depth, quality=30)
        assert scores["depth_psnr"] == pytest.approx(ops.psnr(depth, decoded), abs=1e-4)
    assert ops.code_depth(depth, quality=30)["bpp"] == 8 * size / depth.size
    exact = ops.code_views(depth, depth / 40, depth, depth / 40, quality=100)
    assert (exact["view_psnr"], exact["depth_psnr"], exact["edge_rmse"]) == (np.inf, np.inf, 0)


def test_contour_beats_hevc_on_a_real_scene(real_data):
    pytest.importorskip("av")
    codes = np.asarray(Image.open(real_data / "data/middlebury-multiview/Art/disp1.png"))
    depth, curves = continued_background(np.where(codes, codes, np.nan)).astype(np.uint8), []
    for codec in ("hevc", "contour"):
        points = [ops.code_depth(depth, codec=codec, quality=quality) for quality in (18, 28, 38, 48, 58)]
        curves += [[point[name] for point in points] for name in ("bpp", "depth_psnr")]
    assert (curves[0][3], curves[1][3]) == pytest.approx((0.156, 45.7), abs=0.05, rel=0.01)
    assert ops.bd_rate(*curves) < -60
    assert round_trip(depth, quality=100)[0] < 0.7 * round_trip(depth, codec="jpegxl", quality=100)[0]
