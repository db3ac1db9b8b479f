"""Means and tests over tidy tables. Where there is too little data for a test, its row says so."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from foveate.report.ranking import bootstrap

_LEVEL = 0.05


def means(table: pd.DataFrame, value: str, by: Sequence[str]) -> pd.DataFrame:
    """The mean of each group's rows, with its 95 % bootstrap interval."""
    rows = [
        (*key, *(end[0] for end in bootstrap(group.to_numpy()[:, None])), len(group))
        for key, group in table.dropna(subset=value).groupby(list(by), sort=False)[value]
    ]
    return pd.DataFrame(rows, columns=[*by, value, "low", "high", "n"])


def contrasts(
    table: pd.DataFrame, value: str, between: str, within: Sequence[str], paired_by: str | None = None
) -> pd.DataFrame:
    """t-tests of each two levels of `between` in each group, with Bonferroni's correction over them all.

    They are paired by a column if one is named, and Welch's otherwise.
    """
    from statsmodels.stats.multitest import multipletests

    rows = []
    for key, group in table.dropna(subset=value).groupby(list(within), sort=False):
        levels = {
            name: each.set_index(paired_by or between)[value]
            for name, each in group.groupby(between, sort=False)
        }
        for (first, a), (second, b) in combinations(levels.items(), 2):
            if paired_by:
                a, b = a.align(b, join="inner")
            count = len(a) if paired_by else len(a) + len(b)
            rows.append((*key, first, second, count, b.mean() - a.mean(), *_t_test(b, a, bool(paired_by))))
    tests = pd.DataFrame(rows, columns=[*within, "first", "second", "n", "difference", "t", "p"])
    testable = tests["p"].notna().to_numpy()
    corrected = np.full(len(tests), np.nan)
    if testable.any():
        corrected[testable] = multipletests(tests["p"][testable], method="bonferroni")[1]
    return tests.assign(p_bonferroni=corrected, verdict=_verdicts(corrected))


def _t_test(b: Any, a: Any, paired: bool) -> tuple[float, float]:
    if min(len(a), len(b)) < 2:
        return np.nan, np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # values that do not vary
        result = stats.ttest_rel(b, a) if paired else stats.ttest_ind(b, a, equal_var=False)
    return (0.0, 1.0) if np.isnan(result.pvalue) else (result.statistic, result.pvalue)


def _verdicts(p: Any) -> Any:
    return np.select([np.isnan(p), p < _LEVEL], ["too few data", "significant"], "not significant").astype(
        object
    )


def anova(table: pd.DataFrame, value: str, factors: Sequence[str]) -> pd.DataFrame:
    """Type II ANOVA of the factors that vary, with their interaction if every combination has data."""
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    table = table.dropna(subset=value)
    factors = [factor for factor in factors if table[factor].nunique() > 1]
    cells = table.groupby(factors).ngroups if factors else 0
    columns = ["effect", "df", "df_residual", "F", "p", "verdict"]
    if not factors or len(table) <= cells or table[value].nunique() < 2:
        return pd.DataFrame([("any", np.nan, np.nan, np.nan, np.nan, "too few data")], columns=columns)
    crossed = cells == np.prod([table[factor].nunique() for factor in factors])
    found = anova_lm(ols(f"{value} ~ {(' * ' if crossed else ' + ').join(factors)}", table).fit(), typ=2)
    effects, p = found.drop("Residual"), found["PR(>F)"].to_numpy()[:-1]
    results = (
        effects.index,
        effects["df"].to_numpy(int),
        int(found["df"].iloc[-1]),
        effects["F"].to_numpy(),
        p,
    )
    return pd.DataFrame(dict(zip(columns, (*results, _verdicts(p)), strict=True)))
