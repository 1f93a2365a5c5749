"""A Gaussian mixture with diagonal covariances: likelihoods, Baum-Welch statistics and EM."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct, field

from spkcore.storage.record import FrozenRecord
from spkcore.utils.arrays import iterate_blocks

BLOCK_ELEMENTS = 1 << 17  # likelihoods per block, so that a block fits in the CPU cache
MAX_FLOAT32_SUM_FRAMES = 4096
VARIANCE_FLOOR = 1e-3  # as a fraction of the data's variance
EM_STEPS_PER_SPLIT = 3


class GmmStatistics(Struct, eq=False):
    """Sums over frames of the posterior times 1, x and (for training) x squared: shape (components, 1 + D [+ D])."""

    moments: np.ndarray
    log_likelihood: float

    def __add__(self, other: "GmmStatistics") -> "GmmStatistics":
        return GmmStatistics(self.moments + other.moments, self.log_likelihood + other.log_likelihood)


class Gmm(FrozenRecord, frozen=True, eq=False, dict=True):
    """`weights` has shape (components,); `means` and `variances` have shape (components, D)."""

    weights: np.ndarray = field(name="weights")
    means: np.ndarray = field(name="means")
    variances: np.ndarray = field(name="variances")

    @cached_property
    def _natural_parameters(self) -> np.ndarray:
        """The matrix that maps [1, x, x * x] to ln(weight N(x)) for every component."""
        log_normalizers = (self.means**2 / self.variances + np.log(2 * np.pi * self.variances)).sum(axis=1) / 2
        constants = np.log(self.weights) - log_normalizers
        return np.column_stack([constants, self.means / self.variances, -0.5 / self.variances]).astype(np.float32)

    @cached_property
    def _standardization(self) -> tuple[np.ndarray, np.ndarray]:
        """The shift and the scale that map [1, x] to [1, (x - mean) / standard deviation] for every component."""
        shift = np.insert(self.means, 0, 0, axis=1)
        scale = np.insert(self.variances**-0.5, 0, 1, axis=1)
        return shift.astype(np.float32), scale.astype(np.float32)

    def iterate_log_joints(self, frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each block of frames, the rows [1, x, x * x] and ln(weight N(x)) of shape (components, frames)."""
        block_size = min(max(256, BLOCK_ELEMENTS // len(self.weights)), 1024)
        for start in range(0, len(frames), block_size):
            block = frames[start : start + block_size].astype(np.float32, copy=False)
            powers = np.concatenate([np.ones((len(block), 1)), block, np.square(block)], axis=1, dtype=np.float32)
            yield powers, self._natural_parameters @ powers.T

    def _sum_moments(self, frames: np.ndarray, order: int) -> GmmStatistics:
        """Return `compute_statistics` in float32."""
        from spkcore.frontend.kernels import accumulate_moments

        statistics = GmmStatistics(np.zeros((len(self.weights), 1 + order * frames.shape[1]), np.float32), 0.0)
        for powers, log_joints in self.iterate_log_joints(frames):
            statistics.log_likelihood += accumulate_moments(log_joints, powers, statistics.moments)
        return statistics

    def compute_statistics(self, frames: np.ndarray, order: int = 1) -> GmmStatistics:
        """Return the Baum-Welch statistics up to `order` (0, 1 or 2), and the frames' total log-likelihood."""
        zeros = GmmStatistics(np.zeros((len(self.weights), 1 + order * frames.shape[1])), 0.0)
        blocks = iterate_blocks(len(frames), 1, MAX_FLOAT32_SUM_FRAMES)
        return sum((self._sum_moments(frames[block], order) for block in blocks), zeros)

    def compute_centered_statistics(self, frames: np.ndarray) -> np.ndarray:
        """Return each component's count, and then its first-order sum about its mean in standard deviations."""
        moments = self._sum_moments(frames, 1).moments
        shift, scale = self._standardization
        moments -= moments[:, :1] * shift
        moments *= scale
        return moments

    @classmethod
    def from_moments(cls, moments: np.ndarray) -> Self:
        """Run the M step on second-order statistics."""
        counts, first_order, second_order = np.split(moments, [1, 1 + moments.shape[1] // 2], axis=1)
        counts = counts + 1e-10
        total_count = counts.sum()
        global_variances = second_order.sum(axis=0) / total_count - (first_order.sum(axis=0) / total_count) ** 2
        means = first_order / counts
        variances = np.maximum(second_order / counts - means**2, VARIANCE_FLOOR * global_variances + 1e-8)
        return cls(counts[:, 0] / total_count, means, variances)

    def split_components(self, n_components: int, rng: np.random.Generator) -> "Gmm":
        """Grow to `n_components`, at most twice the current count, by splitting those with the largest weights."""
        current_count = len(self.weights)
        split_indices = np.argsort(-self.weights, kind="stable")[: n_components - current_count]
        deviations = np.sqrt(self.variances[split_indices])
        perturbations = 0.2 * deviations * rng.standard_normal(deviations.shape)
        parent_indices = np.concatenate([np.arange(current_count), split_indices])
        means = self.means[parent_indices]
        means[split_indices] += perturbations
        means[current_count:] -= perturbations
        weights = self.weights[parent_indices] / np.bincount(parent_indices)[parent_indices]
        return Gmm(weights, means, self.variances[parent_indices])


def concatenate_gmms(gmms: list[Gmm]) -> Gmm:
    """Return one mixture with the components of all `gmms`, each of which gets the same total weight."""
    return Gmm(
        np.concatenate([gmm.weights for gmm in gmms]) / len(gmms),
        np.vstack([gmm.means for gmm in gmms]),
        np.vstack([gmm.variances for gmm in gmms]),
    )


def build_em_schedule(n_components: int, n_iterations: int) -> list[int]:
    """Return the component count at each EM step: 3 steps after each doubling, and `n_iterations` at full size."""
    schedule = []
    for exponent in range(1, (n_components - 1).bit_length()):
        schedule += [2**exponent] * EM_STEPS_PER_SPLIT
    return schedule + [n_components] * n_iterations


def train_gmm(
    run_e_step: Callable[[Gmm], GmmStatistics], feature_dimension: int, schedule: Iterable[int], seed: int
) -> Gmm:
    """Train by splitting and EM. `run_e_step` returns the second-order statistics of the training frames."""
    rng = np.random.default_rng(seed)
    standard_normal = Gmm(np.ones(1), np.zeros((1, feature_dimension)), np.ones((1, feature_dimension)))
    gmm = Gmm.from_moments(run_e_step(standard_normal).moments)
    for n_components in schedule:
        gmm = Gmm.from_moments(run_e_step(gmm.split_components(n_components, rng)).moments)
    return gmm
