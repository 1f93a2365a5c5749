"""Confidence intervals from a bootstrap over speakers.

Trials are not independent, so speakers are resampled, with replacement. A speaker sampled c times counts c times in
each target trial, and a non-target trial counts c_a c_b times, because it has two speakers. Scores are binned once for
each pair of speakers, so that all the replicates are one matrix product. Systems that share the samples are paired.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

from spkcore.metrics.costs import Costs
from spkcore.metrics.detection import Roc, compute_dcf, compute_log_loss, interpolate_eer

MIN_SPEAKERS = 5
MAX_RESAMPLED_GROUPS = 10_000  # More speakers are resampled in this many groups, which bounds the memory.
PAIR_BATCH_SIZE = 1024
MAX_DENSE_BINS_PER_TRIAL = 16  # With fewer trials for each pair of speakers, a sparse product is faster.
LOOKUP_CELL_COUNT = 1 << 14
BIN_QUANTILES = ndtr(np.linspace(-4, 4, 128))  # evenly spaced on the probit axes of a DET plot


def sample_speaker_counts(speaker_count: int, seed: int = 0) -> np.ndarray:
    """Sample how many times each speaker occurs in each replicate: shape (speakers, replicates)."""
    speaker_count = min(speaker_count, MAX_RESAMPLED_GROUPS)
    replicate_count = 1000 if speaker_count <= 300 else 250
    probabilities = np.full(speaker_count, 1 / speaker_count)
    counts = np.random.default_rng(seed).multinomial(speaker_count, probabilities, replicate_count)
    return np.ascontiguousarray(counts.T, dtype=np.float32)


def compute_confidence_interval(replicates: np.ndarray, speaker_count: int) -> tuple[float, float]:
    """Compute the 95% percentile interval, expanded by Student's t, since it is too narrow with few speakers."""
    tail_probability = ndtr(np.sqrt(speaker_count / (speaker_count - 1)) * stdtrit(speaker_count - 1, 0.025))
    low, high = np.quantile(replicates[np.isfinite(replicates)], [tail_probability, 1 - tail_probability])
    return float(low), float(high)


class _TrialGroup(NamedTuple):
    """The target trials or the non-target trials, sorted by their pair of speakers."""

    is_target: bool
    trial_indices: np.ndarray
    pairs: np.ndarray  # (2, distinct pairs): rows of the speaker counts, whose product is a pair's weight
    pair_indices: np.ndarray  # of each trial, into `pairs`


class SpeakerBootstrap:
    """Bootstrap replicates of the metrics of one trial list.

    A trial's speakers are rows of `speaker_counts`, modulo its length. `is_target` defaults to their being equal.
    """

    def __init__(
        self,
        enrollment_speakers: np.ndarray,
        test_speakers: np.ndarray,
        speaker_counts: np.ndarray,
        is_target: np.ndarray | None = None,
    ) -> None:
        if is_target is None:
            is_target = enrollment_speakers == test_speakers
        speaker_count = len(speaker_counts)
        # Column 0 counts every speaker once. It measures the binning error, which is then subtracted.
        # The last row is all ones. It is the second speaker of a trial that has only one.
        self._speaker_counts = np.pad(speaker_counts, ((0, 1), (1, 0)), constant_values=1)
        enrollment_rows = enrollment_speakers.astype(np.int64) % speaker_count
        test_rows = test_speakers.astype(np.int64) % speaker_count
        second_rows = np.where(enrollment_rows == test_rows, speaker_count, np.maximum(enrollment_rows, test_rows))
        keys = np.minimum(enrollment_rows, test_rows) * (speaker_count + 1) + second_rows
        order = np.argsort(keys)

        def group_trials(label: bool) -> _TrialGroup:
            trial_indices = order[is_target[order] == label]
            sorted_keys = keys[trial_indices]
            starts_pair = np.diff(sorted_keys, prepend=-1) > 0
            pairs = np.array(np.divmod(sorted_keys[starts_pair], speaker_count + 1))
            return _TrialGroup(label, trial_indices, pairs, np.cumsum(starts_pair) - 1)

        self._targets = group_trials(True)
        self._nontargets = group_trials(False)

    def compute_replicates(
        self, scores: np.ndarray, roc: Roc, costs: Costs, is_calibrated: bool = True
    ) -> dict[str, np.ndarray]:
        """Compute replicates of `eer` and `min_dcf`, and if `is_calibrated` of `act_dcf` and `cllr`.

        A replicate with no targets or no non-targets is NaN.
        """
        quantiles = [
            sorted_scores[(BIN_QUANTILES * len(sorted_scores)).astype(int)]
            for sorted_scores in (roc.target_scores, roc.nontarget_scores)
        ]
        bin_edges = np.unique(np.r_[*quantiles, roc.find_min_dcf_threshold(costs), costs.threshold])
        with np.errstate(invalid="ignore", divide="ignore"):
            (miss, target_loss), (true_rejection, nontarget_loss) = (
                self._compute_rejection_rates(group, scores, bin_edges, is_calibrated)
                for group in (self._targets, self._nontargets)
            )
            false_alarm = 1 - true_rejection
            dcf = compute_dcf(miss, false_alarm, costs)
            eer = interpolate_eer(miss, false_alarm)
        min_dcf = dcf.min(axis=1)
        min_dcf_deviations = min_dcf[1:] - min_dcf[0]
        # A minimum is biased low, and its replicates as much again, so twice their bias is subtracted.
        min_dcf_deviations -= 2 * np.nanmean(min_dcf_deviations)
        replicates = {
            "eer": (eer[1:] - eer[0] + roc.eer).clip(0, 1),
            "min_dcf": (min_dcf_deviations + roc.compute_min_dcf(costs)).clip(0, 1),
        }
        if is_calibrated:
            replicates["act_dcf"] = dcf[1:, 1 + np.searchsorted(bin_edges, costs.threshold)]
            replicates["cllr"] = (target_loss + nontarget_loss)[1:] / 2
        return {metric: values.astype(np.float32) for metric, values in replicates.items()}

    def _compute_rejection_rates(
        self, group: _TrialGroup, scores: np.ndarray, bin_edges: np.ndarray, include_loss: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute, for each replicate, the fraction of `group` below -inf, each edge and inf, and its mean log loss."""
        counts = self._speaker_counts
        scores = scores[group.trial_indices]
        bin_count = len(bin_edges) + 2
        bin_indices = find_bin_indices(bin_edges, scores) + 1
        pair_losses = np.zeros(group.pairs.shape[1], np.float32)
        if include_loss:
            pair_losses[:] = np.bincount(group.pair_indices, compute_log_loss(scores, group.is_target))
        histograms = np.zeros((bin_count, counts.shape[1]))
        losses = np.zeros(counts.shape[1])
        for start in range(0, len(pair_losses), PAIR_BATCH_SIZE):
            batch = slice(start, start + PAIR_BATCH_SIZE)
            first_rows, second_rows = group.pairs[:, batch]
            weights = counts.take(first_rows, axis=0)
            weights *= counts.take(second_rows, axis=0)
            trials = slice(*np.searchsorted(group.pair_indices, [batch.start, batch.stop]))
            shape = (bin_count, len(weights))
            histograms += _count_trials(bin_indices[trials], group.pair_indices[trials] - start, shape) @ weights
            if include_loss:
                losses += np.einsum("p,pr->r", pair_losses[batch], weights)  # BLAS would start threads for this.
        for previous_counts, bin_counts in pairwise(histograms):  # np.cumsum along this axis is not vectorized.
            bin_counts += previous_counts
        totals = histograms[-1].copy()
        histograms /= totals
        return histograms.T, losses / totals


def find_bin_indices(bin_edges: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return `np.searchsorted(bin_edges, scores, "right")`, searching only in grid cells that hold an edge."""
    low, high = bin_edges[[0, -1]].astype(float)

    def find_cells(values: np.ndarray) -> np.ndarray:
        return ((values.clip(low, high) - low) / (high - low or 1) * LOOKUP_CELL_COUNT).astype(np.intp)

    edge_counts = np.bincount(find_cells(bin_edges))
    bin_indices = np.where(edge_counts, -1, edge_counts.cumsum()).take(find_cells(scores))
    near_edge = np.flatnonzero(bin_indices < 0)
    bin_indices[near_edge] = np.searchsorted(bin_edges, scores[near_edge], "right")
    return bin_indices


def _count_trials(
    bin_indices: np.ndarray, pair_indices: np.ndarray, shape: tuple[int, int]
) -> np.ndarray | sparse.coo_array:
    """Count the trials of each bin and each pair of speakers, as a matrix of `shape`."""
    bin_count, pair_count = shape
    if bin_count * pair_count > MAX_DENSE_BINS_PER_TRIAL * len(bin_indices):
        return sparse.coo_array((np.ones(len(bin_indices), np.float32), (bin_indices, pair_indices)), shape)
    totals = np.bincount(bin_indices * pair_count + pair_indices, minlength=bin_count * pair_count)
    return totals.reshape(shape).astype(np.float32)
