"""Every operator through every interface, and every importer and exporter."""

import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import foveate
from benchmarks.harness import Figure, Workspace, duration, once
from foveate import FoveateError, cli, ops
from foveate.api import Job
from foveate.chunks.operator import AnyOperator
from foveate.chunks.runner import Runner
from foveate.chunks.steps import computed
from foveate.chunks.store import Store
from foveate.chunks.writing import creating
from foveate.datasets.importing import FORMATS, write_listing
from foveate.demo.observers import simulated_fixations
from foveate.demo.scenes import Scene, stereo_pair
from foveate.ops.omni.files import camera_json

# The height, which is half the width, and the number of items.
_SIZES = {"tiny": (48, 32), "usual": (400, 4), "large": (1264, 1)}
_ROLES = {"left": "image", "frame": "image", "panorama": "image", "next_frame": "right", "reference": "right"}
_ROLES |= {"left_camera": "camera", "segmentations": "true_objects", "true_faces": "true_objects"}
_ROLES |= {"depth_variance": "boundary", "energy": "boundary"}
_ROLES |= {f"{side}_{part}": part for side in ("left", "right") for part in ("depth", "disparity")}
# These need a trained network, or are timed within the operator that reads them.
_APART = ("salbinet", "d3net", "train_d3net", "region_graph", "detect_faces")


def _item(pair: dict[str, np.ndarray], height: int) -> dict[str, np.ndarray]:
    def resized(name: str) -> np.ndarray:
        method = cv2.INTER_LINEAR if pair[name].ndim == 3 else cv2.INTER_NEAREST
        return cv2.resize(pair[name], (2 * height, height), interpolation=method)

    image, depth, disparity = resized("image"), resized("depth"), resized("disparity") * height / 370.5
    flow, saliency = np.dstack([-disparity, 0 * disparity]), ops.itti(image)
    return ops.contours(image) | {
        "image": image,
        "right": resized("reference"),
        "depth": depth,
        "disparity": disparity,
        "predicted_depth": ops.blur(np.nan_to_num(depth, nan=3)),
        "holes": ops.warp_view(image, disparity, shift=0.2)["holes"],
        "saliency": saliency,
        "density": saliency**2,
        "labels": ops.segment(image),
        "true_objects": ops.segment(image, regions=8) - 1,
        "flow": np.nan_to_num(flow),
        "true_flow": flow + 1,
    }


def _store(folder: Path, height: int, count: int) -> Path:
    item = _item(stereo_pair().first, height)
    items = {
        str(at): {name: np.roll(each, at, axis=0) for name, each in item.items()} for at in range(count + 1)
    }
    scene = Scene("", items, simulated_fixations([own["image"] for own in items.values()]))
    lens = [[2.7 * height, 0, height], [0, 2.7 * height, height / 2], [0, 0, 1]]
    cameras = {
        name: dict.fromkeys(items, foveate.pinhole(lens, translation=(-x, 0, 0)))
        for name, x in (("camera", 0), ("target", 0.1), ("right_camera", 0.2))
    }
    with creating(store := folder / "store.zarr", overwrite=False) as writer:
        write_listing(replace(scene.listing(), cameras=cameras, roles=_ROLES), writer, Runner())
    fisheye = foveate.SphereCamera(focal=(0.4 * height,) * 2, center=(height, height / 2), xi=1)
    (folder / "camera.json").write_bytes(camera_json(fisheye))
    foveate.train_mixture(store, folder, resamples=0, test="none")
    return store


def _settings(name: str, store: Path, height: int) -> tuple[Path, dict[str, Any]]:
    if name == "from_cubemap":
        foveate.run("to_cubemap", store, size=height // 2, into=(store := store.with_name("cubes.zarr")))
    return store, {
        "mixture": {"model": store.with_name("mixture.json")},
        "unwrap": {"camera": store.parent},
        "wrap": {"camera": store.parent},
        "to_cubemap": {"size": height // 2},
        "from_cubemap": {"height": height},
        "viewport": {"size": height // 2},
        "normalized_cut": {"affinity": "region_graph", "regions": 4},
        "face_scores": {"detections": "detect_faces"},
        "sphere_scores": {"density": "none"},
    }.get(name, {})


@foveate.operator(output="first_value")
def first_value(out: np.ndarray) -> float:
    return float(np.nan_to_num(out.flat[0]))


def _forms(
    operator: AnyOperator, store: Path, count: int, settings: dict[str, Any], out: Path
) -> list[Callable[[], object]]:
    """On NumPy arrays in memory, lazily, as a command and as a sweep."""
    items = [str(at) for at in range(count)]
    job = Job.plan(store, operator, settings, None, items)
    getters = job.source.getters(np.arange(count))
    stored = [
        {key: get(own.variable.name) for key, own in job.step.inputs.items() if not own.step}
        for get in getters
    ]
    made = {key: own for key, own in job.step.inputs.items() if own.step}
    before = [{"op": own.step.operator} for own in made.values()]
    settings = {key: value for key, value in settings.items() if key not in made}
    scores = operator.outputs[0].kind == "score"
    first = "out" if len(operator.outputs) == 1 else f"out_{operator.outputs[0].name}"

    def eagerly() -> None:
        for own, get in zip(stored, job.source.getters(np.arange(count)) if made else stored, strict=True):
            operator(
                **own, **{key: computed(value, get) for key, value in made.items()}, **job.step.parameters
            )

    def lazily() -> None:
        dataset = foveate.open(store, items=items)
        settings_ = settings | {key: own.step.operator for key, own in made.items()}
        foveate.apply(dataset, operator, output="out", **settings_)[first].compute(scheduler="sync")

    def command() -> None:
        options = [f"--{key}={value}" for key, value in settings.items()]
        options += [f"--{key}={own.origin}" for key, own in made.items()]
        options += [] if scores else [f"--into={out / 'new.zarr'}" if operator.geometry else "--output=out"]
        line = ["score" if scores else "run", operator.name, str(out / "copy.zarr"), *options, "--workers=1"]
        with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
            if cli.execute([*line, "--items", f"0-{count - 1}", "--overwrite"]):
                raise FoveateError(errors.getvalue())

    def sweep() -> None:
        steps = [*before, {"op": operator, "output": "out", **settings}]
        steps += [] if scores else [{"op": first_value, "input": first}]
        shutil.rmtree(out / "sweep", ignore_errors=True)
        definition = {"steps": steps, "items": items}
        foveate.sweep(definition, out / "sweep", store=store, cluster="threads", workers=1, progress=False)

    shutil.copytree(store, out / "copy.zarr")
    return [eagerly, lazily, command, sweep]


def operators(space: Workspace) -> Iterator[Figure]:
    stores = {size: _store(space.fresh(), *numbers) for size, numbers in _SIZES.items()}
    for name, operator in sorted(ops.registry().items()):
        if name in _APART:
            continue
        times = {}
        for size, (height, count) in _SIZES.items():
            store, settings = _settings(name, stores[size], height)
            forms = _forms(operator, store, count, settings, out := space.fresh())
            for warm_up in forms if size == "tiny" else forms[:1]:
                warm_up()
            times[size] = [1000 * once(form) / count for form in forms]
            shutil.rmtree(out)
        listed = (f"{size} " + " / ".join(map(_milliseconds, own)) for size, own in times.items())
        yield Figure(name, times["usual"][0], "ms", "; ".join(listed))


def _milliseconds(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"


def _pixels(store: Path, variables: list[str] | None = None) -> float:
    opened = Store.open(store)
    names = variables or [name for name, each in opened.variables.items() if each.is_raster]
    return sum((opened.heights * opened.widths)[opened.has(name)].sum() for name in names) / 1e6


def _simulated_sources(space: Workspace, stores: dict[str, Path]) -> dict[str, Path]:
    """Formats that no public sample is at hand for, from those that have one."""
    sources = {name: space.fresh() for name in ("cubemaps", "video", "yuv", "kitti-depth")}
    foveate.run("to_cubemap", stores["salient360"], into=(cubes := space.fresh() / "s"))
    foveate.export(cubes, "image", sources["cubemaps"], format="faces")
    frames = foveate.open(stores["nyuv2"]).isel(item=slice(60))
    video = cv2.VideoWriter(sources["video"] / "a.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 25, (640, 480))
    with (sources["yuv"] / "v1_640x480.yuv").open("wb") as raw:
        for at, (image, depth) in enumerate(zip(frames["image"].values, frames["depth"].values, strict=True)):
            video.write(image)
            raw.write(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420).tobytes())
            for kind, pixels in (("image", image), ("groundtruth_depth", np.uint16(256 * depth))):
                (folder := sources["kitti-depth"] / kind).mkdir(exist_ok=True)
                cv2.imwrite(folder / f"2011_09_26_drive_0002_sync_{kind}_{at:010}_image_02.png", pixels)
    video.release()
    return sources


def files(space: Workspace) -> Iterator[Figure]:
    folders = {
        "folder": "eyecrowd",
        "middlebury": "middlebury-multiview",
        "msr": "breakdancers",
        "bsds": "bsds500",
    }
    folders |= {"rgbd": "nyuv2-16bit", "frames": "flower-garden"}
    options = {"rgbd": {"scale": 0.001}, "nyuv2": {"scale": 10 / 255, "offset": 5 / 255}}
    stores: dict[str, Path] = {}

    def imported(format: str, source: Path) -> Figure:
        stores[format] = space.fresh() / "s"
        work = partial(foveate.import_dataset, source, stores[format], format=format, runner=Runner(1))
        seconds, pixels = once(partial(work, **options.get(format, {}))), _pixels(stores[format])
        return Figure(f"import {format}", pixels / seconds, "MP/s", f"{pixels:.3g} MP in {duration(seconds)}")

    for format in FORMATS:
        if (source := space.data / folders.get(format, format)).is_dir():
            yield imported(format, source)
    for format, source in _simulated_sources(space, stores).items():
        yield imported(format, source)._replace(job=f"import {format}, simulated")
    for source, variable, format in (
        *(("nyuv2", "image", "png"), ("nyuv2", "depth", "npy"), ("nyuv2", "depth", "png")),
        *(("middlebury-flow", "true_flow", "flo"), ("middlebury-flow", "true_flow", "png")),
        *(("salient360", "density", "bin"), ("cubemaps", "image", "faces")),
    ):
        seconds = once(
            partial(foveate.export, stores[source], variable, space.fresh(), format=format, runner=Runner(1))
        )
        pixels = _pixels(stores[source], [variable])
        yield Figure(
            f"export {variable} as {format}",
            pixels / seconds,
            "MP/s",
            f"{pixels:.3g} MP in {duration(seconds)}",
        )
    yield Figure(
        "export OSIE's fixations",
        once(lambda: foveate.export(stores["osie"], "fixations", space.fresh())),
        "s",
    )
