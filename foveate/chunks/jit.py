"""The one way to compile a kernel."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from platformdirs import user_cache_path
from xxhash import xxh3_64

from foveate.chunks.variables import Array

Integer = int | np.integer[Any]
# Casts for kernels. They keep arithmetic in float32, and spare an index numba's test for negative values.
f32 = cast(Callable[[Any], float], np.float32)
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uintp)
F = TypeVar("F", bound=Callable[..., Any])

_numba_config: Any = numba.config  # its settings are made at run time
_njit: Any = numba.njit  # it takes more options than its annotations list


def kernel(
    *, reorder: bool = False, inner: bool = False, inline: bool = False, allocates: bool = True
) -> Callable[[F], F]:
    """Compile a function with numba, once per install.

    Kernels release the GIL and start no threads: Dask supplies those. NaN and infinity keep their meaning.

    Parameters
    ----------
    reorder
        Let sums be regrouped, which is what allows a reduction to use vector instructions.
    inner
        Only kernels call it, so it needs no wrapper for Python, which is much of the time to compile.
    inline
        Paste the body into its callers, for helpers of a hot loop. It is `inner`, and never `allocates`.
    allocates
        False for a kernel that makes and returns no array. It then counts no references, which can cost a
        small one more than its work.
    """

    def compile_function(function: F) -> F:
        options = {
            "error_model": "numpy",
            "fastmath": {"contract", "reassoc", "nsz"} if reorder else {"contract"},
            "forceinline": inline,
            "no_cfunc_wrapper": True,
            "_nrt": allocates and not inline,
        }
        if inner or inline:
            return register_jitable(**options)(function)
        compiled = _njit(function, nogil=True, **options)
        users_folder, _numba_config.CACHE_DIR = _numba_config.CACHE_DIR, _cache_folder()
        # With no writable folder anywhere, the kernel still compiles, in each process.
        with suppress(RuntimeError):
            compiled.enable_caching()
        _numba_config.CACHE_DIR = users_folder
        return cast(F, compiled)

    return compile_function


@cache
def _cache_folder() -> str:
    """A folder named after every kernel's source: numba alone misses a changed helper in another file."""
    digest = xxh3_64()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        if b"@kernel" in (source := path.read_bytes()) or b"intrinsic(" in source:
            digest.update(source)
    return str(Path(_numba_config.CACHE_DIR or user_cache_path("foveate"), "kernels", digest.hexdigest()))


LANES = 16  # float32 values in a cache line


@kernel(inner=True)
def aligned_zeros(count: int) -> Array:
    """A float32 accumulator that starts on a cache line: stores that straddle two cost double."""
    zeros = np.zeros(count + LANES, np.float32)
    skip = (LANES - np.intp(zeros.ctypes.data) // 4 % LANES) % LANES
    return zeros[skip : skip + count]


def aligned_empty(shape: tuple[int, ...]) -> Array:
    """The same outside kernels, and not cleared."""
    room = np.empty(int(np.prod(shape)) + LANES, np.float32)
    return room[-room.ctypes.data // 4 % LANES :][: len(room) - LANES].reshape(shape)
