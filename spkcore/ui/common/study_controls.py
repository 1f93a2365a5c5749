"""The toolbar controls that define a study: its corpus or trial list, the label of its conditions, and its folds."""

from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spkcore.experiment.systems import get_by_vector_set
from spkcore.ui.common.controls import bind_query_param, select_source
from spkcore.ui.common.embedding_form import render_embedding_form
from spkcore.ui.common.entries import render_entry_actions
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.sources import (
    CorpusSource,
    Protocol,
    build_recordings_source,
    list_audio_corpora,
    load_studies,
)
from spkcore.ui.common.trial_list_form import open_trial_list_dialog

CONDITION_HELP = "The label of the enrolment, then that of the test. Type to search."
FOLD_COUNTS = (0, *range(2, 11), 20)


def select_study_source(toolbar: DeltaGenerator) -> CorpusSource | None:
    """Select a corpus and its protocol. For recordings without embeddings, render that form and return None."""
    audio_corpora = {entry.id: entry for entry in list_audio_corpora()}
    with toolbar:
        source = select_source(map(build_recordings_source, audio_corpora.values()))
        help_text = "Train on one set and test on another, with your own key and enrolments."
        if st.button("Trial list", icon=":material/add:", help=help_text):
            open_trial_list_dialog()
        if source.trial_list_entry:
            render_entry_actions(get_workspace().trial_lists, source.trial_list_entry)
    if corpus_entry := audio_corpora.get(source.id):
        if not source.version:
            st.info("Back ends work on embeddings, so embed these recordings first. They are kept with the corpus.")
            render_embedding_form(corpus_entry)
            return None
        with toolbar.popover("Embed again", key=f"embed-again-{source.version}"):
            render_embedding_form(corpus_entry)
    with toolbar:
        return _select_protocol(source)


def _select_protocol(source: CorpusSource) -> CorpusSource:
    fold_count = 0
    if not source.trial_list_entry:
        fold_count = st.selectbox(
            "Folds",
            FOLD_COUNTS,
            format_func=lambda count: str(count or "off"),
            width=85,
            help="Cross-validation: every speaker is tested once, by a back end that was trained on the other folds.",
            **bind_query_param("folds"),
        )
    with st.spinner("Loading the corpus"):
        study = get_by_vector_set(load_studies(replace(source, protocol=Protocol(folds=fold_count))), "")
    column = st.selectbox(
        "Conditions by",
        ["", *study.condition_columns],
        format_func=lambda name: name or "(default)",
        width=130,
        help="The label column that defines the conditions, such as neutral against sad.",
        **bind_query_param("by"),
    )
    return replace(source, protocol=Protocol(column, fold_count))
