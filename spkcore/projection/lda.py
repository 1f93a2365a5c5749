"""The LDA family of Kanagasundaram and others (2012): one eigenproblem, with a choice of center, weight and channels.

    Sb v = lambda Sw v,  then WCCN:  B B' = inv(A' Sw A / S)

The eigenvectors A are scaled so that A' Sw A = I, which reduces B to the scalar sqrt(S).
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from spkcore.projection.method import Projection, compute_dimension_limit, format_dimensions
from spkcore.projection.pairs import SpeakerPairs
from spkcore.projection.scatter import (
    Whitening,
    compute_class_statistics,
    compute_whitening,
    fit_whitening,
    statistics,
)
from spkcore.projection.training import Training, stage
from spkcore.utils.errors import InputError
from spkcore.utils.linalg import compute_eigenpairs, compute_scatter, normalize_signs


class SpeakerGroup(NamedTuple):
    """Speakers that are compared with one another: all of them, or those recorded on one channel."""

    channel: str
    speakers: np.ndarray
    counts: np.ndarray
    centers: np.ndarray  # relative to the group's mean


class CenterSubspace(NamedTuple):
    """The subspace of the whitened space that the speaker centers span."""

    whitening: Whitening
    basis: np.ndarray  # (D, q), from the input space
    group_centers: list[np.ndarray]  # the centers of each group, in that basis


@stage
def build_speaker_groups(data: Training, median: bool, by_channel: bool) -> list[SpeakerGroup]:
    """Return one group of all speakers, or with `by_channel` one for each channel that has at least two."""
    speaker_count = len(data.counts)
    if not by_channel:
        return [SpeakerGroup("", np.arange(speaker_count), data.counts, statistics(data, median).centers)]
    class_codes, classes = np.unique(data.channels * speaker_count + data.speakers, return_inverse=True)
    class_channels, class_speakers = np.divmod(class_codes, speaker_count)
    stats = compute_class_statistics(data, classes)
    groups = []
    for channel, channel_name in enumerate(data.channel_names):
        in_channel = class_channels == channel
        counts = stats.counts[in_channel]
        centers = stats.centers[in_channel]
        if len(counts) > 1:
            channel_mean = counts @ centers / counts.sum()
            groups.append(SpeakerGroup(str(channel_name), class_speakers[in_channel], counts, centers - channel_mean))
    if not groups:
        raise InputError("Source normalisation needs a channel with at least two speakers, but each has only one.")
    return groups


def _count_between_degrees_of_freedom(groups: list[SpeakerGroup]) -> int:
    return sum(len(group.counts) - 1 for group in groups)


def _fit_source_normalized_whitening(data: Training, groups: list[SpeakerGroup], shrinkage: float) -> Whitening:
    """Whiten SN-LDA's Sw, which is the total scatter minus the between-speaker scatter of each channel."""
    stats = statistics(data, False)
    between_scatter = sum(compute_scatter(group.centers, group.counts) for group in groups)
    stats = stats._replace(
        within_scatter=stats.compute_total_scatter() - between_scatter,
        degrees_of_freedom=len(data.X) - 1 - _count_between_degrees_of_freedom(groups),
    )
    return compute_whitening(stats, shrinkage, data.min_repeats_per_dimension)


@stage
def _compute_center_subspace(
    data: Training, median: bool, by_channel: bool, source_normalized_within: bool, shrinkage: float
) -> CenterSubspace:
    groups = build_speaker_groups(data, median, by_channel)
    if source_normalized_within:
        whitening = _fit_source_normalized_whitening(data, groups, shrinkage)
    else:
        whitening = fit_whitening(data, median, shrinkage)
    basis = whitening.matrix
    centers = np.vstack([group.centers for group in groups]) @ basis
    if len(centers) < centers.shape[1]:
        orthonormal, triangular = np.linalg.qr(centers.T)
        basis = basis @ orthonormal
        centers = triangular.T
    group_ends = np.cumsum([len(group.counts) for group in groups])
    return CenterSubspace(whitening, basis, np.split(centers, group_ends[:-1]))


@stage
def compute_speaker_pairs(
    data: Training, median: bool, by_channel: bool, distance: str, shrinkage: float
) -> list[SpeakerPairs]:
    """Return the pair distances within each group. They do not depend on n."""
    if distance not in ("euclidean", "mahalanobis"):
        raise InputError(f"distance must be euclidean or mahalanobis, got {distance!r}.")
    groups = build_speaker_groups(data, median, by_channel)
    if distance == "mahalanobis":
        group_points = _compute_center_subspace(data, median, by_channel, False, shrinkage).group_centers
    else:
        group_points = [group.centers for group in groups]
    return [SpeakerPairs.from_points(points, group.counts) for points, group in zip(group_points, groups, strict=True)]


class LdaVariant(Struct, frozen=True):
    """The fit function of one member of the family. Without `n` the scatter is the unweighted Sb."""

    median: bool = False
    by_channel: bool = False

    def __call__(
        self, data: Training, shrinkage: float, n: float | None = None, distance: str = "euclidean"
    ) -> Projection:
        groups = build_speaker_groups(data, self.median, self.by_channel)
        source_normalized_within = self.by_channel and n is None
        subspace = _compute_center_subspace(data, self.median, self.by_channel, source_normalized_within, shrinkage)
        if n is None:
            scatters = [
                compute_scatter(centers, group.counts)
                for centers, group in zip(subspace.group_centers, groups, strict=True)
            ]
        else:
            group_pairs = compute_speaker_pairs(data, self.median, self.by_channel, distance, shrinkage)
            min_log_distance = min(pairs.min_log_distance for pairs in group_pairs)
            scatters = [
                pairs.compute_weighted_scatter(centers, n, min_log_distance)
                for centers, pairs in zip(subspace.group_centers, group_pairs, strict=True)
            ]
        eigenvalues, eigenvectors = compute_eigenpairs(np.sum(scatters, axis=0))

        speaker_count = len(data.counts)
        whitening = subspace.whitening
        dimension, limit_reason = compute_dimension_limit(speaker_count, whitening.matrix.shape[1])
        between_rank = _count_between_degrees_of_freedom(groups)
        if between_rank < dimension:
            dimension = between_rank
            limit_reason = (
                f"{speaker_count} speakers on {len(data.channel_names)} channels allow {format_dimensions(dimension)}"
            )
        matrix = normalize_signs(subspace.basis @ eigenvectors[:, :dimension]) * np.sqrt(speaker_count)
        spectrum = eigenvalues[:between_rank]
        return Projection(matrix, spectrum, limit_reason, whitening.notes, {"shrinkage": whitening.shrinkage})
