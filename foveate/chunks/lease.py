"""A lock on an object store, which cannot tell when its holder has died.

The holder keeps rewriting a numbered object. Another process takes the next number, which the store grants to
only one, if that object is empty or stops changing. No clocks are compared.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from uuid import uuid4

from foveate.errors import FoveateError

if TYPE_CHECKING:
    from foveate.chunks.location import Location

RENEW_SECONDS = 2.0
_MISSED_RENEWALS = 8


@contextmanager
def lease(folder: "Location", busy: str) -> Iterator[Callable[[], None]]:
    """Yields a check that the lease is still ours, for a holder that may have been suspended."""
    number = _latest(folder) + 1
    if number > 1 and _is_renewed(folder / str(number - 1)):
        raise FoveateError(busy)
    ours = folder / str(number)

    def check() -> None:
        if _latest(folder) != number:
            raise FoveateError(busy)

    if not ours.create(uuid4().bytes):
        raise FoveateError(busy)
    check()
    released = threading.Event()

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError):
                ours.write(uuid4().bytes)
        with suppress(OSError):
            ours.write(b"")

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        (folder / str(number - 1)).remove()
        yield check
    finally:
        released.set()
        renewing.join(2 * RENEW_SECONDS)


def _latest(folder: "Location") -> int:
    return max((int(name) for name in folder.names() if name.isdecimal()), default=0)


def _is_renewed(held: "Location") -> bool:
    try:
        if not (first := held.read()):
            return False
        for _ in range(4 * _MISSED_RENEWALS):
            time.sleep(RENEW_SECONDS / 4)
            if (now := held.read()) != first:
                return bool(now)
    except FileNotFoundError:
        return True  # a newer holder has tidied it away
    return False
