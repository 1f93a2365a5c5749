"""The style that all figures share.

The colors are mid-tones from the color-blind-safe palettes of Okabe and Ito and of Paul Tol, so they are legible on
both light and dark backgrounds.
"""

import html
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

Trace = dict[str, Any]

PALETTE = ("#0077BB", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#AA4499", "#999933", "#44AA99", "#EE3377")
TARGET_COLOR = PALETTE[0]
NONTARGET_COLOR = PALETTE[4]
NEUTRAL_COLOR = "#8A8F98"
DASH_STYLES = ("solid", "dash", "dashdot", "longdash", "longdashdot", "dot")
_SHAPES = "circle square triangle-up diamond x triangle-down star cross triangle-left diamond-tall triangle-right"
FILLED_SYMBOLS = tuple(_SHAPES.split())
OPEN_SYMBOLS = tuple(f"{symbol}-open" for symbol in FILLED_SYMBOLS)
MODE_BAR_WIDTH = 34  # pixels
TITLED_LEFT_MARGIN = 80
TITLED_BOTTOM_MARGIN = 66
LEGEND_TOP_MARGIN = 48  # for a legend of one row

_PALETTE_METHODS = ("lda", "wlda", "fishervoice", "mfd", "wmfd", "sn-lda", "sn-wlda", "pca", "wccn", "nap")
_METHOD_COLORS = {"none": NEUTRAL_COLOR} | dict(zip(_PALETTE_METHODS, PALETTE, strict=True))
_TRANSPARENT = "rgba(0,0,0,0)"
_DEFAULT_AXIS = {"gridcolor": "rgba(138,143,152,0.18)", "showgrid": True, "zeroline": False, "automargin": True}
# Backgrounds are transparent and no text color is set, so a figure inherits the theme of its page.
_DEFAULT_LAYOUT = {
    "paper_bgcolor": _TRANSPARENT,
    "plot_bgcolor": _TRANSPARENT,
    "colorway": PALETTE,
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    # The mode bar is vertical and stays in the right margin, so it covers neither the legend nor the data.
    "modebar": {"orientation": "v", "bgcolor": _TRANSPARENT, "color": NEUTRAL_COLOR, "activecolor": TARGET_COLOR},
    "hoverlabel": {"namelength": -1},
    "template": {},
}


def escape_plot_text(text: object) -> str:
    """Escape user text so that Plotly does not interpret it as HTML, TeX or a hover template."""
    return html.escape(str(text), quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def get_method_color(method: str) -> str:
    """Return the color of a projection or any other name. It is the same in every figure and process."""
    return _METHOD_COLORS.get(method) or PALETTE[zlib.crc32(method.encode()) % len(PALETTE)]


def assign_method_colors(methods: Iterable[str]) -> dict[str, str]:
    """Map each name to its color in one figure. A name that is no projection takes a free color if its own is used."""
    methods = list(dict.fromkeys(methods))
    colors = {method: _METHOD_COLORS[method] for method in methods if method in _METHOD_COLORS}
    for method in methods:
        if method not in colors:
            own_color = get_method_color(method)
            colors[method] = next((color for color in (own_color, *PALETTE) if color not in colors.values()), own_color)
    return colors


def compute_bin_centers(bin_edges: np.ndarray) -> np.ndarray:
    """Return the midpoint of each histogram bin."""
    return (bin_edges[1:] + bin_edges[:-1]) / 2


def build_figure(
    traces: Sequence[Any], x_title: str = "", y_title: str = "", height: int = 420, **layout: Any
) -> go.Figure:
    """Build a figure in the shared style. `layout` overrides Plotly layout properties."""
    axes = {
        axis_name: _DEFAULT_AXIS | {"title": {"text": title}} | layout.get(axis_name, {})
        for axis_name, title in (("xaxis", x_title), ("yaxis", y_title))
    }
    # Plotly draws a figure twice if an axis or the legend has to widen its margin.
    margin = {
        "l": TITLED_LEFT_MARGIN if y_title else 10,
        "b": TITLED_BOTTOM_MARGIN if x_title else 10,
        "r": MODE_BAR_WIDTH,
        "t": LEGEND_TOP_MARGIN if layout.get("showlegend", len(traces) > 1) else 30,
    }
    return go.Figure(list(traces), _DEFAULT_LAYOUT | {"margin": margin} | layout | axes | {"height": height})
