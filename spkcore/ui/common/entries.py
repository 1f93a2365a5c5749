"""Widgets that select, describe, rename and delete workspace entries."""

from collections.abc import Sequence

import streamlit as st

from spkcore.ui.common.display import Column, display_input_errors, display_table, escape_markdown, format_count
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.sources import evict_studies, list_sources
from spkcore.ui.common.url_state import select_by_id
from spkcore.workspace.repository import MAX_NAME_LENGTH, Entry, Repository
from spkcore.workspace.validation import CorpusReport


def select_entry(label: str, entries: Sequence[Entry], key: str) -> Entry:
    """Select one of `entries`, which must not be empty. The URL parameter `key` holds its id."""
    selected_id = select_by_id(label, {entry.id: entry.name for entry in entries}, key)
    return next(entry for entry in entries if entry.id == selected_id)


def display_entry_title(entry: Entry, description: str) -> None:
    """Display the name of an entry above its description, or above its error if it cannot be read."""
    with st.container(gap=None):
        st.markdown(f"**{escape_markdown(entry.name)}**")
        st.caption(escape_markdown(entry.error or description))


def _delete_entry(repository: Repository, entry: Entry) -> None:
    """Delete an entry, and evict from memory the vectors that were deleted with it."""
    previous_sources = list_sources()
    repository.delete_entry(entry)
    for name in previous_sources.keys() - list_sources().keys():
        evict_studies(previous_sources[name])


def render_entry_actions(repository: Repository, entry: Entry, deletion_note: str = "") -> None:
    """Render Rename and Delete in a horizontal container. `deletion_note` says what else is deleted, but for jobs."""
    # The key depends on the name, so that renaming closes the popover.
    with st.popover("Rename", key=f"rename-{entry.id}-{hash(entry.name)}"), st.form(f"name-{entry.id}", border=False):
        name = st.text_input("New name", entry.name, MAX_NAME_LENGTH, width=280)
        if st.form_submit_button("Save name"):
            with display_input_errors():
                repository.rename_entry(entry, name)
                st.rerun()
    with st.popover("Delete", key=f"delete-{entry.id}"):
        _render_deletion_prompt(repository, entry, deletion_note)


def _render_deletion_prompt(repository: Repository, entry: Entry, deletion_note: str) -> None:
    job_repository = get_workspace().jobs
    dependent_jobs = job_repository.list_dependent_jobs(entry.id)
    st.markdown(f"Delete **{escape_markdown(entry.name)}**? {deletion_note} This cannot be undone.", width=320)
    label = "Delete permanently"
    if dependent_jobs:
        job_names = ", ".join(f"“{job.name}”" for job in dependent_jobs)
        st.warning(escape_markdown(f"This also ends the unfinished jobs that need it: {job_names}."), width=320)
        label += f", and end {format_count(len(dependent_jobs), 'job')}"
    # The key lists the jobs, so a click is ignored if another tab has started one that the prompt did not name.
    key = "-".join(["confirm-delete", entry.id, *(job.id for job in dependent_jobs)])
    if st.button(label, key=key, type="primary"):
        for job in dependent_jobs:
            job_repository.delete_entry(job)
        _delete_entry(repository, entry)
        st.rerun()


def describe_corpus(entry: Entry) -> str:
    """Return the speaker count and the row count of a corpus as text."""
    if entry.error:
        return "Cannot be read"
    metadata = entry.metadata
    row_noun = "recording" if metadata.has_audio else "vector"
    return f"{format_count(metadata.speaker_count, 'speaker')}, {format_count(metadata.recording_count, row_noun)}"


def display_split_table(report: CorpusReport) -> None:
    """Display the speakers, recordings and, if they are known, durations of each split of a corpus."""
    columns = {
        "split": Column("Split"),
        "speakers": Column("Speakers", "{:,}"),
        "recordings": Column("Recordings", "{:,}"),
    }
    if len(report.durations):
        columns["hours"] = Column("Hours", "{:.2f}")
        for name in ("shortest", "median", "longest"):
            columns[name] = Column(name.title(), "{:.1f} s")
    display_table(report.summary.sort_values("split", ascending=False), **columns)
