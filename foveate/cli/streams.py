"""Commands for depth streams."""

from pathlib import Path
from typing import Literal

from foveate.cli.common import ClusterOption, Overwrite, Workers
from foveate.console import out


def encode(
    source: Path,
    target: Path,
    /,
    *,
    codec: str = "contour",
    quality: float = 50,
    rate: float | None = None,
    seeds: Literal["grid", "quadtree"] = "grid",
    reconstruction: Literal["interpolation", "diffusion"] = "interpolation",
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
) -> None:
    """Compress a depth or disparity map, or a folder of them.

    Parameters
    ----------
    source
        A grey image, a PFM or .npy file, or a folder.
    target
        The .fvd file, or the folder for them.
    codec
        contour, edge or platelet; or an anchor: hevc, h264, jpeg2000, jpegxl or avif.
    quality
        From 1 to 100, which is lossless for all but edge and platelet.
    rate
        In place of a quality: the most bits per pixel that a stream may take.
    seeds
        Where edge puts its seed values.
    reconstruction
        How edge fills in between.
    """
    from foveate.cluster import connect
    from foveate.transcoding import encode_files

    settings = {
        "codec": codec.lower(),
        "quality": quality,
        "rate": rate,
        "seeds": seeds,
        "reconstruction": reconstruction,
    }
    with connect(cluster, workers, progress=source.is_dir()) as runner:
        _report(*encode_files(source, target, overwrite, runner, **settings), target)


def decode(
    source: Path,
    target: Path,
    /,
    *,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
) -> None:
    """Turn a depth stream, or a folder of them, back into maps.

    Parameters
    ----------
    source
        A .fvd file, or a folder.
    target
        A .png or .npy file, or a folder.
    """
    from foveate.cluster import connect
    from foveate.transcoding import decode_files

    with connect(cluster, workers, progress=source.is_dir()) as runner:
        _report(*decode_files(source, target, overwrite, runner), target)


def _report(files: int, size: int, target: Path) -> None:
    out.print(f"Wrote {size:,} bytes to {target}" + (f", in {files:,} files." if files > 1 else "."))
