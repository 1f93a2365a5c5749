"""Speech against music, tones and knocks: a small network on the frames that voice activity detection selects.

`data/train_detectors.py` trains it on real speech and on `synthetic_sounds`.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from spkcore.bundle import DATA_DIRECTORY

SPEECH_CLASSIFIER_PATH = DATA_DIRECTORY / "speech-classifier.npz"
FRAME_OFFSETS = np.array([0, -2, 2, -5, 5, -10, 10, -20, 20])  # of the frames with which a frame is compared
DYNAMIC_RANGE = 11  # in natural-log energy, which is 48 dB
ENVELOPE_ORDER = 16  # cepstral coefficients that describe the spectral envelope; the rest are the harmonics
HARMONIC_BAND_COUNT = 48  # the bands up to 2.7 kHz, which resolve harmonics
WINDOW_FRAMES = 400
SAMPLED_FRAMES = 48  # of a window
MAX_WINDOW_COUNT = 12
MIN_SPEECH_WINDOW_FRACTION = 0.25  # so that speech with a jingle or hold music is accepted
MIN_SPEECH_LOGIT = 2.0


class SpeechClassifier(NamedTuple):
    """Three layers. The last row of each is its bias."""

    first_layer: np.ndarray
    second_layer: np.ndarray
    output_layer: np.ndarray

    def compute_logit(self, fbank: np.ndarray, frame_indices: np.ndarray) -> float:
        """Return the mean log odds of speech over a window's frames."""
        values = compute_window_features(fbank, frame_indices)
        for layer in (self.first_layer, self.second_layer):
            values = np.maximum(values @ layer[:-1] + layer[-1], 0)
        return float((values @ self.output_layer[:-1] + self.output_layer[-1]).mean())


@cache
def load_speech_classifier() -> SpeechClassifier:
    with np.load(SPEECH_CLASSIFIER_PATH) as arrays:
        return SpeechClassifier(**arrays)


@cache
def _build_envelope_basis(band_count: int) -> np.ndarray:
    """Return the first orthonormal DCT-II vectors, shape (band_count, ENVELOPE_ORDER)."""
    cosines = np.cos(np.pi / band_count * np.outer(np.arange(band_count) + 0.5, np.arange(ENVELOPE_ORDER)))
    return (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)


@cache
def _build_pooling_matrix(band_count: int, group_size: int) -> np.ndarray:
    return np.eye(band_count // group_size, dtype=np.float32).repeat(group_size, axis=0) / group_size


def _pool_bands(values: np.ndarray, group_size: int) -> np.ndarray:
    """Average groups of adjacent bands along the last axis, and flatten all axes after the first."""
    band_count = values.shape[-1]
    return (values.reshape(-1, band_count) @ _build_pooling_matrix(band_count, group_size)).reshape(len(values), -1)


def compute_window_features(fbank: np.ndarray, frame_indices: np.ndarray) -> np.ndarray:
    """Return gain-independent features of up to SAMPLED_FRAMES of the indexed frames, shape (frames, features).

    They describe a frame's spectrum, how its envelope and its harmonics differ from those of nearby frames, and the
    statistics of those differences in the window. A voice glides, whereas a note holds its pitch and a hit decays.
    """
    from spkcore.audio.float16 import convert_to_float32

    sample_count = min(SAMPLED_FRAMES, len(frame_indices))
    sampled_indices = frame_indices[np.arange(sample_count) * len(frame_indices) // sample_count]
    patches = convert_to_float32(fbank.take(sampled_indices[:, None] + FRAME_OFFSETS, axis=0, mode="clip"))
    patches = (patches - patches.max(axis=(1, 2), keepdims=True)).clip(-DYNAMIC_RANGE, 0)
    basis = _build_envelope_basis(fbank.shape[1])
    cepstra = (patches.reshape(-1, len(basis)) @ basis).reshape(sample_count, len(FRAME_OFFSETS), -1)
    harmonics = patches - (cepstra.reshape(-1, ENVELOPE_ORDER) @ basis.T).reshape(patches.shape)
    resolved = harmonics[:, :, :HARMONIC_BAND_COUNT]
    norms = np.sqrt(np.einsum("fob,fob->fo", resolved, resolved)) + 0.03
    correlations = np.einsum("fob,fb->fo", resolved[:, 1:], resolved[:, 0]) / (norms[:, 1:] * norms[:, :1])
    cepstral_changes = cepstra[:, 1:] - cepstra[:, :1]
    level_changes = cepstral_changes[:, :, 0]
    envelope_changes = np.sqrt(np.einsum("foc,foc->fo", cepstral_changes[:, :, 1:], cepstral_changes[:, :, 1:]))
    window_features = np.concatenate(
        [
            cepstra[:, 0, 1:].std(axis=0),
            correlations.mean(axis=0),
            correlations.std(axis=0),
            np.concatenate([envelope_changes, np.abs(level_changes), level_changes > 0], axis=1).mean(axis=0),
        ]
    )
    return np.hstack(
        [
            patches[:, 0],
            _pool_bands(np.abs(harmonics[:, 0]), 4),
            _pool_bands(patches[:, 1:] - patches[:, :1], 4),
            _pool_bands(np.abs(harmonics[:, 1:] - harmonics[:, :1]), 16),
            correlations,
            window_features[None].repeat(sample_count, axis=0),
        ]
    )


def detect_speech(fbank: np.ndarray, frame_indices: np.ndarray) -> bool:
    """Return whether enough windows of the indexed frames are speech."""
    window_count = min(max(len(frame_indices) // WINDOW_FRAMES, 1), MAX_WINDOW_COUNT)
    missing_count = math.ceil(MIN_SPEECH_WINDOW_FRACTION * window_count)
    for window in np.array_split(frame_indices, window_count):
        missing_count -= load_speech_classifier().compute_logit(fbank, window) > MIN_SPEECH_LOGIT
        if missing_count == 0:
            return True
    return False
