"""Plots of a back end's diagnostics: pair weights, eigenvalues and residuals."""

import numpy as np
import plotly.graph_objects as go

from spkcore.plots.style import NEUTRAL_COLOR, PALETTE, Trace, build_figure, compute_bin_centers, get_method_color
from spkcore.system.backend_diagnostics import SAMPLE_SIZE, PairWeights, ResidualQuantiles

WEIGHT_CURVE_BIN_COUNT = 200
MAX_BOUNDARY_WEIGHT = 0.5


def plot_pair_weights(pairs: PairWeights, method: str, height: int) -> go.Figure:
    """Plot the weight of a speaker pair against its distance, over a histogram of the distances."""
    counts, bin_edges = np.histogram(pairs.distances, bins=40)
    histogram = {
        "type": "bar",
        "x": compute_bin_centers(bin_edges),
        "y": counts / (counts.max() or 1),
        "name": "How many pairs, in a sample" if pairs.pair_count > SAMPLE_SIZE else "How many pairs",
        "marker": {"color": NEUTRAL_COLOR, "opacity": 0.3},
        "hoverinfo": "skip",
    }
    # Draw one pair per distance bin. The closest pairs are sparse, so they are all drawn; the rest form a smooth curve.
    distance_bins = np.floor(WEIGHT_CURVE_BIN_COUNT * pairs.distances / (np.ptp(bin_edges) or 1))
    drawn_indices = np.flatnonzero(np.diff(distance_bins, prepend=-1))
    weight_curve = {
        "x": pairs.distances[drawn_indices].astype(np.float32),
        "y": pairs.weights[drawn_indices].astype(np.float32),
        "name": "Weight of a pair",
        "mode": "lines+markers",
        "marker": {"color": get_method_color(method), "size": 4},
    }
    return build_figure(
        [histogram, weight_curve],
        "Distance between two training speakers",
        "Share of the largest",
        height,
        bargap=0.05,
        yaxis={"range": [0, 1.05], "tickformat": ".0%"},
    )


def plot_boundary_weights(weights: np.ndarray, method: str, height: int) -> go.Figure:
    """Plot the histogram of Fishervoice's weights g, from 0 (inside a class) to 0.5 (on a class boundary)."""
    weight_range = (0, MAX_BOUNDARY_WEIGHT)
    counts, bin_edges = np.histogram(weights.clip(*weight_range), bins=50, range=weight_range)
    histogram = {
        "type": "bar",
        "x": compute_bin_centers(bin_edges),
        "y": counts / max(len(weights), 1),
        "marker": {"color": get_method_color(method)},
    }
    return build_figure(
        [histogram],
        "g, from 0 (far from an impostor) to 0.5 (on the boundary)",
        "Share of sampled recording-impostor pairs",
        height,
        bargap=0.05,
        xaxis={"range": weight_range},
        yaxis={"type": "log", "range": [-4.5, 0], "dtick": 1, "tickformat": "~%"},
    )


def plot_eigenvalue_spectrum(spectrum: np.ndarray, output_dimension: int, method: str, height: int = 340) -> go.Figure:
    """Plot a projection's eigenvalues as fractions of their sum, with the first `output_dimension` highlighted."""
    fractions = (spectrum / (spectrum.sum() or 1)).astype(np.float32)
    ranks = np.arange(1, len(spectrum) + 1)
    groups = [
        ("Kept", slice(output_dimension), get_method_color(method)),
        ("Dropped", slice(output_dimension, None), NEUTRAL_COLOR),
    ]
    traces = [
        {"x": ranks[span], "y": fractions[span], "name": name, "mode": "markers", "marker": {"color": color, "size": 5}}
        for name, span, color in groups
    ]
    y_axis = {"type": "log", "tickformat": "~%", "dtick": 1}
    return build_figure(traces, "Direction", "Share of the eigenvalues", height, yaxis=y_axis, showlegend=True)


def plot_residual_quantiles(quantiles: ResidualQuantiles) -> go.Figure:
    """Draw a Q-Q plot of the squared residual norms. A model that fits the tails lies on the diagonal."""
    models = [
        ("Gaussian", quantiles.gaussian, PALETTE[4], "square"),
        ("Student's t", quantiles.student, PALETTE[0], "circle"),
    ]
    traces: list[Trace] = [
        {
            "x": expected.astype(np.float32),
            "y": quantiles.observed.astype(np.float32),
            "name": name,
            "mode": "markers",
            "marker": {"color": color, "symbol": symbol, "size": 5},
        }
        for name, expected, color, symbol in models
        if expected is not None
    ]
    observed_range = quantiles.observed[[0, -1]].tolist()
    traces.append(
        {
            "x": observed_range,
            "y": observed_range,
            "name": "A perfect fit",
            "mode": "lines",
            "line": {"color": NEUTRAL_COLOR, "dash": "dot", "width": 1.5},
            "hoverinfo": "skip",
        }
    )
    axis = {"type": "log", "dtick": "D2", "tickformat": "~g", "minorloglabels": "complete"}
    return build_figure(traces, "Squared residual that the model expects", "Observed", 340, xaxis=axis, yaxis=axis)
