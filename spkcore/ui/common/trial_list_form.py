"""The dialog that stores a given trial list with its training and test sets."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import streamlit as st
from msgspec.structs import replace
from streamlit.runtime.uploaded_file_manager import UploadedFile

from spkcore.experiment.trial_list import TrialList, read_trial_list
from spkcore.io.ids import match_ids
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.ui.common.display import display_input_errors
from spkcore.ui.common.embedding_form import select_embedder
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.uploads import open_upload_directory, write_uploaded_file
from spkcore.ui.common.url_state import set_url_values
from spkcore.utils.errors import InputError
from spkcore.workspace.repository import MAX_NAME_LENGTH, Entry
from spkcore.workspace.uploads import Upload, read_uploads

UPLOAD_OPTION = "Upload"
NO_TRAINING_OPTION = "None, or the test set's other rows"

CorpusReader = Callable[[Path], Corpus | VectorSet]
"""Reads a corpus, given a directory in which to unpack it."""


def _get_upload(file: UploadedFile) -> Upload:
    return file.name, file.getvalue()


def _load_unsplit_corpus(entry: Entry) -> Corpus | VectorSet:
    """Load a workspace corpus without the split that it was given when it was added."""
    corpus = get_workspace().corpora.load_corpus(entry)
    if entry.metadata.has_split:
        return corpus
    notes = tuple(note for note in corpus.notes if note.code not in ("split_created", "no_evaluation_split"))
    return replace(corpus, labels=corpus.labels.assign(split="train"), notes=notes)


def _select_corpus(label: str, key: str, labels_help: str, is_optional: bool = False) -> CorpusReader | None:
    """Select a workspace corpus or upload one. Return None if an optional corpus is omitted."""
    entries = {entry.id: entry for entry in get_workspace().corpora.list_entries() if not entry.error}
    options = [UPLOAD_OPTION, *([NO_TRAINING_OPTION] if is_optional else []), *entries]
    help_text = "Add a directory or a large file under Corpora first, and select it here."
    choice = st.selectbox(
        label, options, format_func=lambda id_: entries[id_].name if id_ in entries else id_, key=key, help=help_text
    )
    if choice == NO_TRAINING_OPTION:
        return None
    if choice in entries:
        return lambda _: _load_unsplit_corpus(entries[choice])
    files = st.file_uploader("Vectors, or a zip of recordings", accept_multiple_files=True, key=f"{key}-files")
    labels_file = st.file_uploader("Labels, if they are separate", key=f"{key}-labels", help=labels_help)

    def read_corpus(directory: Path) -> Corpus | VectorSet:
        if not files:
            raise InputError(f"Upload the {label.lower()} first, or select another option for it.")
        directory.mkdir()
        return read_uploads(list(map(_get_upload, files)), _get_upload(labels_file) if labels_file else None, directory)

    return read_corpus


def _exclude_skipped_recordings(trial_list: TrialList, corpus: Corpus | VectorSet, vectors: VectorSet) -> TrialList:
    """Drop the trials of the recordings of `corpus` that had no usable speech, and so are missing from `vectors`."""
    ids = pd.Index(trial_list.list_recording_ids())
    is_skipped = (match_ids(ids, corpus.labels["id"]) >= 0) & (match_ids(ids, vectors.labels["id"]) < 0)
    return trial_list.exclude_recordings(ids[is_skipped])


@st.dialog("Add a trial list", width="large")
def open_trial_list_dialog() -> None:
    """Render the dialog. A trial list that it stores becomes the selected corpus."""
    training_column, test_column, key_column = st.columns(3)
    with training_column:
        help_text = "An utt2spk file, or a table of ids and speakers."
        read_training_set = _select_corpus("Training set", "training-set", help_text, is_optional=True)
    with test_column:
        help_text = "Optional: the key's target trials identify the test speakers."
        read_test_set = _select_corpus("Test set", "test-set", help_text)
        assert read_test_set is not None
    with key_column:
        name = st.text_input("Name", max_chars=MAX_NAME_LENGTH, placeholder="The key's file name", key="list-name")
        key_file = st.file_uploader("Key", key="key-file", help="Labelled trials, in Kaldi, VoxCeleb or NIST format.")
        help_text = "The recordings of each enrolment: a spk2utt file, or NIST's table."
        enrollments_file = st.file_uploader("Enrolments, if of several recordings", key="enrolments", help=help_text)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        embedder = select_embedder()
        is_submitted = st.button("Add", type="primary", width=120, key="add-trial-list", disabled=key_file is None)
    if not (is_submitted and key_file):
        return

    with display_input_errors(), open_upload_directory() as directory, st.spinner("Reading"):
        key_path = write_uploaded_file(key_file, directory)
        enrollments_path = write_uploaded_file(enrollments_file, directory) if enrollments_file else None
        trial_list = read_trial_list(key_path, enrollments_path)
        test_corpus = read_test_set(directory / "test set")
        train = read_training_set and embedder.embed_corpus(read_training_set(directory / "training set"), False)
        test = embedder.embed_corpus(test_corpus)
        trial_list = _exclude_skipped_recordings(trial_list, test_corpus, test)
        entry = get_workspace().trial_lists.save_trial_list(name.strip() or key_path.stem, trial_list, test, train)
        set_url_values("corpus", [entry.id])
        st.rerun()
