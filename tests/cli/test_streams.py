import numpy as np
import pytest
from PIL import Image

import foveate
from foveate import ops
from tests.ops.test_codecs import scene
from tests.support import save_images


def test_a_file_there_and_back(tmp_path, command, refused):
    source, stream = save_images(tmp_path, {"d": scene(np.uint16, holes=True)}) / "d.png", tmp_path / "d.fvd"
    assert command("encode", source, stream, "--quality", 100)[0] == 0
    assert command("decode", stream, tmp_path / "back.png")[0] == 0
    np.testing.assert_array_equal(Image.open(tmp_path / "back.png"), Image.open(source))
    assert "already exists" in refused("decode", stream, source)
    assert "the source itself" in refused("encode", source, source, "--overwrite")
    assert ".png or .npy" in refused("decode", stream, tmp_path / "back.jpg")
    stream.write_bytes(stream.read_bytes()[:-9])
    assert "d.fvd: the stream is truncated" in refused("decode", stream, tmp_path / "cut.png")
    assert not (tmp_path / "cut.png").exists()


def test_a_folder_at_a_rate(tmp_path, command):
    save_images(save_images(tmp_path / "in", {"a/1": scene()}), {"2": scene(np.float32, holes=True)}, ".npy")
    assert "in 2 files" in command("encode", tmp_path / "in", tmp_path / "coded", "--rate", 0.5)[1]
    assert (tmp_path / "coded/a/1.fvd").stat().st_size * 8 <= 0.5 * scene().size
    assert command("decode", tmp_path / "coded", tmp_path / "out")[0] == 0
    assert ops.psnr(scene(), Image.open(tmp_path / "out/a/1.png")) > 45
    np.testing.assert_allclose(np.load(tmp_path / "out/2.npy"), scene(np.float32, holes=True), atol=1)


def test_a_codec_sweep_reports_bd_rates_and_close_ups(tmp_path):
    folder = save_images(
        tmp_path / "in", {"rgb/a": scene(), "depth/a": scene(), "rgb/b": scene().T, "depth/b": scene().T}
    )
    foveate.import_dataset(folder, tmp_path / "s", format="rgbd", scale=0.1)
    steps = [{"op": "code_depth", "codec": ["platelet", "contour"], "quality": [20, 40, 60]}]
    results = foveate.sweep({"steps": steps}, tmp_path / "out", store=tmp_path / "s", cluster="threads")
    curves = [
        results[name].sel(item="b", code_depth_codec=codec)
        for codec in ("platelet", "contour")
        for name in ("bpp", "depth_psnr")
    ]
    page = (tmp_path / "out/report.html").read_text()
    assert f"\u2212{-ops.bd_rate(*curves):.1f} %" in page
    assert page.count("data:image/png") == 6


RATINGS = """Subjective test, 2 May
Viewer;Scene;Codec;Score
a;Art;Ref;5
a;Art;hevc;3
b;Art;REF;Good
b;Art;hevc;3
c;Art;ref;3
c;Art;hevc;4
"""


def test_dmos(tmp_path, command, refused):
    (table := tmp_path / "r.csv").write_text(RATINGS)
    row = foveate.study_ratings(table).tables["dmos"].iloc[0]
    # The observers' scores are 3, 4 and 6, and Student's t for two degrees of freedom is 4.3027.
    assert (row["dmos"], row["high"]) == pytest.approx((13 / 3, 13 / 3 + 4.3027 * np.sqrt(7 / 9)), abs=1e-3)
    assert foveate.study_ratings(table, crush=True).tables["dmos"]["dmos"].item() == pytest.approx(
        (7 + 5.25) / 3
    )
    assert "4.3333" in command("study", "ratings", table, "--out", tmp_path / "out")[1]
    for old, new, cause in (
        ("c;Art;ref;3\n", "", "'c' has no rating of the reference"),
        (";4", ";7", "line 8"),
        ("a;Art;Ref", "a;Art;original", "--reference"),
    ):
        table.write_text(RATINGS.replace(old, new))
        assert cause in refused("study", "ratings", table, "--out", tmp_path / "other")


def test_a_missing_extra_is_reported_before_any_work(tmp_path, sample, monkeypatch):
    monkeypatch.setattr("foveate.errors.find_spec", lambda _: None)
    steps = [{"op": "code_depth", "input": "saliency", "codec": ["contour", "hevc"]}]
    with pytest.raises(foveate.FoveateError, match=r"codec='hevc': needs the extra `codecs`"):
        foveate.sweep({"steps": steps}, tmp_path / "out", store=sample.store)
    assert not (tmp_path / "out").exists()
