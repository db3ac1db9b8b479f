"""Putting the sections together."""

from collections.abc import Callable, Mapping
from typing import Any

from foveate.report import sections
from foveate.report.crops import crops
from foveate.report.drawing import styled
from foveate.report.gallery import gallery
from foveate.report.pooled import pooled
from foveate.report.ranking import Ranking
from foveate.report.rates import rates
from foveate.report.templating import render_template

# Each fills the template of its own name, or returns None when it has nothing to show.
SECTIONS: tuple[Callable[[Ranking], Mapping[str, Any] | None], ...] = (
    rates,
    pooled,
    sections.ranking,
    sections.differences,
    sections.parameters,
    sections.examples,
    crops,
    gallery,
    sections.failures,
    sections.method,
)


def render_page(ranked: Ranking) -> str:
    results = ranked.results
    with styled():
        contents = {section.__name__: content for section in SECTIONS if (content := section(ranked))}
    return render_template(
        "page.html",
        title=results.sweep.definition.title,
        credit=results.sweep.store.group.attributes.get("credit"),
        item_count=len(results.sweep.source),
        configuration_count=len(results.sweep.grid.distinct),
        failure_count=len(results.failures),
        score=ranked.score,
        contents=contents,
    )
