"""The figures in `docs/benchmarks.md`: a table for each benchmark, under its name."""

import re
from collections.abc import Sequence

from benchmarks.harness import ROOT, Figure

PAGE = ROOT / "docs" / "benchmarks.md"
HEADER = "| Job | Figure | Detail | Bound |\n|---|---|---|---|"

_START = "\n## Figures\n"


def row(figure: Figure) -> str:
    bounds = (("≥", figure.at_least), ("≤", figure.at_most))
    notes = [f"{sign} {bound:.3g}" for sign, bound in bounds if "inf" not in str(bound)]
    value = float(f"{figure.value:.{4 if figure.unit == 'dB' else 3}g}")
    shown = f"{value:,g} {figure.unit}".strip()
    return (
        f"| {figure.job} | {shown} | {figure.detail} | {' '.join(notes + ['MISSED'] * (not figure.holds))} |"
    )


def renew(name: str, rows: Sequence[str], order: Sequence[str]) -> None:
    """Replace one benchmark's table, and keep the others."""
    text, _, figures = PAGE.read_text().partition(_START)
    tables = dict(re.findall(r"### (\w+)\n\n((?:\|.*\n)+)", figures)) | {name: "\n".join([HEADER, *rows, ""])}
    PAGE.write_text(
        text + _START + "".join(f"\n### {each}\n\n{tables[each]}" for each in order if each in tables)
    )
