"""Random microphones, rooms, distortions and codecs.

In training, each recording gets its own channel, so that a back end learns to ignore channels. In calibration, many
speakers share each channel, so that the calibration learns how a shared channel still affects a score.
"""

import numpy as np
import soxr
from scipy import fft, signal

from spkcore.audio.utterance import SAMPLE_RATE
from spkcore.augmentation.channels import (
    TELEPHONE_SAMPLE_RATE,
    Effect,
    apply_random_equalizer,
    apply_telephone_codec,
    normalize_peak,
    simulate_room,
    simulate_telephone,
)
from spkcore.augmentation.codecs import apply_random_codec

FRAME_LENGTH = 512


def _apply_microphone_response(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a narrow passband and an uneven frequency response."""
    cutoffs = [rng.uniform(50, 500), rng.uniform(3500, 7800)]
    bandpass = signal.butter(2, cutoffs, "bandpass", fs=SAMPLE_RATE, output="sos")
    impulse_response = signal.unit_impulse(1024, "mid")
    for _ in range(2):
        impulse_response = apply_random_equalizer(impulse_response, 0, rng)
    return signal.oaconvolve(samples, signal.sosfilt(bandpass, impulse_response).astype(np.float32), "same")


def _apply_overdrive(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    amplified = normalize_peak(samples, rng.uniform(1.5, 8))
    bias = np.float32(rng.uniform(0, 0.5))
    return np.tanh(amplified + bias)


def _add_echo(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gain = np.float32(rng.uniform(0.4, 0.9))
    delay = rng.integers(8, 400)
    return samples + gain * np.roll(samples, delay)


def _simulate_transform_codec(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Quantize DCT coefficients as codecs and noise suppressors do: weak ones become zero, or are replaced by noise."""
    frames = np.pad(samples, (0, -len(samples) % FRAME_LENGTH)).reshape(-1, FRAME_LENGTH)
    coefficients = fft.dct(frames, norm="ortho")
    bands = coefficients.reshape(len(coefficients), rng.choice([4, 16, 32]), -1)
    band_rms = np.sqrt(np.mean(bands**2, axis=2, keepdims=True)) + 1e-9
    step_size = rng.uniform(0.5, 3) * band_rms + rng.uniform(0, 0.3) * samples.std()
    quantized = np.round(bands / step_size) * step_size
    if rng.random() < 0.5:
        error_rms = np.sqrt(np.mean((bands - quantized) ** 2, axis=2, keepdims=True))
        quantized += error_rms * rng.standard_normal(bands.shape, np.float32)
    return fft.idct(quantized.reshape(coefficients.shape), norm="ortho").ravel()[: len(samples)]


def _apply_spectral_subtraction(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate the noise reduction of a call or an audio editor."""
    _, _, spectrum = signal.stft(samples, nperseg=FRAME_LENGTH)
    magnitudes = np.abs(spectrum) + 1e-9
    oversubtraction = rng.uniform(1, 4)
    noise = oversubtraction * np.quantile(magnitudes, rng.uniform(0.15, 0.45), axis=1, keepdims=True)
    gains = np.maximum(1 - noise / magnitudes, rng.choice([0, 0.1]))
    _, denoised = signal.istft(spectrum * gains, nperseg=FRAME_LENGTH)
    return denoised[: len(samples)]


def _reduce_bit_depth(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Quantize to between 5 and 8 bits."""
    return np.round(normalize_peak(samples, 2 ** rng.uniform(4, 7)))


def _reduce_bandwidth(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    reduced_rate = rng.choice([6000, 8000, 11025, 12000, 14000])
    return soxr.resample(soxr.resample(samples, SAMPLE_RATE, reduced_rate), reduced_rate, SAMPLE_RATE)


EFFECT_WEIGHTS: dict[Effect, int] = {
    simulate_room: 3,
    _apply_microphone_response: 4,
    _apply_overdrive: 2,
    _add_echo: 1,
    _apply_spectral_subtraction: 2,
    _reduce_bandwidth: 2,
    _reduce_bit_depth: 1,
    _simulate_transform_codec: 3,
    apply_random_codec: 4,
}


def apply_random_effects(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply one or two effects, sampled in proportion to EFFECT_WEIGHTS, in that table's order."""
    effects = list(EFFECT_WEIGHTS)
    weights = np.array(list(EFFECT_WEIGHTS.values()))
    effect_count = rng.integers(1, 3)
    for index in np.sort(rng.choice(len(effects), effect_count, replace=False, p=weights / weights.sum())):
        samples = normalize_peak(effects[index](samples, rng), 0.7)
    return samples


def _apply_gain_control(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply automatic gain control with a time constant of 5 to 200 ms."""
    time_constant = np.exp(rng.uniform(np.log(0.005), np.log(0.2)))
    smoothing = 1 / (SAMPLE_RATE * time_constant)
    power_floor = samples.var() * 10 ** -rng.uniform(2, 5)
    power = signal.lfilter([smoothing], [1, smoothing - 1], samples**2) + power_floor
    return samples / power ** rng.uniform(0.15, 0.45)


def _apply_clipping(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return normalize_peak(samples, rng.uniform(1.2, 8)).clip(-1, 1)


NONLINEAR_EFFECTS: tuple[Effect, ...] = (_apply_overdrive, _apply_clipping, _apply_gain_control)


def _sample_microphone_filter(rng: np.random.Generator) -> list[np.ndarray]:
    """Return second-order sections: an optional high-pass and low-pass, and one to three resonances or notches."""
    sections = []
    for filter_type, cutoff_range in (("highpass", (80, 800)), ("lowpass", (900, 6000))):
        if rng.random() < 0.5:
            order = rng.integers(1, 3)
            cutoff = rng.uniform(*cutoff_range)
            sections.append(signal.butter(order, cutoff, filter_type, fs=SAMPLE_RATE, output="sos")[0])
    for _ in range(rng.integers(1, 4)):
        center_frequency = np.exp(rng.uniform(np.log(180), np.log(6000)))
        quality_factor = rng.uniform(1.5, 8)
        gain = 10 ** (rng.uniform(-20, 18) / 20)
        numerator, denominator = signal.iirpeak(center_frequency, quality_factor, SAMPLE_RATE)
        sections.append(np.concatenate([denominator + (gain - 1) * numerator, denominator]))
    return sections


def apply_microphone_distortion(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate a low-quality microphone: a random filter, usually a nonlinear amplifier, and sometimes mains hum."""
    samples = signal.sosfilt(_sample_microphone_filter(rng), samples)
    if rng.random() < 0.85:
        samples = NONLINEAR_EFFECTS[rng.integers(len(NONLINEAR_EFFECTS))](samples, rng)
    mains_frequency = rng.choice([50, 60])
    harmonic = rng.integers(1, 4)
    has_hum = rng.random() < 0.3
    hum_amplitude = rng.uniform(0.003, 0.04)
    if not has_hum:
        hum_amplitude = 0
    hum = np.sin(2 * np.pi * mains_frequency * harmonic / SAMPLE_RATE * np.arange(len(samples)))
    return normalize_peak(normalize_peak(samples, 1) + hum_amplitude * hum, 0.7)


def apply_random_channel(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply random effects or, with probability 0.3, a telephone line, which follows a room half of the time."""
    if rng.random() < 0.7:
        return apply_random_effects(samples, rng)
    if rng.random() < 0.5:
        samples = simulate_room(samples, rng)
    if rng.random() < 0.3:
        return simulate_telephone(samples)
    narrowband_samples = soxr.resample(samples, SAMPLE_RATE, TELEPHONE_SAMPLE_RATE)
    return apply_telephone_codec(narrowband_samples, rng.choice(["ULAW", "IMA_ADPCM"]))
