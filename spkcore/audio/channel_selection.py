"""Selection of the channel that carries the speech in a multi-channel recording."""

import numpy as np

from spkcore.audio.readers import ENVELOPE_FRAME_RATE
from spkcore.utils.errors import InputError

MIN_SAME_SPEAKER_CORRELATION = 0.6  # of two channels' band envelopes


class ChannelChoiceError(InputError):
    """The recording's `channel_count` channels hold different speakers, so the user must select one."""

    channel_count: int = 2


def compute_band_power(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the power in 8 bands from 300 to 3400 Hz, which any microphone or line keeps: (frames, channels, 8)."""
    frame_length = sample_rate // ENVELOPE_FRAME_RATE
    frame_count = len(samples) // frame_length
    frames = samples[: frame_count * frame_length].reshape(-1, frame_length, samples.shape[1]).transpose(0, 2, 1)
    edge_bins = (np.geomspace(300, min(3400, sample_rate / 2), 9) / ENVELOPE_FRAME_RATE).astype(int)
    window = (np.hanning(frame_length) / frame_length).astype(np.float32)  # the same scale at every sample rate
    spectrum = np.fft.rfft(frames * window)[..., : edge_bins[-1] + 1]
    return np.add.reduceat(np.abs(spectrum) ** 2, edge_bins[:-1], axis=2)


def select_speech_channel(band_power: np.ndarray, name: str) -> int:
    """Return the first channel with strong speech. Raise ChannelChoiceError if another holds a different speaker."""
    if len(band_power) < ENVELOPE_FRAME_RATE // 2:
        return 0
    smoothed = band_power[:-2] + band_power[1:-1] + band_power[2:]  # tolerates a delay between microphones
    envelope = np.sqrt(smoothed.sum(axis=2), dtype=float)
    modulation = envelope.std(axis=0)
    has_speech = modulation > 0.25 * envelope.mean(axis=0)  # hum and hiss are stationary
    if not has_speech.any():
        return int(modulation.argmax())
    max_modulation = modulation[has_speech].max()
    selected_channel = int(np.argmax(has_speech & (modulation >= 0.7 * max_modulation)))
    for channel in np.flatnonzero(has_speech & (modulation > 0.01 * max_modulation)):
        if channel == selected_channel:
            continue
        if _correlate_envelopes(smoothed[:, [selected_channel, channel]]) < MIN_SAME_SPEAKER_CORRELATION:
            channel_count = len(modulation)
            error = ChannelChoiceError(f"{name} has different sound in its {channel_count} channels: pick one channel.")
            error.channel_count = channel_count
            raise error
    return selected_channel


def _correlate_envelopes(pair_power: np.ndarray) -> float:
    """Return the mean over bands of the correlation of two channels' envelopes, from shape (frames, 2, bands)."""
    envelopes = np.sqrt(pair_power, dtype=float)
    envelopes /= envelopes.std(axis=0) + 1e-30  # scale each band, so that the frequency response has no effect
    is_active = envelopes.mean(axis=2).max(axis=1) > 0.3  # silence in both channels is no evidence of one speaker
    envelopes = envelopes[is_active]
    envelopes -= envelopes.mean(axis=0)
    envelopes /= np.linalg.norm(envelopes, axis=0) + 1e-30
    return float(envelopes.prod(axis=1).sum(axis=0).mean())
