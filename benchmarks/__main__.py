"""Run the benchmarks named on the command line, or all, and renew their tables in docs/benchmarks.md.

The exit status is 1 if a figure misses its bound.
"""

import compileall
import os
import sys
import tempfile
from pathlib import Path

# One thread for every library, ours and the peers' alike. They read these on import.
for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"

from benchmarks import (
    clusters,
    defocus,
    depth_codecs,
    everything,
    faults,
    learning,
    motion,
    omni,
    page,
    saliency,
    scaling,
    segmentation,
    sphere,
    synthesis,
)
from benchmarks.harness import ROOT, Workspace

BENCHMARKS = (
    saliency.score_command,
    saliency.scores_in_process,
    saliency.models,
    saliency.blur,
    learning.mixture,
    learning.deep_saliency,
    synthesis.views,
    depth_codecs.codecs,
    depth_codecs.codec_speed,
    segmentation.boundary_benchmark,
    segmentation.segmenting,
    motion.flow,
    motion.objects,
    sphere.projections,
    sphere.panoramas,
    sphere.salbinet,
    omni.calibration,
    omni.unwrapping,
    omni.faces,
    defocus.lens,
    defocus.d3net,
    scaling.start_up,
    scaling.interfaces,
    everything.operators,
    everything.files,
    scaling.ten_times,
    clusters.example_sweep,
    clusters.overhead,
    clusters.task_cost,
    clusters.many_items,
    clusters.huge_image,
    faults.faults,
)


def main(names: list[str]) -> int:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    data = Path(os.environ.get("FOVEATE_TEST_DATA", "")).absolute() / "data"
    if not (data / "osie").is_dir() or not set(names) <= known.keys():
        sys.exit(
            f"Set FOVEATE_TEST_DATA to a folder that holds data/osie, and name any of: {' '.join(known)}"
        )
    compileall.compile_dir(ROOT / "foveate", quiet=1)  # as an installer does
    missed = False
    print(page.HEADER)
    with tempfile.TemporaryDirectory() as folder:
        space = Workspace(data, Path(folder))
        for name in names or known:
            rows = []
            for figure in known[name](space):
                rows.append(page.row(figure))
                print(rows[-1], flush=True)
                missed |= not figure.holds
            page.renew(name, rows, list(known))
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
