"""The layout of the Train page."""

import streamlit as st

from spkcore.ui.common.controls import bind_query_param
from spkcore.ui.common.display import display_input_errors
from spkcore.ui.common.jobs import render_unfinished_jobs
from spkcore.ui.train.forms import render_adaptation_form, render_backend_form, render_system_form
from spkcore.ui.train.model_list import render_model_list

FORM_RENDERERS = {"System": render_system_form, "Back end": render_backend_form, "Adapt": render_adaptation_form}
DEFAULT_FORM = "System"


def render_page() -> None:
    """Render the page."""
    form_name = st.sidebar.segmented_control(
        "Make", list(FORM_RENDERERS), default=DEFAULT_FORM, required=True, width="stretch", **bind_query_param("make")
    )
    with st.container(), display_input_errors():
        FORM_RENDERERS[form_name or DEFAULT_FORM]()
    render_unfinished_jobs(["Train", "Adapt"])
    st.space("xsmall")
    render_model_list()
