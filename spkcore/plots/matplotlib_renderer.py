"""Rendering of a Plotly figure by Matplotlib, which needs no browser.

The Plotly figure is the only description of a plot: its data, ranges, ticks and labels are read from there. This
module adds what print needs: the size of one column, and line styles that differ without color.
"""

import html
import textwrap
import threading
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import matplotlib.style
import numpy as np
import plotly.graph_objects as go
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D

COLUMN_WIDTH_INCHES = 3.3
PLOT_HEIGHT_INCHES = 2.9  # without the legend
POINTS_PER_PIXEL = 0.5
LINE_CHARACTERS = 48  # the text that fits across the column
LEGEND_HANDLE_CHARACTERS = 6
MAX_LEGEND_ENTRIES = 60
MAX_ANNOTATED_CELLS_PER_ROW = 12

_DASH_PATTERNS: dict[str, Any] = {
    "solid": "solid",
    "dash": (0, (4, 1.5)),
    "dot": (0, (1, 1.2)),
    "dashdot": (0, (4, 1.2, 1, 1.2)),
    "longdash": (0, (9, 2)),
    "longdashdot": (0, (6, 1, 1, 1, 1, 1)),
}
_MARKERS = {
    "circle": "o",
    "square": "s",
    "diamond": "D",
    "triangle-up": "^",
    "triangle-down": "v",
    "triangle-left": "<",
    "triangle-right": ">",
    "cross": "P",
    "x": "X",
    "star": "*",
    "diamond-tall": "d",
}
_LINE_MARKERS = ("", "^", "s", "v", "X", "*")  # A DET plot has its own meaning for circles and diamonds.
_CJK_FONTS = ("Noto Sans CJK JP", "WenQuanYi Zen Hei", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")
_STYLE = {
    "font.family": ["DejaVu Sans", *(name for name in _CJK_FONTS if name in fontManager.get_font_names())],
    "font.size": 7,
    "axes.labelsize": 8,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "0.88",
    "grid.linewidth": 0.4,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Publishers reject the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "spkcore",
    "savefig.dpi": 600,
}
# `file_kinds.FIGURE` recognizes the creator. Without a date, equal figures give equal bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"Creator": "spkcore", "CreationDate": None},
    "svg": {"Creator": "spkcore", "Date": None},
    "png": {"Creator": "spkcore"},
}
_STYLE_LOCK = threading.Lock()  # Matplotlib's style is global, and the dashboard's sessions are threads.


def _format_text(plotly_text: object) -> str:
    """Undo `escape_plot_text`, drop the control characters that XML forbids, and wrap the text to the column."""
    text = "".join(character if character.isprintable() else " " for character in html.unescape(str(plotly_text)))
    return textwrap.fill(text, LINE_CHARACTERS, max_lines=4, placeholder="…")


def _build_marker_style(trace: Any, symbol: str | None) -> dict[str, Any]:
    color = trace.marker.color or trace.line.color
    symbol = symbol or "circle"
    return {
        "marker": _MARKERS[symbol.removesuffix("-open")],
        "markersize": POINTS_PER_PIXEL * (trace.marker.size or 6),
        "markerfacecolor": "none" if symbol.endswith("-open") else color,
        "markeredgecolor": color,
        "markeredgewidth": 0.6,
    }


def _draw_scatter(axes: Any, trace: Any) -> Line2D:
    """Draw a trace of lines, markers or both, and return its handle for the legend."""
    coordinates = [trace[name] for name in "xyz" if name in trace]
    if isinstance(trace.marker.symbol, tuple):  # a symbol for each point
        for symbol, *point in zip(trace.marker.symbol, *coordinates, strict=True):
            [line] = axes.plot(*point, linestyle="none", zorder=3, **_build_marker_style(trace, symbol))
        return line
    style: dict[str, Any] = {"linestyle": "none"}
    if "lines" in trace.mode:
        style = {
            "linestyle": _DASH_PATTERNS[trace.line.dash or "solid"],
            "linewidth": POINTS_PER_PIXEL * (trace.line.width or 2),
            "color": trace.line.color,
        }
    if trace.mode != "lines":
        style |= _build_marker_style(trace, trace.marker.symbol)
    if "error_x" in trace and trace.error_x.array:
        lower_limits = np.subtract(trace.x, trace.error_x.arrayminus)
        axes.hlines(trace.y, lower_limits, np.add(trace.x, trace.error_x.array), trace.error_x.color, linewidth=1)
    [line] = axes.plot(*coordinates, **style)
    return line


def _assign_distinct_dashes(lines: Sequence[Line2D]) -> None:
    """Give each line its own dash pattern, and add markers once the patterns repeat."""
    patterns = list(_DASH_PATTERNS.values())
    for index, line in enumerate(lines):
        cycle, pattern_index = divmod(index, len(patterns))
        marker = _LINE_MARKERS[cycle % len(_LINE_MARKERS)]
        line.set(linestyle=patterns[pattern_index], marker=marker, markersize=3, markevery=0.12)


def _draw_heatmap(axes: Any, trace: Any) -> None:
    values = np.asarray(trace.z, float)
    mesh = axes.pcolormesh(values, cmap="cividis_r" if trace.reversescale else "cividis")
    for axis, labels in ((axes.xaxis, trace.x), (axes.yaxis, trace.y)):
        texts = [f"{label:g}" if isinstance(label, float) else _format_text(label) for label in labels]
        axis.set_ticks(np.arange(len(texts)) + 0.5, texts)
    if values.shape[1] <= MAX_ANNOTATED_CELLS_PER_ROW:
        rotation = 90 if values.shape[1] > MAX_ANNOTATED_CELLS_PER_ROW // 2 else 0
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            color = "black" if np.mean(mesh.to_rgba(value)[:3]) > 0.5 else "white"
            axes.text(column + 0.5, row + 0.5, f"{value:.3g}", color=color, rotation=rotation, ha="center", va="center")
    colorbar = axes.figure.colorbar(mesh, label=_format_text(trace.colorbar.title.text))
    colorbar.solids.set(rasterized=False, edgecolor="face")


def _format_axes(axes: Any, layout: Any) -> None:
    for name, spec in (("x", layout.xaxis), ("y", layout.yaxis)):
        axis = getattr(axes, f"{name}axis")
        axis.set_label_text(_format_text(spec.title.text or ""))
        if spec.tickvals:
            axis.set_ticks(spec.tickvals, spec.ticktext)
        if spec.showticklabels is False or spec.visible is False:
            axis.set_ticks([])
        axis.grid(bool(spec.showgrid))
        if spec.range:
            axes.set(**{f"{name}lim": spec.range})
    if layout.xaxis.zeroline:
        axes.axvline(0, color="0.4", linewidth=0.6)
    if layout.yaxis.scaleanchor:
        axes.set_aspect("equal", adjustable="datalim")
    for shape in layout.shapes:
        axes.add_artist(Line2D([shape.x0, shape.x1], [shape.y0, shape.y1], color="0.7", linewidth=0.5, zorder=1))
    for annotation in layout.annotations:
        axes.annotate(
            _format_text(annotation.text),
            (annotation.x, annotation.y),
            xycoords=tuple("axes fraction" if ref == "paper" else "data" for ref in (annotation.xref, annotation.yref)),
            ha=annotation.xanchor,
            va=annotation.yanchor or "center",
        )


def _add_legend(figure: Figure, handles: Sequence[Line2D], labels: Sequence[str], title: str) -> None:
    """Put the legend below the plot, and extend the figure by its height, so that it covers no data."""
    entry_characters = max(map(len, labels)) + LEGEND_HANDLE_CHARACTERS
    has_lines = any(handle.get_linestyle() != "None" for handle in handles)
    legend = figure.legend(
        handles,
        labels,
        title=title,
        loc="outside lower center",
        ncols=max((LINE_CHARACTERS + LEGEND_HANDLE_CHARACTERS) // entry_characters, 1),
        frameon=False,
        handlelength=3 if has_lines else 1,
        handletextpad=0.5,
        columnspacing=1,
        labelspacing=0.3,
        borderpad=0,
    )
    extent = legend.get_window_extent()
    figure.set_figheight(figure.get_figheight() + extent.height / figure.dpi)
    figure.set_figwidth(max(COLUMN_WIDTH_INCHES, extent.width / figure.dpi + 0.05))


def draw_figure(source: go.Figure) -> Figure:
    """Draw the scatter and heat-map traces of `source`."""
    figure = Figure((COLUMN_WIDTH_INCHES, PLOT_HEIGHT_INCHES), layout="constrained")
    is_3d = any(trace.type == "scatter3d" for trace in source.data)
    axes = figure.add_subplot(projection="3d" if is_3d else None)
    handles = []
    labels = []
    plain_lines = []
    for trace in source.data:
        if trace.type == "heatmap":
            _draw_heatmap(axes, trace)
            continue
        if not trace.type.startswith("scatter"):
            raise ValueError(f"A trace must be a scatter plot or a heat map, got {trace.type!r}.")
        line = _draw_scatter(axes, trace)
        if trace.mode == "lines":
            plain_lines.append(line)
        if trace.name and trace.showlegend is not False:
            handles.append(line)
            labels.append(_format_text(trace.name))
    _assign_distinct_dashes(plain_lines)
    if is_3d:
        axes.set(xticklabels=[], yticklabels=[], zticklabels=[])
    else:
        _format_axes(axes, source.layout)
    if source.layout.showlegend is not False and 0 < len(handles) <= MAX_LEGEND_ENTRIES:
        _add_legend(figure, handles, labels, _format_text(source.layout.legend.title.text or ""))
    return figure


def render_with_matplotlib(source: go.Figure, figure_format: str) -> bytes:
    """Return the file of `draw_figure`'s result. The user's own Matplotlib settings have no effect on it."""
    buffer = BytesIO()
    with _STYLE_LOCK, matplotlib.style.context(["default", _STYLE]):
        draw_figure(source).savefig(buffer, format=figure_format, metadata=_METADATA[figure_format])
    return buffer.getvalue()
