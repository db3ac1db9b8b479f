"""A small data set that needs no download: scikit-image's photographs with simulated observers.

No person made these fixations. Scores on them show how Foveate works and say nothing about human vision.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data, feature, filters

from foveate.chunks.variables import Array
from foveate.datasets.listing import Listing

CREDIT = "Photographs bundled with scikit-image. The observers are simulated: no person made these fixations."

_PHOTOGRAPHS = (
    *(
        "astronaut.png",
        "brick.png",
        "camera.png",
        "cell.png",
        "chelsea.png",
        "clock_motion.png",
        "coffee.png",
    ),
    *("coins.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png", "moon.png"),
    *("motorcycle_left.png", "page.png", "retina.jpg", "rocket.jpg", "text.png"),
)
_OBSERVERS = 12
_FIXATIONS = 10


def list_simulated(seed: int = 0) -> Listing:
    """Observers who start near the centre, then look at a few corner-like spots, with some scatter."""
    images = {Path(file).stem: Path(data.data_dir, file) for file in _PHOTOGRAPHS}
    rng = np.random.default_rng(seed)
    points = np.concatenate([_scanpaths(path, rng) for path in images.values()])
    item, observer, rank = np.indices((len(images), _OBSERVERS, _FIXATIONS)).reshape(3, -1)
    fixations = {
        "item": item,
        "x": points[:, 1],
        "y": points[:, 0],
        "observer": np.char.add("simulated-", (observer + 1).astype(str)),
        "rank": (rank + 1).astype(np.int32),
    }
    return Listing(images, fixations=fixations, credit=CREDIT)


def _scanpaths(path: Path, rng: np.random.Generator) -> Array:
    with Image.open(path) as photograph:
        size = np.array(photograph.size[::-1])
        small = np.asarray(photograph.convert("L").resize((96, 96))) / 255
    interest = filters.gaussian(feature.corner_shi_tomasi(small, sigma=2), 2)
    spots = feature.peak_local_max(interest, min_distance=8, num_peaks=5, exclude_border=6)
    appeal = interest[tuple(spots.T)] * np.exp(-np.sum((spots / 96 - 0.5) ** 2, axis=1) / 0.18)
    shape = (_OBSERVERS, _FIXATIONS)
    on_spots = (spots[rng.choice(len(spots), shape, p=appeal / appeal.sum())] + 0.5) / 96
    on_spots += rng.normal(0, 0.04, (*shape, 2))
    central = rng.random(shape) < np.linspace(0.7, 0.1, _FIXATIONS)
    return (np.where(central[..., None], rng.normal(0.5, 0.16, (*shape, 2)), on_spots) * size).reshape(-1, 2)
