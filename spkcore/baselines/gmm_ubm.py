"""Scoring of speaker GMMs that differ from the UBM only in their means (Reynolds, Quatieri and Dunn, 2000).

A speaker's model is its `offsets` from the UBM's means, in units of the UBM's standard deviations. With
z = (x - mean_c) / std_c,

    p(x | speaker) / p(x | UBM) = sum over components c:  P(c | x, UBM) exp(offset_c' z - offset_c' offset_c / 2)

Top-C scoring evaluates, in the speaker's model and in the UBM, only each frame's C most probable UBM components.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from spkcore.frontend.gmm import Gmm
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.linalg import sum_by_group

TOP_C = 5


def select_top_components(gmm: Gmm, frames: np.ndarray, top_c: int) -> tuple[np.ndarray, np.ndarray]:
    """Select each frame's most probable components, and their ln(weight N(x)): both (top_c, frames), best first."""
    component_blocks = []
    log_joint_blocks = []
    for _, transposed_log_joints in gmm.iterate_log_joints(frames):
        log_joints = np.ascontiguousarray(transposed_log_joints.T)
        frame_indices = np.arange(len(log_joints))
        top_components = np.empty((top_c, len(log_joints)), np.int32)
        top_log_joints = np.empty((top_c, len(log_joints)), np.float32)
        for rank in range(top_c):  # For a small top_c, repeated argmax is much faster than a partition.
            top_components[rank] = log_joints.argmax(axis=1)
            top_log_joints[rank] = log_joints[frame_indices, top_components[rank]]
            log_joints[frame_indices, top_components[rank]] = -np.inf
        component_blocks.append(top_components)
        log_joint_blocks.append(top_log_joints)
    return np.hstack(component_blocks), np.hstack(log_joint_blocks)


def _reduce_log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Compute ln(sum(exp(values))) along axis 0, overwriting `values`.

    `scipy.special.logsumexp` allocates several copies, which makes top-C scoring of 500 speakers about 40% slower.
    """
    maximum = values.max(axis=0)
    values -= maximum
    return maximum + np.log(np.exp(values, out=values).sum(axis=0))


def compute_top_c_llrs(
    gmm: Gmm, offsets: np.ndarray, recordings: Sequence[np.ndarray], top_c: int = TOP_C
) -> np.ndarray:
    """Compute mean frame log-likelihood ratios, (recordings, speakers), for `offsets` (speakers, components, D)."""
    speaker_count, component_count, dimension = offsets.shape
    top_c = min(top_c, component_count)
    frame_counts = np.array([len(recording) for recording in recordings])
    frames = np.concatenate(recordings)
    recording_indices = np.repeat(np.arange(len(recordings)), frame_counts)
    means = gmm.means.astype(np.float32)
    stds = np.sqrt(gmm.variances, dtype=np.float32)

    # [1, z] @ coefficients[c] is each speaker's exponent in the module's formula.
    coefficients = np.empty((component_count, 1 + dimension, speaker_count), np.float32)
    coefficients[:, 0] = -np.einsum("scd,scd->cs", offsets, offsets) / 2
    coefficients[:, 1:] = offsets.transpose(1, 2, 0)

    llr_sums = np.zeros((len(recordings), speaker_count))
    for block in iterate_blocks(len(frames), top_c * max(speaker_count, dimension), 1 << 23):
        top_components, log_joints = select_top_components(gmm, frames[block], top_c)
        block_size = top_components.shape[1]
        # One sparse row for each frame and component. Sorting by component keeps `coefficients` in the CPU cache.
        order = np.argsort(top_components, axis=None, kind="stable")
        components = top_components.take(order)
        z = (frames[block][order % block_size] - means[components]) / stds[components]
        row_values = np.column_stack([np.ones(len(z), np.float32), z])[:, None]
        design_shape = (len(z), component_count * (1 + dimension))
        design = sparse.bsr_array((row_values, components, np.arange(len(z) + 1)), shape=design_shape).tocsr()
        exponents = np.empty((top_c, block_size, speaker_count), np.float32)
        exponents.reshape(-1, speaker_count)[order] = design @ coefficients.reshape(-1, speaker_count)
        log_posteriors = log_joints - _reduce_log_sum_exp(log_joints.copy())
        exponents += log_posteriors[:, :, None]
        llr_sums += sum_by_group(_reduce_log_sum_exp(exponents), recording_indices[block], len(recordings))
    return llr_sums / frame_counts[:, None]


def compute_exact_llrs(gmm: Gmm, offsets: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Compute one recording's ratio for each speaker over all components, to measure the error of top-C scoring."""
    stds = np.sqrt(gmm.variances)
    speaker_gmms = (replace(gmm, means=gmm.means + speaker_offsets * stds) for speaker_offsets in offsets)
    log_likelihoods = np.array([model.compute_statistics(frames, order=0).log_likelihood for model in speaker_gmms])
    return (log_likelihoods - gmm.compute_statistics(frames, order=0).log_likelihood) / len(frames)
