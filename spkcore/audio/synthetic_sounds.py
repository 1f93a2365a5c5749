"""Random synthetic sounds without speech, on which the speech detector is trained and tested."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from spkcore.audio.synthetic import SAMPLE_RATE

WAVETABLE_SIZE = 1024
Instrument = Callable[[float, float], np.ndarray]
"""Returns the samples of a note, from its frequency in Hz and its duration in seconds."""


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _build_times(duration: float) -> np.ndarray:
    return np.arange(max(round(duration * SAMPLE_RATE), 16), dtype=np.float32) / SAMPLE_RATE


def _add_event(track: np.ndarray, start: float, samples: np.ndarray) -> None:
    destination = track[round(start * SAMPLE_RATE) :][: len(samples)]
    destination += samples[: len(destination)]


def _sample_harmonic_amplitudes(rng: np.random.Generator) -> np.ndarray:
    """Return the spectrum of a sine, a square wave, a sawtooth or something irregular between them."""
    numbers = np.arange(1, rng.choice([1, 2, 3, 5, 8, 15, 40]) + 1)
    amplitudes = numbers ** -rng.uniform(0.3, 2) * np.exp(rng.normal(0, rng.uniform(0, 1), len(numbers)))
    if rng.random() < 0.25:
        amplitudes[1::2] = 0
    return amplitudes / np.linalg.norm(amplitudes)


def _run_oscillator(frequencies: np.ndarray, amplitudes: np.ndarray, is_band_limited: bool = True) -> np.ndarray:
    """Return a wave with the harmonics `amplitudes`, whose fundamental in Hz is given for each sample."""
    harmonic_count = max(1, int(SAMPLE_RATE / 2 / frequencies.max())) if is_band_limited else None
    wavetable = fft.irfft(np.r_[0, amplitudes[:harmonic_count]] * -0.5j * WAVETABLE_SIZE, WAVETABLE_SIZE)
    indices = np.cumsum(frequencies * (WAVETABLE_SIZE / SAMPLE_RATE), dtype=float).astype(int)
    return wavetable.astype(np.float32)[indices % WAVETABLE_SIZE]


def _sample_instrument(rng: np.random.Generator) -> Instrument:
    amplitudes = _sample_harmonic_amplitudes(rng)
    attack = _sample_log_uniform(rng, 0.001, 0.15)
    release = _sample_log_uniform(rng, 0.003, 0.15)
    decay_rate = rng.choice([0, _sample_log_uniform(rng, 0.5, 15)], p=[0.35, 0.65])
    vibrato_depth = rng.choice([0, _sample_log_uniform(rng, 0.003, 0.04)], p=[0.65, 0.35])
    vibrato_rate = rng.uniform(4, 8)
    second_ratio = rng.choice([1, 1.006, 2, rng.uniform(1.3, 5.5)])  # a brighter onset, a chorus or a bell
    second_amplitudes = rng.choice([0, 1]) * _sample_harmonic_amplitudes(rng)
    second_decay_rate = _sample_log_uniform(rng, 0.5, 30)
    breath_level = rng.choice([0, _sample_log_uniform(rng, 0.003, 0.15)])
    is_band_limited = rng.random() < 0.8

    def synthesize_note(frequency: float, duration: float) -> np.ndarray:
        times = _build_times(duration)
        frequencies = frequency * (1 + vibrato_depth * np.sin(np.float32(2 * np.pi * vibrato_rate) * times))
        wave = _run_oscillator(frequencies, amplitudes, is_band_limited)
        wave += _run_oscillator(second_ratio * frequencies, second_amplitudes) * np.exp(-second_decay_rate * times)
        if breath_level:
            wave += breath_level * rng.standard_normal(len(times), np.float32)
        envelope = np.minimum(np.minimum(times / attack, times[::-1] / release), 1) * np.exp(-decay_rate * times)
        return wave * envelope

    return synthesize_note


def _synthesize_notes(duration: float, rng: np.random.Generator, polyphony: int) -> np.ndarray:
    track = np.zeros_like(_build_times(duration))
    instrument = _sample_instrument(rng)
    base_frequency = _sample_log_uniform(rng, 55, 900)
    beat = _sample_log_uniform(rng, 0.08, 0.6) * polyphony**0.5
    articulation = rng.choice([1, rng.uniform(0.4, 1), rng.uniform(1, 2.5)])
    pitch_range = rng.integers(7, 25)
    start = 0.0
    while start < duration:
        interval = beat * rng.choice([1, 1, 1, 2, 3])
        for semitone in rng.choice(pitch_range, polyphony, replace=False):
            note = instrument(base_frequency * 2 ** (semitone / 12), interval * articulation)
            _add_event(track, start, rng.uniform(0.4, 1) * note)
        start += interval
    return track


def synthesize_melody(duration: float, rng: np.random.Generator) -> np.ndarray:
    return _synthesize_notes(duration, rng, polyphony=1)


def synthesize_chords(duration: float, rng: np.random.Generator) -> np.ndarray:
    return _synthesize_notes(duration, rng, polyphony=int(rng.integers(2, 5)))


def _synthesize_hit(rng: np.random.Generator) -> np.ndarray:
    """Return a decaying mixture of filtered noise, resonances and a falling tone: a drum, a knock or a clap."""
    decay_time = _sample_log_uniform(rng, 0.004, 0.2)
    times = _build_times(min(7 * decay_time, 0.8))
    octaves = np.log2(fft.rfftfreq(len(times), 1 / SAMPLE_RATE) / _sample_log_uniform(rng, 100, 8000) + 1e-3)
    gains = 1 / (1 + (octaves / _sample_log_uniform(rng, 0.3, 8)) ** 2)
    noise = fft.irfft(fft.rfft(rng.standard_normal(len(times))) * gains, len(times))
    modes = np.exp(rng.uniform(np.log(70), np.log(4000), (rng.integers(1, 6), 1)))
    resonances = np.sin(2 * np.pi * modes * times).mean(axis=0)
    sweep = _sample_log_uniform(rng, 40, 250) * (1 + rng.uniform(0, 3) * np.exp(-rng.uniform(10, 50) * times))
    components = np.array([noise / noise.std(), resonances, _run_oscillator(sweep, np.ones(1))])
    return rng.dirichlet([0.5, 0.3, 0.3]) @ components * np.exp(-times / decay_time)


def synthesize_drums(duration: float, rng: np.random.Generator) -> np.ndarray:
    track = np.zeros_like(_build_times(duration))
    step_starts = np.arange(0, duration, rng.uniform(0.09, 0.3))
    for _ in range(rng.integers(2, 5)):
        hit = _synthesize_hit(rng) * _sample_log_uniform(rng, 0.15, 1)
        pattern = np.resize(rng.permutation(8) < rng.integers(2, 9), len(step_starts))
        for start in step_starts[pattern]:
            _add_event(track, start, rng.uniform(0.6, 1) * hit)
    return track


def synthesize_knocks(duration: float, rng: np.random.Generator) -> np.ndarray:
    track = np.zeros_like(_build_times(duration))
    hits = [_synthesize_hit(rng) for _ in range(rng.integers(1, 8))]
    for start in rng.uniform(0, duration, round(duration * _sample_log_uniform(rng, 2, 25))):
        _add_event(track, start, rng.uniform(0.2, 1) * hits[rng.integers(len(hits))])
    return track


def synthesize_alarm(duration: float, rng: np.random.Generator) -> np.ndarray:
    """Return beeps or chirps that cycle through a few frequencies, singly or in pairs as on a telephone."""
    track = np.zeros_like(_build_times(duration))
    amplitudes = _sample_harmonic_amplitudes(rng)
    period = _sample_log_uniform(rng, 0.06, 0.9)
    times = _build_times(period * rng.choice([1, rng.uniform(0.3, 0.9)]))
    glide = 2 ** (rng.choice([0, rng.uniform(-1.5, 1.5)], p=[0.7, 0.3]) * times / times[-1])
    tone_shape = (rng.integers(1, 6), rng.integers(1, 3))
    beeps = [
        sum(_run_oscillator(frequency * glide, amplitudes, rng.random() < 0.7) for frequency in frequencies)
        for frequencies in np.exp(rng.uniform(np.log(250), np.log(3500), tone_shape))
    ]
    group_size = rng.integers(3, 12)
    for index, start in enumerate(np.arange(0, duration, period)):
        if (index + 1) % group_size:
            _add_event(track, start, np.asarray(beeps[index % len(beeps)]))
    return track


def synthesize_siren(duration: float, rng: np.random.Generator) -> np.ndarray:
    times = _build_times(duration)
    phases = times * _sample_log_uniform(rng, 0.15, 6) % 1
    contour = [phases, np.abs(2 * phases - 1), np.sin(np.pi * phases) ** 2][rng.integers(3)]
    frequencies = _sample_log_uniform(rng, 250, 1500) * 2 ** (rng.uniform(0.3, 2) * contour)
    tremolo = 1 + rng.uniform(0, 1) * np.sin(2 * np.pi * _sample_log_uniform(rng, 0.2, 6) * times)
    return tremolo * _run_oscillator(frequencies, _sample_harmonic_amplitudes(rng))


def synthesize_noise(duration: float, rng: np.random.Generator) -> np.ndarray:
    """Return bands of noise whose levels change, like wind, traffic or rustling."""
    times = _build_times(duration)
    octaves = np.log2(fft.rfftfreq(len(times), 1 / SAMPLE_RATE) + 1)
    track = np.zeros_like(times)
    for _ in range(rng.integers(1, 4)):
        gains = 1 / (1 + ((octaves - rng.uniform(6, 13)) / _sample_log_uniform(rng, 0.3, 4)) ** 2)
        knot_times = np.arange(0, duration + 1, _sample_log_uniform(rng, 0.08, 1))
        envelope = np.exp(np.interp(times, knot_times, rng.normal(0, 1.3, len(knot_times))))
        track += envelope * fft.irfft(fft.rfft(rng.standard_normal(len(times), np.float32)) * gains, len(times))
    return track


def synthesize_ensemble(duration: float, rng: np.random.Generator) -> np.ndarray:
    parts = [synthesize_melody, synthesize_melody, synthesize_chords, synthesize_drums]
    tracks = [parts[index](duration, rng) for index in rng.choice(len(parts), rng.integers(2, 5), replace=False)]
    return np.sum([track * _sample_log_uniform(rng, 0.25, 1) / track.std() for track in tracks], axis=0)


SOUND_KINDS = {
    "melody": synthesize_melody,
    "chords": synthesize_chords,
    "drums": synthesize_drums,
    "ensemble": synthesize_ensemble,
    "alarm": synthesize_alarm,
    "siren": synthesize_siren,
    "knocks": synthesize_knocks,
    "noise": synthesize_noise,
}


def synthesize_sound(kind: str, duration: float, rng: np.random.Generator) -> np.ndarray:
    """Return `duration` seconds at 16 kHz of one of SOUND_KINDS, over a random noise floor."""
    samples = SOUND_KINDS[kind](duration, rng)
    noise = _sample_log_uniform(rng, 1e-5, 1e-2) * rng.standard_normal(len(samples), np.float32)
    return (0.5 * samples / np.abs(samples).max() + noise).astype(np.float32)
