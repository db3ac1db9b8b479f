import numpy as np
import pytest
from PIL import Image

import foveate
from foveate import FoveateError
from tests.support import save_images


@pytest.fixture
def store(tmp_path):
    foveate.import_dataset(save_images(tmp_path / "in", {"a": np.zeros((1, 3), np.uint8)}), tmp_path / "s")
    return tmp_path / "s"


def stored(store, name, values, **options):
    folder = save_images(store.parent / name, {"a": values}, ".npy" if values.dtype.kind == "f" else ".png")
    foveate.add_maps(store, name, folder, **options)
    return foveate.open(store)[name].values[0, 0]


@pytest.mark.parametrize(
    ("name", "values", "options", "expected"),
    [
        ("depth", np.array([[0, 256, 65535]], np.uint16), {"scale": 0.001}, [np.nan, 0.256, 65.535]),
        ("depth", np.array([[0, 1, 2]], np.uint8), {"scale": 2, "offset": 1}, [1, 3, 5]),
        ("true_depth", np.array([[0, np.inf, 2.5]]), {}, [np.nan, np.nan, 2.5]),
        ("disparity", np.array([[0, np.nan, -2.5]]), {}, [0, np.nan, -2.5]),
    ],
)
def test_units_and_unknown_values(store, name, values, options, expected):
    np.testing.assert_allclose(stored(store, name, values, **options), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "values", "options", "cause"),
    [
        ("depth", np.ones((1, 3), np.uint16), {}, r"a\.png: .*give --scale"),
        ("depth", np.array([[1, -1.0, 1]]), {}, "negative depth at x=1"),
        ("saliency", np.ones((1, 3)), {"scale": 2}, "for depth and disparity"),
    ],
)
def test_refusals(store, name, values, options, cause):
    with pytest.raises(FoveateError, match=cause):
        stored(store, name, values, **options)


def test_unknown_depth_exports_as_zero_and_is_not_blurred_away(store):
    stored(store, "depth", np.array([[np.nan, 1, 2]]))
    foveate.export(store, "depth", store.parent / "out", format="png")
    assert np.asarray(Image.open(store.parent / "out/a.png")).tolist() == [[0, 1, 65535]]
    with pytest.raises(FoveateError, match="NaN at x=0"):
        foveate.run("blur", store, input="depth")
