import numpy as np
import pytest
from scipy import signal

from spkcore.audio.decode import open_array, open_audio
from spkcore.audio.fbank import FbankConfig, PoveyFbankConfig
from spkcore.audio.speech_classifier import detect_speech
from spkcore.audio.synthetic_sounds import SOUND_KINDS, synthesize_sound
from spkcore.audio.utterance import DEFAULT_FBANK, SAMPLE_RATE, NoSpeechError, Utterance, read_utterance
from spkcore.audio.vad import compute_log_energy_std
from spkcore.augmentation.channels import simulate_telephone
from spkcore.utils.errors import InputError

TIMES = np.arange(6 * SAMPLE_RATE) / SAMPLE_RATE
NOISE = np.random.default_rng(0).standard_normal(len(TIMES))
IS_ON = TIMES % 1 < 0.5


def generate_tone(frequency):
    return np.sin(2 * np.pi * frequency * TIMES)


NON_SPEECH_SIGNALS = {
    "silence": np.zeros(len(TIMES)),
    "hum": sum(generate_tone(50 * harmonic) / harmonic for harmonic in range(1, 8)) / 5 + 1e-4 * NOISE,
    "white noise": 0.1 * NOISE,
    "low-pass noise": signal.lfilter([0.01], [1, -0.98], NOISE),
    "noise bursts": 0.1 * NOISE * np.where(IS_ON, 1, 0.01),
    "beeps": 0.3 * generate_tone(1000) * IS_ON,
    "beeps in noise": 0.3 * generate_tone(440) * IS_ON + 1e-3 * NOISE,
}


@pytest.mark.parametrize("name", NON_SPEECH_SIGNALS)
def test_utterance_rejects_non_speech(name):
    with pytest.raises(InputError, match="no speech"):
        Utterance(NON_SPEECH_SIGNALS[name].astype(np.float32), name)


def test_utterance_rejects_short_speech(speech_samples):
    with pytest.raises(InputError, match="1 s is needed"):
        Utterance(speech_samples[SAMPLE_RATE : SAMPLE_RATE + SAMPLE_RATE // 2], "clip")


@pytest.mark.parametrize("gain", [0.05, 8])
def test_speech_mask_is_invariant_to_gain(speech_samples, gain):
    assert np.mean(Utterance(speech_samples, "").speech_mask != Utterance(gain * speech_samples, "").speech_mask) < 0.02


@pytest.mark.parametrize("noise_amplitude", [0, 3e-4])
def test_speech_mask_excludes_pauses(speech_samples, noise_amplitude):
    original = Utterance(speech_samples, "")
    padded = Utterance(np.concatenate([noise_amplitude * NOISE, speech_samples], dtype=np.float32), "")
    assert 0.5 < original.speech_duration * SAMPLE_RATE / len(speech_samples) < 0.95
    assert not padded.speech_mask[:590].any()
    assert padded.speech_duration == pytest.approx(original.speech_duration, rel=0.15)


def test_only_telephone_speech_is_narrowband(speech_samples):
    assert not Utterance(speech_samples, "").is_narrowband
    assert Utterance(simulate_telephone(speech_samples), "").is_narrowband


@pytest.mark.parametrize("kind", SOUND_KINDS)
def test_check_speech_rejects_synthetic_sounds(kind):
    with pytest.raises(NoSpeechError):
        Utterance(synthesize_sound(kind, 6, np.random.default_rng(1)), kind).check_speech()


@pytest.mark.parametrize("name", ["drums1.wav", "drums2.wav"])
def test_check_speech_rejects_drum_beats(shared, name):
    utterance = read_utterance(open_audio(shared / "inputs/audio" / name, SAMPLE_RATE))
    with pytest.raises(NoSpeechError, match="no speech, only music"):
        utterance.check_speech()


def test_check_speech_accepts_speech_with_music(speech_samples, rng):
    music = synthesize_sound("ensemble", len(speech_samples) / SAMPLE_RATE, rng)
    music *= speech_samples.std() / music.std()
    for samples in (simulate_telephone(speech_samples), speech_samples + music / 6, np.r_[music, speech_samples]):
        utterance = Utterance(samples, "")
        assert detect_speech(utterance.fbank, np.flatnonzero(utterance.speech_mask))


def test_min_speech_duration_sets_the_limit(speech_samples):
    clip = speech_samples[SAMPLE_RATE : SAMPLE_RATE * 19 // 10]
    assert 0.3 <= Utterance(clip, "clip", min_speech_duration=0.3).speech_duration < 1
    with pytest.raises(NoSpeechError, match="20 s is needed"):
        Utterance(speech_samples, "clip", min_speech_duration=20)


def test_long_recording_is_streamed_with_identical_features(speech_samples, monkeypatch):
    monkeypatch.setattr("spkcore.audio.utterance.MAX_RETAINED_SECONDS", 5)
    expected = Utterance(speech_samples, "")
    streamed = read_utterance(open_array(speech_samples, SAMPLE_RATE, SAMPLE_RATE))
    frame_mask = np.arange(len(expected.fbank)) % 500 < 300
    selections = streamed.select_frames(frame_mask), expected.select_frames(frame_mask)
    for actual, reference in ((streamed, expected), selections):
        assert actual.samples is not actual.samples  # decoded on each access
        np.testing.assert_array_equal(actual.samples, reference.samples)
        for config in (FbankConfig(), PoveyFbankConfig()):
            np.testing.assert_array_equal(actual.compute_speech_fbank(config), reference.compute_speech_fbank(config))


@pytest.mark.parametrize("frame_count", [300, 200_000])  # one block of frames, and several
def test_compute_log_energy_std_matches_plain_formula(frame_count, rng):
    fbank = rng.normal(15, 4, (frame_count, DEFAULT_FBANK.n_mels)).astype(np.float32)
    speech_mask = rng.random(frame_count) < 0.8
    speech = fbank[speech_mask, DEFAULT_FBANK.select_bands(300, 3400)].astype(float)
    floor = np.quantile(speech.max(axis=1), 0.9) - 5.5 * np.log(10)
    expected = np.maximum(speech, floor).std(axis=0).mean()
    assert compute_log_energy_std(fbank, speech_mask, DEFAULT_FBANK) == pytest.approx(expected, rel=1e-4)
