"""The simulated channels that systems are evaluated on, a telephone and a room, and speed perturbation."""

import io
from collections.abc import Callable

import numpy as np
import soundfile
import soxr
from scipy import fft, signal

from spkcore.audio.utterance import SAMPLE_RATE

Effect = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""Maps 16 kHz samples to 16 kHz samples, and draws any random parameters from the generator."""

TELEPHONE_SAMPLE_RATE = 8000
TELEPHONE_BANDPASS = signal.butter(4, [300, 3400], "bandpass", fs=TELEPHONE_SAMPLE_RATE, output="sos")


def normalize_peak(samples: np.ndarray, peak: float) -> np.ndarray:
    """Return float32 samples whose largest magnitude is `peak`."""
    return (samples * (peak / max(np.abs(samples).max(), 1e-9))).astype(np.float32)


def apply_telephone_codec(narrowband_samples: np.ndarray, subtype: str) -> np.ndarray:
    """Encode and decode 8 kHz samples as a libsndfile WAV `subtype`, and return them at 16 kHz."""
    file = io.BytesIO()
    soundfile.write(file, normalize_peak(narrowband_samples, 0.7), TELEPHONE_SAMPLE_RATE, subtype, format="WAV")
    file.seek(0)
    decoded, _ = soundfile.read(file, dtype="float32")
    return soxr.resample(decoded[: len(narrowband_samples)], TELEPHONE_SAMPLE_RATE, SAMPLE_RATE)


def simulate_telephone(samples: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
    """Apply 8 kHz sampling, a 300-3400 Hz Butterworth band-pass of order 4, a peak of 0.7 and GSM 06.10.

    It is deterministic, so `rng` is unused.
    """
    narrowband_samples = soxr.resample(samples, SAMPLE_RATE, TELEPHONE_SAMPLE_RATE)
    return apply_telephone_codec(signal.sosfilt(TELEPHONE_BANDPASS, narrowband_samples), "GSM610")


def apply_random_equalizer(samples: np.ndarray, slope: float, rng: np.random.Generator) -> np.ndarray:
    """Apply gains with a 4 dB standard deviation at 10 mel-spaced knots, falling as frequency to the power `slope`."""
    n_fft = fft.next_fast_len(len(samples), real=True)
    knot_frequencies = 700 * np.expm1(np.linspace(0, np.log1p(SAMPLE_RATE / 1400), 10))
    knot_log_gains = rng.normal(0, 4, 10) * np.log(10) / 20 - slope * np.log(knot_frequencies + 100)
    log_gains = np.interp(fft.rfftfreq(n_fft, 1 / SAMPLE_RATE), knot_frequencies, knot_log_gains)
    return fft.irfft(fft.rfft(samples, n_fft) * np.exp(log_gains), n_fft).astype(np.float32)


def simulate_room(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random room and microphone.

    The RT60 is 0.15 to 0.7 s, and the reverberation is 0 to 12 dB below the direct sound. The equalizer has a 4 dB
    standard deviation, colored noise is added at an SNR of 10 to 30 dB, and the peak is between -25 and -1 dBFS.
    """
    times = np.arange(int(rng.uniform(0.15, 0.7) * SAMPLE_RATE)) / SAMPLE_RATE
    impulse_response = rng.standard_normal(len(times)) * 1000 ** (-times / times[-1])
    impulse_response[times <= 0.003] = 0  # the gap before the first reflection
    impulse_response *= 10 ** (-rng.uniform(0, 12) / 20) / np.linalg.norm(impulse_response)
    impulse_response[0] = 1
    padding = 256  # holds the equalizer's pre-ringing
    impulse_response = apply_random_equalizer(np.pad(impulse_response, padding), 0, rng)
    reverberant = signal.oaconvolve(samples, impulse_response)[padding : padding + len(samples)]

    white_noise = rng.standard_normal(1 << 16, np.float32)
    noise = np.resize(apply_random_equalizer(white_noise, rng.uniform(0, 1), rng), len(reverberant))
    snr_db = rng.uniform(10, 30)
    noise *= 10 ** (-snr_db / 20) * np.linalg.norm(reverberant) / np.linalg.norm(noise)
    return normalize_peak(reverberant + noise, 10 ** (rng.uniform(-25, -1) / 20))


def change_speed(samples: np.ndarray, speed: float) -> np.ndarray:
    """Resample to `speed` times the tempo. Pitch and formants scale together, as for a different speaker."""
    return samples if speed == 1 else soxr.resample(samples, round(SAMPLE_RATE * speed), SAMPLE_RATE)


SIMULATED_CHANNELS: dict[str, Effect] = {
    "mic": lambda samples, rng: samples,
    "tel": simulate_telephone,
    "room": simulate_room,
}
