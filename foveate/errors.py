"""Errors that a user can act on."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any

_EXTRAS = {"codecs": ("av",), "nets": ("torch", "timm", "safetensors")}


class FoveateError(ValueError):
    """Bad input, with a one-line message that names the place and the cause."""


def unknown(what: str, name: str, known: Iterable[str]) -> FoveateError:
    """The error for a misspelt name, with the nearest known one."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        hint = f"did you mean {by_lower[nearest[0]]!r}?"
    elif by_lower:
        hint = f"known: {some(list(by_lower.values()), 12)}"
    else:
        hint = "there are none"
    return FoveateError(f"unknown {what} {name!r}; {hint}")


def spelt(what: str, name: str, known: Collection[str]) -> str:
    """The known name that this is, in any letter case.

    >>> spelt("score", "NSS", ["auc", "nss"])
    'nss'
    """
    fits = [name] if name in known else [each for each in known if each.lower() == name.lower()]
    if len(fits) != 1:
        raise unknown(what, name, known)
    return fits[0]


def respelt(what: str, settings: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The same for a mapping's keys."""
    found: dict[str, Any] = {}
    for key, value in settings.items():
        if (name := spelt(what, key, known)) in found:
            raise FoveateError(f"the {what} {name!r} is given twice")
        found[name] = value
    return found


def some(names: Sequence[object], most: int = 3) -> str:
    """A list short enough for one line.

    >>> some(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    listed = ", ".join(str(name) for name in names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most} more"


def reason(error: BaseException) -> str:
    """Any exception as one line."""
    text = " ".join(str(error).split())
    return text if isinstance(error, FoveateError) else f"{type(error).__name__}: {text}"


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file, step or item in front of the message of any FoveateError raised inside."""
    try:
        yield
    except FoveateError as error:
        raise FoveateError(f"{place}: {error}") from error.__cause__


def require_extra(extra: str) -> None:
    """Say how to install an extra whose libraries are missing, without importing them."""
    if not all(map(find_spec, _EXTRAS[extra])):
        raise FoveateError(f"needs the extra `{extra}`: pip install 'foveate[{extra}]'")
