"""Text, tables, charts and progress bars. User-supplied text is always displayed literally."""

import html
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from spkcore.experiment.tables import EstimateCell
from spkcore.utils.errors import InputError
from spkcore.utils.progress import ProgressCallback

DRAWING_PAUSE_SECONDS = 0.15

_PLOTLY_CONFIG = {
    "displaylogo": False,
    "modeBarButtonsToRemove": ["select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale"],
}
_EMPTY_FIGURE = go.Figure(layout={"template": {}})
_EMOJI_OR_ARROW_START = re.compile(r":(?=\S)|(?<!\S)[-<>~](?=[-=>])")
_ASCII_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_WORD_JOINER = "\u2060"


class Column(NamedTuple):
    """The title of a table column, and the `str.format` template of its values."""

    title: str
    template: str = "{}"


def escape_markdown(text: object) -> str:
    """Escape `text` for the places where Streamlit parses Markdown: labels, captions, headings and messages."""
    single_line = " ".join(str(text).split())
    # Streamlit substitutes emoji codes and arrows even when they are escaped, so an invisible character splits them.
    single_line = _EMOJI_OR_ARROW_START.sub(rf"\g<0>{_WORD_JOINER}", single_line)
    return _ASCII_PUNCTUATION.sub(r"\\\g<0>", single_line)


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun, as in "1 speaker" or "1,200 speakers"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def display_heading(heading: str, caption: str = "") -> None:
    """Display a heading, and a caption below it."""
    st.header(escape_markdown(heading), anchor=False)
    if caption:
        st.caption(escape_markdown(caption))


def display_error(message: object) -> None:
    """Display an error box."""
    st.error(escape_markdown(message), icon=":material/error:")


@contextmanager
def display_input_errors() -> Iterator[None]:
    """Display the message of an `InputError` that the block raises, and continue after the block."""
    try:
        yield
    except InputError as error:
        display_error(error)


def display_warnings(messages: Iterable[str]) -> None:
    """Display the distinct messages in one warning box, if there are any."""
    lines = [escape_markdown(message) for message in dict.fromkeys(messages)]
    if lines:
        st.warning("  \n".join(lines), icon=":material/warning:")


def display_notes(messages: Iterable[str]) -> None:
    """Display the distinct messages in one caption, if there are any."""
    lines = [f":material/info: {escape_markdown(message)}" for message in dict.fromkeys(messages)]
    if lines:
        st.caption("  \n".join(lines))


def display_chart(figure: go.Figure, key: str, **options: Any) -> Any:
    """Display a Plotly figure. Its container has the CSS class `st-key-KEY`."""
    return st.plotly_chart(figure, key=key, config=_PLOTLY_CONFIG, **options)


def preload_chart_library() -> None:
    """Make the browser load Plotly, which takes it about a second, without waiting for the page's first chart."""
    with st.container(key="preload"):  # style.css hides it
        st.plotly_chart(_EMPTY_FIGURE)


def pause_for_new_result(state_key: str, result_id: object) -> None:
    """Pause the script if `result_id` changed since the previous run, so that the browser paints that result first.

    The browser renders all the elements that have arrived in one pass, so any further chart would delay the result.
    A widget change during the pause also cancels the rest of the run before it takes any CPU time.
    """
    if st.session_state.get(state_key, result_id) != result_id:
        time.sleep(DRAWING_PAUSE_SECONDS)
    st.session_state[state_key] = result_id


def display_command(command: str) -> None:
    """Display a shell command that the user can copy."""
    st.code(command, "bash", wrap_lines=True)


def _format_cell(value: object) -> str:
    if not (isinstance(value, EstimateCell) and value.interval_text):
        return f"<td>{html.escape(str(value))}</td>"
    verdict = f'<span class="{value.verdict}">{value.verdict}</span>'
    return f"<td>{value.value_text} <small>{value.interval_text}</small> {verdict}</td>"


def display_table(table: pd.DataFrame, /, **columns: Column) -> None:
    """Display a short table as HTML: the given `columns`, or by default all. Intervals use a smaller font."""
    if columns:
        formatted_columns = [table[name].map(column.template.format) for name, column in columns.items()]
        titles = [column.title for column in columns.values()]
        table = pd.concat(formatted_columns, axis=1).set_axis(titles, axis=1)
    header = "".join(f"<th>{html.escape(str(title))}</th>" for title in table.columns)
    body = "".join(f"<tr>{''.join(map(_format_cell, row))}</tr>" for row in table.itertuples(index=False))
    st.html(f'<div class="spk-table"><table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table></div>')


def display_download_button(label: str, build_content: Callable[[], str | bytes], file_name: str) -> None:
    """Display a download button. `build_content` is called only when it is clicked."""
    st.download_button(label, build_content, file_name, on_click="ignore", icon=":material/download:")


def compute_progress_fraction(completed_steps: int, total_steps: int) -> float:
    """Return the value of a progress bar, in [0, 1]."""
    return min(completed_steps / max(total_steps, 1), 1.0)


@contextmanager
def display_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar, which is removed after the block.

    If the user changes a widget, Streamlit interrupts the computation at the next call of the callback.
    """
    placeholder = st.empty()

    def update_progress(stage: str, completed_steps: int, total_steps: int) -> None:
        label = f"{escape_markdown(stage)}: {completed_steps} of {total_steps}"
        placeholder.progress(compute_progress_fraction(completed_steps, total_steps), label)

    try:
        yield update_progress
    finally:
        placeholder.empty()


def display_tabs(key: str, renderers: Mapping[str, Callable[[], object]]) -> None:
    """Display tabs, and call the renderer of the open one only. The URL parameter `key` holds its label."""
    tabs = st.tabs(list(renderers), key=key, bind="query-params")
    for tab, render_tab in zip(tabs, renderers.values(), strict=True):
        if tab.open:
            with tab, display_input_errors():
                render_tab()
