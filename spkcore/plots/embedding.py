"""Scatter plots of embeddings, colored by a label column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spkcore.plots.style import (
    FILLED_SYMBOLS,
    MODE_BAR_WIDTH,
    NEUTRAL_COLOR,
    OPEN_SYMBOLS,
    PALETTE,
    Trace,
    build_figure,
    escape_plot_text,
)

# Neither length shares a factor with the palette's, so a pair of color and symbol repeats as late as possible.
SYMBOLS_2D = (FILLED_SYMBOLS[0], *OPEN_SYMBOLS[1:], *FILLED_SYMBOLS[1:])
SYMBOLS_3D = ("circle", "square", "diamond", "circle-open", "square-open", "diamond-open", "cross")
SELECTION_COLOR = "#E4002B"
LEGEND_ENTRIES_PER_ROW = 5  # an estimate, for the figure's height
SEX_NAMES = {"f": "female", "m": "male"}
_UNLABELED_AXIS = {"showticklabels": False, "title": {"text": ""}}


def _build_2d_layout() -> dict[str, Any]:
    axis = _UNLABELED_AXIS | {"showgrid": False, "automargin": False}
    return {"xaxis": axis, "yaxis": axis | {"scaleanchor": "x"}, "plot_bgcolor": "rgba(138,143,152,0.07)"}


def _build_3d_layout() -> dict[str, Any]:
    axis = _UNLABELED_AXIS | {"showbackground": False, "showgrid": True, "gridcolor": NEUTRAL_COLOR, "zeroline": False}
    camera = {"eye": {"x": 1.5, "y": 1.5, "z": 1}}
    return {"scene": {"xaxis": axis, "yaxis": axis, "zaxis": axis, "aspectmode": "cube", "camera": camera}}


def _build_marker_trace(points: np.ndarray, marker: dict[str, Any]) -> Trace:
    trace = {"mode": "markers", "marker": marker, **dict(zip("xyz", points.T.astype(np.float32), strict=False))}
    if points.shape[1] == 3:
        return trace | {"type": "scatter3d"}
    # Plotly would dim the other points of a clicked plot. The selection has its own marker instead.
    return trace | {"type": "scatter", "unselected": {"marker": {"opacity": marker["opacity"]}}}


def plot_embeddings(
    points: np.ndarray, labels: pd.DataFrame, color_column: str = "speaker", selected_rows: Sequence[int] = ()
) -> go.Figure:
    """Plot (N, 2) or (N, 3) points, with a ring around `selected_rows`. A point's `customdata` is its row index.

    The marker symbol varies with the color, so that the groups differ in grayscale and for color-blind readers.
    """
    is_3d = points.shape[1] == 3
    symbols = SYMBOLS_3D if is_3d else SYMBOLS_2D
    point_size = 3 if is_3d else 7
    groups = labels[color_column].astype("str").fillna("")
    if color_column == "sex":
        groups = groups.replace(SEX_NAMES)
    hover_texts = [
        f"{escape_plot_text(row.id)}<br>{escape_plot_text(row.speaker)}, {escape_plot_text(row.channel)}"
        for row in labels.itertuples()
    ]
    traces: list[Trace] = []
    for group_index, (group_name, row_indices) in enumerate(groups.groupby(groups).indices.items()):
        marker = {
            "color": PALETTE[group_index % len(PALETTE)],
            "symbol": symbols[group_index % len(symbols)],
            "opacity": 0.85,
            "size": point_size,
        }
        traces.append(
            {
                **_build_marker_trace(points[row_indices], marker),
                "name": escape_plot_text(group_name or "unknown"),
                "hovertext": [hover_texts[index] for index in row_indices],
                "hoverinfo": "text",
                "customdata": row_indices[:, None].tolist(),
            }
        )
    legend_row_count = min(len(traces) // LEGEND_ENTRIES_PER_ROW, 6)
    if len(selected_rows):
        ring = {"color": SELECTION_COLOR, "symbol": "circle-open", "opacity": 1, "size": 3 * point_size}
        ring_trace = _build_marker_trace(points[list(selected_rows)], ring | {"line": {"width": 3}})
        traces.append(ring_trace | {"name": "selected", "showlegend": False, "hoverinfo": "skip"})
    return build_figure(
        traces,
        height=400 + 20 * legend_row_count,
        margin={"l": 0, "r": MODE_BAR_WIDTH, "t": 5, "b": 5},
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": -0.01, "yanchor": "top", "itemsizing": "constant"},
        **(_build_3d_layout() if is_3d else _build_2d_layout()),
    )
