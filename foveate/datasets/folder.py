"""A folder of images."""

from pathlib import Path

from foveate.datasets.files import IMAGE_SUFFIXES, find_files
from foveate.datasets.listing import Listing

_SPLITS = frozenset(("train", "training", "val", "valid", "validation", "test", "testing"))


def list_folder(source: Path) -> Listing:
    """Every image under the folder. A subfolder named like a split, such as `train`, makes that split."""
    images = find_files(source, IMAGE_SUFFIXES)
    splits = {name: split for name in images for split in name.lower().split("/")[-2::-1] if split in _SPLITS}
    return Listing(images, splits)
