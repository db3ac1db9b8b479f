"""A folder of images."""

from collections.abc import Iterable
from pathlib import Path

from foveate.datasets.files import IMAGE_SUFFIXES, find_files
from foveate.datasets.listing import Listing

_SPLITS = frozenset(("train", "training", "val", "valid", "validation", "test", "testing"))


def list_folder(source: Path) -> Listing:
    """Every image under the folder. A subfolder named like a split, such as `train`, makes that split."""
    images = find_files(source, IMAGE_SUFFIXES)
    return Listing(images, splits_by_folder(images))


def splits_by_folder(names: Iterable[str]) -> dict[str, str]:
    return {name: split for name in names for split in name.lower().split("/")[-2::-1] if split in _SPLITS}
