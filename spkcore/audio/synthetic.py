"""Synthetic random syllables: a glottal source through vocal-tract resonances (Fant's source-filter model)."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft

SAMPLE_RATE = 16000
FRAME_SHIFT = 256  # samples; frames are twice as long
BIN_FREQUENCIES = fft.rfftfreq(2 * FRAME_SHIFT, 1 / SAMPLE_RATE)
# Approximate formants of male vowels, in Hz: shape (vowels, formants).
VOWEL_FORMANTS = np.array(
    [
        [280, 2250, 2950, 3600, 4500],
        [400, 1950, 2550, 3550, 4500],
        [540, 1800, 2500, 3500, 4500],
        [680, 1650, 2400, 3450, 4500],
        [720, 1100, 2450, 3400, 4500],
        [560, 850, 2400, 3350, 4500],
        [320, 900, 2250, 3300, 4500],
        [490, 1350, 1700, 3300, 4500],
    ]
)
FORMANT_BANDWIDTHS = np.array([90, 110, 160, 220, 300])
FRICATIVE_CENTER_FREQUENCIES = np.array([3200, 4600, 6200])
MIN_SYLLABLE_FRAMES = 9  # three phones of at least three frames


class SyntheticSpeaker(NamedTuple):
    pitch: float  # in Hz
    formants: np.ndarray  # with the shape of VOWEL_FORMANTS
    spectral_tilt: float  # the source's amplitude falls as frequency to this power
    breathiness: float  # the amplitude of the noise in the source

    @classmethod
    def sample_speaker(cls, rng: np.random.Generator, sex: str) -> Self:
        """Return a random speaker. A shorter vocal tract raises every formant, and an accent shifts each a little."""
        pitch = 115 if sex == "m" else 205
        formant_scale = 1.0 if sex == "m" else 1.16
        return cls(pitch, VOWEL_FORMANTS * formant_scale, 0.7, 0.05).perturb_voice(rng, 1)

    def perturb_voice(self, rng: np.random.Generator, scale: float) -> Self:
        """Return another speaker at `scale` 1, or the same speaker in another session at a fraction of that."""
        factors = np.exp(scale * rng.normal(0, [0.14, 0.05, 0.2, 0.5]))
        pitch_factor, formant_factor, tilt_factor, breathiness_factor = factors
        vowel_shifts = rng.normal(0, 0.035, VOWEL_FORMANTS.shape)
        formant_shifts = rng.normal(0, 0.035, len(FORMANT_BANDWIDTHS))
        return type(self)(
            self.pitch * pitch_factor,
            self.formants * formant_factor * np.exp(scale * (vowel_shifts + formant_shifts)),
            self.spectral_tilt * tilt_factor,
            self.breathiness * breathiness_factor,
        )


def _filter_frames(source: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Filter each half-overlapping frame of `source` by its row of `gains`, shape (frames, bins), and overlap-add."""
    frames = np.lib.stride_tricks.sliding_window_view(source, 2 * FRAME_SHIFT)[::FRAME_SHIFT]
    window = np.sqrt(np.hanning(2 * FRAME_SHIFT + 1)[:-1], dtype=np.float32)
    filtered = fft.irfft(fft.rfft(frames * window) * gains) * window
    return (filtered[1:, :FRAME_SHIFT] + filtered[:-1, FRAME_SHIFT:]).ravel()


def _build_phone_spectra(speaker: SyntheticSpeaker) -> np.ndarray:
    """Return the amplitude spectra of the vowels, then of the fricatives, then of as many pauses: (phones, bins)."""
    detuning = (BIN_FREQUENCIES - speaker.formants[..., None]) / FORMANT_BANDWIDTHS[:, None] * 2
    resonances = (1 + detuning**2) ** -0.75
    vowels = resonances.sum(axis=1) * (1 + BIN_FREQUENCIES / 300) ** -speaker.spectral_tilt
    fricative_centers = FRICATIVE_CENTER_FREQUENCIES[:, None] * speaker.formants[:, -1].mean() / 4500
    fricatives = 0.03 * np.exp(-(((BIN_FREQUENCIES - fricative_centers) / 900) ** 2))
    return np.vstack([vowels, fricatives, np.zeros_like(fricatives)]).astype(np.float32)


def synthesize_speech(speaker: SyntheticSpeaker, duration: float, rng: np.random.Generator) -> np.ndarray:
    """Return `duration` seconds of random syllables at 16 kHz. Each is a fricative or a pause, and two vowels."""
    frame_count = round(duration * SAMPLE_RATE / FRAME_SHIFT) + 1
    phone_spectra = _build_phone_spectra(speaker)
    vowel_count = len(speaker.formants)
    syllable_count = frame_count // MIN_SYLLABLE_FRAMES + 1
    onsets = rng.integers(vowel_count, len(phone_spectra), syllable_count)
    vowel_pairs = rng.integers(vowel_count, size=(syllable_count, 2))
    phones = np.column_stack([onsets, vowel_pairs]).ravel()
    frame_phones = np.repeat(phones, rng.integers(3, 8, len(phones)))[:frame_count]
    gains = phone_spectra[frame_phones]
    is_voiced = (frame_phones < vowel_count)[:, None]

    times = np.arange((frame_count + 1) * FRAME_SHIFT) / SAMPLE_RATE
    knot_times = np.arange(0, duration + 0.5, 0.25)
    pitch_contour = np.interp(times, knot_times, speaker.pitch * np.exp(rng.normal(0, 0.07, len(knot_times))))
    elapsed_periods = np.floor(np.cumsum(pitch_contour) / SAMPLE_RATE)
    pulses = np.diff(elapsed_periods, prepend=0) * np.sqrt(SAMPLE_RATE / speaker.pitch)
    noise = rng.standard_normal(len(times), np.float32)
    glottal_source = (pulses + speaker.breathiness * noise).astype(np.float32)
    samples = _filter_frames(glottal_source, gains * is_voiced) + _filter_frames(noise, gains * ~is_voiced)
    return samples * (0.5 / np.abs(samples).max()) + 5e-4 * rng.standard_normal(len(samples), np.float32)
