"""A front end made of the first layers of Whisper.

The weights are downloaded when a system is trained, and are then stored in that system's file.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from msgspec import field
from msgspec.structs import replace

from spkcore.audio.fbank import PRE_EMPHASIS, build_mel_filterbank
from spkcore.audio.mfcc import compute_floored_log
from spkcore.audio.utterance import DEFAULT_FBANK
from spkcore.frontend.base import Frontend, FrontendConfig, FrontendFitResult, split_into_chunks
from spkcore.frontend.pooled import compute_scale, load_training_sample
from spkcore.frontend.weights import resolve_weights_file
from spkcore.utils.errors import InputError, import_optional

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData

WHISPER_PEAK_LEVEL = 1.1  # the input value of the loud bins, as for speech that is recorded at a typical level


def _pool_statistics(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Return each column's mean, and then its standard deviation, over the rows of all chunks."""
    chunk_sums = [
        (np.full(chunk.shape[1], len(chunk)), np.einsum("ij->j", chunk), np.einsum("ij,ij->j", chunk, chunk))
        for chunk in chunks
    ]
    counts, sums, square_sums = np.sum(chunk_sums, axis=0)
    means = sums / counts
    return np.concatenate([means, np.sqrt(np.maximum(square_sums / counts - means**2, 1e-4))])


def _apply_gelu(x: np.ndarray) -> np.ndarray:
    """Apply the tanh approximation, which is within 0.0005 of the exact GELU and many times faster."""
    return 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.03567741 * x * x)))


def _apply_convolution(frames: np.ndarray, layer: np.ndarray, stride: int) -> np.ndarray:
    """Apply a zero-padded convolution of width 3 and a GELU. `layer` has the rows of the 3 taps, and then the bias."""
    padded = np.pad(frames, [(1, 1), (0, 0)])
    stacked_taps = np.hstack([padded[:-2:stride], padded[1:-1:stride], padded[2::stride]])
    return _apply_gelu(stacked_taps @ layer[:-1] + layer[-1])


def _fit_whisper_mel_mapping() -> np.ndarray:
    """Approximate Whisper's mel filters by non-negative sums of ours, so that all front ends share one filter bank."""
    from librosa.filters import mel
    from scipy.optimize import nnls

    n_fft = 512
    pre_emphasis_response = np.abs(np.fft.rfft([1, -float(PRE_EMPHASIS)], n_fft)) ** 2
    source_filters = build_mel_filterbank(DEFAULT_FBANK, n_fft) * pre_emphasis_response[:, None]
    whisper_filters = mel(sr=DEFAULT_FBANK.sample_rate, n_fft=n_fft, n_mels=DEFAULT_FBANK.n_mels)
    return np.array([nnls(source_filters, target_filter)[0] for target_filter in whisper_filters], np.float32).T


class Whisper(Frontend, frozen=True, eq=False, tag="whisper"):
    """The mean and standard deviation over time of the output of the first two convolutions of Whisper's encoder.

    Its transformer layers were trained to discard speaker information, and are not used.
    """

    mel_mapping: np.ndarray = field(name="bands")  # from the energies of DEFAULT_FBANK to those of Whisper's filters
    noise_floor_db: int = field(name="floor")
    first_layer: np.ndarray = field(name="first")
    second_layer: np.ndarray = field(name="second")
    scale: np.ndarray = field(name="scale")

    def extract_embedding(self, speech_fbank: np.ndarray) -> np.ndarray:
        floored_power = np.exp(compute_floored_log(np.exp(speech_fbank), self.noise_floor_db))
        log_energies = np.log(floored_power @ self.mel_mapping + 1e-9)
        peak_log_energy = np.quantile(log_energies.max(axis=1), 0.95)
        relative_levels = (log_energies - peak_log_energy) / np.float32(4 * np.log(10))  # Whisper's unit: log10 / 4
        frames = np.maximum(relative_levels, -1.9) + np.float32(WHISPER_PEAK_LEVEL)
        return _pool_statistics(map(self._encode_chunk, split_into_chunks(frames))) / self.scale

    def _encode_chunk(self, frames: np.ndarray) -> np.ndarray:
        hidden = _apply_convolution(frames, self.first_layer, stride=1)
        return _apply_convolution(hidden, self.second_layer, stride=2)


class WhisperConfig(FrontendConfig, frozen=True, tag="whisper"):
    """`model` is a huggingface.co repository, or a directory with its model.safetensors."""

    model: str = field(name="model", default="openai/whisper-base")
    noise_floor_db: int = field(name="floor", default=40)

    def check_requirements(self) -> None:
        self._load_layers()

    def compute_cache_key(self) -> list[object]:
        return [self, self._load_layers()]

    def _load_layers(self) -> list[np.ndarray]:
        """Return the two convolutions, in the layout of `_apply_convolution`."""
        safetensors = import_optional("safetensors", "encoders")
        path = resolve_weights_file(self.model, "model.safetensors")
        try:
            with safetensors.safe_open(path, "np") as file:
                weights = [file.get_tensor(f"model.encoder.conv{number}.weight") for number in (1, 2)]
                biases = [file.get_tensor(f"model.encoder.conv{number}.bias") for number in (1, 2)]
        except (safetensors.SafetensorError, TypeError):
            raise InputError(f"{self.model} does not hold the weights of a Whisper model.") from None
        n_mels = weights[0].shape[1]
        if n_mels != DEFAULT_FBANK.n_mels:
            raise InputError(f"{self.model} reads {n_mels} mel bands, and only Whisper models of 80 can be used.")
        return [np.vstack([*weight.T, bias], dtype=np.float32) for weight, bias in zip(weights, biases, strict=True)]

    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        first_layer, second_layer = self._load_layers()
        unscaled = Whisper(_fit_whisper_mel_mapping(), self.noise_floor_db, first_layer, second_layer, np.ones(1))
        embeddings = unscaled.extract_embeddings(load_training_sample(data, self))
        return FrontendFitResult(replace(unscaled, scale=compute_scale(embeddings)))
