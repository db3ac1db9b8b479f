"""pysaliency's seven scores, with its caches on. Prints the seconds spent scoring, and the means.

Arguments: the stimuli's folder, the maps' folder, a fixation table, and `files` or `memory`. With `memory`
the maps are loaded before the clock starts.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pysaliency

stimuli_folder, maps_folder, table, mode = sys.argv[1:]
names = sorted(path.stem for path in Path(maps_folder).iterdir())
stimuli = pysaliency.FileStimuli([f"{stimuli_folder}/{name}.jpg" for name in names])
rows = pd.read_csv(table, dtype={"item": str})
rows = rows[rows["item"].isin(names)]
fixations = pysaliency.Fixations.create_without_history(
    rows["x"].to_numpy(), rows["y"].to_numpy(), np.searchsorted(names, rows["item"].to_numpy())
)
model = pysaliency.SaliencyMapModelFromDirectory(stimuli, maps_folder)
if mode == "memory":
    for stimulus in stimuli:
        model.saliency_map(stimulus)
    first = stimuli[[0]], fixations[fixations.n == 0]
    pysaliency.FixationMap(*first, kernel_size=1).saliency_map(stimuli[0])  # compiles its kernels
    model.AUC_Judd(*first, jitter=False)

started = time.perf_counter()
density = pysaliency.FixationMap(stimuli, fixations, kernel_size=24)
means = {
    "auc": model.AUC(stimuli, fixations, average="image"),
    "auc_judd": model.AUC_Judd(stimuli, fixations, jitter=False),
    "sauc": model.AUC(stimuli, fixations, nonfixations="shuffled", average="image"),
    "nss": model.NSS(stimuli, fixations, average="image"),
    "cc": model.CC(stimuli, density),
    "sim": model.SIM(stimuli, density),
    "kl": model.image_based_kl_divergence(
        stimuli, density, minimum_value=0, log_regularization=2.2204e-16, quotient_regularization=2.2204e-16
    ),
}
print(
    json.dumps({"seconds": time.perf_counter() - started, "means": {k: float(v) for k, v in means.items()}})
)
