"""The Fishervoice paper's baselines, GMM-UBM and Eigenvoice, which adapt a GMM to each enrolled speaker."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from spkcore.baselines.eigenvoice import EXPLAINED_VARIANCE, Eigenvoices
from spkcore.baselines.gmm_ubm import TOP_C, compute_exact_llrs, compute_top_c_llrs
from spkcore.experiment.identification_data import Batch, iterate_held_out_splits, map_batches
from spkcore.experiment.identification_result import EIGENVOICE, GMM_UBM, HELD_OUT_RELEVANCE, Variant
from spkcore.frontend.gmm import Gmm
from spkcore.frontend.speech_data import SpeechData
from spkcore.frontend.supervector import RELEVANCE_FACTOR, compute_map_offsets
from spkcore.metrics.detection import compute_identification_hits
from spkcore.utils.notices import Notice

RELEVANCE_FACTORS = (RELEVANCE_FACTOR, 8.0, 4.0, 2.0, 1.0)  # a tie selects the first, which is the paper's
EXACT_TEST_COUNT = 8  # the tests that are also scored over all components
EXACT_FRAME_COUNT = 1000


def _sum_speaker_statistics(gmm: Gmm, speakers: np.ndarray, batch: Batch) -> dict[int, np.ndarray]:
    indices_by_speaker = pd.Series(batch.rows).groupby(speakers[batch.rows]).indices
    return {
        speaker: gmm.compute_centered_statistics(np.concatenate([batch.recordings[index] for index in indices]))
        for speaker, indices in indices_by_speaker.items()
    }


def _score_batch(gmm: Gmm, offsets: np.ndarray, batch: Batch) -> np.ndarray:
    return compute_top_c_llrs(gmm, offsets, batch.recordings)


def _score_top_c_and_exactly(gmm: Gmm, offsets: np.ndarray, batch: Batch) -> np.ndarray:
    """Score the start of each recording in both ways: shape (2, recordings, speakers)."""
    excerpts = [frames[:EXACT_FRAME_COUNT] for frames in batch.recordings]
    exact_scores = [compute_exact_llrs(gmm, offsets, frames) for frames in excerpts]
    return np.stack([compute_top_c_llrs(gmm, offsets, excerpts), exact_scores])


def _measure_top_c_error(data: SpeechData, gmm: Gmm, offsets: np.ndarray, test_mask: np.ndarray) -> Notice:
    """Compare top-C scores with exact scores on a sample of the tests."""
    sample_mask = np.zeros_like(test_mask)
    sample_mask[np.random.default_rng(0).permutation(np.flatnonzero(test_mask))[:EXACT_TEST_COUNT]] = True
    stage = f"Checking top-{TOP_C} scoring of {len(gmm.weights)}"
    batches = map_batches(data, sample_mask, partial(_score_top_c_and_exactly, gmm, offsets), stage)
    top_c_scores, exact_scores = np.concatenate([scores for _, scores in batches], axis=1)
    errors = np.abs(top_c_scores - exact_scores)
    agreement_count = np.sum(top_c_scores.argmax(axis=1) == exact_scores.argmax(axis=1))
    return Notice(
        "top_c_error",
        f"on {len(exact_scores)} tests, GMM-UBM's top-{TOP_C} scores differ from the full sum by {errors.mean():.3f} "
        f"on average and {errors.max():.3f} at most, where the scores' deviation over speakers is "
        f"{exact_scores.std(axis=1).mean():.3f}. Both name the same speaker in {agreement_count}.",
    )


def _compute_speaker_statistics(data: SpeechData, gmm: Gmm, speakers: np.ndarray, row_mask: np.ndarray) -> np.ndarray:
    """Sum the statistics of the masked rows: shape (speakers, components, 1 + D)."""
    component_count, dimension = gmm.means.shape
    statistics = np.zeros((speakers.max() + 1, component_count, 1 + dimension), np.float32)
    sum_statistics = partial(_sum_speaker_statistics, gmm, speakers)
    for _, sums in map_batches(data, row_mask, sum_statistics, f"Enrolling with {component_count}"):
        statistics[list(sums)] += np.stack(list(sums.values()))
    return statistics


def _identify_rows(
    data: SpeechData, gmm: Gmm, speakers: np.ndarray, row_mask: np.ndarray, offset_sets: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return the hits of the masked rows for each set of speaker models. One pass over the frames scores all sets."""
    score_batch = partial(_score_batch, gmm, np.concatenate(offset_sets))
    batches = list(map_batches(data, row_mask, score_batch, f"Scoring GMMs of {len(gmm.weights)}"))
    order = np.argsort(np.concatenate([batch_rows for batch_rows, _ in batches]))
    scores = np.concatenate([batch_scores for _, batch_scores in batches])[order].T
    return [
        compute_identification_hits(set_scores, np.arange(len(set_scores)), speakers[row_mask])
        for set_scores in np.split(scores, len(offset_sets))
    ]


def _select_relevance_factor(
    data: SpeechData, gmm: Gmm, speakers: np.ndarray, statistics: np.ndarray
) -> tuple[float, Notice] | None:
    """Select the factor that best identifies held-out enrolment recordings. None if none can be held out."""
    split = next(iterate_held_out_splits(data.labels[data.training_mask]), None)
    if split is None:
        return None
    held_out_mask = np.zeros(len(speakers), bool)
    held_out_mask[data.training_mask] = split.mask
    remaining_statistics = statistics - _compute_speaker_statistics(data, gmm, speakers, held_out_mask)
    offset_sets = [compute_map_offsets(remaining_statistics, factor) for factor in RELEVANCE_FACTORS]
    hits = _identify_rows(data, gmm, speakers, held_out_mask, offset_sets)
    factor = RELEVANCE_FACTORS[np.argmax(np.sum(hits, axis=1))]
    return factor, Notice("relevance_selected", f"holding out {split.description}, chose relevance {factor:g}.")


def evaluate_baselines(
    data: SpeechData, gmm: Gmm, speakers: np.ndarray, test_mask: np.ndarray
) -> tuple[dict[Variant, np.ndarray], list[Notice]]:
    """Return each baseline's hits on the tests, and notes. `speakers` is the speaker index of each row of `data`."""
    statistics = _compute_speaker_statistics(data, gmm, speakers, data.training_mask)
    map_offsets = compute_map_offsets(statistics)
    eigenvoices = Eigenvoices.fit(map_offsets)
    offsets = {Variant(GMM_UBM): map_offsets, Variant(EIGENVOICE): eigenvoices.estimate_offsets(statistics)}
    notes = [
        Notice("eigenvoice_rank", f"{eigenvoices.rank} eigenvoices hold {EXPLAINED_VARIANCE:.0%} of the energy."),
        _measure_top_c_error(data, gmm, map_offsets, test_mask),
    ]
    if selection := _select_relevance_factor(data, gmm, speakers, statistics):
        factor, note = selection
        offsets[Variant(GMM_UBM, HELD_OUT_RELEVANCE)] = compute_map_offsets(statistics, factor)
        notes.append(note)
    hits = _identify_rows(data, gmm, speakers, test_mask, list(offsets.values()))
    return dict(zip(offsets, hits, strict=True)), notes
