"""Each subject of the demo: its data, and a few pictures of what Foveate makes of them."""

from collections.abc import Callable
from typing import NamedTuple

from foveate import ops
from foveate.chunks.variables import Array
from foveate.demo import scenes
from foveate.demo.scenes import MIRROR, Scene
from foveate.report.drawing import depth_colours, heated, lines_over, outlined, tinted

# RGB bytes by caption.
Pictures = dict[str, Array]


class Subject(NamedTuple):
    heading: str
    scene: Callable[[], Scene]
    draw: Callable[[Scene], Pictures]


def _saliency(scene: Scene) -> Pictures:
    assert scene.fixations
    image, own = scene.first["image"], scene.fixations["item"] == 0
    density = ops.fixation_density(
        (len(image), image.shape[1]), scene.fixations["x"][own], scene.fixations["y"][own]
    )
    maps = {"itti": ops.itti(image), "where simulated observers look": density}
    return {"a photograph": image} | {name: heated(image, each) for name, each in maps.items()}


def _views(scene: Scene) -> Pictures:
    image, disparity = scene.first["image"], scene.first["disparity"]
    return {
        "the left view": image,
        "warped to the right camera": ops.warp_view(image, disparity, shift=1)["view"],
        "with its holes filled": ops.extrapolate_view(image, disparity, shift=1),
    }


def _codecs(scene: Scene) -> Pictures:
    depth = scene.first["depth"]
    maps = {"a disparity map": depth}
    for codec in ("contour", "jpeg2000"):
        coded = ops.code_depth(depth, codec=codec, rate=_RATE)
        maps[f"{codec} at {coded['bpp']:.2f} bits a pixel"] = coded["decoded_depth"]
    return {name: depth_colours(1 / each, 1 / depth) for name, each in maps.items()}


def _segmentation(_: Scene) -> Pictures:
    image = scenes.photograph("coffee", 480, 320)
    lines = {
        "contours": 2 * ops.contours(image)["boundary"],
        "segment": ops.label_boundaries(ops.segment(image)),
    }
    return {"a photograph": image} | {name: lines_over(image, each) for name, each in lines.items()}


def _motion(scene: Scene) -> Pictures:
    frame, after = (own["image"] for own in list(scene.items.values())[:2])
    flow = ops.optical_flow(frame, after)
    return {
        "a simulated frame": frame,
        "optical_flow": ops.flow_picture(flow),
        "moving_objects": tinted(frame, ops.moving_objects(frame, after, flow)),
    }


def _sphere(scene: Scene) -> Pictures:
    image = scene.first["image"]
    return {
        "a simulated panorama": image,
        "a viewport": ops.viewport(image, yaw=40, pitch=-15, size=384),
        "panorama_saliency": heated(image, ops.panorama_saliency(image, step=45)),
    }


def _omni(scene: Scene) -> Pictures:
    image = scene.first["image"]
    found = outlined(image, ops.detect_faces(image, camera=MIRROR)["outline"])
    return {"faces in a simulated mirror": found, "unwrapped": ops.unwrap(found, camera=MIRROR, azimuth=45)}


def _defocus(scene: Scene) -> Pictures:
    image, depth = scene.first["image"], scene.first["depth"]
    blurred = ops.defocus(image, depth, focus=1.5)
    maps = {"the true depth": depth, "trouve": ops.trouve(blurred, focus=1.5, near=2, far=6)}
    return {"through a simulated lens": blurred} | {
        name: depth_colours(each, depth) for name, each in maps.items()
    }


_RATE = 0.15

# Named as their sweep files, and as their pages in the manual.
SUBJECTS = {
    "saliency": Subject("Saliency", scenes.photographs, _saliency),
    "codecs": Subject("Depth codecs", scenes.disparities, _codecs),
    "views": Subject("New views", scenes.stereo_pair, _views),
    "segmentation": Subject("Segmentation", scenes.collages, _segmentation),
    "sphere": Subject("Panoramas", scenes.panoramas, _sphere),
    "motion": Subject("Motion", scenes.clips, _motion),
    "omni": Subject("Mirror cameras", scenes.mirrors, _omni),
    "defocus": Subject("Depth from defocus", scenes.stereo_pair, _defocus),
}
