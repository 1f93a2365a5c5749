import numpy as np
import pytest

from spkcore.audio.utterance import Utterance
from spkcore.augmentation.channels import normalize_peak
from spkcore.augmentation.random_channels import EFFECT_WEIGHTS, apply_microphone_distortion


@pytest.mark.parametrize("apply_effect", EFFECT_WEIGHTS)
def test_effect_changes_samples_and_preserves_speech(apply_effect, speech_samples):
    augmented = normalize_peak(apply_effect(speech_samples, np.random.default_rng(0)), 0.7)
    sample_count = min(len(augmented), len(speech_samples))
    assert np.std(augmented[:sample_count] - normalize_peak(speech_samples, 0.7)[:sample_count]) > 1e-4
    assert Utterance(augmented, "").speech_duration > 0.6 * Utterance(speech_samples, "").speech_duration


@pytest.mark.parametrize("seed", range(12))
def test_microphone_distortion_changes_samples_and_preserves_speech(speech_samples, seed):
    augmented = apply_microphone_distortion(speech_samples, np.random.default_rng(seed))
    assert augmented.dtype == np.float32
    assert augmented.shape == speech_samples.shape
    assert np.std(augmented - normalize_peak(speech_samples, 0.7)) > 1e-3
    assert Utterance(augmented, "").speech_duration > Utterance(speech_samples, "").speech_duration / 2
