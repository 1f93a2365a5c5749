"""The forms that create a model: a whole system, a back end on vectors, or an adapted model."""

import streamlit as st

from spkcore.corpus.demo import DEMO_NAME, SYNTHETIC_VOICES_NOTICE
from spkcore.system.backend_labels import format_backend_label
from spkcore.system.recipes import RECIPES
from spkcore.ui import get_page_path
from spkcore.ui.common.backend_controls import select_backend_config
from spkcore.ui.common.controls import bind_query_param, select_source
from spkcore.ui.common.display import display_error, display_heading, display_notes
from spkcore.ui.common.entries import describe_corpus, display_split_table, select_entry
from spkcore.ui.common.models import BUNDLED_MODEL_LABEL, fit_selected_model, get_model_label
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.sources import load_studies
from spkcore.ui.common.state import BackendSelection
from spkcore.ui.common.url_state import select_by_id
from spkcore.workspace.jobs import AdaptTask, TrainTask
from spkcore.workspace.repository import MAX_NAME_LENGTH, Entry
from spkcore.workspace.validation import CorpusReport

ADAPTATION_DESCRIPTION = (
    "Adapt a model to your own rooms and microphones from a little data. Unlabelled recordings update its mean, "
    "cohort and PLDA. With speaker labels it is also recalibrated, and the gain is measured on held-out speakers."
)


def _render_name_form(
    heading: str, description: str, default_name: str, button_label: str, disabled: bool = False
) -> str | None:
    """Render a heading, a name input and a submit button. Return the model's name if the button was clicked."""
    with st.container(gap=None):
        display_heading(heading, description)
    with st.form("start", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input(
            "Name of the model", max_chars=MAX_NAME_LENGTH, placeholder=default_name, width=420, key="name"
        )
        is_submitted = st.form_submit_button(button_label, type="primary", disabled=disabled)
    if not is_submitted:
        return None
    return name.strip() or default_name[:MAX_NAME_LENGTH]


def _display_corpora_link() -> None:
    st.page_link(get_page_path("corpora"), label="Add a corpus of your own", icon=":material/add:")


def _list_readable_corpora() -> list[Entry]:
    return [entry for entry in get_workspace().corpora.list_entries() if not entry.error]


def _display_corpus_summary(report: CorpusReport) -> None:
    with st.container(width=760):
        display_split_table(report)
    notes: list[str] = list(report.notes)
    problem_count = len(report.problems)
    duplicate_count = len(report.duplicate_recordings)
    if problem_count or duplicate_count:
        notes.append(f"Problem files: {problem_count:,}. Duplicates: {duplicate_count:,}. The Corpora page lists them.")
    display_notes(notes)


def render_system_form() -> None:
    """Render the form that starts a training job. The demo corpus is generated when it is first used."""
    workspace = get_workspace()
    entries_by_id = {entry.id: entry for entry in _list_readable_corpora()}
    corpus_names = {entry.id: entry.name for entry in entries_by_id.values()}
    if DEMO_NAME not in corpus_names.values():
        corpus_names[DEMO_NAME] = DEMO_NAME  # Once it is generated, this id resolves as the entry's name.
    with st.sidebar:
        corpus_id = select_by_id("Corpus", corpus_names, "training")
        recipe_name = st.selectbox("Recipe", list(RECIPES), **bind_query_param("recipe"))
        _display_corpora_link()
    entry = entries_by_id.get(corpus_id)
    recipe = RECIPES[recipe_name]
    validation_error = entry.metadata.validation_error if entry else ""

    description = recipe.summary
    if entry and not entry.metadata.has_audio:
        backend_label = format_backend_label(recipe.vector_backend)
        description = f"Vectors need no front end, so this recipe gives its back end: {backend_label}."
    model_name = _render_name_form(
        "Train a system",
        description,
        f"{corpus_names[corpus_id]}, {recipe_name}",
        "Train",
        disabled=bool(validation_error),
    )
    if entry is None:
        display_notes([SYNTHETIC_VOICES_NOTICE])
    elif validation_error:
        display_error(validation_error)
    else:
        _display_corpus_summary(workspace.corpora.load_report(entry))
    if model_name:
        with st.spinner("Starting"):
            entry = entry or workspace.corpora.add_demo()
            workspace.jobs.start_job(model_name, TrainTask(entry.id, recipe))
        st.rerun()


def render_backend_form() -> None:
    """Render the form that trains and saves a back end. It shares its controls' values with Explore."""
    with st.sidebar:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            source = select_source()
        studies = load_studies(source)
        vector_set_name = st.selectbox("Vectors", list(studies), **bind_query_param("vectors"))
        selection = BackendSelection(source, vector_set_name, select_backend_config(studies[vector_set_name]))
    with st.spinner("Training the back end"):
        label = selection.study.format_label(selection.config)
    description = f"{label}, calibrated on held-out training speakers. It needs no audio, and takes seconds."
    model_name = _render_name_form("Train a back end", description, f"{label} on {source.name}", "Train and save")
    display_notes(studies.vector_sets[vector_set_name].notes)
    if model_name:
        get_workspace().models.save_model(model_name, fit_selected_model(selection))


def render_adaptation_form() -> None:
    """Render the form that starts an adaptation job."""
    workspace = get_workspace()
    corpus_entries = _list_readable_corpora()
    if not corpus_entries:
        display_heading("Adapt a model", ADAPTATION_DESCRIPTION)
        _display_corpora_link()
        return
    model_names = {"": BUNDLED_MODEL_LABEL} | {
        entry.id: get_model_label(entry) for entry in workspace.models.list_entries() if not entry.error
    }
    with st.sidebar:
        model_id = select_by_id("Model", model_names, "adapting", default_id="")
        corpus_entry = select_entry("To the corpus", corpus_entries, "domain")
        st.caption(describe_corpus(corpus_entry))
        _display_corpora_link()
    default_name = f"{model_names[model_id]}, adapted to {corpus_entry.name}"
    model_name = _render_name_form("Adapt a model", ADAPTATION_DESCRIPTION, default_name, "Adapt and save")
    if model_name:
        workspace.jobs.start_job(model_name, AdaptTask(corpus_entry.id, model_id))
