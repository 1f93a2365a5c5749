"""The list of saved models."""

import re
from pathlib import Path

import pandas as pd
import streamlit as st

from spkcore.ui.common.display import Column, display_input_errors, display_notes, display_table, format_count
from spkcore.ui.common.entries import display_entry_title, render_entry_actions
from spkcore.ui.common.session import get_workspace, is_public_server
from spkcore.ui.common.sources import build_model_source
from spkcore.ui.common.state import open_in_explore
from spkcore.ui.common.url_state import switch_page
from spkcore.workspace.models import load_uploaded_model, serialize_model
from spkcore.workspace.repository import Entry


def _render_upload_form() -> None:
    with (
        st.popover("Upload a model", icon=":material/upload:"),
        st.form("model-upload", clear_on_submit=True, border=False),
    ):
        upload = st.file_uploader("A model that spkcore wrote", width=340)
        if st.form_submit_button("Add model") and upload:
            with display_input_errors():
                model = load_uploaded_model(upload.name, upload.getvalue(), trusted=not is_public_server())
                get_workspace().models.save_model(Path(upload.name).stem, model)


def _open_in_verify(entry: Entry) -> None:
    st.session_state.pop("task", None)  # Resets the task to verification.
    switch_page("verify", listener=[entry.id])


def _render_model(entry: Entry) -> None:
    repository = get_workspace().models
    metadata = entry.metadata

    def read_content() -> bytes:  # Saving again removes the local paths that a file of an older format can hold.
        return serialize_model(repository.load_model(entry))

    input_kind = "Reads audio" if metadata.accepts_audio else "Scores vectors"
    speaker_count_text = format_count(metadata.speaker_count, "training speaker")
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        display_entry_title(entry, f"{input_kind} · {speaker_count_text} · {entry.created_label}")
        if repository.is_explorable(entry) and st.button("Explore", key=f"explore-{entry.id}", type="primary"):
            open_in_explore(build_model_source(entry))
        if metadata.accepts_audio and st.button("Verify", key=f"verify-{entry.id}"):
            _open_in_verify(entry)
        file_stem = re.sub(r"\W+", "-", entry.name).strip("-") or "model"
        st.download_button("Download", read_content, f"{file_stem}.spk", key=f"download-{entry.id}", on_click="ignore")
        render_entry_actions(repository, entry)
    if metadata.adaptation_table:
        display_table(
            pd.DataFrame(metadata.adaptation_table),
            system=Column("On held-out speakers of the corpus"),
            eer=Column("EER", "{:.1%}"),
            cllr=Column("Cllr", "{:.3f}"),
            min_cllr=Column("minCllr", "{:.3f}"),
        )
    if metadata.notes:
        with st.expander(format_count(len(metadata.notes), "note"), type="compact"):
            display_notes(metadata.notes)


def render_model_list() -> None:
    """Render the upload form, and each saved model with its actions."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Your models", anchor=False)
        _render_upload_form()
    entries = get_workspace().models.list_entries()
    if not entries:
        st.caption("None yet. What you train or upload stays here, and can be used on every page.")
    for entry in entries:
        with st.container(border=True, key=f"model-{entry.id}", gap="xsmall"), display_input_errors():
            _render_model(entry)
