"""What every registered operator must do, whatever it computes."""

import pickle
import shutil
from copy import deepcopy
from functools import cache, partial

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import foveate
from foveate import FoveateError, ops
from foveate.chunks.describing import parameter_help
from foveate.chunks.runner import Runner
from foveate.chunks.store import Store
from foveate.chunks.writing import updating
from foveate.datasets.importing import write_listing
from foveate.datasets.listing import Listing
from tests.support import SIZES, make_store, save_images, unpadded

# Affinities and faces are no maps, projections make stores of their own, and these networks have no shipped
# weights. The tests of their subjects follow them through the interfaces.
APART = ("region_graph", "normalized_cut", "detect_faces", "face_scores", "salbinet", "d3net", "train_d3net")
OPERATORS = {name: each for name, each in ops.registry().items() if name not in APART and not each.geometry}
pytestmark = pytest.mark.parametrize("operator", OPERATORS.values(), ids=list(OPERATORS))

PANORAMAS = [(side, 2 * side) for side in (30, 20, 30, 17, 30)]
LENS = [[50, 0, 25], [0, 50, 20], [0, 0, 1]]
CAMERAS = {
    name: foveate.pinhole(LENS, translation=(-x, x / 9, 0))
    for name, x in (("camera", 0), ("target", 0.04), ("right_camera", 0.1))
}
ROLES = {"left": "image", "left_camera": "camera", "reference": "right"}
ROLES |= {"segmentations": "labels", "energy": "boundary", "hierarchy": "found_hierarchy"}
ROLES |= {"frame": "image", "next_frame": "right", "true_flow": "found_hierarchy", "true_objects": "holes"}
ROLES |= {"panorama": "image", "depth_variance": "boundary", "truth": "true_depth"}
ROLES |= {f"{side}_{part}": part for side in ("left", "right") for part in ("depth", "disparity")}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return cache(
        lambda panoramic: filled(
            make_store(tmp_path_factory.mktemp("contracts"), PANORAMAS if panoramic else SIZES)
        )
    )


@pytest.fixture
def sample(samples, operator):
    return samples("sphere" in operator.function.__module__)


def filled(made):
    foveate.run("fixation_density", made.store, sigma=3)
    for variable, values in views(made).items():
        foveate.add_maps(made.store, variable, save_images(made.folder / variable, values, ".npy"))
    foveate.run("contours", made.store, output="found")
    others = {name: made.folder / "others" / f"{name}.png" for name in made.images}
    save_images(made.folder / "others", {name: image[::-1] for name, image in made.images.items()})
    cameras = {variable: dict.fromkeys(made.images, camera) for variable, camera in CAMERAS.items()}
    listing = Listing({}, layers={"right": others}, cameras=cameras, roles=ROLES)
    with updating(Store.open(made.store), overwrite=False, append=True) as writer:
        write_listing(listing, writer, Runner())
    foveate.train_mixture(made.store, made.folder / "mixture", resamples=0, test="none")
    return made


@pytest.fixture(autouse=True)
def _installed(operator):
    if operator.extra:
        pytest.importorskip("timm")


def views(sample):
    depths = {name: np.where(plane < 0.1, np.nan, 1 + plane) for name, plane in sample.maps.items()}
    holes = {name: np.indices(plane.shape).sum(axis=0) // 4 == 7 for name, plane in sample.maps.items()}
    labels = {
        name: (np.indices(plane.shape).sum(axis=0) // 20).astype(np.int32)
        for name, plane in sample.maps.items()
    }
    return {
        "depth": depths,
        "disparity": {name: 5 / depth for name, depth in depths.items()},
        "holes": holes,
        "true_depth": {name: depth + np.float32(0.1) * holes[name] for name, depth in depths.items()},
        "labels": labels,
        "flow": {name: np.dstack([4.0 * own, -own]).astype(np.float32) for name, own in labels.items()},
        "boundary": {name: plane**4 for name, plane in sample.maps.items()},
    }


def needed(operator, sample):
    """The parameters that have no default."""
    return {"mixture": {"model": sample.folder / "mixture" / "mixture.json"}}.get(operator.name, {})


@cache
def values_of(sample, name):
    shape, (x, y) = sample.maps[name].shape, sample.points(name)
    others = np.zeros(shape, np.uint32)
    for other, plane in sample.maps.items():
        if other != name:
            other_x, other_y = sample.points(other)
            others += ops.fixation_counts(
                shape, other_x * (shape[1] / plane.shape[1]), other_y * (shape[0] / plane.shape[0])
            )
    known = {"image": sample.images[name], "saliency": sample.maps[name], "picture": sample.maps[name]}
    known |= {
        "shape": shape,
        "x": x,
        "y": y,
        "observer": sample.fixations["observer"][sample.fixations["item"] == name].to_numpy(),
        "right": sample.images[name][::-1],
        **{variable: values[name] for variable, values in views(sample).items()},
        **CAMERAS,
        "others": others,
        "density": ops.fixation_density(shape, x, y, sigma=3),
    }
    known["found_hierarchy"] = ops.contours(known["image"])["hierarchy"]
    return known | {role: known[variable] for role, variable in ROLES.items()}


def inputs_of(operator, sample, name):
    known = deepcopy(values_of(sample, name))
    known |= {} if "mask" in operator.optional else {"mask": known["holes"]}
    for choices in operator.either:
        for passed_over in [key for key in choices if key in known][1:]:
            del known[passed_over]
    return {key: known[key] for key in operator.inputs if key in known}


def untimed(result):
    return (
        {key: value for key, value in result.items() if not key.endswith("_ms")}
        if isinstance(result, dict)
        else result
    )


@cache
def eager(operator, sample, name):
    result = operator(**inputs_of(operator, sample, name), **needed(operator, sample))
    return (
        {f"out_{key}": value for key, value in untimed(result).items()}
        if isinstance(result, dict)
        else {"out": result}
    )


def assert_equals_eager(dataset, operator, sample):
    for name in sample.images:
        for variable, expected in eager(operator, sample, name).items():
            found = unpadded(dataset, variable, name)
            np.testing.assert_array_equal(found, expected)
            assert found.dtype == np.asarray(expected).dtype


@cache
def with_garbage(sample):
    dataset = foveate.open(sample.store).compute()
    padding = (dataset["y"] >= dataset["height"]) | (dataset["x"] >= dataset["width"])
    for name, garbage in (("image", 201), ("saliency", np.nan), ("density", 1e30), ("disparity", np.inf)):
        dataset[name] = dataset[name].where(~padding, garbage)
    return dataset


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    chunks=st.fixed_dictionaries(
        {
            "item": st.integers(1, 7),
            "y": st.integers(9, 60),
            "x": st.integers(9, 64),
            "channel": st.integers(1, 3),
        }
    )
)
def test_lazy_equals_eager_under_any_chunking_and_garbage_padding(operator, sample, chunks):
    dataset = with_garbage(sample).chunk(chunks)
    assert_equals_eager(
        foveate.apply(dataset, operator, output="out", **needed(operator, sample)).compute(),
        operator,
        sample,
    )


@pytest.mark.parametrize("opener", [foveate.open, xr.open_zarr])
def test_a_lazy_call_computes_nothing(operator, sample, opener):
    dataset = opener(sample.store)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it computed")):
        lazy = foveate.apply(dataset, operator, output="out", **needed(operator, sample))
    assert all(lazy[name].chunks for name in eager(operator, sample, "im0"))
    assert_equals_eager(lazy.compute(), operator, sample)


def test_the_command_equals_eager(operator, sample, command, tmp_path):
    store = shutil.copytree(sample.store, tmp_path / "copy.zarr")
    options = [f"--{name}={value}" for name, value in needed(operator, sample).items()]
    assert command("run", operator.name, store, "--output", "out", *options)[0] == 0
    stored = xr.open_zarr(store).compute()
    assert_equals_eager(stored, operator, sample)
    assert stored[next(iter(eager(operator, sample, "im0")))].attrs["operator"] == operator.name


def test_a_sweep_equals_eager(operator, sample, tmp_path):
    @foveate.operator(output="out_sum")
    def total(out) -> float:
        return np.nansum(out, dtype=float)

    rasters = [name for name, value in eager(operator, sample, "im0").items() if np.ndim(value)]
    steps = [{"op": operator, "output": "out", **needed(operator, sample)}]
    steps += [{"op": total, "input": name, "output": f"{name}_sum"} for name in rasters]
    results = foveate.sweep({"steps": steps}, tmp_path, store=sample.store, cluster="threads")
    for item in sample.images:
        for name, value in eager(operator, sample, item).items():
            assert results[name + "_sum" * (name in rasters)].sel(item=item) == np.nansum(value, dtype=float)


def test_inputs_are_unchanged_and_a_second_run_gives_the_same_bits(operator, sample):
    inputs = inputs_of(operator, sample, "im3") | needed(operator, sample)
    before = pickle.dumps(inputs)
    assert pickle.dumps(untimed(operator(**inputs))) == pickle.dumps(untimed(operator(**inputs)))
    assert pickle.dumps(inputs) == before


def test_wrong_shapes_and_unknown_parameters_are_refused(operator, sample):
    inputs = inputs_of(operator, sample, "im0")
    operator = partial(operator, **needed(operator, sample))
    with pytest.raises(FoveateError, match="unknown parameter 'nonsense'"):
        operator(**inputs, nonsense=1)
    for name in inputs.keys() - {"shape"}:
        with pytest.raises(FoveateError, match=name):
            operator(**inputs | {name: np.ones((2, 2, 2, 2))})


def test_it_is_documented_in_its_help(operator, command):
    status, text, _ = command("run", operator.name, "--help")
    assert status == 0
    assert operator.summary[:30] in text
    for name in operator.parameters:
        assert f"--{name.replace('_', '-')}" in text
        assert parameter_help(operator.function, name)
    assert getattr(ops, operator.name) is pickle.loads(pickle.dumps(operator))
