"""Plots of score lists: DET curves, score distributions and calibration."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from scipy.special import expit, ndtri

from spkcore.metrics.detection import DetCurve, Roc
from spkcore.plots.style import (
    DASH_STYLES,
    NEUTRAL_COLOR,
    NONTARGET_COLOR,
    PALETTE,
    TARGET_COLOR,
    Trace,
    assign_method_colors,
    build_figure,
    compute_bin_centers,
    escape_plot_text,
)

DET_TICK_PERCENTAGES = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95, 99])
MARKER_RATE_LIMITS = (0.00003, 0.997)  # The probit of 0 or 1 is infinite, so markers are clipped to the plot's edge.
RATES_HOVER_TEMPLATE = "false alarms %{customdata[0]:.2%}, misses %{customdata[1]:.2%}"
TRIAL_SCORE_COLOR = PALETTE[1]
DISTRIBUTION_HEIGHT = 340


class LabeledCurve(NamedTuple):
    """A DET curve with its legend name. `method` selects the color; a reference curve is thin and gray."""

    name: str
    det: DetCurve
    method: str = ""
    is_reference: bool = False


def _compute_probit(rates: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(rates, 1e-6, 1 - 1e-6)).astype(np.float32)


def _build_det_coordinates(false_alarm_rates: ArrayLike, miss_rates: ArrayLike) -> dict[str, np.ndarray]:
    return {
        "x": _compute_probit(false_alarm_rates),
        "y": _compute_probit(miss_rates),
        "customdata": np.c_[false_alarm_rates, miss_rates].astype(np.float32),
    }


def _build_det_traces(curve: LabeledCurve, legend_group: str, color: str, dash: str) -> list[Trace]:
    """Return the trace of the curve, then the trace of its EER and minDCF markers."""
    legend = {"name": escape_plot_text(curve.name), "legendgroup": legend_group}
    line_trace = {
        **legend,
        **_build_det_coordinates(curve.det.false_alarm, curve.det.miss),
        "mode": "lines",
        "line": {"color": color, "width": 1.5 if curve.is_reference else 2.5, "dash": dash},
        "hovertemplate": RATES_HOVER_TEMPLATE,
    }
    min_dcf_false_alarm, min_dcf_miss = curve.det.min_dcf_point
    coordinates = _build_det_coordinates([curve.det.eer, min_dcf_false_alarm], [curve.det.eer, min_dcf_miss])
    for axis_name in ("x", "y"):
        coordinates[axis_name] = coordinates[axis_name].clip(*_compute_probit(MARKER_RATE_LIMITS))
    marker_trace = {
        **legend,
        **coordinates,
        "mode": "markers",
        "marker": {"color": color, "size": 6 if curve.is_reference else 10, "symbol": ["circle", "diamond"]},
        "showlegend": False,
        "text": ["EER", "minDCF"],
        "hovertemplate": "%{text}: " + RATES_HOVER_TEMPLATE,
    }
    return [line_trace, marker_trace]


def _compute_det_ranges(curves: Sequence[LabeledCurve]) -> tuple[list[float], list[float]]:
    """Return the probit ranges of the false-alarm and miss axes.

    Each limit has two fixed values, so the axes do not move with a slider unless a marker would leave the plot.
    """
    eers = np.array([curve.det.eer for curve in curves])
    min_dcf_points = np.reshape([curve.det.min_dcf_point for curve in curves], (-1, 2))
    marker_rates = np.vstack([min_dcf_points, np.column_stack([eers, eers])])  # columns: false alarm, miss
    extend_lower = (marker_rates < (0.0003, 0.003)).any(axis=0) | (eers <= 0.005).any()
    extend_upper = (marker_rates > (0.6, 0.8)).any(axis=0)
    lower_rates = np.where(extend_lower, 0.00002, (0.0002, 0.002))
    upper_rates = np.where(extend_upper, 0.998, (0.65, 0.85))
    false_alarm_range, miss_range = _compute_probit(np.column_stack([lower_rates, upper_rates])).tolist()
    return false_alarm_range, miss_range


def plot_det_curves(curves: Sequence[LabeledCurve], height: int = 460, legend_title: str = "") -> go.Figure:
    """Plot DET curves on probit axes. A circle marks each EER and a diamond each minDCF."""
    traces: list[Trace] = []
    color_counts: Counter[str] = Counter()
    colors = assign_method_colors(curve.method or curve.name for curve in curves if not curve.is_reference)
    for curve_index, curve in enumerate(curves):
        color = NEUTRAL_COLOR if curve.is_reference else colors[curve.method or curve.name]
        # Curves of one color differ in dash style. Reference curves take the styles in reverse, starting with dots.
        dash_styles = DASH_STYLES[::-1] if curve.is_reference else DASH_STYLES
        dash = dash_styles[color_counts[color] % len(dash_styles)]
        color_counts[color] += 1
        traces += _build_det_traces(curve, str(curve_index), color, dash)
    ticks = {
        "tickvals": _compute_probit(DET_TICK_PERCENTAGES / 100).tolist(),
        "ticktext": [f"{percentage:g}" for percentage in DET_TICK_PERCENTAGES],
    }
    diagonal = {
        "type": "line",
        "layer": "below",
        "opacity": 0.5,
        "line": {"color": NEUTRAL_COLOR, "width": 1},
        "x0": -4,
        "y0": -4,
        "x1": 3,
        "y1": 3,
    }
    marker_legend = {
        "text": "● EER   ◆ minDCF",
        "xref": "paper",
        "yref": "paper",
        "x": 0.98,
        "y": 0.98,
        "xanchor": "right",
        "yanchor": "top",
        "showarrow": False,
    }
    false_alarm_range, miss_range = _compute_det_ranges(curves)
    return build_figure(
        traces,
        "False alarms (%)",
        "Misses (%)",
        height,
        xaxis=ticks | {"range": false_alarm_range},
        yaxis=ticks | {"range": miss_range},
        shapes=[diagonal],
        annotations=[marker_legend],
        showlegend=True,
        legend_title_text=escape_plot_text(legend_title),
    )


def compute_score_range(roc: Roc) -> tuple[float, float]:
    """Return a padded score range that excludes the outer 0.2% of each class, which would compress the plot."""
    limits = []
    for sorted_scores in (roc.target_scores, roc.nontarget_scores):
        trim_count = len(sorted_scores) // 500
        limits += [sorted_scores[trim_count], sorted_scores[-1 - trim_count]]
    padding = 0.02 * (max(limits) - min(limits)) or 1
    return float(min(limits) - padding), float(max(limits) + padding)


def _build_class_traces(
    x: np.ndarray, target_values: np.ndarray, nontarget_values: np.ndarray, **style: Any
) -> list[Trace]:
    classes = [("Same speaker", target_values, TARGET_COLOR), ("Different speakers", nontarget_values, NONTARGET_COLOR)]
    return [
        {"x": x.astype(np.float32), "y": values.astype(np.float32), "name": name, "marker": {"color": color}, **style}
        for name, values, color in classes
    ]


def _build_vertical_line(x: float) -> dict[str, Any]:
    line = {"color": NEUTRAL_COLOR, "dash": "dash", "width": 2}
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def plot_score_histogram(roc: Roc, threshold: float | None = None) -> go.Figure:
    """Plot the target and non-target score distributions, each normalized to sum to 1, and the `threshold`."""
    bin_edges = np.linspace(*compute_score_range(roc), 71)
    miss_rates, false_alarm_rates = roc.compute_error_rates(bin_edges)
    traces = _build_class_traces(
        compute_bin_centers(bin_edges), np.diff(miss_rates), -np.diff(false_alarm_rates), type="bar", opacity=0.7
    )
    return build_figure(
        traces,
        "Score",
        "Share of trials",
        DISTRIBUTION_HEIGHT,
        barmode="overlay",
        bargap=0,
        shapes=[] if threshold is None else [_build_vertical_line(threshold)],
        yaxis={"tickformat": ".1~%"},
    )


def plot_decision(target_llrs: np.ndarray, nontarget_llrs: np.ndarray, llr: float, threshold: float) -> go.Figure:
    """Plot one trial's `llr` and the `threshold` over the target and non-target distributions."""
    scores = np.concatenate([target_llrs, nontarget_llrs])
    is_target = np.arange(len(scores)) < len(target_llrs)
    figure = plot_score_histogram(Roc(scores, is_target), threshold)
    figure.add_shape(_build_vertical_line(llr) | {"line": {"color": TRIAL_SCORE_COLOR, "width": 3}})
    # Each label extends away from the other line, so the labels never overlap.
    for x, other_x, text in [(llr, threshold, "<b>This trial</b>"), (threshold, llr, "Threshold")]:
        anchor = "left" if x > other_x else "right"
        figure.add_annotation(x=x, y=1, yref="paper", text=text, showarrow=False, xanchor=anchor, yanchor="bottom")
    return figure.update_layout(height=400, legend_y=1.08)


def plot_tippett(roc: Roc) -> go.Figure:
    """Plot the fraction of target and of non-target trials at or above each log-likelihood ratio."""
    llrs = np.linspace(*compute_score_range(roc), 150)
    miss_rates, false_alarm_rates = roc.compute_error_rates(llrs)
    return build_figure(
        _build_class_traces(llrs / np.log(10), 1 - miss_rates, false_alarm_rates, mode="lines"),
        "log10 likelihood ratio",
        "Share of trials at or above",
        DISTRIBUTION_HEIGHT,
        shapes=[_build_vertical_line(0)],
        yaxis={"tickformat": ".0%"},
    )


def plot_bayes_error(roc: Roc) -> go.Figure:
    """Plot the normalized Bayes error rate against the prior log odds (Brümmer and de Villiers, 2011).

    The gap between the actual and the minimum error is the calibration loss. Above 1, deciding by the prior alone
    is better than using the scores.
    """
    prior_log_odds = np.linspace(-7, 7, 141)
    priors = expit(prior_log_odds)
    error_weights = np.column_stack([priors, 1 - priors]) / np.minimum(priors, 1 - priors)[:, None]
    actual_errors = np.sum(error_weights * np.column_stack(roc.compute_error_rates(-prior_log_odds)), axis=1)
    minimum_errors = (error_weights @ np.array(roc.convex_hull)).min(axis=1)
    lines = [
        ("Actual", actual_errors, TARGET_COLOR, "solid"),
        ("Perfectly calibrated", minimum_errors, TARGET_COLOR, "dash"),
        ("Prior alone", np.ones_like(priors), NEUTRAL_COLOR, "dot"),
    ]
    x = prior_log_odds.astype(np.float32)
    traces = [
        {"x": x, "y": errors.astype(np.float32), "name": name, "line": {"color": color, "dash": dash}}
        for name, errors, color, dash in lines
    ]
    return build_figure(
        traces, "Prior log odds of the same speaker", "Normalised error", DISTRIBUTION_HEIGHT, yaxis={"range": [0, 1.2]}
    )
