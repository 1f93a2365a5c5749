"""Identification by Fishervoice on structured score vectors, for each K."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.experiment.closed_set import identify_test_vectors
from spkcore.experiment.identification_data import Batch, iterate_held_out_splits, map_batches
from spkcore.experiment.identification_result import (
    FISHERVOICE_COR,
    FISHERVOICE_EUC,
    HELD_OUT_PCA,
    PAPER_K,
    RANK_LIMITS,
    Variant,
)
from spkcore.frontend.gmm import Gmm
from spkcore.frontend.speech_data import SpeechData
from spkcore.frontend.ssv import compute_top_scores
from spkcore.scoring.scorer import Cosine, Euclidean
from spkcore.system.backend_fit import BackendFitter
from spkcore.system.recipes import FISHERVOICE_PAPER_BACKEND
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import map_tasks
from spkcore.utils.progress import track_progress

SWEPT_K = (1, 2, 4, 6, 10, 16)
PCA_DIMENSIONS = (800, 600, 400, 300, 200, 150, 100, 50, 20, 10)  # a tie selects the largest, nearest to the paper's
SCORERS = {FISHERVOICE_EUC: Euclidean(), FISHERVOICE_COR: Cosine()}


class _FishervoiceResult(NamedTuple):
    config: BackendConfig  # after any reduction
    hits: dict[str, np.ndarray]  # by the names of `SCORERS`


class _PcaSelection(NamedTuple):
    dimension: int | None  # None is the rank limit
    held_out_description: str


def _compute_score_vectors(gmm: Gmm, batch: Batch) -> np.ndarray:
    """Compute each recording's structured score vector for every K: shape (recordings, K, components)."""
    top_scores = [compute_top_scores(gmm, frames, max(SWEPT_K)) for frames in batch.recordings]
    return np.array([[scores[:, :k].mean(axis=1) for k in SWEPT_K] for scores in top_scores])


def _evaluate_pca_dimensions(
    enrollment_set: VectorSet, test_set: VectorSet, pca_dimensions: Sequence[int | None]
) -> list[_FishervoiceResult]:
    """Evaluate Fishervoice with each PCA dimension, where None is the rank limit."""
    # float32 would lose the smallest principal axes, which the paper retains.
    fitter = BackendFitter(replace(enrollment_set, vectors=enrollment_set.vectors.astype(float)))
    input_dimension = enrollment_set.vectors.shape[1]
    speaker_count = enrollment_set.labels["speaker"].nunique()
    config = replace(FISHERVOICE_PAPER_BACKEND, whitening=input_dimension, dimension=speaker_count - 1)
    results = []
    for pca_dimension in pca_dimensions:
        backend = fitter.fit(replace(config, pca=pca_dimension or input_dimension))
        backend = replace(backend, mean=np.zeros_like(backend.mean))  # The paper subtracts no mean before COR.
        hits = {
            name: identify_test_vectors(replace(backend, scorer=scorer), enrollment_set, test_set).hits
            for name, scorer in SCORERS.items()
        }
        results.append(_FishervoiceResult(backend.config, hits))
    return results


def _select_pca_dimension(enrollment_set: VectorSet) -> _PcaSelection | None:
    """Select the PCA dimension that best identifies held-out enrolment recordings. None if none can be held out."""
    for split in iterate_held_out_splits(enrollment_set.labels):
        training_set = enrollment_set.select_rows(~split.mask)
        degrees_of_freedom = len(training_set.labels) - training_set.labels["speaker"].nunique()
        rank = min(training_set.vectors.shape[1], degrees_of_freedom)
        candidates = [None, *(dimension for dimension in PCA_DIMENSIONS if dimension < rank)]
        try:
            results = _evaluate_pca_dimensions(training_set, enrollment_set.select_rows(split.mask), candidates)
        except InputError:  # The remaining enrolment has too few repeat recordings.
            continue
        best_index = np.argmax([np.sum(list(result.hits.values())) for result in results])
        return _PcaSelection(candidates[best_index], split.description)
    return None


def _format_dimensions(config: BackendConfig) -> str:
    return f"{config.pca}, {config.whitening} and {config.dimension}"


def evaluate_fishervoice(data: SpeechData, gmm: Gmm, test_mask: np.ndarray) -> tuple[dict[Variant, np.ndarray], Notice]:
    """Return the hits of both scorers at every K: at the paper's rank limits, and at the selected PCA dimension."""
    component_count = len(gmm.weights)
    enrollment_mask = data.training_mask
    enrollment_labels = data.labels[enrollment_mask]
    if enrollment_labels["source"].nunique() <= enrollment_labels["speaker"].nunique():
        text = "Fishervoice is left out, since no speaker has two enrolment recordings."
        return {}, Notice("fishervoice_skipped", text)
    vectors = np.zeros((len(SWEPT_K), len(test_mask), component_count), np.float32)
    stage = f"Score vectors of {component_count}"
    batches = map_batches(data, enrollment_mask | test_mask, partial(_compute_score_vectors, gmm), stage)
    for batch_rows, batch_vectors in batches:
        vectors[:, batch_rows] = batch_vectors.swapaxes(0, 1)
    vector_sets = {k: VectorSet(k_vectors, data.labels) for k, k_vectors in zip(SWEPT_K, vectors, strict=True)}

    selection = _select_pca_dimension(vector_sets[PAPER_K].select_rows(enrollment_mask))
    pca_by_setting: dict[str, int | None] = {RANK_LIMITS: None}
    if selection:
        pca_by_setting[HELD_OUT_PCA] = selection.dimension
    tasks = [
        (vector_set.select_rows(enrollment_mask), vector_set.select_rows(test_mask), list(pca_by_setting.values()))
        for vector_set in vector_sets.values()
    ]
    stage = f"Fishervoice on {component_count}"
    task_results = track_progress(map_tasks(_evaluate_pca_dimensions, tasks), len(tasks), stage, data.progress)
    results = {
        k: dict(zip(pca_by_setting, k_results, strict=True)) for k, k_results in zip(SWEPT_K, task_results, strict=True)
    }
    hits = {
        Variant(method, setting, k): results[k][setting].hits[method]
        for setting in pca_by_setting
        for method in SCORERS
        for k in SWEPT_K
    }
    limit_dimensions = _format_dimensions(results[PAPER_K][RANK_LIMITS].config)
    text = f"Fishervoice's three maps keep {limit_dimensions} dimensions at their rank limits. "
    if selection:
        selected_dimensions = _format_dimensions(results[PAPER_K][HELD_OUT_PCA].config)
        text += f"Holding out {selection.held_out_description}, chose {selected_dimensions}."
    else:
        text += "The enrolment is too small to choose other sizes."
    return hits, Notice("fishervoice_dimensions", text)
