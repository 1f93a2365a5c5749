"""The widgets that embed a corpus of recordings, so that Explore and Compare can use it."""

from typing import NamedTuple

import streamlit as st
from msgspec.structs import replace

from spkcore import bundle
from spkcore.storage.archive import save_record
from spkcore.system.extraction import check_speaker_overlap, extract_frontend_vectors
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.ui.common.display import display_input_errors, display_progress
from spkcore.ui.common.models import BUNDLED_MODEL_LABEL, get_model_label, load_cached_model, load_saved_model
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.sources import EMBEDDINGS_FILE, build_recordings_source, evict_studies
from spkcore.utils.notices import Notice
from spkcore.workspace.repository import Entry


class Embedder(NamedTuple):
    """A saved model, or None for the bundled one, and the shortest speech that it embeds, in seconds."""

    model_entry: Entry | None
    min_speech_duration: float

    def embed_corpus(self, corpus: Corpus | VectorSet, is_tested: bool = True) -> VectorSet:
        """Embed recordings with the model's first front end, and display the progress. Vectors pass through."""
        if isinstance(corpus, VectorSet):
            return corpus
        system = load_saved_model(self.model_entry) if self.model_entry else load_cached_model(bundle.MODEL_PATH)
        name = next(iter(system.get_audio_frontends()))
        with display_progress() as progress:
            vector_set = extract_frontend_vectors(
                system, corpus, [name], progress=progress, min_speech_duration=self.min_speech_duration
            )[name]
        model_name = self.model_entry.name if self.model_entry else "the bundled model"
        notes = [*vector_set.notes, Notice("embedded", f"The vectors are from the {name} front end of {model_name}.")]
        if is_tested:
            is_eval = corpus.labels["split"] == "eval"
            notes += check_speaker_overlap(system, corpus.labels[is_eval] if is_eval.any() else corpus.labels)
        return replace(vector_set, notes=tuple(notes))


def select_embedder() -> Embedder:
    """Select a model that accepts audio, and the shortest usable speech."""
    entries = {entry.id: entry for entry in get_workspace().models.list_entries() if entry.metadata.accepts_audio}
    labels_by_id = {"": BUNDLED_MODEL_LABEL} | {entry.id: get_model_label(entry) for entry in entries.values()}
    with st.container(horizontal=True):
        model_id = st.selectbox(
            "Embed recordings with", list(labels_by_id), format_func=lambda id_: labels_by_id.get(id_, id_), width=240
        )
        help_text = "Recordings with less speech are left out, and counted."
        duration = st.number_input("Shortest speech (s)", 0.3, 60.0, 1.0, 0.1, "%g", help=help_text, width=160)
    return Embedder(entries.get(model_id), duration)


def render_embedding_form(corpus_entry: Entry) -> None:
    """Render the form that embeds a workspace corpus, and stores the vectors in its directory."""
    with st.form("embed", border=False):
        embedder = select_embedder()
        is_submitted = st.form_submit_button("Embed", type="primary", help="Changing a control stops it.")
    if is_submitted:
        with display_input_errors():
            corpora = get_workspace().corpora
            vector_set = embedder.embed_corpus(corpora.load_corpus(corpus_entry))
            evict_studies(build_recordings_source(corpus_entry))
            with corpora.edit_entry(corpus_entry):  # refuses a corpus that was deleted meanwhile
                save_record(corpus_entry.directory / EMBEDDINGS_FILE, vector_set)
            st.rerun()
