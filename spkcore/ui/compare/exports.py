"""The Export tab: downloads, the equivalent command, and saving to the workspace."""

import streamlit as st

from spkcore.experiment.export import build_score_archive
from spkcore.experiment.results import Comparison
from spkcore.ui import get_page_path
from spkcore.ui.common.display import display_command, display_download_button, display_input_errors, escape_markdown
from spkcore.ui.common.models import render_model_download
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.state import BackendSelection
from spkcore.ui.compare.modes import SAVED_MODE
from spkcore.ui.compare.request import ComparisonRequest, is_model
from spkcore.ui.compare.widgets import render_comparison_downloads, select_baseline, select_system


def _render_result_downloads(request: ComparisonRequest, comparison: Comparison) -> None:
    studies = request.studies  # A download callback runs outside the script's thread, so it cannot load them.
    st.subheader("Results", anchor=False)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        baseline = select_baseline(comparison)
        command = request.format_command(baseline)
        render_comparison_downloads(comparison, baseline, command)
        if request.systems:
            display_download_button("Scores", lambda: build_score_archive(studies, comparison), "scores.zip")
    display_command(command)
    if sum(map(is_model, request.external_scores)) > 1:
        st.caption("The command takes one model at a time.")


def render_save_form(comparison: Comparison) -> None:
    """Render the form that stores a comparison in the workspace, and then a link to it."""
    st.subheader("Save this comparison", anchor=False)
    with st.form("save-comparison", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name", f"{len(comparison.systems)} systems on {comparison.corpus}", width=290)
        is_submitted = st.form_submit_button("Save")
    if is_submitted:
        with display_input_errors():
            entry = get_workspace().comparisons.save_comparison(name, comparison)
            st.success(escape_markdown(f"{entry.name} is now under Saved, in the sidebar."))
            query_params = {"table": SAVED_MODE, "saved": entry.id}
            st.page_link(get_page_path("compare"), label="Open it", icon=":material/link:", query_params=query_params)


def _render_model_export(request: ComparisonRequest) -> None:
    st.subheader("A system as a model", anchor=False)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        system = select_system(request.systems, "exported")
        if system.config:
            vector_set_name = system.vector_set_name or next(iter(request.studies))
            render_model_download(BackendSelection(request.source, vector_set_name, system.config))


def render_exports(request: ComparisonRequest, comparison: Comparison) -> None:
    """Render the tab for `comparison`, which is the result of `request`."""
    _render_result_downloads(request, comparison)
    render_save_form(comparison)
    if request.systems:
        _render_model_export(request)
