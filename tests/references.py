"""The saliency scores written plainly from their definitions, with SciPy."""

import numpy as np
from scipy import ndimage, stats

EPS = 2.2204e-16


def density(shape, x, y, sigma):
    counts, *_ = np.histogram2d(y, x, [np.arange(side + 1) for side in shape])
    return ndimage.gaussian_filter(counts, sigma, mode="reflect", truncate=4) / len(x)


def normalised(plane):
    plane = plane.astype(float) - min(float(plane.min()), 0)
    return plane / plane.sum() if plane.sum() else np.full(plane.shape, 1 / plane.size)


def rank_auc(positives, negatives):
    return (
        stats.mannwhitneyu(positives, negatives, method="asymptotic").statistic
        / len(positives)
        / len(negatives)
    )


def judd(saliency, at):
    unfixated = np.ones(saliency.shape, bool)
    unfixated[at] = False
    thresholds = np.sort(saliency[at])[::-1]
    true, false = (
        [0, *(np.mean(v >= t) for t in thresholds), 1] for v in (saliency[at], saliency[unfixated])
    )
    return np.trapezoid(true, false)


def scores(saliency, x, y, other_x, other_y, sigma):
    saliency = saliency.astype(float)
    at = y.astype(int), x.astype(int)
    predicted, empirical = normalised(saliency), density(saliency.shape, x, y, sigma)
    flat = np.ptp(saliency) == 0
    return {
        "auc": rank_auc(saliency[at], saliency.ravel()),
        "auc_judd": judd(saliency, at),
        "sauc": rank_auc(saliency[at], saliency[other_y.astype(int), other_x.astype(int)]),
        "nss": 0 if flat else stats.zscore(saliency, axis=None)[at].mean(),
        "cc": 0 if flat else np.corrcoef(saliency.ravel(), empirical.ravel())[0, 1],
        "sim": np.minimum(predicted, empirical).sum(),
        "kl": np.sum(empirical * np.log(EPS + empirical / (predicted + EPS))),
        "ig": np.mean(np.log2(predicted[at] + EPS) - np.log2(1 / saliency.size + EPS)),
    }
