"""Keeping freed image buffers for the next item."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT = 32 * 2**20


def keep_freed_buffers() -> None:
    """Stop glibc from returning each item's buffers to the system, only to fault them in again.

    That triples the time of an operator such as `itti`. These are the thresholds that glibc reaches by itself
    once a program has freed a 32 MB array; Dask's workers start with far lower, fixed ones.
    """
    if platform.system() == "Linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT)
