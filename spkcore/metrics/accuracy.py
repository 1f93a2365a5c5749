"""95% intervals for identification accuracy, which allow for the dependence among one speaker's tests."""

import numpy as np
from scipy.special import betaincinv

from spkcore.metrics.bootstrap import MIN_SPEAKERS, compute_confidence_interval, sample_speaker_counts


def _sum_by_speaker(values: np.ndarray, speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of `values` and the number of tests, for each speaker who has any."""
    _, speaker_indices, test_counts = np.unique(speakers, return_inverse=True, return_counts=True)
    return np.bincount(speaker_indices, values), test_counts


def compute_accuracy_interval(hits: np.ndarray, speakers: np.ndarray) -> tuple[float, float]:
    """Compute the Clopper-Pearson interval at the effective number of tests, which the variance over speakers gives.

    Unlike a bootstrap, it has a width at 0% and 100%. That variance is then unknown, so each speaker counts once.
    """
    hit_counts, test_counts = _sum_by_speaker(hits, speakers)
    speaker_count = len(test_counts)
    accuracy = hits.mean()
    effective_count = speaker_count
    if speaker_count > 1 and 0 < accuracy < 1:
        variance = speaker_count * np.var(hit_counts - accuracy * test_counts, ddof=1) / len(hits) ** 2
        with np.errstate(divide="ignore"):
            effective_count = min(accuracy * (1 - accuracy) / variance, len(hits))
    successes = accuracy * effective_count
    failures = effective_count - successes
    low = betaincinv(successes, failures + 1, 0.025) if accuracy > 0 else 0
    high = betaincinv(successes + 1, failures, 0.975) if accuracy < 1 else 1
    return float(low), float(high)


def compute_difference_interval(hit_differences: np.ndarray, speakers: np.ndarray) -> tuple[float, float] | None:
    """Compute the bootstrap interval of a paired difference in accuracy. None below MIN_SPEAKERS speakers."""
    sums, test_counts = _sum_by_speaker(hit_differences, speakers)
    if len(sums) < MIN_SPEAKERS:
        return None
    speaker_counts = sample_speaker_counts(len(sums))
    return compute_confidence_interval((sums @ speaker_counts) / (test_counts @ speaker_counts), len(sums))
