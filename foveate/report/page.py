"""Putting the sections together."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from foveate.cluster.sweep import Results
from foveate.report import sections
from foveate.report.drawing import styled
from foveate.report.ranking import Ranking

# Each fills the template of its own name, or returns None when it has nothing to show.
SECTIONS: tuple[Callable[[Ranking], Mapping[str, Any] | None], ...] = (
    sections.ranking,
    sections.differences,
    sections.parameters,
    sections.examples,
    sections.failures,
    sections.method,
)


def number(value: float) -> str:
    if not np.isfinite(value):
        return "\u2013"
    return (f"{value:.4f}" if value == 0 or 1e-4 <= abs(value) < 1e5 else f"{value:.1e}").replace(
        "-", "\u2212"
    )


def render_page(results: Results) -> str:
    ranked = Ranking.of(results)
    with styled():
        contents = {section.__name__: content for section in SECTIONS if (content := section(ranked))}
    templates = Environment(
        loader=PackageLoader("foveate.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = number
    return templates.get_template("page.html").render(
        title=results.sweep.definition.title,
        credit=results.sweep.store.group.attributes.get("credit"),
        item_count=len(results.sweep.source),
        configuration_count=len(results.sweep.grid.distinct),
        failure_count=len(results.failures),
        score=ranked.score,
        contents=contents,
    )
