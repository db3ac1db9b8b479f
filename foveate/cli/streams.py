"""Commands for depth streams."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from foveate.cli.common import ClusterOption, Overwrite, Workers
from foveate.cli.derived import Token, arguments_of, options_of, parse_and_call
from foveate.console import out


def encode(*tokens: Token) -> int:
    """Compress a depth or disparity map, or a folder of them."""
    from foveate.chunks.parameters import own_options
    from foveate.ops import encode_depth

    options = arguments_of(_encode) + options_of(encode_depth, own_options(encode_depth), Group("Codec"))
    return parse_and_call(_encode, options, "encode", tokens, str(encode.__doc__))


def _encode(
    source: Annotated[Path, Parameter(help="A grey image, a PFM or .npy file, or a folder.")],
    target: Annotated[Path, Parameter(help="The .fvd file, or the folder for them.")],
    /,
    *,
    overwrite: Overwrite = False,
    cluster: ClusterOption = "threads",
    workers: Workers = None,
    **settings: Any,
) -> int:
    from foveate.cluster import connect
    from foveate.transcoding import encode_files

    with connect(cluster, workers, progress=source.is_dir()) as runner:
        _report(*encode_files(source, target, overwrite, runner, **settings), target)
    return 0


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
