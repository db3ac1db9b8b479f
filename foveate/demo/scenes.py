"""The demo's data sets: scikit-image's photographs, and truths that are simulated from them."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from foveate import ops
from foveate.chunks.variables import Array
from foveate.datasets.images import Decoded, Header
from foveate.datasets.listing import Listing
from foveate.demo.observers import simulated_fixations
from foveate.ops.depth.defocus import filled
from foveate.ops.filters.levels import as_rgb
from foveate.ops.omni.cameras import SphereCamera

MIRROR = SphereCamera(focal=(270, 270), center=(450, 450), xi=0.95, size=(900, 900), field=(45, 112))

_PHOTOGRAPHS = "Photographs bundled with scikit-image."
_OBSERVERS = f"{_PHOTOGRAPHS} The observers are simulated: no person made these fixations."
_MIDDLEBURY = "Middlebury 2014's Motorcycle (Scharstein et al. 2014), as bundled with scikit-image."
_COLOURED = ("astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry", "hubble_deep_field")
_GREY = ("brick", "camera", "cell", "clock", "coins", "grass", "gravel", "moon", "page", "text")


@dataclass(frozen=True)
class _Held(Decoded):
    pixels: Array = field(repr=False)

    def header(self) -> Header:
        (height, width), channels = self.pixels.shape[:2], self.pixels.shape[2:]
        return Header(height, width, self.pixels.dtype.name, channels == (3,), False, channels == (2,))

    def read(self) -> Array:
        return self.pixels


@dataclass(frozen=True)
class Scene:
    """`items` holds each item's variables. A name such as `pan/0` makes a frame of a clip."""

    credit: str
    items: dict[str, dict[str, Array]]
    fixations: dict[str, Array] | None = None

    @property
    def first(self) -> dict[str, Array]:
        return next(iter(self.items.values()))

    def listing(self) -> Listing:
        layers = {
            variable: {name: _Held(Path(__file__), own[variable]) for name, own in self.items.items()}
            for variable in self.first
        }
        clips = {name: name.partition("/")[0] for name in self.items if "/" in name}
        return Listing(layers.pop("image"), None, self.fixations, self.credit, layers=layers, clips=clips)


def photograph(name: str, width: int, height: int) -> Array:
    return cv2.resize(as_rgb(getattr(data, name)()), (width, height), interpolation=cv2.INTER_AREA)


def _watched(images: dict[str, Array], credit: str) -> Scene:
    items = {name: {"image": image} for name, image in images.items()}
    return Scene(credit, items, simulated_fixations(list(images.values())))


def photographs() -> Scene:
    return _watched({name: getattr(data, name)() for name in (*_COLOURED, *_GREY)}, _OBSERVERS)


def stereo_pair() -> Scene:
    left, right, disparity = data.stereo_motorcycle()
    disparity = np.where(np.isfinite(disparity), disparity, np.float32(np.nan))
    # From the pair's focal length, its baseline in metres, and the offset of its principal points.
    depth = 994.978 * 0.193001 / (disparity + 31.086)
    item = {"image": left, "reference": right, "disparity": disparity, "depth": depth}
    return Scene(_MIDDLEBURY, {"motorcycle": item})


def disparities() -> Scene:
    """In the 8 bits that depth is usually coded in, and without unknown pixels."""
    pair = stereo_pair().first
    depth, part = np.rint(4 * filled(pair["disparity"])) / 4, np.s_[20:308, 290:722]
    return Scene(_MIDDLEBURY, {"motorcycle": {"image": pair["image"][part], "depth": depth[part]}})


def collages() -> Scene:
    """Tinted textures in cells around random points, with a horse on top."""
    rng, horse, items = np.random.default_rng(0), ~data.horse(), {}
    textures = np.stack([photograph(name, *horse.shape[::-1]) for name in ("brick", "grass", "gravel") * 2])
    y, x = np.indices(horse.shape)
    for number in range(4):
        centres = rng.random((2, 5, 1, 1)) * np.reshape(horse.shape, (2, 1, 1, 1))
        labels = np.where(horse, 5, np.hypot(y - centres[0], x - centres[1]).argmin(axis=0))
        image = 0.5 * textures[labels, y, x] + rng.uniform(0, 127, (6, 3))[labels]
        items[f"collage-{number}"] = {
            "image": image.astype(np.uint8),
            "segmentations": labels.astype(np.int32),
        }
    return Scene(f"{_PHOTOGRAPHS} The collages and their truths are simulated.", items)


def clips() -> Scene:
    """A horse cut from one photograph crosses another, which pans."""
    horse = cv2.resize((~data.horse()).astype(np.uint8), (200, 164), interpolation=cv2.INTER_NEAREST) > 0
    hide, items = photograph("chelsea", 200, 164), {}
    for name, pan, gait in (("rocket", (2, 0), (7, -3)), ("coffee", (-1, 2), (-5, 4))):
        ground = photograph(name, 520, 400)
        for frame in range(4):
            (left, top), (x, y) = 20 - frame * np.array(pan), (140, 100) + frame * np.array(gait)
            image, mask = ground[top : top + 360, left : left + 480].copy(), np.zeros((360, 480), np.uint8)
            mask[y : y + 164, x : x + 200] = horse
            image[mask > 0] = hide[horse]
            flow = np.array([pan, gait], np.float32)[mask]
            items[f"{name}/{frame}"] = {"image": image, "true_flow": flow, "true_objects": mask}
    return Scene(f"{_PHOTOGRAPHS} The clips and their truths are simulated.", items)


def panoramas() -> Scene:
    """Rooms with a photograph on each wall."""
    faces = np.stack([photograph(name, 256, 256) for name in _COLOURED])
    rooms = {f"room-{turn}": ops.from_cubemap(np.roll(faces, -turn, axis=0), height=384) for turn in range(4)}
    return _watched(rooms, f"{_OBSERVERS} The panoramas are simulated too.")


def mirrors() -> Scene:
    """Four portraits around a mirror camera, from two directions."""
    portrait, face = data.astronaut()[:300, 70:380], np.zeros((300, 310), np.int32)
    face[66:162, 107:203] = 1
    items = {}
    for turn in (0, 25):
        views = [
            [ops.wrap(each, camera=MIRROR, azimuth=turn + 90 * wall, fov=65) for wall in range(4)]
            for each in (portrait, face)
        ]
        numbered = np.max([number * each for number, each in enumerate(views[1], 1)], axis=0)
        items[f"turned-{turn}"] = {"image": np.max(views[0], axis=0), "true_faces": numbered}
    return Scene(f"{_PHOTOGRAPHS} The mirror is simulated, and the face's box is model-labelled.", items)
