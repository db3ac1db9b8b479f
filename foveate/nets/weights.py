"""Weights on disk, and pretrained backbones. Files are safetensors, so loading one never runs code."""

import json
import os
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, wraps
from pathlib import Path
from threading import RLock
from typing import Any, ParamSpec, TypeVar

import torch
from safetensors import SafetensorError
from safetensors import torch as safetensors

from foveate.chunks.location import Location
from foveate.errors import FoveateError, located, reason
from foveate.nets.hardware import best_device

FORMAT_VERSION = 1
MODEL = "model.safetensors"

Tensors = Mapping[str, torch.Tensor]
P = ParamSpec("P")
R = TypeVar("R")
N = TypeVar("N", bound=torch.nn.Module)

_LOADING = RLock()


def save(location: Location, kind: str, tensors: Tensors, notes: Mapping[str, Any]) -> None:
    identity = {"kind": kind, "format_version": FORMAT_VERSION}
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    location.write(safetensors.save(plain, {"foveate": json.dumps({**notes, **identity})}))


def load(location: Location, kind: str) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """The tensors and the notes that `save` was given."""
    with located(location):
        if not location.fs.isfile(location.path):
            raise FoveateError(f"no such file; `foveate train` writes {MODEL}")
        data = location.read()
        try:
            tensors = safetensors.load(data)
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            notes = json.loads(header["__metadata__"]["foveate"])
            found, version = notes["kind"], int(notes["format_version"])
        except (SafetensorError, ValueError, KeyError, TypeError):
            raise FoveateError("not a safetensors file that Foveate wrote, or a damaged one") from None
        if version > FORMAT_VERSION:
            raise FoveateError(f"format version {version} needs a newer Foveate")
        if found != kind:
            raise FoveateError(f"holds a {found}, not a {kind}")
    return tensors, notes


def restored(build: Callable[[], N], file: Path, kind: str) -> tuple[N, dict[str, Any]]:
    """A network with a file's weights, ready to predict, and the file's notes."""
    tensors, notes = load(Location.of(file), kind)
    with torch.device("meta"):
        network = build()
    try:
        state = {name: each.float() if each.is_floating_point() else each for name, each in tensors.items()}
        network.load_state_dict(state, assign=True)
    except RuntimeError:
        raise FoveateError(f"{file}: its tensors are not those of a {kind}") from None
    return network.to(best_device()).eval(), notes


def model_file(path: Path) -> tuple[Path, Hashable]:
    """A model's file, given it or its folder, and a stamp that changes when it does."""
    file = path / MODEL if path.is_dir() else path
    return file, file.exists() and (file.stat().st_mtime_ns, file.stat().st_size)


def once_per_process(function: Callable[P, R]) -> Callable[P, R]:
    """Keep the last few results. Threads that ask at once wait for one load."""
    remembered: Any = lru_cache(maxsize=4)(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with _LOADING:
            return remembered(*args, **kwargs)

    return call


def pretrained(name: str, **options: Any) -> Any:
    """A timm model from the Hugging Face hub, or from `$FOVEATE_MODELS/NAME/model.safetensors`."""
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    own = Path(os.environ.get("FOVEATE_MODELS", ""), name, MODEL)
    file: Any = own if "FOVEATE_MODELS" in os.environ and own.is_file() else None
    try:
        # A cached copy is used without asking the hub, since cluster nodes often cannot reach it.
        file = file or try_to_load_from_cache(f"timm/{name}", MODEL)
        file = file if isinstance(file, str | Path) else hf_hub_download(f"timm/{name}", MODEL)
    except Exception as error:  # the hub's client raises many types
        raise FoveateError(
            f"cannot download timm/{name} from the Hugging Face hub ({reason(error)[:200]}); "
            f"put its {MODEL} in $FOVEATE_MODELS/{name}/"
        ) from None
    with torch.random.fork_rng(devices=[]):
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, **options)
