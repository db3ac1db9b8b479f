"""Writing videos."""

import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from foveate.chunks.location import Location
from foveate.chunks.variables import Array
from foveate.datasets.export import refuse_existing_files
from foveate.errors import FoveateError

_CODECS = {".mp4": "mp4v", ".avi": "MJPG", ".gif": None, ".webp": None}


def check_video_file(file: Location, overwrite: bool) -> None:
    if Path(file.path).suffix.lower() not in _CODECS:
        raise FoveateError(f"{file}: a video's name must end in {', '.join(_CODECS)}")
    refuse_existing_files([file], overwrite)


def write_video(file: Location, frames: Iterable[Array], rate: float) -> None:
    """From RGB bytes of one size, whole or not at all."""
    suffix, rest = Path(file.path).suffix.lower(), iter(frames)
    first = next(rest)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, f"video{suffix}")
        if codec := _CODECS[suffix]:
            # These codecs need even sides, and would crop an odd one.
            padding = ((0, len(first) % 2), (0, first.shape[1] % 2), (0, 0))
            size = np.pad(first, padding).shape[1::-1]
            writer = cv2.VideoWriter(str(scratch), cv2.VideoWriter.fourcc(*codec), rate, size)
            if not writer.isOpened():
                raise FoveateError(f"{file}: OpenCV cannot write this video; try .webp")
            try:
                for frame in chain([first], rest):
                    writer.write(np.pad(frame[..., ::-1], padding, "edge"))
            finally:
                writer.release()
        else:
            others = map(Image.fromarray, rest)
            Image.fromarray(first).save(
                scratch, save_all=True, append_images=others, duration=1000 / rate, loop=0
            )
        with scratch.open("rb") as written:
            file.stream(iter(lambda: written.read(2**24), b""))
