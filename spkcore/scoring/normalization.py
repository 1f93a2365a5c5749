"""S-norm: the mean of two z-scores, from the enrollment's and from the test's scores against a cohort.

Adaptive S-norm takes each side's statistics from its highest cohort scores only.
"""

from typing import NamedTuple

import numpy as np

from spkcore.scoring.scorer import PreparedEmbeddings, Scorer
from spkcore.utils.arrays import iterate_blocks

COHORT_SIZE = 400


class CohortStatistics(NamedTuple):
    """The mean and standard deviation of each entry's scores against the cohort."""

    mean: np.ndarray
    std: np.ndarray

    def select_entries(self, indices: np.ndarray) -> "CohortStatistics":
        """Return the statistics of the entries at `indices`."""
        return CohortStatistics(self.mean.take(indices), self.std.take(indices))


def compute_cohort_statistics(cohort_scores: np.ndarray, top_count: int | None = None) -> CohortStatistics:
    """Summarize each row of the (entries, cohort) scores, or only its `top_count` highest."""
    if top_count is not None and top_count < cohort_scores.shape[1]:
        cohort_scores = np.partition(cohort_scores, -top_count, axis=1)[:, -top_count:]
    mean = cohort_scores.mean(axis=1)
    std = cohort_scores.std(axis=1)
    std[std <= 1e-9 * np.abs(mean)] = 1  # Constant scores would cause a division by zero.
    return CohortStatistics(mean, std)


def score_against_cohort(
    scorer: Scorer, embeddings: PreparedEmbeddings, cohort: np.ndarray, top_count: int | None
) -> CohortStatistics:
    """Return the statistics of each entry of `embeddings`, scored in blocks to bound memory."""
    prepared_cohort = scorer.prepare_embeddings(cohort, np.ones(len(cohort), int))
    mean, std = np.empty((2, len(embeddings.counts)))
    for block in iterate_blocks(len(mean), len(cohort), 1 << 20):
        scores = scorer.score_matrix(embeddings.select_entries(block), prepared_cohort)
        mean[block], std[block] = compute_cohort_statistics(scores, top_count)
    return CohortStatistics(mean, std)


def _apply_s_norm(scores: np.ndarray, enrollment: CohortStatistics, test: CohortStatistics) -> np.ndarray:
    """Normalize scores by statistics that broadcast against them."""
    return ((scores - enrollment.mean) / enrollment.std + (scores - test.mean) / test.std) / 2


def normalize_score_matrix(
    raw_scores: np.ndarray, enrollment_statistics: CohortStatistics | None, test_statistics: CohortStatistics | None
) -> np.ndarray:
    """Apply S-norm to an (E, T) matrix. Without statistics, the raw scores are returned."""
    if enrollment_statistics is None or test_statistics is None:
        return raw_scores
    as_columns = CohortStatistics(enrollment_statistics.mean[:, None], enrollment_statistics.std[:, None])
    return _apply_s_norm(raw_scores, as_columns, test_statistics)


def normalize_trial_scores(
    raw_scores: np.ndarray,
    enrollment_statistics: CohortStatistics | None,
    test_statistics: CohortStatistics | None,
    enrollment_indices: np.ndarray,
    test_indices: np.ndarray,
) -> np.ndarray:
    """Apply S-norm to a trial list, given each entry's statistics. Without statistics, the raw scores are returned."""
    if enrollment_statistics is None or test_statistics is None:
        return raw_scores
    scores = np.empty_like(raw_scores)
    for block in iterate_blocks(len(raw_scores), 1, 1 << 14):
        scores[block] = _apply_s_norm(
            raw_scores[block],
            enrollment_statistics.select_entries(enrollment_indices[block]),
            test_statistics.select_entries(test_indices[block]),
        )
    return scores


def _rank_within_groups(groups: np.ndarray) -> np.ndarray:
    """Return, for each element, the number of earlier elements in its group."""
    order = np.argsort(groups, kind="stable")
    sorted_groups = groups[order]
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(sorted_groups, sorted_groups)
    return ranks


def select_cohort_rows(speakers: np.ndarray, channels: np.ndarray, size: int = COHORT_SIZE) -> np.ndarray:
    """Return the sorted indices of `size` rows, chosen round-robin over the speakers and each speaker's channels."""
    speaker_channels = speakers * (channels.max() + 1) + channels
    rows = np.random.default_rng(0).permutation(len(speakers))
    rows = rows[np.argsort(_rank_within_groups(speaker_channels[rows]), kind="stable")]
    rows = rows[np.argsort(_rank_within_groups(speakers[rows]), kind="stable")]
    return np.sort(rows[:size])
