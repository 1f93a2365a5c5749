"""The compiled inner loop of the E step of a GMM."""

import numpy as np

from spkcore.utils.compiled import compile_kernel

PRUNING_THRESHOLD = np.float32(-12)
"""Log posteriors this far below a frame's largest change a statistic by far less than its rounding to float16."""


@compile_kernel
def accumulate_moments(log_joints: np.ndarray, powers: np.ndarray, moments: np.ndarray) -> float:
    """Add posteriors @ powers to `moments`, for as many columns as it has, and return the frames' log-likelihood.

    `log_joints` is ln(weight N(x)), of shape (components, frames). About 3% of the posteriors survive pruning.
    """
    component_count, frame_count = log_joints.shape
    max_log_joints = log_joints[0].copy()
    for c in range(1, component_count):
        for t in range(frame_count):
            max_log_joints[t] = log_joints[c, t] if log_joints[c, t] > max_log_joints[t] else max_log_joints[t]
    active_frames, offsets = _find_active_frames(log_joints, max_log_joints + PRUNING_THRESHOLD)

    joints = np.empty(len(active_frames), np.float32)
    normalizers = np.zeros(frame_count, np.float32)
    for c in range(component_count):
        for k in range(offsets[c], offsets[c + 1]):
            frame = active_frames[k]
            joints[k] = np.exp(log_joints[c, frame] - max_log_joints[frame])
            normalizers[frame] += joints[k]
    for c in range(component_count):
        for k in range(offsets[c], offsets[c + 1]):
            frame = active_frames[k]
            posterior = joints[k] / normalizers[frame]
            for d in range(moments.shape[1]):
                moments[c, d] += posterior * powers[frame, d]

    log_likelihood = 0.0
    for t in range(frame_count):
        log_likelihood += max_log_joints[t] + np.log(normalizers[t])
    return log_likelihood


@compile_kernel
def _find_active_frames(log_joints: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames at which each component reaches `thresholds`, concatenated, and the components' offsets.

    The mask is searched without branches, 8 frames at a time. With `np.nonzero`, the E step takes a third longer.
    """
    component_count, frame_count = log_joints.shape
    masks = np.zeros((component_count, (frame_count + 7) // 8 * 8), np.uint8)
    for c in range(component_count):
        for t in range(frame_count):
            masks[c, t] = log_joints[c, t] >= thresholds[t]
    words = masks.view(np.uint64)
    word_starts = np.empty(words.shape[1], np.uintp)
    active_frames = np.empty(masks.size, np.uint16)
    offsets = np.zeros(component_count + 1, np.uintp)
    active_count = np.uintp(0)
    for c in range(component_count):
        word_count = np.uintp(0)
        for word_index in range(words.shape[1]):
            word_starts[word_count] = 8 * word_index
            word_count += np.uintp(words[c, word_index] != 0)
        for k in range(word_count):
            for byte_index in range(8):
                frame = word_starts[k] + np.uintp(byte_index)
                active_frames[active_count] = frame
                active_count += np.uintp(masks[c, frame])
        offsets[c + 1] = active_count
    return active_frames[:active_count], offsets
