"""Plots that compare systems, parameter values or speakers."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spkcore.experiment.conditions import POOLED_CONDITION
from spkcore.experiment.results import MEAN_CONDITION, METRIC_TITLES, Comparison
from spkcore.plots.scores import LabeledCurve, plot_det_curves
from spkcore.plots.style import (
    NEUTRAL_COLOR,
    OPEN_SYMBOLS,
    PALETTE,
    Trace,
    assign_method_colors,
    build_figure,
    escape_plot_text,
    get_method_color,
)

SETTING_TITLES = {"n": "Weighting exponent n", "alpha": "Boundary exponent alpha", "neighbors": "R"}
ZOO_MARKERS = {
    "typical": {"color": NEUTRAL_COLOR, "symbol": "circle"},
    "dove": {"color": PALETTE[0], "symbol": "star"},
    "chameleon": {"color": PALETTE[2], "symbol": "square"},
    "phantom": {"color": PALETTE[3], "symbol": "diamond"},
    "worm": {"color": PALETTE[1], "symbol": "x"},
}
MAX_SVG_POINTS = 1000  # Larger scatter plots use WebGL.


def _get_display_scale(metric: str) -> int:
    """Return the factor from a metric to its displayed value: the EER is shown as a percentage."""
    return 100 if metric == "eer" else 1


def plot_comparison_det(
    comparison: Comparison, condition: str | None = None, system_names: Collection[str] | None = None
) -> go.Figure:
    """Plot the DET curves of one condition, for `system_names` or else for all systems.

    Without a `condition`, a single system gets a curve for each condition. Several systems are shown in the pooled
    condition if there is one, and otherwise in the first; the legend's title then names it.
    """
    systems = [system for system in comparison.systems if system_names is None or system.name in system_names]
    legend_title = ""
    if condition is None and len(systems) == 1 and len(comparison.conditions) > 1:
        legend_title = systems[0].name
        curves = [
            LabeledCurve(name, comparison.get_result(legend_title, name).det_curve) for name in comparison.conditions
        ]
    else:
        if condition is None:
            condition = POOLED_CONDITION if POOLED_CONDITION in comparison.conditions else comparison.conditions[0]
            if len(comparison.conditions) > 1:
                legend_title = f"Condition: {condition}"
        curves = [
            LabeledCurve(system.name, comparison.get_result(system.name, condition).det_curve, system.family)
            for system in systems
        ]
    return plot_det_curves(curves, 420 + 10 * len(curves), legend_title)


def plot_intervals(
    comparison: Comparison, condition: str = MEAN_CONDITION, metric: str = "eer", baseline: str | None = None
) -> go.Figure:
    """Plot each system's `metric` with its 95% interval, or its paired difference from `baseline`.

    A difference that is not significant has an open marker.
    """
    scale = _get_display_scale(metric)
    traces: list[Trace] = []
    system_labels: list[dict[str, Any]] = []
    colors = assign_method_colors(system.family for system in comparison.systems)
    for system in comparison.systems:
        if system.name == baseline:
            continue
        estimate = comparison.compute_estimate(system.name, condition, metric, baseline)
        if estimate is None:
            continue
        color = colors[system.family]
        if baseline is None:
            symbol = "circle"
            hover_text = estimate.format_text(metric)
        else:
            symbol = "circle" if estimate.is_significant else "circle-open"
            hover_text = f"{estimate.format_text(metric, '+')} {estimate.verdict}"
        y = -len(traces)
        trace: Trace = {
            "x": [scale * estimate.value],
            "y": [y],
            "mode": "markers",
            "marker": {"color": color, "size": 10, "symbol": symbol},
            "hovertext": hover_text,
            "hoverinfo": "text",
        }
        if estimate.low is not None and estimate.high is not None:
            trace["error_x"] = {
                "arrayminus": [scale * (estimate.value - estimate.low)],
                "array": [scale * (estimate.high - estimate.value)],
                "color": color,
            }
        traces.append(trace)
        # A label above its interval leaves the full width to the axis.
        position = {"xref": "paper", "x": 0.01, "xanchor": "left", "y": y + 0.42}
        system_labels.append({"text": escape_plot_text(system.name), "showarrow": False, **position})
    x_title = METRIC_TITLES[metric]
    if baseline is not None:
        x_title += " minus the baseline's; left is better"
    return build_figure(
        traces,
        x_title,
        height=130 + 46 * len(traces),
        showlegend=False,
        annotations=system_labels,
        xaxis={
            "zeroline": baseline is not None,
            "zerolinecolor": NEUTRAL_COLOR,
            "zerolinewidth": 2,
            "rangemode": "tozero",
        },
        yaxis={"visible": False, "range": [0.5 - len(traces), 0.8]},
    )


def _plot_sweep_curves(results: pd.DataFrame, setting: str, metric: str, method: str) -> go.Figure:
    traces = []
    conditions = results.groupby("condition", sort=False)
    for condition_index, (condition, rows) in enumerate(conditions):
        if condition == MEAN_CONDITION or len(conditions) == 1:
            line = {"color": get_method_color(method), "width": 3.5}
            symbol = "circle"
        else:
            line = {"color": NEUTRAL_COLOR, "width": 1}
            symbol = OPEN_SYMBOLS[(condition_index + 1) % len(OPEN_SYMBOLS)]
        traces.append(
            {
                "x": rows[setting].tolist(),
                "y": rows["value"].tolist(),
                "mode": "lines+markers",
                "name": escape_plot_text(condition),
                "line": line,
                "marker": {"symbol": symbol, "size": 8},
            }
        )
    x_title = SETTING_TITLES.get(setting, setting)
    return build_figure(traces, x_title, METRIC_TITLES[metric], xaxis={"autotypenumbers": "strict"})


def _plot_sweep_heatmap(results: pd.DataFrame, x_setting: str, y_setting: str, metric: str) -> go.Figure:
    cells = results.pivot_table("value", index=y_setting, columns=x_setting, sort=False)
    heatmap = {
        "type": "heatmap",
        "x": cells.columns.tolist(),
        "y": cells.index.tolist(),
        "z": cells.to_numpy(),
        "colorscale": "Cividis",
        "reversescale": True,
        "texttemplate": "%{z:.3g}",
        "colorbar": {"title": {"text": METRIC_TITLES[metric], "side": "right"}},
    }
    x_title = SETTING_TITLES.get(x_setting, x_setting)
    y_title = SETTING_TITLES.get(y_setting, y_setting)
    axis = {"type": "category", "showgrid": False}
    return build_figure([heatmap], x_title, y_title, xaxis=axis, yaxis=axis)


def plot_sweep(
    results: pd.DataFrame, metric: str = "eer", condition: str = MEAN_CONDITION, method: str = "lda"
) -> go.Figure:
    """Plot a sweep of one setting as a curve per condition, or a sweep of two as a heat map of `condition`.

    The swept settings are the columns of `results` that precede "condition".
    """
    settings = list(results.columns[: results.columns.get_loc("condition")])
    results = results.assign(value=_get_display_scale(metric) * results[metric])
    for setting in settings:
        if results[setting].hasnans:  # an optional integer setting, such as pca
            results[setting] = results[setting].astype("Int64").astype("str").fillna("none")
    if len(settings) == 1:
        return _plot_sweep_curves(results, settings[0], metric, method)
    return _plot_sweep_heatmap(results[results["condition"] == condition], settings[0], settings[1], metric)


def plot_zoo(zoo_table: pd.DataFrame) -> go.Figure:
    """Plot each speaker's mean impostor score against their mean target score. See `mistakes.build_zoo_table`."""
    traces = []
    for animal, marker in ZOO_MARKERS.items():
        rows = zoo_table[zoo_table["animal"] == animal]
        if rows.empty:
            continue
        traces.append(
            {
                "type": "scattergl" if len(zoo_table) > MAX_SVG_POINTS else "scatter",
                "x": rows["target_score"].to_numpy(np.float32),
                "y": rows["impostor_score"].to_numpy(np.float32),
                "name": animal,
                "mode": "markers",
                "marker": {**marker, "size": 10},
                "hovertext": [escape_plot_text(speaker) for speaker in rows["speaker"]],
            }
        )
    return build_figure(traces, "Mean target score", "Mean impostor score", showlegend=True)
