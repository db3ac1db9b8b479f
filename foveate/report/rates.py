"""The rate-distortion section: curves, BD-rates, and close-ups at one rate."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from foveate.chunks.source import Getter
from foveate.chunks.steps import Schedule, Step, computed
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.codec.rates import bd_rate_or_reason
from foveate.ops.filters.levels import full_scale
from foveate.report.crops import densest
from foveate.report.drawing import COLOURS, crop_uri, figure_uri, short
from foveate.report.ranking import Ranking, column_means

_DISTORTIONS = ("depth_psnr", "view_psnr", "edge_rmse", "view_ssim", "encode_ms", "decode_ms")
_MOST_ITEMS_LISTED, _MOST_ITEMS_SHOWN = 12, 2


def rates(ranked: Ranking) -> dict[str, Any] | None:
    results, grid = ranked.results, ranked.results.sweep.grid
    along = next((axis.name for axis in grid.axes if axis.setting in ("quality", "rate")), None)
    if not along or "bpp" not in grid.scores:
        return None
    curves: dict[str, list[int]] = defaultdict(list)
    for number in grid.distinct:
        curves[grid.brief(number, without=along)].append(number)
    # A codec must not gain by failing on the hard items.
    coded = np.isfinite(results.scores["bpp"][:, grid.distinct])
    items = np.flatnonzero(coded[:, coded.any(axis=0)].all(axis=1))
    scores = {name: results.scores[name][items] for name in ("bpp", *_DISTORTIONS) if name in grid.scores}
    if not coded.any() or not len(items):
        return None
    anchor = next((name for name in curves if "hevc" in name.split(", ")), next(iter(curves)))
    judged = [name for name in _DISTORTIONS[:2] if name in scores]
    return {
        "figure": _plot(curves, scores),
        "anchor": anchor,
        "items": results.sweep.names[items][:_MOST_ITEMS_LISTED],
        "tables": {
            name: list(_savings(curves, anchor, scores["bpp"], scores[name]))
            for name in judged
            if len(curves) > 1
        },
        "crops": list(_close_ups(ranked, curves, items)),
    }


def _plot(curves: dict[str, list[int]], scores: dict[str, Array]) -> str:
    names = [name for name in scores if name != "bpp"]
    figure = Figure((11, 0.5 + 3.2 * -(-len(names) // 2)))
    for at, name in enumerate(names, 1):
        axes = figure.add_subplot(-(-len(names) // 2), 2, at)
        for line, (label, numbers) in enumerate(list(curves.items())[: 3 * len(COLOURS)]):
            x, y = column_means(scores["bpp"][:, numbers]), column_means(scores[name][:, numbers])
            # A mean that left out the lossless items would be of other items than its rate.
            order = [point for point in np.argsort(x) if np.isfinite(scores[name][:, numbers[point]]).all()]
            style = "o" + ("-", "--", ":")[line // len(COLOURS)]
            axes.plot(
                x[order],
                y[order],
                style,
                color=COLOURS[line % len(COLOURS)],
                markersize=3,
                label=short(label),
            )
        axes.set(
            xlabel="bits per pixel",
            ylabel=name,
            xscale="log",
            yscale="log" if name.endswith("_ms") else "linear",
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
        if name.endswith("_ms"):
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure_uri(figure)


def _savings(
    curves: dict[str, list[int]], anchor: str, bpp: Array, quality: Array
) -> Iterator[tuple[str, float, list[float], str]]:
    """For each curve: the mean BD-rate, the first items', and why any item has none."""
    for label, numbers in curves.items():
        if label != anchor:
            base = curves[anchor]
            found = [
                bd_rate_or_reason(rate[base], own[base], rate[numbers], own[numbers])
                for rate, own in zip(bpp, quality, strict=True)
            ]
            values, causes = np.array([value for value, _ in found]), [why for _, why in found if why]
            note = f"{len(causes)} of {len(found)} left out: {causes[0]}" if causes else ""
            yield label, column_means(values[:, None])[0], values[:_MOST_ITEMS_LISTED].tolist(), note


def _close_ups(ranked: Ranking, curves: dict[str, list[int]], items: Array) -> Iterator[Any]:
    """Each codec is run again, at the lowest rate that they all reached."""
    sweep, bpp = ranked.results.sweep, ranked.results.scores["bpp"]
    steps: dict[str, Any] = {
        label: sweep.grid.configurations[numbers[0]].scores["bpp"].step
        for label, numbers in list(curves.items())[:12]
    }
    shown = items[:_MOST_ITEMS_SHOWN]
    for item, get in zip(shown, sweep.source.getters(shown), strict=True):
        lowest = np.fmax.reduce([np.fmin.reduce(bpp[item, numbers]) for numbers in curves.values()])
        if all("rate" in step.parameters for step in steps.values()) and (
            rows := _at_rate(steps, get, rate := 1.01 * float(lowest))
        ):
            yield sweep.names[item], rate, rows


def _at_rate(steps: dict[str, Step], get: Getter, rate: float) -> list[list[tuple[str, str]]]:
    """A row of decoded maps and, if there are views, a row of those."""
    outputs = {}
    for label, step in steps.items():
        try:
            outputs[label] = Schedule([replace(step, parameters={**step.parameters, "rate": rate})]).outputs(
                get
            )
        except FoveateError:
            continue  # it may need what only the workers have
    if not outputs:
        return []
    inputs = next(iter(steps.values())).inputs
    original = computed(
        next(value for name, value in inputs.items() if name.endswith(("depth", "disparity"))), get
    )
    window = densest(
        np.sum([np.nan_to_num(np.abs(each["decoded_depth"] - original)) for each in outputs.values()], axis=0)
    )
    low, high = np.fmin.reduce(original[window], axis=None), np.fmax.reduce(original[window], axis=None)

    def grey(depth: Array) -> str:
        return crop_uri(depth[window] - low, float(high - low) or 1)

    rows = [[("original", grey(original))]]
    rows[0] += [
        (f"{label}: {each['bpp']:.3f} bpp, {each['depth_psnr']:.1f} dB", grey(each["decoded_depth"]))
        for label, each in outputs.items()
    ]
    if views := {label: each for label, each in outputs.items() if "view" in each}:
        pictures = [each["view"].astype(np.float32) for each in views.values()]
        spot = densest(np.atleast_3d(np.ptp(pictures, axis=0)).sum(axis=2))
        rows.append(
            [
                (
                    f"{label}: view {each['view_psnr']:.1f} dB",
                    crop_uri(each["view"][spot], full_scale(each["view"])),
                )
                for label, each in views.items()
            ]
        )
    return rows
