"""Camera files: ours, OpenCV's for `omnidir`, and OCamCalib's."""

import re
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any
from unicodedata import normalize

import cv2
import numpy as np
from pydantic import AfterValidator, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from foveate.chunks.parameters import invalid
from foveate.errors import FoveateError, located
from foveate.ops.omni.cameras import Camera, PolynomialCamera, SphereCamera
from foveate.text import read_text

FORMAT_VERSION = 1

_MODELS: dict[str, type[Camera]] = {"sphere": SphereCamera, "polynomial": PolynomialCamera}
_MOST_BYTES, _MOST_DEPTH = 2**25, 50
_OPENCV_NAMES = {
    "matrix": ("cameramatrix", "k"),
    "distortion": ("distortioncoefficients", "distcoeffs", "d"),
    "xi": ("xi",),
    "width": ("imagewidth", "width"),
    "height": ("imageheight", "height"),
    "size": ("imagesize",),
}


def camera_json(camera: Camera) -> bytes:
    model = next(name for name, kind in _MODELS.items() if isinstance(camera, kind))
    return to_json(
        {"foveate": "camera", "format_version": FORMAT_VERSION, "model": model, **asdict(camera)}, indent=1
    )


def load_camera(file: "Camera | str | PathLike[str]") -> Camera:
    """From what `foveate calibrate` wrote or its folder, OpenCV's XML, YAML or JSON, or OCamCalib's text."""
    if isinstance(file, Camera):
        return file
    path = Path(file, "camera.json") if Path(file).is_dir() else Path(file)
    if path.is_file() and path.stat().st_size > _MOST_BYTES:
        raise FoveateError(f"{path}: past the limit of {_MOST_BYTES:,} bytes for a camera")
    text = "\n".join(normalize("NFKC", read_text(path)).strip().expandtabs().splitlines())
    with located(path):
        if not text:
            raise FoveateError("is empty")
        read = (
            _own if '"foveate"' in text else _opencv if re.search(r"\bxi\b", text, re.IGNORECASE) else _ocam
        )
        kind, fields = read(text)
        checked: Any = GenericAlias(tuple, (kind,))  # as a member, it takes these settings
        try:
            (camera,) = TypeAdapter(checked, config=ConfigDict(allow_inf_nan=False)).validate_python([fields])
        except ValidationError as error:
            raise FoveateError(str(invalid(error)).removeprefix("1 ")) from None
        with np.errstate(all="ignore"):
            sound = (
                min(camera.center) >= 1
                and camera.angles[0] < camera.angles[1]
                and camera.radii(np.array([0.02]))[0] > 0
            )
        if not sound or 0 in getattr(camera, "focal", ()):
            raise FoveateError("its numbers make no camera: check the focal length, the centre and the field")
    return camera


CameraOrFile = Annotated[Camera | Path, AfterValidator(load_camera)]


def _own(text: str) -> tuple[type[Camera], dict[str, Any]]:
    try:
        fields = from_json(text)
        if int(fields["format_version"]) > FORMAT_VERSION:
            raise FoveateError(f"format version {fields['format_version']} needs a newer Foveate")
        return _MODELS[fields["model"]], fields
    except FoveateError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise FoveateError(f"not a camera that Foveate wrote, or a damaged one ({error})") from None


def _opencv(text: str) -> tuple[type[Camera], dict[str, Any]]:
    # OpenCV's parsers recurse without a limit.
    marks = re.findall(r"</|/>|<(?=\w)|[\[\]{}]", text)
    if np.cumsum([0, *(1 if mark in "<[{" else -1 for mark in marks)]).max() > _MOST_DEPTH or re.search(
        r"(?m)^(.*:){99}|^[- ]{200}", text
    ):
        raise FoveateError(f"nests more than {_MOST_DEPTH} deep")
    try:
        storage = cv2.FileStorage(
            text if text.startswith(("<", "{", "%")) else f"%YAML:1.0\n{text}\n",
            cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY,
        )
        keys = {key.lower().replace("_", ""): key for key in storage.root().keys()}  # noqa: SIM118
        nodes = {
            role: storage.getNode(keys[name])
            for role, names in _OPENCV_NAMES.items()
            for name in names[::-1]
            if name in keys
        }
        found = {role: _numbers(node) for role, node in nodes.items()}
    except (cv2.error, SystemError) as error:
        cause = re.search(r"\((\d+)\): ([^']*)", str(error.__cause__ or error))
        where = f"; near line {cause[1]}: {cause[2].strip()}" if cause else ""
        raise FoveateError(f"not XML, YAML or JSON that OpenCV can read{where}") from None
    for role, count in (("matrix", 9), ("distortion", 4), ("xi", 1)):
        if len(found.get(role, ())) != count:
            raise FoveateError(
                f"needs camera_matrix of 9 numbers, distortion_coefficients of 4 and xi; its {role} has "
                f"{len(found.get(role, ()))}"
            )
    fx, skew, cx, _, fy, cy, *_ = found["matrix"]
    size = found.get("size") or found.get("width", []) + found.get("height", []) or None
    fields = {
        "focal": (fx, fy),
        "center": (cx + 0.5, cy + 0.5),
        "skew": skew,
        "xi": found["xi"][0],
        "size": size,
    }
    return SphereCamera, fields | {"distortion": (*found["distortion"], 0, 0, 0)}


def _numbers(node: cv2.FileNode) -> list[float]:
    if node.isMap():
        return _numbers(node.getNode("data"))
    if node.isSeq():
        return [number for at in range(node.size()) for number in _numbers(node.at(at))]
    return [node.real()] if node.isReal() or node.isInt() else []


def _ocam(text: str) -> tuple[type[Camera], dict[str, Any]]:
    """The direct polynomial and the inverse one, each after its length; the centre, c, d, e and the size."""
    numbers = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            numbers += [float(word.replace(",", ".")) for word in line.partition("#")[0].split()]
        except ValueError:
            raise FoveateError(
                f"line {number}: not a camera of Foveate, of OpenCV's omnidir, or of OCamCalib"
            ) from None
    count = int(numbers[0]) if numbers and 1 <= numbers[0] < len(numbers) - 8 else 0
    if not count or numbers[count + 1] != len(numbers) - count - 9:
        raise FoveateError(
            "OCamCalib's file has two polynomials after their lengths, the centre, c d e, and the size"
        )
    row, column, *affine, height, width = numbers[-7:]
    # Older versions of the toolbox have the other sign.
    coefficients = [-np.sign(numbers[1]) * each for each in numbers[1 : count + 1]]
    return PolynomialCamera, {
        "coefficients": coefficients,
        "affine": affine,
        "center": (column + 0.5, row + 0.5),
        "size": (width, height),
    }
