"""Print the seconds and the best F of pyEdgeEval, for `boundary` and `truths` in an .npz file."""

import sys
import time

import numpy as np
from pyEdgeEval.common.binary_label.evaluate_boundaries import evaluate_boundaries_threshold_multiple_gts

data = np.load(sys.argv[1])
boundary, truths = data["boundary"].astype(float), list(data["truths"])
started = time.perf_counter()
recalled, true, precise, found = evaluate_boundaries_threshold_multiple_gts(
    np.arange(1, 100) / 100, boundary, truths
)
seconds = time.perf_counter() - started
recall, precision = recalled / true, precise / np.maximum(found, 1)
print(seconds, np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9)))
