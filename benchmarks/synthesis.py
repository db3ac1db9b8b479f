"""View synthesis, inpainting and SSIM on the Middlebury scenes, against OpenCV."""

from collections.abc import Iterator

import cv2
import numpy as np

import foveate
from benchmarks.harness import Figure, Workspace, once, speedup, timed
from foveate import ops


def views(space: Workspace) -> Iterator[Figure]:
    scenes = space.scenes
    count = len(scenes)
    warps = [ops.warp_view(each["view1"], each["view1_disparity"]) for each in scenes]
    # The peers get the smaller holes of a warp that leaves the contours where they are.
    plain = [ops.warp_view(each["view1"], each["view1_disparity"], ghost=0) for each in scenes]

    def one(method: str = "smooth") -> list[np.ndarray]:
        return [
            ops.extrapolate_view(each["view1"], each["view1_disparity"], method=method) for each in scenes
        ]

    def two() -> list[np.ndarray]:
        names = "view1", "view1_disparity", "view5", "view5_disparity"
        return [ops.interpolate_view(*(each[name] for name in names)) for each in scenes]

    def telea() -> list[np.ndarray]:
        return [cv2.inpaint(warp["view"], warp["holes"], 3, cv2.INPAINT_TELEA) for warp in plain]

    def quality(job: str, made: list[np.ndarray], floor: float = -np.inf) -> Figure:
        scores = [
            (ops.psnr(each["view3"], view), ops.ssim(each["view3"], view))
            for each, view in zip(scenes, made, strict=True)
        ]
        psnr, ssim = np.mean(scores, axis=0)
        return Figure(job, psnr, "dB", f"SSIM {ssim:.3f}", floor)

    yield quality("view 3 from view 1", one(), 30.5)
    for method in ("gautier", "jantet", "daribo", "criminisi"):
        yield quality(f"the same, holes by {method}", one(method))
    yield quality("the same warp, holes by OpenCV's Telea", telea())
    yield quality("view 3 from views 1 and 5", two(), 36)
    filling = timed(telea) / count
    yield speedup("interpolate_view / one Telea fill", filling, timed(two) / count, 1)
    yield speedup("extrapolate_view, with its warp / one Telea fill", filling, timed(one) / count)

    def shift_map() -> None:
        for warp in warps:
            cv2.xphoto.inpaint(
                warp["view"], 1 - warp["holes"], np.empty_like(warp["view"]), cv2.xphoto.INPAINT_SHIFTMAP
            )

    ours = timed(lambda: [ops.inpaint(warp["view"], warp["holes"], warp["view_disparity"]) for warp in warps])
    yield speedup("Gautier's inpainting / OpenCV's shift map", once(shift_map) / count, ours / count, 30)

    for form, a, b in (
        ("grey", *(scenes[1][name][..., 1].copy() for name in ("view1", "view3"))),
        ("RGB", scenes[1]["view1"], scenes[1]["view3"]),
    ):
        theirs = timed(lambda a=a, b=b: cv2.quality.QualitySSIM_compute(a, b), 20)
        yield speedup(f"SSIM, {form} / OpenCV quality", theirs, timed(lambda a=a, b=b: ops.ssim(a, b), 20), 2)

    foveate.import_dataset(space.data / "breakdancers", store := space.fresh() / "s", format="msr")
    frame = foveate.apply(foveate.open(store, items="f000"), ops.warp_to_camera).isel(item=0).compute()
    seen = frame["holes"].to_numpy() == 0
    psnr = ops.psnr(frame["view1"], frame["view"], seen, grey=True)
    yield Figure(
        "Breakdancers camera 0 to 1, grey", psnr, "dB", f"on the {seen.mean():.1%} that is visible", 29.5
    )
