"""Figures as PDF, SVG or PNG files. Matplotlib is imported only when a figure is rendered."""

from pathlib import Path
from typing import TYPE_CHECKING

from spkcore.storage import file_kinds
from spkcore.storage.outputs import check_output, write_bytes_output
from spkcore.utils.errors import InputError

if TYPE_CHECKING:
    import plotly.graph_objects as go

FIGURE_FORMATS = ("pdf", "svg", "png")


def _get_figure_format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def check_figure_path(path: Path | None) -> None:
    """Apply `check_output`, and raise InputError unless the suffix of `path` is one of `FIGURE_FORMATS`."""
    if path is not None and _get_figure_format(path) not in FIGURE_FORMATS:
        raise InputError(f"Cannot write {path}: the name of a figure must end in .pdf, .svg or .png.")
    check_output(path, file_kinds.FIGURE)


def render_figure(figure: "go.Figure", figure_format: str) -> bytes:
    """Render a figure of `spkcore.plots` for print, at the width of one column.

    Parameters
    ----------
    figure : plotly.graph_objects.Figure
        A figure of lines, markers or a heat map, such as a DET, embedding or sweep plot.
    figure_format : {"pdf", "svg", "png"}

    Returns
    -------
    bytes
        The file's content.
    """
    if figure_format not in FIGURE_FORMATS:
        raise InputError(f"figure_format must be one of {', '.join(FIGURE_FORMATS)}, got {figure_format!r}.")
    from spkcore.plots.matplotlib_renderer import render_with_matplotlib

    return render_with_matplotlib(figure, figure_format)


def write_figure(path: str | Path, figure: "go.Figure") -> None:
    """Write `render_figure`'s result, in the format that the suffix of `path` names."""
    path = Path(path)
    check_figure_path(path)
    write_bytes_output(path, render_figure(figure, _get_figure_format(path)), file_kinds.FIGURE)
