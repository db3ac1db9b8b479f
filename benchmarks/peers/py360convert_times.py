"""Print py360convert's seconds for each job, and its best round trip's PSNR, on a panorama in a .npy file."""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable

import cv2
import numpy as np
import py360convert

panorama, angles, found = np.load(sys.argv[1]), itertools.count(1), {}


def timed(work: Callable[[], object]) -> float:
    times = []
    for _ in range(6):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


for ours, mode in (("nearest", "nearest"), ("linear", "bilinear"), ("cubic", "bicubic")):
    faces = py360convert.e2c(panorama, 1024, mode, "list")
    found[f"to_cubemap {ours}"] = timed(lambda mode=mode: py360convert.e2c(panorama, 1024, mode, "horizon"))
    found[f"from_cubemap {ours}"] = timed(
        lambda mode=mode, faces=faces: py360convert.c2e(faces, 2048, 4096, mode, "list")
    )
    found[f"viewport {ours}"] = timed(
        lambda mode=mode: py360convert.e2p(panorama, 90, next(angles), 20, (512, 512), mode=mode)
    )
    found["psnr"] = max(
        found.get("psnr", 0), cv2.PSNR(panorama, py360convert.c2e(faces, 2048, 4096, mode, "list"))
    )
print(json.dumps(found))
