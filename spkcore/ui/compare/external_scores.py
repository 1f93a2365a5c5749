"""Widgets that add external scores to a comparison: score files, saved models and the bundled scores."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from spkcore.experiment.external_scores import ExternalScores, load_bundled_baseline_scores, load_bundled_model_scores
from spkcore.experiment.study import Study
from spkcore.experiment.systems import get_by_vector_set
from spkcore.io.trials import read_scores
from spkcore.ui.common.models import BUNDLED_MODEL_LABEL, load_saved_model
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.sources import BUNDLED_CORPUS_ID, CorpusSource, CorpusStudies, load_studies
from spkcore.ui.common.uploads import open_upload_directory, write_uploaded_file
from spkcore.ui.common.url_state import select_several_by_id
from spkcore.workspace.models import MODEL_FILE
from spkcore.workspace.repository import Entry

PLAIN_COSINE_LABEL = "Plain cosine"


def _build_uploaded_scores(upload: UploadedFile) -> ExternalScores:
    """Wrap an uploaded score file. It is parsed on demand, so a rerun with cached scores does not parse it."""

    @cache
    def read_score_table() -> pd.DataFrame:
        with open_upload_directory() as directory:
            return read_scores(write_uploaded_file(upload, directory))

    def score_trials(study: Study, condition: str) -> np.ndarray:
        return ExternalScores.from_table(upload.name, read_score_table()).score_trials(study, condition)

    return ExternalScores(upload.name, score_trials, cache_key=upload.file_id)


def _load_model_scores(entry: Entry, studies: CorpusStudies) -> list[ExternalScores]:
    model_scores = ExternalScores.from_model(
        entry.name,
        load_saved_model(entry),
        studies.vector_sets,
        get_by_vector_set(studies, ""),
        cache_key=entry.id,
        command_options={"model": entry.directory / MODEL_FILE},
    )
    return [model_scores]


def select_external_scores(source: CorpusSource) -> list[ExternalScores]:
    """Return the uploaded score files and then the selected models, which is the order of `spkcore compare`."""
    loaders: dict[str, Callable[[], list[ExternalScores]]] = {}
    studies = load_studies(source)
    is_trainable = get_by_vector_set(studies, "").is_trainable
    if is_trainable:
        loaders[PLAIN_COSINE_LABEL] = lambda: [ExternalScores.from_cosine()]
    if source.id == BUNDLED_CORPUS_ID and not source.protocol.folds:
        loaders[BUNDLED_MODEL_LABEL] = load_bundled_model_scores
        loaders["GMM-UBM, JFA, SVM"] = load_bundled_baseline_scores
    labels_by_id = {label: label for label in loaders}
    for entry in get_workspace().models.list_entries():
        loaders[entry.id] = partial(_load_model_scores, entry, studies)
        labels_by_id[entry.id] = f"Model {entry.name}"

    help_text = "Whole systems, fused and calibrated. A saved model needs a corpus with the vectors that it takes."
    selected_ids = select_several_by_id("Models", labels_by_id, "models", placeholder="None", help=help_text)
    uploads = st.file_uploader(
        "Score files",
        accept_multiple_files=True,
        help="Another toolkit's scores for the trials below, in Kaldi, VoxCeleb or NIST format. They are joined by id.",
        key="score-files",
    )
    external_scores = [] if is_trainable else [ExternalScores.from_cosine()]
    external_scores.extend(map(_build_uploaded_scores, uploads))
    for selected_id in selected_ids:
        external_scores.extend(loaders[selected_id]())
    return external_scores
