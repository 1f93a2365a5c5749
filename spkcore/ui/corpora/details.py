"""The statistics and the validation report of one corpus."""

from functools import partial

import pandas as pd
import streamlit as st

from spkcore.io.csv_export import format_csv
from spkcore.plots.recordings import plot_duration_histogram
from spkcore.ui import get_page_path
from spkcore.ui.common.display import (
    Column,
    display_chart,
    display_download_button,
    display_heading,
    display_notes,
    display_table,
    display_warnings,
)
from spkcore.ui.common.entries import display_split_table, render_entry_actions
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.sources import build_corpus_source
from spkcore.ui.common.state import open_in_explore
from spkcore.workspace.repository import Entry
from spkcore.workspace.validation import CorpusReport

MAX_TABLE_ROWS = 50
METRIC_WIDTH = 160


def _open_in_train(entry: Entry) -> None:
    st.session_state.pop("make", None)  # Resets the form to that of a whole system.
    st.switch_page(get_page_path("train"), query_params={"training": entry.id})


def _render_header(entry: Entry, is_trainable: bool) -> None:
    repository = get_workspace().corpora
    if entry.metadata.owns_recordings:
        deletion_note = "Its recordings and its vectors in Explore are deleted."
    else:
        deletion_note = "Your own files stay. What was computed from them is deleted, with its vectors in Explore."
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        display_heading(entry.name)
        if repository.is_explorable(entry) and st.button("Explore", type="primary"):
            open_in_explore(build_corpus_source(entry))
        if is_trainable and st.button("Train on it", type="primary" if entry.metadata.has_audio else "secondary"):
            _open_in_train(entry)
        render_entry_actions(repository, entry, f"{deletion_note} Models trained on it stay.")


def _display_counts(entry: Entry, report: CorpusReport) -> None:
    metadata = entry.metadata
    values = {"Speakers": f"{metadata.speaker_count:,}"}
    if metadata.has_audio:
        values["Recordings"] = f"{metadata.recording_count:,}"
        values["Hours"] = f"{report.summary['hours'].sum():.2f}"
        values["Problem files"] = f"{len(report.problems):,}"
        values["Duplicates"] = f"{len(report.duplicate_recordings):,}"
    else:
        values["Vectors"] = f"{metadata.recording_count:,}"
    if len(report.mislabeled):
        values["Doubtful labels"] = f"{len(report.mislabeled):,}"
    with st.container(horizontal=True):
        for label, value in values.items():
            st.metric(label, value, width=METRIC_WIDTH)


def _render_issue_table(title: str, table: pd.DataFrame, /, **columns: Column) -> None:
    """Display the first rows of a table, unless it is empty, with a download button for all of it."""
    if table.empty:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(title, anchor=False)
        label = f"All {len(table):,} as CSV" if len(table) > MAX_TABLE_ROWS else "CSV"
        display_download_button(label, partial(format_csv, table), f"{title.lower()}.csv")
    display_table(table.head(MAX_TABLE_ROWS), **columns)


def _render_issues(report: CorpusReport) -> None:
    if len(report.problems):
        usage_labels = report.problems["usable"].map({True: "Used", False: "Left out"})
        _render_issue_table(
            "Problem files",
            report.problems.assign(usable=usage_labels),
            id=Column("Recording"),
            usable=Column(""),
            cause=Column("Cause"),
        )
    _render_issue_table(
        "Probably mislabelled",
        report.mislabeled,
        id=Column("Recording"),
        speaker=Column("Labelled as"),
        probable_speaker=Column("Sounds like"),
        deviation=Column("Below the usual score by", "{:.1f} SD"),
    )
    _render_issue_table(
        "Duplicate recordings",
        report.duplicate_recordings,
        id=Column("Recording"),
        speaker=Column("Speaker"),
        same_as=Column("Is the same as"),
        same_as_speaker=Column("Of the speaker"),
    )
    _render_issue_table(
        "Probable duplicate speakers",
        report.duplicate_speakers,
        speaker=Column("Speaker"),
        other=Column("Is very similar to"),
        similarity=Column("Cosine", "{:.2f}"),
    )


def render_corpus_details(entry: Entry) -> None:
    """Render the actions, the statistics and the validation issues of a corpus."""
    error_message = entry.error or entry.metadata.validation_error
    _render_header(entry, is_trainable=not error_message)
    report = get_workspace().corpora.load_report(entry)
    _display_counts(entry, report)
    if error_message:
        display_warnings([f"It cannot be trained on or explored. {error_message}"])
    split_column, histogram_column = st.columns(2, gap="large")
    with split_column:
        display_split_table(report)
        display_notes(report.notes)
    if len(report.durations):
        with histogram_column:
            display_chart(plot_duration_histogram(report.durations), "durations")
    _render_issues(report)
