"""The HTML templates. Everything put into them is escaped."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined


def number(value: float | None) -> str:
    if value is None or not np.isfinite(value):
        return "\u2013"
    return (f"{value:.4f}" if value == 0 or 1e-4 <= abs(value) < 1e5 else f"{value:.1e}").replace(
        "-", "\u2212"
    )


_templates = Environment(
    loader=PackageLoader("foveate.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["number"] = number
_templates.filters["percent"] = lambda value: (
    f"{value:+.1f} %".replace("-", "\u2212") if np.isfinite(value) else "\u2013"
)


def render_template(template: str, /, **content: Any) -> str:
    return _templates.get_template(template).render(**content)
