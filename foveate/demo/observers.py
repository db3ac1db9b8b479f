"""Simulated observers. Scores on them show how Foveate works, and say nothing about human vision."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from skimage import feature, filters

from foveate.chunks.variables import Array

_OBSERVERS = 12
_FIXATIONS = 10


def simulated_fixations(images: Sequence[Array]) -> dict[str, Array]:
    """Observers who start near the centre, then look at a few corner-like spots, with some scatter."""
    rng = np.random.default_rng(0)
    points = np.concatenate([_scanpaths(image, rng) for image in images])
    item, observer, rank = np.indices((len(images), _OBSERVERS, _FIXATIONS)).reshape(3, -1)
    return {
        "item": item,
        "x": points[:, 1],
        "y": points[:, 0],
        "observer": np.char.add("simulated-", (observer + 1).astype(str)),
        "rank": (rank + 1).astype(np.int32),
    }


def _scanpaths(image: Array, rng: np.random.Generator) -> Array:
    size, small = (
        np.array(image.shape[:2]),
        np.asarray(Image.fromarray(image).convert("L").resize((96, 96))) / 255,
    )
    interest = filters.gaussian(feature.corner_shi_tomasi(small, sigma=2), 2)
    spots = feature.peak_local_max(interest, min_distance=8, num_peaks=5, exclude_border=6)
    appeal = interest[tuple(spots.T)] * np.exp(-np.sum((spots / 96 - 0.5) ** 2, axis=1) / 0.18)
    shape = (_OBSERVERS, _FIXATIONS)
    on_spots = (spots[rng.choice(len(spots), shape, p=appeal / appeal.sum())] + 0.5) / 96
    on_spots += rng.normal(0, 0.04, (*shape, 2))
    central = rng.random(shape) < np.linspace(0.7, 0.1, _FIXATIONS)
    places = np.where(central[..., None], rng.normal(0.5, 0.16, (*shape, 2)), on_spots)
    return (places.clip(0, 0.999) * size).reshape(-1, 2)
