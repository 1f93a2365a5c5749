"""A cheap embedding that tells apart the voices within one recording, with no speaker-recognition model.

It pools the activations of a k-means dictionary on single frames and projects them by LDA, whose classes are
recording sessions. So it also responds to the microphone, and is of no use across recordings.
`data/train_detectors.py` trains it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from spkcore.bundle import DATA_DIRECTORY
from spkcore.utils.arrays import iterate_blocks

VOICE_ENCODER_PATH = DATA_DIRECTORY / "voice-encoder.npz"
BLOCK_FRAMES = 24  # the speech frames whose activations are pooled: the resolution of a turn's boundaries
FRAME_STRIDE = 3
ENERGY_FLOOR = np.float32(1e-4)  # relative to the frame's mean energy


def normalize_frames(fbank: np.ndarray) -> np.ndarray:
    """Return float32 log energies relative to each frame's mean energy."""
    from spkcore.audio.float16 import convert_to_float32

    power = np.exp(convert_to_float32(fbank))
    power *= power.shape[1] / np.einsum("tb->t", power)[:, None]
    power += ENERGY_FLOOR
    return np.log(power, out=power)


class VoiceEncoder(NamedTuple):
    atoms: np.ndarray  # (n_mels, atoms)
    thresholds: np.ndarray  # (atoms,)
    projection: np.ndarray  # (atoms, D)
    mean: np.ndarray  # (D,)

    def compute_block_activations(self, fbank: np.ndarray, frame_indices: np.ndarray) -> np.ndarray:
        """Return the mean activations of each complete block of the indexed frames, shape (blocks, atoms)."""
        block_count = len(frame_indices) // BLOCK_FRAMES
        block_frames = frame_indices[: block_count * BLOCK_FRAMES].reshape(-1, BLOCK_FRAMES)[:, ::FRAME_STRIDE]
        means = np.empty((block_count, len(self.thresholds)), np.float32)
        for rows in iterate_blocks(block_count, len(self.thresholds), 1 << 15):
            indices = block_frames[rows].T
            activations = normalize_frames(fbank.take(indices.ravel(), axis=0)) @ self.atoms
            np.maximum(activations, self.thresholds, out=activations)
            means[rows] = activations.reshape(*indices.shape, -1).sum(axis=0) / len(indices) - self.thresholds
        return means

    def embed_activations(self, mean_activations: np.ndarray) -> np.ndarray:
        """Return unit-length embeddings, along the last axis."""
        embeddings = np.sqrt(np.maximum(mean_activations, 0), dtype=np.float32) @ self.projection - self.mean
        return embeddings / np.linalg.norm(embeddings, axis=-1, keepdims=True)


@cache
def load_voice_encoder() -> VoiceEncoder:
    with np.load(VOICE_ENCODER_PATH) as arrays:
        return VoiceEncoder(**arrays)
