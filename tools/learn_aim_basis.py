"""Learn the filters of `ops.aim` from scikit-image's bundled colour photographs, and write them in place.

It needs scikit-learn. New filters need a new version of `aim`.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data
from sklearn.decomposition import FastICA

from foveate.ops.saliency.aim import FILTERS, patches

PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg", "ihc.png")
SIDE, COMPONENTS = 11, 40


def learn(side: int = SIDE, components: int = COMPONENTS) -> np.ndarray:
    samples = []
    for file in PHOTOGRAPHS:
        photograph = Image.open(Path(data.data_dir, file)).convert("RGB")
        photograph.thumbnail((256, 256))
        pixels = np.asarray(photograph, np.float32) / 255
        # Mirrored and turned, so that these few pictures favour no orientation; rotated in hue, no colour.
        for turn, view in enumerate((pixels, pixels[:, ::-1], pixels.swapaxes(0, 1))):
            samples.append(patches(np.roll(view, turn, axis=2), side, 4).reshape(-1, side * side * 3))
    ica = FastICA(components, whiten_solver="eigh", max_iter=500, random_state=0)
    return ica.fit(np.concatenate(samples)).components_.reshape(components, side, side, 3).astype(np.float32)


if __name__ == "__main__":
    np.save(FILTERS, learn())
