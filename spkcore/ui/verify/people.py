"""The People task of the Verify page: enrolment, and the enrolled speakers with their recordings."""

from pathlib import Path

import streamlit as st

from spkcore.audio.utterance import SAMPLE_RATE
from spkcore.system.model import System
from spkcore.ui.common.display import (
    display_heading,
    display_input_errors,
    display_warnings,
    escape_markdown,
    format_count,
)
from spkcore.ui.common.entries import display_entry_title, render_entry_actions
from spkcore.ui.common.session import get_workspace
from spkcore.ui.verify.layout import PageLayout
from spkcore.ui.verify.playback import display_player
from spkcore.ui.verify.recordings import get_panel, render_panel
from spkcore.utils.notices import Notice
from spkcore.workspace.repository import MAX_NAME_LENGTH, Entry

MAX_LISTED_SPEAKERS = 20
_RESULT_STATE_KEY = "enrolment-result"


def render_people(model: System, layout: PageLayout) -> None:
    """Render the enrolment form, and the enrolled speakers with their actions."""
    result = st.session_state.pop(_RESULT_STATE_KEY, None)
    with layout.heading:
        display_heading("People", "Enrolling stores the recordings in the workspace, so that every model can use them.")
        if result:
            st.success(escape_markdown(result.summary), icon=":material/check_circle:")
    with layout.inputs:
        _render_enrollment_form(model, layout)
        if result:
            with display_input_errors():
                outlier_warnings = get_workspace().enrollments.check_recordings(result.entry, model)
                display_warnings([*result.warnings, *outlier_warnings.values()])
    with layout.results:
        _render_speakers(model)


def _render_enrollment_form(model: System, layout: PageLayout) -> None:
    panel = get_panel("person", allow_multiple=True)
    recordings = render_panel(panel, "Recordings", model, layout.pending_plots)
    with st.container():
        display_warnings(warning for recording in recordings for warning in recording.warnings)
    with st.form("person", clear_on_submit=True, border=False):
        row = st.container(horizontal=True, vertical_alignment="bottom")
        name = row.text_input("Name", max_chars=MAX_NAME_LENGTH, placeholder="An existing name adds to that person")
        if row.form_submit_button("Enrol", type="primary", disabled=not recordings) and recordings:
            with display_input_errors():
                result = get_workspace().enrollments.enroll_speaker(name, [item.utterance for item in recordings])
                panel.recordings = []  # first, because a rerun can interrupt any access to the session state
                st.session_state[_RESULT_STATE_KEY] = result
                st.rerun()


def _select_speakers() -> list[Entry]:
    """Return every speaker or, among many, the first whose names match a search. Only their entries are read."""
    repository = get_workspace().enrollments
    ids_by_name = repository.list_ids_by_name()
    if not ids_by_name:
        st.caption("Nobody is enrolled yet.")
    if len(ids_by_name) <= MAX_LISTED_SPEAKERS:
        return repository.list_entries()
    query = st.text_input(f"Find one of {len(ids_by_name):,} people", key="person-query").casefold().strip()
    names = sorted((name for name in ids_by_name if query in name.casefold()), key=str.casefold)
    if query:
        names.sort(key=len)  # an exact match comes first
    st.caption(f"Showing {min(len(names), MAX_LISTED_SPEAKERS)} of {len(names):,}.")
    return [repository.get_entry(ids_by_name[name]) for name in names[:MAX_LISTED_SPEAKERS]]


def _render_speakers(model: System) -> None:
    repository = get_workspace().enrollments
    for entry in _select_speakers():
        paths = repository.list_recordings(entry)
        with st.container(border=True, key=f"person-{entry.id}", gap="xsmall"):
            with st.container(horizontal=True, vertical_alignment="center"):
                display_entry_title(entry, f"{format_count(len(paths), 'recording')} · {entry.created_label}")
                render_entry_actions(repository, entry, "Their recordings and vectors are deleted too.")
            with st.expander("Listen and remove", key=f"recordings-{entry.id}", on_change="rerun") as expander:
                if expander.open:
                    _render_stored_recordings(entry, paths, model)


def _render_stored_recordings(entry: Entry, paths: list[Path], model: System) -> None:
    repository = get_workspace().enrollments
    outlier_warnings: dict[Path, Notice] = {}
    with display_input_errors():
        outlier_warnings = repository.check_recordings(entry, model)
    for path in paths:
        key = f"{entry.id}-{path.stem}"
        with st.container(key=f"stored-{key}", gap="xsmall"):
            title_row = st.container(horizontal=True, vertical_alignment="center", wrap=False)
            with display_input_errors():  # a damaged recording can still be removed
                recording = repository.load_recording(path)
                title = f"{recording.name} · {len(recording.samples) / SAMPLE_RATE:.1f} s"
                title_row.markdown(escape_markdown(title), width="stretch")
                display_player(recording.samples)
            if path in outlier_warnings:
                display_warnings([outlier_warnings[path]])
            with title_row.popover("Remove", key=f"remove-{key}", type="tertiary"):
                last_note = "It is their only one, so the person is deleted too." if len(paths) == 1 else ""
                st.markdown(f"Remove this recording? {last_note} This cannot be undone.", width=280)
                if st.button("Remove permanently", key=f"confirm-remove-{key}", type="primary"):
                    repository.remove_recording(entry, path)
                    st.rerun()
