"""Detection of recordings that carry the wrong speaker's label.

Each recording is scored against the other recordings of its own speaker. If that score is unusually low for the
corpus, it is scored against every other speaker too. Scores are standardized, so the rule suits any scorer.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from spkcore.corpus.duplicates import MAD_TO_STD
from spkcore.types.vector_set import VectorSet
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.linalg import normalize_length, sum_by_group

# In robust standard deviations of the corpus's own-speaker scores.
MIN_DEVIATION = 2.0  # below their median
MIN_MARGIN = 2.0  # by which another speaker fits better
MAX_OTHER_DEVIATION = 2.0  # of the score against that speaker
OUTLIER_DEVIATION = 5.0  # at which a recording is listed even if no other speaker fits it well
MIN_SCORED_RECORDINGS = 6
MAX_SUSPECTS = 5000
MAX_COVARIANCE_ROWS = 20_000
MAX_WHITENED_DIMENSIONS = 1024
EVIDENCE_PER_ROW = 0.05  # little, since a mislabeled row would otherwise teach WCCN to ignore its difference
COLUMNS = ["id", "speaker", "probable_speaker", "deviation"]

SpeakerScorer = Callable[[np.ndarray], np.ndarray]
"""Scores the given rows against each speaker, in sorted order. The result has shape (n_rows, n_speakers)."""


def select_mislabeled(labels: pd.DataFrame, own_scores: np.ndarray, score_speakers: SpeakerScorer) -> pd.DataFrame:
    """List the probably mislabeled rows, most deviant first, with the columns of `COLUMNS`.

    `own_scores` is NaN where a row's speaker has no other recording. `probable_speaker` is "" if no speaker fits.
    """
    speaker_indices, speakers = pd.factorize(labels["speaker"], sort=True)
    known_scores = own_scores[~np.isnan(own_scores)]
    if len(speakers) < 2 or len(known_scores) < MIN_SCORED_RECORDINGS:
        return pd.DataFrame(columns=COLUMNS)
    median = np.median(known_scores)
    spread = max(MAD_TO_STD * np.median(np.abs(known_scores - median)), 1e-6)
    deviations = (median - own_scores) / spread
    suspects = np.argsort(-deviations)[: min(np.count_nonzero(deviations > MIN_DEVIATION), MAX_SUSPECTS)]

    recording_counts = np.bincount(speaker_indices)
    rows = []
    for block in iterate_blocks(len(suspects), len(speakers)):
        for row, scores in zip(suspects[block], score_speakers(suspects[block]), strict=True):
            own_index = speaker_indices[row]
            scores[own_index] = -np.inf
            margin = (scores.max() - own_scores[row]) / spread
            fits_another = margin > MIN_MARGIN and deviations[row] - margin < MAX_OTHER_DEVIATION
            # Of two recordings that disagree, neither is the outlier.
            is_outlier = deviations[row] > OUTLIER_DEVIATION and margin > 0 and recording_counts[own_index] > 2
            if fits_another or is_outlier:
                probable_speaker = speakers[scores.argmax()] if fits_another else ""
                rows.append((labels["id"].iloc[row], speakers[own_index], probable_speaker, float(deviations[row])))
    return pd.DataFrame(rows, columns=COLUMNS)


def _whiten_within_speakers(vectors: np.ndarray, speaker_indices: np.ndarray) -> np.ndarray:
    """Apply WCCN. The covariance is shrunk to its diagonal by as much as the rows are few for their dimension."""
    counts = np.bincount(speaker_indices)
    means = sum_by_group(vectors, speaker_indices, len(counts)) / counts[:, None]
    step = len(vectors) // MAX_COVARIANCE_ROWS + 1
    residuals = vectors[::step] - means[speaker_indices[::step]]
    deviations = np.sqrt(np.mean(residuals**2, axis=0))
    scales = np.divide(1, deviations, np.zeros_like(deviations), where=deviations > 1e-6 * deviations.max())
    dimension = len(scales)
    if dimension > MAX_WHITENED_DIMENSIONS:
        return vectors * scales.astype(np.float32)
    residuals *= scales
    shrinkage = dimension / (dimension + EVIDENCE_PER_ROW * (len(vectors) - len(counts)) / step)
    covariance = (1 - shrinkage) * residuals.T @ residuals / len(residuals) + shrinkage * np.eye(dimension)
    transform = scales[:, None] * np.linalg.cholesky(np.linalg.inv(covariance))
    return vectors @ transform.astype(np.float32)


def find_mislabeled_vectors(vector_set: VectorSet) -> pd.DataFrame:
    """Apply `select_mislabeled` to cosines with each speaker's mean, after centering each channel and WCCN.

    Only the first row of each source is used, since its copies would vouch for it.
    """
    labels = vector_set.labels
    is_used = ((labels["speaker"] != "") & ~labels["source"].duplicated()).to_numpy()
    labels = labels[is_used]
    if len(labels) < MIN_SCORED_RECORDINGS or labels["speaker"].is_unique:
        return pd.DataFrame(columns=COLUMNS)
    vectors = vector_set.vectors[is_used].astype(np.float32, copy=False)
    vectors /= max(vectors.max(), -vectors.min()) or 1
    for rows in labels.groupby("channel").indices.values():
        vectors[rows] -= vectors[rows].mean(axis=0, dtype=np.float64).astype(np.float32)
    speaker_indices, speakers = pd.factorize(labels["speaker"], sort=True)
    vectors = normalize_length(_whiten_within_speakers(vectors, speaker_indices), 1)
    sums = sum_by_group(vectors, speaker_indices, len(speakers)).astype(np.float32)

    own_scores = np.empty(len(vectors))
    for block in iterate_blocks(*vectors.shape):
        others = normalize_length(sums[speaker_indices[block]] - vectors[block], 1)
        own_scores[block] = np.einsum("ij,ij->i", vectors[block], others)
    own_scores[np.bincount(speaker_indices)[speaker_indices] == 1] = np.nan
    directions = normalize_length(sums, 1)
    return select_mislabeled(labels, own_scores, lambda rows: vectors[rows] @ directions.T)
