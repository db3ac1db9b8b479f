"""The depth codecs against HEVC and JPEG XL, on Middlebury's disparities and on Breakdancers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from PIL import Image

import foveate
from benchmarks.harness import Figure, Workspace, speedup, timed
from foveate import ops
from foveate.datasets.views.rig import InverseCoding
from foveate.ops.codec.anchors import HEVC
from foveate.ops.codec.plane import Plane
from foveate.ops.codec.stream import read_header
from foveate.ops.synthesis.filling import continued_background

# For HEVC these are QP 42, 37, 32, 27 and 22. The others go wider, to cover its range.
_ANCHORED, _WIDE = (18, 28, 38, 48, 58), (1, 8, 14, 20, 28, 38, 48, 58, 68, 78)
_UNSEEN = (1, 2, 4)  # Art, Baby1 and Bowling1

Render = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _curve(maps: Sequence[np.ndarray], render: Render, codec: str) -> np.ndarray:
    """Rows of the first map's bytes and PSNR, and both maps' bytes and their view's PSNR."""
    reference, rows = render(*maps), []
    for quality in _ANCHORED if codec == "hevc" else _WIDE:
        streams = [ops.encode_depth(each, codec=codec, quality=quality) for each in maps]
        decoded = [ops.decode_depth(stream) for stream in streams]
        # The anchors are not charged for our header.
        sizes = [read_header(stream).payload_bytes or len(stream) for stream in streams]
        rows.append(
            (sizes[0], ops.psnr(maps[0], decoded[0]), sum(sizes), ops.psnr(reference, render(*decoded)))
        )
    return np.transpose(rows)


def _savings(
    name: str, scenes: Sequence[tuple[Sequence[np.ndarray], Render]], floors: tuple[float, float]
) -> Iterator[Figure]:
    curves = {
        codec: [_curve(*scene, codec) for scene in scenes]
        for codec in ("hevc", "contour", "platelet", "edge", "jpeg2000")
    }
    pairs = [*((codec, "hevc") for codec in list(curves)[1:]), ("platelet", "jpeg2000"), ("edge", "jpeg2000")]
    for codec, anchor in pairs:
        depth, view = (
            np.array(
                [
                    ops.bd_rate(*base[part], *own[part])
                    for base, own in zip(curves[anchor], curves[codec], strict=True)
                ]
            )
            for part in (slice(2), slice(2, 4))
        )
        job = f"{name}, BD-rate of {codec} / {anchor}"
        if codec != "contour":
            yield Figure(f"{job}, depth", np.nanmean(depth), "%", f"on the view {np.nanmean(view):+.0f} %")
            continue
        for what, values, floor in zip(("depth", "view"), (depth, view), floors, strict=True):
            detail = (
                f"{values[[*_UNSEEN]].mean():.1f} % on the three scenes not tuned on"
                if len(scenes) > 1
                else ""
            )
            yield Figure(f"{job}, {what}", values.mean(), "%", detail, at_most=floor)


def _disparities(space: Workspace) -> list[list[np.ndarray]]:
    filled = ([continued_background(each[f"view{k}_disparity"]) for k in (1, 5)] for each in space.scenes)
    return [[np.rint(2 * disparity).astype(np.uint8) for disparity in pair] for pair in filled]


def codecs(space: Workspace) -> Iterator[Figure]:
    def rectified(scene: dict[str, np.ndarray], left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return ops.interpolate_view(scene["view1"], left / 2, scene["view5"], right / 2)

    scenes = [
        (maps, partial(rectified, scene))
        for maps, scene in zip(_disparities(space), space.scenes, strict=True)
    ]
    yield from _savings("Middlebury", scenes, (-15, -30))

    foveate.import_dataset(space.data / "breakdancers", store := space.fresh() / "s", format="msr")
    frame = {name: array.to_numpy() for name, array in foveate.open(store).isel(item=0).items()}

    def posed(*codes: np.ndarray) -> np.ndarray:
        inputs = []
        for view, values in enumerate(codes):
            camera = frame[f"view{view}_camera"]
            inputs += (
                frame[f"view{view}"],
                InverseCoding(44, 120, camera=tuple(camera.flat)).decode(values),
                camera,
            )
        return ops.interpolate_to_camera(*inputs)

    files = (space.data / f"breakdancers/depth-cam{view}-f000.png" for view in (0, 1))
    maps = [np.maximum(np.asarray(Image.open(file).convert("L")), 1) for file in files]
    yield from _savings("Breakdancers", [(maps, posed)], (np.inf, np.inf))
    yield _lossless("Breakdancers", maps, -np.inf)


def _lossless(name: str, maps: Sequence[np.ndarray], floor: float) -> Figure:
    import imagecodecs

    ours = np.array([len(ops.encode_depth(each, quality=100)) for each in maps])
    theirs = np.array(
        [len(imagecodecs.jpegxl_encode(each, lossless=True, effort=9, usecontainer=False)) for each in maps]
    )
    pixels = sum(each.size for each in maps) / 8
    detail = f"{ours.sum() / pixels:.3f} bpp against {theirs.sum() / pixels:.3f}"
    if len(maps) > max(_UNSEEN):
        detail += (
            f"; {100 - 100 * ours[[*_UNSEEN]].sum() / theirs[[*_UNSEEN]].sum():.1f} % on the three scenes "
            "not trained on"
        )
    return Figure(
        f"{name}, lossless, smaller than JPEG XL by",
        100 - 100 * ours.sum() / theirs.sum(),
        "%",
        detail,
        floor,
    )


def codec_speed(space: Workspace) -> Iterator[Figure]:
    maps = [left for left, _ in _disparities(space)]
    yield _lossless("Middlebury", maps, 30)

    def encoded(codec: str, qualities: Sequence[int]) -> list[bytes]:
        return [
            ops.encode_depth(each, codec=codec, quality=quality) for each in maps for quality in qualities
        ]

    def seconds(codec: str, qualities: Sequence[int]) -> float:
        return timed(lambda: encoded(codec, qualities), 1) / len(maps) / len(qualities)

    def decoding(streams: Sequence[bytes], decode: Callable[[bytes], object] = ops.decode_depth) -> float:
        return timed(lambda: [decode(stream) for stream in streams], 5) / len(streams)

    def bare(stream: bytes) -> np.ndarray:
        """HEVC's decoder without our container."""
        header = read_header(stream)
        return HEVC.decode(
            None, Plane(np.empty(header[4:6], np.uint8), 0, 255), stream[-4 - header.payload_bytes : -4]
        )

    yield speedup("contour encoding / x265", seconds("hevc", _ANCHORED), seconds("contour", _ANCHORED), 1)
    theirs, ours = decoding(encoded("hevc", _ANCHORED), bare), decoding(encoded("contour", _ANCHORED))
    yield speedup("contour decoding / HEVC's decoder", theirs, ours, 1 / 3)
    yield speedup(
        "lossless encoding / JPEG XL at effort 9", seconds("jpegxl", [100]), seconds("contour", [100])
    )
    yield speedup(
        "lossless decoding / JPEG XL", decoding(encoded("jpegxl", [100])), decoding(encoded("contour", [100]))
    )
