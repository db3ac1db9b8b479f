"""Items too large to hold whole. The limits are lowered so that small ones take that path."""

import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image
from scipy import ndimage

import foveate
from foveate import FoveateError, ops
from foveate.chunks import arrays, filling, layout
from foveate.datasets import decoders
from tests.support import make_store, unpadded

seen = []


@foveate.operator(output="median", halo=lambda radius: radius)
def median(saliency, image, *, radius: int = 2):
    seen.append(saliency.shape)
    return ndimage.median_filter(saliency + image[..., 0], 2 * radius + 1)


@pytest.fixture(params=[[(300, 410)], [(20, 30)] * 4 + [(290, 333), (70, 140)] + [(20, 30)] * 5])
def sample(request, tmp_path, monkeypatch):
    for module in (arrays, filling):
        monkeypatch.setattr(module, "LARGE", 128**2)
    for module in (filling, layout):
        monkeypatch.setattr(module, "SIDE", 128)
    monkeypatch.setattr(layout, "_SHARD_PIXELS", 192**2 if len(request.param) > 1 else 128**2)
    return make_store(tmp_path, request.param)


@pytest.mark.parametrize(("sigma", "variable"), [(0, "image"), (3, "image"), (40, "saliency")])
def test_blurring_by_regions_gives_the_bits_of_the_whole(sample, sigma, variable):
    foveate.run("blur", sample.store, sigma=sigma, input=variable, output="out")
    openers = (foveate.open, xr.open_zarr)
    lazy = [
        foveate.apply(opener(sample.store), ops.blur, sigma=sigma, input=variable, output="out")
        for opener in openers
    ]
    for dataset in (xr.open_zarr(sample.store, chunks=None), *lazy):
        for name, whole in (sample.images if variable == "image" else sample.maps).items():
            np.testing.assert_array_equal(unpadded(dataset, "out", name), ops.blur(whole, sigma=sigma))


def test_a_users_local_operator_never_sees_a_whole_large_item(sample):
    seen.clear()
    foveate.run(median, sample.store, radius=3)
    lazy = foveate.apply(foveate.open(sample.store), median, radius=3).compute()
    assert max(map(max, seen)) <= 140
    for name, plane in sample.maps.items():
        expected = median(plane, sample.images[name], radius=3)
        np.testing.assert_array_equal(unpadded(lazy, "median", name), expected)
        # Scoring reads the item whole, and checks it against the digest that its regions added up to.
        found = foveate.score("nss", sample.store, saliency="median", items=name)["nss"]
        assert found[name] == ops.nss(expected, *sample.points(name))


def test_only_local_operators_have_a_halo():
    with pytest.raises(FoveateError, match="can have a halo"):
        foveate.operator(output="a", halo=1)(lambda saliency, x: saliency)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_huge_files_decode_through_the_disk(tmp_path, monkeypatch, channels):
    monkeypatch.setattr(decoders, "HUGE", 10)
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, *channels), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "b.tif", pixels, tile=(16, 16), compression="lzw")
    for file in ("a.png", "b.tif"):
        with decoders.open_file(tmp_path / file) as opened:
            decoded = opened.decode()
        np.testing.assert_array_equal(decoded, pixels)
        assert not decoded.flags.owndata
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:-300])
    with pytest.raises(FoveateError, match=r"a\.png: cannot be decoded"):
        foveate.import_dataset(tmp_path, tmp_path / ".store")
