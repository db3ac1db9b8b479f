"""Which files are the frames of which clip."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from foveate.datasets.clips.flows import FlowFile
from foveate.datasets.clips.videos import VIDEO_SUFFIXES, video_frames
from foveate.datasets.files import IMAGE_SUFFIXES, find_files, subfolder
from foveate.datasets.folder import splits_by_folder
from foveate.datasets.images import Entry
from foveate.datasets.labels import LabelImage
from foveate.datasets.listing import Listing
from foveate.errors import FoveateError
from foveate.text import read_text


def _by_folder(frames: Mapping[str, Entry], source: Path) -> Listing:
    clips = {name: name.rpartition("/")[0] or source.resolve().name for name in frames}
    return Listing(frames, splits_by_folder(frames), clips=clips)


def _matched(truths: Mapping[str, FlowFile | LabelImage], frames: Mapping[str, Entry]) -> Mapping[str, Entry]:
    for name in sorted(truths.keys() - frames.keys()):
        raise FoveateError(f"{truths[name].path}: has no frame {name!r} to go with it")
    return truths


def list_frames(source: Path) -> Listing:
    """Each folder of images is a clip, in natural order."""
    return _by_folder(find_files(source, IMAGE_SUFFIXES), source)


def list_videos(source: Path) -> Listing:
    """A video, or all those under a folder."""
    if not source.exists():
        raise FoveateError(f"{source}: no such file or folder")
    files = {source.stem: source.absolute()} if source.is_file() else find_files(source, VIDEO_SUFFIXES)
    return _by_folder(
        {f"{name}/{each.number:06}": each for name, path in files.items() for each in video_frames(path)},
        source,
    )


def list_davis(source: Path) -> Listing:
    """`JPEGImages/480p/CLIP/`, with masks in `Annotations` and splits in `ImageSets`."""
    root = subfolder(source, "DAVIS") or source
    if not (images := subfolder(root, "JPEGImages")):
        raise FoveateError(f"{source}: the DAVIS layout has the folders JPEGImages and Annotations")
    size = next((name for name in ("480p", "1080p", "Full-Resolution") if subfolder(images, name)), "")
    listing = list_frames(subfolder(images, size) or images)
    if masks := subfolder(root, "Annotations") or subfolder(root, "Annotations_unsupervised"):
        truths = {
            name: LabelImage(path)
            for name, path in find_files(subfolder(masks, size) or masks, [".png"]).items()
        }
        listing = replace(listing, layers={"true_objects": _matched(truths, listing.images)})
    by_clip: dict[str, str] = {}
    for file in sorted(root.glob("ImageSets/*/*.txt"), key=lambda file: file.parent.name.startswith("20")):
        if file.stem in ("train", "val"):  # lines name a clip, or one of its files
            by_clip |= {word.strip("/").split("/")[-2:][0]: file.stem for word in read_text(file).split()}
    splits = {name: by_clip[clip] for name, clip in listing.clips.items() if clip in by_clip}
    return replace(listing, splits=splits, credit="DAVIS: Perazzi and others 2016")


def list_middlebury_flow(source: Path) -> Listing:
    """`other-data/SCENE/frame10.png` and `other-gt-flow/SCENE/flow10.flo`, or both in one folder a scene."""
    folders = filter(
        None,
        (
            subfolder(source, name)
            for name in ("other-data", "other-data-gray", "eval-data", "eval-data-gray")
        ),
    )
    frames: dict[str, Path] = {}
    for folder in list(folders) or [source]:
        found = find_files(folder, IMAGE_SUFFIXES)
        frames = {name: path for name, path in found.items() if re.search(r"frame\d+$", name)} | frames
    if not frames:
        raise FoveateError(f"{source}: holds no files such as frame10.png")
    listing = replace(_by_folder(frames, source), credit="Middlebury flow: Baker and others 2011")
    if not any((flows := subfolder(source, "other-gt-flow") or source).rglob("*.flo")):
        return listing
    truths = {
        re.sub(r"flow(?=\d+$)", "frame", name): FlowFile(path)
        for name, path in find_files(flows, [".flo"]).items()
    }
    # The truth's archive and the frames' need not have the same scenes.
    return replace(listing, layers={"true_flow": {name: truths[name] for name in frames if name in truths}})


def list_kitti_flow(source: Path) -> Listing:
    """`image_2/000000_10.png` with `flow_occ` and `flow_noc`; or two frames and a file named for flow."""
    root, credit = (
        subfolder(source, "training") or source,
        "KITTI: Geiger, Lenz and Urtasun 2012; Menze and Geiger 2015",
    )
    if not (
        images := next(
            filter(None, (subfolder(root, name) for name in ("image_2", "colored_0", "image_0"))), None
        )
    ):
        files = find_files(root, IMAGE_SUFFIXES)
        frames = {name: path for name, path in files.items() if "flow" not in name.lower()}
        if len(frames) != 2 or len(files) != 3:
            raise FoveateError(
                f"{source}: needs the folder image_2, or two frames and one file named for flow"
            )
        (flow,) = files.keys() - frames.keys()
        return replace(
            _by_folder(frames, source),
            layers={"true_flow": {next(iter(frames)): FlowFile(files[flow])}},
            credit=credit,
        )
    frames, layers = find_files(images, IMAGE_SUFFIXES), {}
    for variable, name in (("true_flow", "flow_occ"), ("visible_flow", "flow_noc")):
        if folder := subfolder(root, name):
            layers[variable] = _matched(
                {name: FlowFile(path) for name, path in find_files(folder, [".png"]).items()}, frames
            )
    return Listing(
        frames, credit=credit, layers=layers, clips={name: name.rpartition("_")[0] or name for name in frames}
    )
