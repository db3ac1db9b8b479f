"""The Berkeley Segmentation Data Set: `images/` and `groundTruth/`, and any results beside them."""

from pathlib import Path

from foveate.datasets.files import IMAGE_SUFFIXES, MAP_SUFFIXES, find_files, subfolder
from foveate.datasets.folder import splits_by_folder
from foveate.datasets.images import Entry
from foveate.datasets.labels import label_layers
from foveate.datasets.listing import Listing
from foveate.datasets.maps import GreyMap, by_position
from foveate.datasets.names import ItemNames
from foveate.errors import FoveateError

_CREDIT = "BSDS: Martin, Fowlkes, Tal and Malik 2001; Arbeláez, Maire, Fowlkes and Malik 2011"
_RESULTS = {"groundTruth": "segmentations", "ucm2": "boundary", "segs": "labels"}


def list_bsds(source: Path) -> Listing:
    """`images` and `groundTruth`, with any number of people for an image."""
    roots = (source / inner for inner in ("", "data", "BSDS500/data", "BSR/BSDS500/data"))
    if not (
        root := next(
            (each for each in roots if subfolder(each, "images") and subfolder(each, "groundTruth")), None
        )
    ):
        raise FoveateError(f"{source}: the BSDS layout has the folders images and groundTruth")
    images = find_files(subfolder(root, "images") or root, IMAGE_SUFFIXES)
    paths, items = list(images), ItemNames(list(images))
    stems = [name.rpartition("/")[2] for name in paths]
    names = stems if len(set(stems)) == len(stems) else paths
    layers: dict[str, dict[int, Entry]] = {}
    for folder, variable in _RESULTS.items():
        if found := subfolder(root, folder) or (subfolder(root.parent, folder) if root != source else None):
            layers |= label_layers(variable, find_files(found, (".mat", *MAP_SUFFIXES)), items)
    if soft := subfolder(root, "png"):
        files = by_position(find_files(soft, MAP_SUFFIXES), items)
        layers["png" if "boundary" in layers else "boundary"] = {
            at: GreyMap(path) for at, path in files.items()
        }
    splits = splits_by_folder(paths)
    return Listing(
        dict(zip(names, images.values(), strict=True)),
        {name: splits[path] for name, path in zip(names, paths, strict=True) if path in splits},
        credit=_CREDIT if "truths_1" in layers and all(map(str.isdecimal, stems)) else "",
        layers={
            variable: {names[at]: entry for at, entry in own.items()} for variable, own in layers.items()
        },
    )
