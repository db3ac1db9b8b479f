import struct
import unicodedata
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import foveate
from foveate import ops
from tests.support import contents, save_images, unpadded

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (12, 20, 3), np.uint8)
LEVELS = np.array([[0, 255, 256, 65535]], np.uint16)
DEEP = np.dstack([LEVELS, LEVELS[:, ::-1], LEVELS // 2])


def imported(folder):
    foveate.import_dataset(folder, folder / ".store")
    return foveate.open(folder / ".store")


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".ppm"])
@pytest.mark.parametrize("pixels", [LEVELS, DEEP], ids=["grey", "colour"])
def test_sixteen_bits_survive(tmp_path, pixels, suffix):
    suffix = ".pgm" if (suffix, pixels.ndim) == (".ppm", 2) else suffix
    cv2.imwrite(tmp_path / f"a{suffix}", pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    image = imported(tmp_path)["image"]
    np.testing.assert_array_equal(image[0], pixels)
    assert image.dtype == np.uint16


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "pixels", [RGB, RGB.astype("u2") * 250, RGB.astype("f4") / 3, RGB[..., 0] / 3], ids=range(4)
)
def test_tiff_layouts(tmp_path, planar, order, pixels):
    colour = {"photometric": "rgb", "planarconfig": planar} if pixels.ndim == 3 else {}
    written = np.moveaxis(pixels, 2, 0) if colour and planar == "separate" else pixels
    tifffile.imwrite(tmp_path / "a.tiff", written, byteorder=order, **colour)
    np.testing.assert_array_equal(imported(tmp_path)["image"][0], pixels)


def test_a_mixed_folder_gives_each_item_back_in_its_own_form(tmp_path):
    source = tmp_path / "in"
    originals = {"grey": RGB[..., 0], "deep": LEVELS, "sub/größe 猫.v2": RGB, "2": RGB[:5], "10": RGB[:, :5]}
    save_images(source, originals)
    (source / "grey.png").rename(source / "grey.PNG")
    (source / "sub/größe 猫.v2.png").rename(source / unicodedata.normalize("NFD", "sub/größe 猫.v2.png"))
    (source / "sub/loop").symlink_to(source)
    for stray in ("._grey.png", "Thumbs.db", "notes.txt"):
        (source / stray).write_text("not an image")
    dataset = imported(source)
    assert dataset["item"].values.tolist() == ["2", "10", "deep", "grey", "sub/größe 猫.v2"]
    np.testing.assert_array_equal(
        unpadded(foveate.apply(dataset, ops.itti), "saliency", "grey"), ops.itti(RGB[..., 0])
    )
    foveate.export(source / ".store", "image", tmp_path / "out")
    for name, pixels in originals.items():
        np.testing.assert_array_equal(Image.open(tmp_path / "out" / f"{name}.png"), pixels, strict=True)


def test_alpha_is_kept_apart_and_other_modes_become_rgb(tmp_path):
    alpha = RGB[..., 1]
    Image.fromarray(np.dstack([RGB, alpha])).save(tmp_path / "rgba.png")
    Image.fromarray(np.dstack([RGB[..., 0], alpha])).save(tmp_path / "la.png")
    (palette := Image.fromarray(RGB).quantize(16)).save(tmp_path / "palette.png")
    Image.fromarray(RGB).convert("CMYK").save(tmp_path / "cmyk.tif")
    Image.fromarray(alpha > 128).save(tmp_path / "bits.png")
    dataset = imported(tmp_path).compute()
    expected = {"rgba": RGB, "cmyk": RGB, "palette": palette.convert("RGB"), "la": RGB[..., [0] * 3]}
    for name, pixels in (expected | {"bits": np.dstack([(alpha > 128) * 255] * 3)}).items():
        np.testing.assert_array_equal(dataset["image"].sel(item=name), pixels)
    np.testing.assert_array_equal(dataset["alpha"].sel(item=["rgba", "la"]), [alpha, alpha])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_applies(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for suffix in ("jpg", "png"):
        Image.fromarray(RGB).save(tmp_path / f"{suffix}.{suffix}", exif=exif)
    for name, pixels in {"tif": RGB, "grey": RGB[..., 0], "deep": RGB.astype("u2")}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, extratags=[(0x0112, "H", 1, orientation)])
    dataset = imported(tmp_path).compute()
    jpeg, upright = (
        np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / f))) for f in ("jpg.jpg", "png.png")
    )
    for name, pixels in {
        "jpg": jpeg,
        "png": upright,
        "tif": upright,
        "deep": upright,
        "grey": upright[..., [0] * 3],
    }.items():
        np.testing.assert_array_equal(unpadded(dataset, "image", name), pixels, err_msg=name)


def png_claiming(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(b"0"))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("bad.png", b"<html>", "not an image"),
        ("bad.jpg", b"", "not an image"),
        ("bad.tif", b"II*\0\xff\xff\xff\x7f", "bad.tif"),
        ("bad.jpg", cv2.imencode(".jpg", RGB.repeat(9, 0))[1].tobytes()[:-300], "truncated"),
        ("bad.png", cv2.imencode(".png", RGB)[1].tobytes()[:-200], "truncated"),
        ("bad.png", png_claiming(40_000), "limit"),
        ("bad.png", png_claiming(2_000_000), "limit"),
        ("im0.JPG", cv2.imencode(".jpg", RGB)[1].tobytes(), "same item"),
    ],
    ids=range(8),
)
def test_a_bad_image_is_named_and_changes_nothing(sample, refused, name, data, cause):
    (sample.folder / "images" / name).write_bytes(data)
    before = contents(sample.store)
    for store in (sample.store, sample.folder / "new.zarr"):
        message = refused("import", sample.folder / "images", store, "--overwrite")
        assert name in message
        assert cause in message
    assert contents(sample.store) == before
    assert not (sample.folder / "new.zarr").exists()


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("im6", np.ones((3, 4)), "the map is 4x3, its image 60x40"),
        ("im60", np.ones((40, 60)), "unknown item 'im60'; did you mean 'im"),
        ("im6", np.full((40, 60), np.nan), "NaN at x=0, y=0"),
        ("im6", RNG.random((40, 60, 3)), "in colour"),
        ("im6", np.array([{}]), "cannot be decoded"),
        ("im6", np.ones(5), "(y, x) array"),
    ],
)
def test_a_bad_map_is_named_and_changes_nothing(sample, refused, name, array, cause):
    np.save(sample.folder / "maps" / name, array)
    before = contents(sample.store)
    for variable in ("saliency", "second"):
        message = refused("add", sample.store, variable, sample.folder / "maps", "--overwrite")
        assert f"{name}.npy" in message
        assert cause in message
    assert contents(sample.store) == before


def test_maps_come_in_many_forms_and_may_cover_some_items(sample, command):
    grey = RNG.integers(0, 256, (40, 60), np.uint8)
    folder = save_images(sample.folder / "mixed", {"IM0": grey, "im2.jpg": np.dstack([grey] * 3)})
    save_images(folder, {"model/im4": grey[None, None].astype("f2")}, ".npy")
    assert command("add", sample.store, "saliency", folder, "--overwrite")[0] == 0
    for name in ("im0", "im2", "im4"):
        np.testing.assert_array_equal(unpadded(foveate.open(sample.store), "saliency", name), grey)
    assert "the 3 of 7 items that have saliency" in command("score", "saliency", sample.store)[1]


def test_log_densities_are_stored_as_densities(sample):
    logs = np.log(sample.maps["im0"].astype(float)) - 5
    logs[0, 0] = -np.inf
    foveate.add_maps(
        sample.store, "p", save_images(sample.folder / "logs", {"im0": logs}, ".npy"), log_density=True
    )
    np.testing.assert_allclose(
        unpadded(foveate.open(sample.store), "p", "im0"), np.exp(logs) / np.exp(logs).sum()
    )
