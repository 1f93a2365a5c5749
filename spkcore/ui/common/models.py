"""The models that pages use: the bundled one, saved ones, and one built from a selected back end."""

from pathlib import Path

import streamlit as st

from spkcore.system.model import System, read_model
from spkcore.ui.common.display import display_download_button, display_input_errors
from spkcore.ui.common.sources import load_studies
from spkcore.ui.common.state import BackendSelection
from spkcore.workspace.models import MODEL_FILE, serialize_model
from spkcore.workspace.repository import Entry

BUNDLED_MODEL_LABEL = "Bundled model"
TUNED_MODEL_LABEL = "Tuned in Explore"


@st.cache_resource(max_entries=4, show_spinner="Loading the model")
def load_cached_model(path: Path) -> System:
    """Load a model file that never changes under its `path`."""
    return read_model(path)


def load_saved_model(entry: Entry) -> System:
    """Load a model of the workspace."""
    return load_cached_model(entry.directory / MODEL_FILE)


def get_model_label(entry: Entry) -> str:
    """Return the label of a saved model on the Verify page, which differs from the two built-in labels."""
    if entry.name in (BUNDLED_MODEL_LABEL, TUNED_MODEL_LABEL):
        return f"{entry.name} (saved)"
    return entry.name


def fit_selected_model(selection: BackendSelection) -> System:
    """Fit a calibrated model of the selected back end. It accepts audio if the corpus's front end is available."""
    # The training code is imported here, so that the first result in Explore does not wait for it.
    from spkcore.system.training import fit_single_backend_system

    source, vector_set_name, config = selection
    studies = load_studies(source)

    def fit_model() -> System:
        with st.spinner("Calibrating on held-out speakers"):
            base_model = load_cached_model(source.model_path) if source.model_path else None
            return fit_single_backend_system(base_model, vector_set_name, selection.training_vectors, config)

    return studies.get_or_compute(("model", vector_set_name, config), fit_model)


def render_model_download(selection: BackendSelection) -> None:
    """Render a button that fits the model, then its download button. Fitting takes seconds, and can fail."""
    placeholder = st.empty()
    help_text = "Calibrates this back end as a model for `spkcore score` and `spkcore verify`."
    if placeholder.button("Make the model", icon=":material/build:", help=help_text):
        with display_input_errors():
            content = serialize_model(fit_selected_model(selection))
            with placeholder:
                display_download_button("Download the model", lambda: content, "model.spk")
