"""Reading the frames of a video file, exactly and one at a time."""

import os
import threading
from dataclasses import dataclass
from pathlib import Path

import cv2

from foveate.chunks.variables import Array, check_size
from foveate.datasets.images import Decoded, Header
from foveate.errors import FoveateError, located

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".y4m")
MAX_FRAMES = 5_000_000
# These list their frames. The others give only a duration, which may be that of a longer sound track.
_COUNTED = (".mp4", ".m4v", ".mov", ".avi")

_open = threading.local()


def _capture(path: Path) -> cv2.VideoCapture:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # its complaints end in our own error
    return cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])


@dataclass(frozen=True)
class VideoFrame(Decoded):
    number: int
    known: Header

    def header(self) -> Header:
        return self.known

    def read(self) -> Array:
        """Seeking lands on the wrong frame in many files, so each thread reads on from where it was."""
        file = self.path, self.path.stat().st_mtime_ns
        if getattr(_open, "file", None) != file or _open.position > self.number:
            _open.file, _open.capture, _open.position = file, _capture(self.path), 0
        while _open.position < self.number and _open.capture.grab():
            _open.position += 1
        read, pixels = _open.capture.read()
        if not read or _open.position != self.number:
            _open.file = None
            raise FoveateError(f"{self.path}: is damaged at frame {_open.position}")
        _open.position += 1
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def video_frames(path: Path) -> list[VideoFrame]:
    """Headers may only estimate the count, so the frames are counted by decoding."""
    capture = _capture(path)
    with located(path):
        read, first = capture.read()
        if not read:
            raise FoveateError("not a video that can be decoded, or a damaged one")
        check_size(*first.shape[:2])
        declared, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        count, seconds = 1, 0.0
        while count <= MAX_FRAMES and capture.grab():
            count, seconds = count + 1, max(seconds, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        if count > MAX_FRAMES:
            raise FoveateError(f"is past the limit of {MAX_FRAMES:,} frames a video")
        slack = 1.5 if path.suffix.lower() in _COUNTED else max(3, min(rate, declared / 10))
        if count < declared and (seconds * rate + slack < declared or capture.grab()):
            raise FoveateError(
                f"is damaged or cut short: only {count:,} of its {declared:,.0f} frames can be decoded"
            )
    header = Header(len(first), first.shape[1], "uint8", colour=True, alpha=False)
    return [VideoFrame(path, number, header) for number in range(count)]
