"""Simulated channels that every speaker shares in the accuracy benchmark.

The training augmentation includes MP3, AAC and Opus, but none of the other codecs.
"""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import soundfile
from scipy import signal

from spkcore.audio.decode import decode_audio
from spkcore.audio.utterance import SAMPLE_RATE
from spkcore.augmentation.channels import normalize_peak, simulate_room
from spkcore.augmentation.codecs import apply_codec


def _generate_tone(frequency: float, sample_count: int) -> np.ndarray:
    return np.sin(2 * np.pi * frequency / SAMPLE_RATE * np.arange(sample_count))


def simulate_cheap_microphone(samples: np.ndarray) -> np.ndarray:
    """Apply a high-pass filter, two strong resonances and soft clipping."""
    filtered = signal.sosfilt(signal.butter(2, 400, "highpass", fs=SAMPLE_RATE, output="sos"), samples)
    resonances = [signal.lfilter(*signal.iirpeak(frequency, 6, SAMPLE_RATE), filtered) for frequency in (1300, 3700)]
    filtered += 4 * sum(resonances)
    return np.tanh(2 * filtered / np.abs(filtered).max()).astype(np.float32)


def simulate_muffled_microphone(samples: np.ndarray) -> np.ndarray:
    """Apply a low-pass filter, a bass resonance, a deep notch, mains hum and hard clipping."""
    filtered = signal.sosfilt(signal.butter(1, 1200, fs=SAMPLE_RATE, output="sos"), samples)
    filtered += 3 * signal.lfilter(*signal.iirpeak(280, 3, SAMPLE_RATE), filtered)
    filtered = signal.lfilter(*signal.iirnotch(2100, 3, SAMPLE_RATE), filtered)
    hum = 0.02 * _generate_tone(120, len(samples))
    return np.clip(1.5 * filtered / np.abs(filtered).max() + hum, -1, 1).astype(np.float32)


def simulate_loudspeaker(samples: np.ndarray) -> np.ndarray:
    """Apply crossover distortion, then a small cabinet's high-pass response and two early reflections."""
    distorted = samples - samples.clip(-0.1 * samples.std(), 0.1 * samples.std())
    filtered = signal.sosfilt(signal.cheby1(3, 4, 320, "highpass", fs=SAMPLE_RATE, output="sos"), distorted)
    return normalize_peak(filtered + 0.5 * np.roll(filtered, 11) - 0.35 * np.roll(filtered, 37), 0.7)


def add_fan_noise(samples: np.ndarray) -> np.ndarray:
    """Add colored noise and three harmonics, 12 dB below the speech."""
    rng = np.random.default_rng(len(samples))
    noise = signal.lfilter([1, -0.6], [1, -0.97], rng.standard_normal(len(samples)))
    noise += sum(0.6 * _generate_tone(frequency, len(samples)) for frequency in (430, 860, 1720))
    return normalize_peak(samples + noise * samples.std() / noise.std() / 4, 0.7)


def simulate_fixed_room(samples: np.ndarray, seed: int) -> np.ndarray:
    return simulate_room(samples, np.random.default_rng(seed))


def apply_vorbis(samples: np.ndarray) -> np.ndarray:
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, SAMPLE_RATE, format="OGG", compression_level=1.0)
    return decode_audio(buffer.getvalue(), SAMPLE_RATE).samples


SHARED_CHANNELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "a loudspeaker": simulate_loudspeaker,
    "beside a fan": add_fan_noise,
    "another room": partial(simulate_fixed_room, seed=27),
    "Vorbis at its lowest quality": apply_vorbis,
    "Nellymoser": partial(apply_codec, codec="nellymoser", bit_rate=32_000, container_format="flv"),
    "Yamaha ADPCM": partial(apply_codec, codec="adpcm_yamaha", bit_rate=64_000, container_format="wav"),
    "MP3 at 64 kbit/s": partial(apply_codec, codec="libmp3lame", bit_rate=64_000),
    "a muffled microphone": simulate_muffled_microphone,
    "a cheap microphone": simulate_cheap_microphone,
    "one room": partial(simulate_fixed_room, seed=0),
    "MP3 at 16 kbit/s": partial(apply_codec, codec="libmp3lame", bit_rate=16_000),
    "Opus at 6 kbit/s": partial(apply_codec, codec="libopus", bit_rate=6_000),
    "MP2 at 16 kbit/s": partial(apply_codec, codec="mp2", bit_rate=16_000),
    "WMA at 24 kbit/s": partial(apply_codec, codec="wmav2", bit_rate=24_000, container_format="asf"),
}
