"""Options that hold several numbers."""

import re

from foveate.errors import FoveateError


def option_numbers(text: str, count: int, option: str, form: str) -> tuple[float, ...]:
    """The last two must be positive, as a width and a height are."""
    parts = re.split(r"\s*[x\u00d7,;*]\s*|\s+", text.strip().lower())
    if len(parts) == count and all(re.fullmatch(r"-?\d+(\.\d+)?", part) for part in parts):
        numbers = tuple(map(float, parts))
        if min(numbers[-2:]) > 0:
            return numbers
    raise FoveateError(f"{option} {text}: must be {form}")
