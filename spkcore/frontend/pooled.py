"""Embeddings pooled over time from filter banks. They use no speaker labels, so a discriminant projection follows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from spkcore.audio.mfcc import MfccConfig, compute_floored_log, iterate_mfcc_blocks
from spkcore.config import Count
from spkcore.frontend.base import Frontend, FrontendConfig, FrontendFitResult
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.linalg import normalize_length

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData

RIDGE = 0.02  # times the median eigenvalue, added before the logarithm so that short speech gives a finite embedding
MEAN_WEIGHT = 0.1  # gives the mean's elements about the standard deviation of the matrix logarithm's
TRAINING_SAMPLE_SECONDS = 8000
KMEANS_ITERATIONS = 8


def load_training_sample(data: "SpeechData", config: FrontendConfig) -> list[np.ndarray]:
    """Return the log mel energies of random training utterances, about TRAINING_SAMPLE_SECONDS of speech in total."""
    row_mask = data.subsample_rows(data.training_mask, TRAINING_SAMPLE_SECONDS)
    return list(data.iterate_speech(config.fbank_config, row_mask))


def compute_scale(embeddings: np.ndarray) -> np.ndarray:
    """Return a divisor for each dimension, so that shrinkage treats all alike. Nearly constant ones stay small."""
    deviations = embeddings.std(axis=0)
    return np.maximum(deviations, 0.1 * deviations.mean() + 1e-6)


class Covariance(Frontend, frozen=True, eq=False, tag="covariance"):
    """The upper triangle of the matrix logarithm of the frames' covariance, and then their mean.

    A microphone adds a constant to each band's log energy, so it does not change the covariance. The logarithm maps
    covariances to a vector space, where linear methods apply.
    """

    mfcc_config: MfccConfig = field(name="features")

    def extract_embeddings(self, speech_fbanks: Sequence[np.ndarray]) -> np.ndarray:
        """Omit the default float32 copy of the input, which the MFCCs do not need."""
        return np.stack([self.extract_embedding(speech_fbank) for speech_fbank in speech_fbanks], dtype=np.float32)

    def extract_embedding(self, speech_fbank: np.ndarray) -> np.ndarray:
        blocks = list(iterate_mfcc_blocks(speech_fbank, self.mfcc_config))
        mean = np.sum([block.sum(axis=0) for block in blocks], axis=0) / len(speech_fbank)
        for block in blocks:
            block -= mean
        scatter = np.sum([block.T @ block for block in blocks], axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(scatter / len(speech_fbank))
        regularized_eigenvalues = np.maximum(eigenvalues, 0) + RIDGE * np.median(eigenvalues) + 1e-4
        log_covariance = (eigenvectors * np.log(regularized_eigenvalues)) @ eigenvectors.T
        static_mean = mean[1 : self.mfcc_config.n_mfcc]  # without c0
        return np.concatenate([log_covariance[np.triu_indices(len(mean))], MEAN_WEIGHT * static_mean])


class CovarianceConfig(FrontendConfig, frozen=True, tag="covariance"):
    mfcc_config: MfccConfig = field(
        name="features", default=MfccConfig(noise_floor_db=35, n_mfcc=40, delta_order=0, normalization="level")
    )

    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        return FrontendFitResult(Covariance(self.mfcc_config))


def _extract_patches(speech_fbank: np.ndarray, patch_frames: int, noise_floor_db: int) -> np.ndarray:
    """Return flattened patches of `patch_frames` frames at a stride of 2 frames, with the recording's gain removed."""
    frames = compute_floored_log(np.exp(speech_fbank), noise_floor_db)
    frames -= frames.mean()
    n_mels = speech_fbank.shape[1]
    return sliding_window_view(frames.ravel(), patch_frames * n_mels)[:: 2 * n_mels]


class Dictionary(Frontend, frozen=True, eq=False, tag="dictionary"):
    """The activations of a k-means dictionary's atoms on filter-bank patches (after Coates and Ng, 2012).

    Each element is the square root of the mean of `max(0, patch @ whitening @ atom - threshold)`, divided by `scale`.
    """

    noise_floor_db: int = field(name="floor")
    whitening: np.ndarray = field(name="whitening")
    atoms: np.ndarray = field(name="atoms")
    thresholds: np.ndarray = field(name="thresholds")
    scale: np.ndarray = field(name="scale")

    def extract_embedding(self, speech_fbank: np.ndarray) -> np.ndarray:
        patch_frames = len(self.whitening) // speech_fbank.shape[1]
        patches = _extract_patches(speech_fbank, patch_frames, self.noise_floor_db)
        activation_sums = np.zeros(len(self.scale))
        for rows in iterate_blocks(len(patches), len(self.scale), 1 << 18):
            activations = np.ascontiguousarray(patches[rows]) @ self.whitening @ self.atoms
            activations -= self.thresholds
            activation_sums += np.maximum(activations, 0, out=activations).sum(axis=0)
        return np.sqrt(activation_sums / len(patches)) / self.scale


class DictionaryConfig(FrontendConfig, frozen=True, tag="dictionary"):
    """`n_atoms` spherical k-means centroids of patches of `patch_frames` frames, after PCA to `n_dimensions`."""

    n_atoms: Count = field(name="atoms", default=1024)
    patch_frames: Count = field(name="width", default=3)
    noise_floor_db: Count = field(name="floor", default=30)
    n_dimensions: Count = field(name="dimensions", default=120)

    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        speech_fbanks = load_training_sample(data, self)
        patches = np.concatenate(
            [_extract_patches(fbank, self.patch_frames, self.noise_floor_db)[::4] for fbank in speech_fbanks]
        )
        eigenvalues, eigenvectors = np.linalg.eigh(np.cov(patches.T))
        leading = slice(-self.n_dimensions, None)
        # The exponent is below 0.5, so the whitening is partial: the weakest directions are noise.
        whitening = (eigenvectors[:, leading] / np.maximum(eigenvalues[leading], 1e-3) ** 0.35).astype(np.float32)
        whitened = patches @ whitening
        mean = whitened.mean(axis=0)
        whitened -= mean
        atoms = self._run_kmeans(whitened, data)
        activation_deviations = np.sqrt(((atoms @ np.cov(whitened.T)) * atoms).sum(axis=1))
        unscaled = Dictionary(
            self.noise_floor_db,
            whitening,
            np.ascontiguousarray(atoms.T, np.float32),
            thresholds=(atoms @ mean + activation_deviations).astype(np.float32),
            scale=np.ones(self.n_atoms),
        )
        return FrontendFitResult(replace(unscaled, scale=compute_scale(unscaled.extract_embeddings(speech_fbanks))))

    def _run_kmeans(self, patches: np.ndarray, data: "SpeechData") -> np.ndarray:
        """Return unit-length centroids, shape (n_atoms, n_dimensions)."""
        rng = np.random.default_rng(data.seed)
        initial_rows = rng.choice(len(patches), self.n_atoms, replace=len(patches) < self.n_atoms)
        atoms = normalize_length(patches[initial_rows], 1)
        for iteration in range(KMEANS_ITERATIONS):
            data.progress("Learning a dictionary", iteration + 1, KMEANS_ITERATIONS)
            blocks = iterate_blocks(len(patches), self.n_atoms, 1 << 20)
            assignments = np.concatenate([(patches[rows] @ atoms.T).argmax(axis=1) for rows in blocks])
            np.add.at(atoms, assignments, patches)
            atoms = normalize_length(atoms, 1)
        return atoms
