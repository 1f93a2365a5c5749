"""Download buttons for figures and tables. A file is rendered only when its button is clicked."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from spkcore.experiment.export import format_latex_tables
from spkcore.experiment.results import attach_notes
from spkcore.io.csv_export import format_csv
from spkcore.plots.export import FIGURE_FORMATS, render_figure
from spkcore.ui.common.display import display_chart, display_download_button
from spkcore.utils.notices import Notice


def display_downloadable_chart(figure: go.Figure, key: str, file_stem: str = "", **options: Any) -> None:
    """Display a chart, then a download button for each of `FIGURE_FORMATS`. `file_stem` defaults to `key`."""
    display_chart(figure, key, **options)
    with st.container(horizontal=True, key=f"{key}-downloads"):
        for figure_format in FIGURE_FORMATS:
            st.download_button(
                figure_format.upper(),
                partial(render_figure, figure, figure_format),
                f"{file_stem or key}.{figure_format}",
                on_click="ignore",
                type="tertiary",
                icon=":material/download:",
            )


def render_csv_download(build_table: Callable[[], pd.DataFrame], notes: Sequence[Notice], file_stem: str) -> None:
    """Render the download button of a table of values, with `notes`."""
    display_download_button("CSV", lambda: format_csv(attach_notes(build_table(), notes)), f"{file_stem}.csv")


def render_latex_download(
    build_tables: Callable[[], Mapping[Any, pd.DataFrame]], notes: Sequence[Notice], file_stem: str
) -> None:
    """Render the download button of text tables by title, with `notes`."""
    display_download_button("LaTeX", lambda: format_latex_tables(build_tables(), notes), f"{file_stem}.tex")


def render_table_downloads(
    values: pd.DataFrame, text_tables: Mapping[Any, pd.DataFrame], notes: Sequence[Notice], file_stem: str
) -> None:
    """Render both download buttons, for tables that are already built."""
    render_csv_download(lambda: values, notes, file_stem)
    render_latex_download(lambda: text_tables, notes, file_stem)
