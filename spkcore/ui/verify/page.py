"""The Verify page: the choice of a task, a model and the decision costs."""

import streamlit as st

from spkcore import bundle
from spkcore.corpus.demo import SYNTHETIC_VOICES
from spkcore.metrics.costs import Costs
from spkcore.system.decisions import DECISION_COSTS, SPOOFING_DISCLAIMER
from spkcore.system.model import System
from spkcore.ui.common.controls import bind_query_param, enter_cost, enter_prior
from spkcore.ui.common.display import display_input_errors, escape_markdown
from spkcore.ui.common.models import (
    BUNDLED_MODEL_LABEL,
    TUNED_MODEL_LABEL,
    fit_selected_model,
    get_model_label,
    load_cached_model,
    load_saved_model,
)
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.state import get_selection
from spkcore.ui.common.url_state import select_by_id
from spkcore.ui.verify.install import render_install_offer
from spkcore.ui.verify.layout import create_layout
from spkcore.ui.verify.people import render_people
from spkcore.ui.verify.playback import display_pending_plots
from spkcore.ui.verify.tasks import render_identification, render_verification
from spkcore.workspace.models import describe_model

BUNDLED_MODEL_ID = "bundled"
TUNED_MODEL_ID = "tuned"


def _select_model_id() -> str:
    """Select a model that may accept audio. It is loaded later, so that an error is not displayed in the sidebar."""
    repository = get_workspace().models
    labels = {BUNDLED_MODEL_ID: BUNDLED_MODEL_LABEL, TUNED_MODEL_ID: TUNED_MODEL_LABEL}
    labels |= {entry.id: get_model_label(entry) for entry in repository.list_entries() if entry.metadata.accepts_audio}
    default_entry = repository.find_default_entry()
    return select_by_id("Model", labels, "listener", default_entry.id if default_entry else BUNDLED_MODEL_ID)


def _load_model(model_id: str) -> tuple[System, str]:
    """Return a model, and a sentence that says which it is."""
    if model_id == BUNDLED_MODEL_ID:
        return load_cached_model(bundle.MODEL_PATH), describe_model(None)
    if model_id == TUNED_MODEL_ID:
        selection = get_selection()
        backend_label = selection.study.format_label(selection.config)
        description = f"Using {backend_label}, on the {selection.vector_set_name} vectors of {selection.source.name}."
        return fit_selected_model(selection), description
    entry = get_workspace().models.get_entry(model_id)
    return load_saved_model(entry), describe_model(entry)


def _select_decision_costs() -> Costs:
    """Enter the prior and the costs, which determine the threshold."""
    help_text = "The probability of the same speaker, before the recordings are compared."
    return Costs(
        prior=enter_prior("Prior of a match", DECISION_COSTS.prior, "odds", help_text),
        miss=enter_cost("Cost of a missed match", DECISION_COSTS.miss, "missed"),
        false_alarm=enter_cost("Cost of a false match", DECISION_COSTS.false_alarm, "false"),
    )


def render_page() -> None:
    """Render the page."""
    with st.sidebar:
        model_id = _select_model_id()
        costs = _select_decision_costs()
        st.caption(f":material/gpp_maybe: {SPOOFING_DISCLAIMER}")
        st.caption(":material/lock: Only what you enrol is kept.")
    task = st.segmented_control(
        "Task",
        ["Verify", "Identify", "People"],
        default="Verify",
        required=True,
        label_visibility="collapsed",
        **bind_query_param("task"),
    )

    model, model_description = _load_model(model_id)
    model.get_audio_frontends()  # Raises InputError if the model accepts only vectors.
    if any(note.code == SYNTHETIC_VOICES for note in model.notes):
        st.warning(
            "This model was trained on only synthetic voices: do not trust it on real speech.",
            icon=":material/warning:",
        )
    layout = create_layout()
    if task == "People":
        with display_input_errors():
            render_people(model, layout)
    else:
        render_task = render_identification if task == "Identify" else render_verification
        with layout.results, display_input_errors():
            render_task(model, costs, layout)
        with layout.results:
            st.caption(escape_markdown(model_description))
            render_install_offer()
    display_pending_plots(layout.pending_plots)
