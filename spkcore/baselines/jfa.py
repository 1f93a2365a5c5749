"""Joint factor analysis (Kenny and others, 2008): a recording's supervector is m + V y + D z + U x.

The standard normal y and z belong to the speaker and x to the recording, and D is diagonal. All quantities are in
units of the UBM's standard deviations, from stacked `Gmm.compute_centered_statistics`. V, U and D are trained in that
order, each on the residual of the others.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain, compress
from typing import NamedTuple, Self

import numpy as np

from spkcore.frontend.supervector import RELEVANCE_FACTOR, compute_map_offsets
from spkcore.frontend.total_variability import TotalVariability
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.linalg import sum_by_group

EM_ITERATION_COUNT = 6
DIAGONAL_SPEAKER_STRIDE = 4  # every fourth speaker trains D and not V


def subtract_offsets(statistics: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Center the statistics on means that are shifted by `offsets`: F - N offsets."""
    residual = statistics.astype(np.float32)
    residual[..., 1:] -= residual[..., :1] * offsets
    return residual


def estimate_subspace_offsets(subspace: TotalVariability, statistics: np.ndarray) -> np.ndarray:
    """Multiply the loadings by the posterior mean of their factors: shape (recordings, components, D)."""
    return np.tensordot(subspace.extract_ivectors(statistics), subspace.loadings, (1, 2))


def compute_diagonal_posterior(diagonal: np.ndarray, statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the posterior mean and variance of z, where the supervector is m + D z."""
    variance = 1 / (1 + statistics[..., :1] * diagonal**2)
    return variance * diagonal * statistics[..., 1:], variance


def update_diagonal(diagonal: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Run one EM step for D: sum(F E[z]) / sum(N E[z z]) over speakers, and then minimum divergence."""
    mean, variance = compute_diagonal_posterior(diagonal, statistics)
    second_moment = variance + mean**2
    numerator = (statistics[..., 1:] * mean).sum(axis=0)
    denominator = (statistics[..., :1] * second_moment).sum(axis=0) + 1e-6
    return numerator / denominator * np.sqrt(second_moment.mean(axis=0))


def _train_subspace(
    iterate_statistics: Callable[[], Iterable[np.ndarray]], shape: tuple[int, int, int]
) -> TotalVariability:
    subspace = TotalVariability.initialize_randomly(shape, 0)
    for _ in range(EM_ITERATION_COUNT):
        subspace = TotalVariability.from_accumulators(subspace.accumulate_statistics(iterate_statistics()))
    return subspace


class Jfa(NamedTuple):
    """The three loading matrices of a JFA model."""

    eigenvoices: TotalVariability  # V
    eigenchannels: TotalVariability  # U
    diagonal: np.ndarray  # D, of shape (components, feature dimensions)

    @classmethod
    def fit(cls, statistics: np.ndarray, speakers: np.ndarray, eigenvoice_count: int, eigenchannel_count: int) -> Self:
        """Train on each recording's statistics. `speakers` holds each recording's speaker index, from 0."""
        speaker_count = speakers.max() + 1
        component_count, column_count = statistics.shape[1:]
        row_size = component_count * column_count
        mean_shape = (component_count, column_count - 1)
        blocks = list(iterate_blocks(len(statistics), row_size))

        def sum_by_speaker(load_block: Callable[[slice], np.ndarray]) -> np.ndarray:
            block_sums = (
                sum_by_group(load_block(block).reshape(-1, row_size), speakers[block], speaker_count)
                for block in blocks
            )
            return reduce(np.add, block_sums).reshape(speaker_count, component_count, column_count)

        speaker_statistics = sum_by_speaker(lambda block: statistics[block].astype(np.float32))
        # V overfits its training speakers and leaves no residual for D, so D is trained on others, as Kenny does.
        trains_diagonal = np.arange(speaker_count) % DIAGONAL_SPEAKER_STRIDE == 0
        eigenvoices = _train_subspace(
            lambda: compress(speaker_statistics, ~trains_diagonal), (*mean_shape, eigenvoice_count)
        )
        eigenvoice_offsets = estimate_subspace_offsets(eigenvoices, speaker_statistics)

        # U is trained about each speaker's own mean. About V y, it would model the speaker variation that V misses.
        speaker_means = compute_map_offsets(speaker_statistics, relevance_factor=1e-3)

        def subtract_speaker(block: slice) -> np.ndarray:
            return subtract_offsets(statistics[block], speaker_means[speakers[block]])

        eigenchannels = _train_subspace(
            lambda: chain.from_iterable(map(subtract_speaker, blocks)), (*mean_shape, eigenchannel_count)
        )

        def subtract_channel(block: slice) -> np.ndarray:
            return subtract_offsets(
                statistics[block], estimate_subspace_offsets(eigenchannels, subtract_speaker(block))
            )

        residual = subtract_offsets(sum_by_speaker(subtract_channel), eigenvoice_offsets)
        diagonal = np.full(mean_shape, RELEVANCE_FACTOR**-0.5, np.float32)
        for _ in range(EM_ITERATION_COUNT):
            diagonal = update_diagonal(diagonal, residual[trains_diagonal])
        return cls(eigenvoices, eigenchannels, diagonal)

    def estimate_speaker_offsets(self, statistics: np.ndarray) -> np.ndarray:
        """Estimate V y + D z for each enrolment recording: y and x jointly, then z from their residual."""
        V = self.eigenvoices.loadings
        joint_subspace = TotalVariability(np.concatenate([V, self.eigenchannels.loadings], axis=2))
        factors = joint_subspace.extract_ivectors(statistics)
        residual = subtract_offsets(statistics, np.tensordot(factors, joint_subspace.loadings, (1, 2)))
        z, _ = compute_diagonal_posterior(self.diagonal, residual)
        y = factors[:, : V.shape[2]]
        return np.tensordot(y, V, (1, 2)) + self.diagonal * z

    def compensate_channel(self, statistics: np.ndarray) -> np.ndarray:
        """Subtract U x from each test recording's statistics. x is estimated once, with the UBM as the speaker."""
        return subtract_offsets(statistics, estimate_subspace_offsets(self.eigenchannels, statistics))
