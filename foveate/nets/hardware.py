"""Where networks run: the device, its fastest number type, and the processes that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features
from torch import distributed

from foveate.chunks.runner import worker_count

# The others wait while the first process prepares the data.
_PATIENCE = timedelta(days=2)


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return torch.device("cpu")


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """Sixteen bits where the hardware computes in them. Emulated, they are slower than 32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if get_host_cpu_features().get("avx512bf16") else torch.float32


def fast_precision() -> torch.autocast:
    dtype = fast_dtype(device := best_device())
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


@dataclass(frozen=True)
class Team:
    """This process's place among those that train together."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def total(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values


@contextmanager
def team() -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team()
        return
    device = best_device()
    # NCCL needs a GPU for each process.
    own_gpus = device.type == "cuda" and torch.cuda.device_count() >= _neighbours()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if own_gpus else "gloo", timeout=_PATIENCE)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _neighbours() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Let torch use this many threads, or this process's share of the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or max(1, worker_count(None) // _neighbours()))
    try:
        yield
    finally:
        torch.set_num_threads(before)
