"""The example sweep as one would write it by hand: a Dask task per image and configuration, reading files.

It calls Foveate's operators, so that only the way of running them differs.
Arguments: the stimuli's folder and a fixation table. Prints the best mean AUC.
"""

import sys

import cv2
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from foveate import ops


def score(path: str, model: str, sigma: float, x: np.ndarray, y: np.ndarray, everyone: np.ndarray) -> dict:
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    saliency = ops.blur(getattr(ops, model)(image), sigma=sigma)
    others = everyone - ops.fixation_counts(image, x, y)
    return {
        "model": model,
        "sigma": sigma,
        **ops.saliency_scores(saliency, x, y, others, ops.center_bias(image)),
    }


if __name__ == "__main__":
    stimuli, rows = sys.argv[1], pd.read_csv(sys.argv[2])
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        everyone = client.scatter(ops.fixation_counts((600, 800), rows["x"], rows["y"]), broadcast=True)
        futures = [
            client.submit(
                score, f"{stimuli}/{name}.jpg", model, sigma, own["x"].values, own["y"].values, everyone
            )
            for name, own in rows.groupby("item")
            for model in ("itti", "center_bias")
            for sigma in (0, 8, 16, 32, 64)
        ]
        print(pd.DataFrame(client.gather(futures)).groupby(["model", "sigma"])["auc"].mean().max())
