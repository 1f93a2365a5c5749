import numpy as np
import pytest
from scipy import signal

from spkcore.audio.utterance import SAMPLE_RATE
from spkcore.augmentation.channels import SIMULATED_CHANNELS, change_speed, simulate_telephone
from spkcore.augmentation.random_channels import apply_random_channel

SAMPLE_COUNT = 6 * SAMPLE_RATE


def test_simulate_telephone_passes_only_telephone_band():
    noise = 0.1 * np.random.default_rng(0).standard_normal(SAMPLE_COUNT).astype(np.float32)
    frequencies, power = signal.welch(simulate_telephone(noise), SAMPLE_RATE, nperseg=1024)
    gains_db = 10 * np.log10(power / power[(frequencies > 500) & (frequencies < 3000)].mean())
    # GSM keeps every third sample of the excitation, which causes a dip near 2,667 Hz.
    assert np.abs(gains_db[(frequencies > 450) & (frequencies < 3000)]).max() < 10
    assert gains_db[frequencies < 120].max() < -10  # the codec's quantization noise fills the stopband
    assert gains_db[frequencies > 4200].max() < -50


@pytest.mark.parametrize("apply_channel", [*SIMULATED_CHANNELS.values(), apply_random_channel])
def test_channels_are_reproducible_and_preserve_length(apply_channel, speech_samples):
    first, second = (apply_channel(speech_samples, np.random.default_rng(4)) for _ in range(2))
    assert np.array_equal(first, second)
    assert abs(len(first) - len(speech_samples)) <= 2
    assert 0.01 < np.abs(first).max() <= 1


def test_change_speed_scales_pitch_and_duration():
    tone = np.sin(2 * np.pi * 1000 * np.arange(SAMPLE_COUNT) / SAMPLE_RATE).astype(np.float32)
    faster = change_speed(tone, 1.25)
    assert len(faster) == SAMPLE_COUNT / 1.25
    assert np.abs(np.fft.rfft(faster)).argmax() * SAMPLE_RATE / len(faster) == pytest.approx(1250)
