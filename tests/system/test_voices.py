import json

import numpy as np
import pytest
import soundfile

from spkcore import InputError, load_model
from spkcore.audio.synthetic_sounds import synthesize_sound
from spkcore.audio.utterance import SAMPLE_RATE, Utterance
from spkcore.audio.voices import MAIN_VOICE, VoiceChoiceError, find_voices
from spkcore.io.embeddings import read_vectors


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def speakers(shared):
    """The samples of two people."""
    samples, _ = soundfile.read(shared / "inputs/audio/interview-1.flac", dtype="float32")
    return samples[: 9 * SAMPLE_RATE], samples[10 * SAMPLE_RATE :]


@pytest.fixture(scope="module")
def dialogue(speakers):
    """3 s of the guest, and then the host, who speaks longer."""
    host, guest = speakers
    return np.r_[guest[: 3 * SAMPLE_RATE], host]


def test_find_voices_needs_no_model(speakers):
    host, guest = speakers
    samples = np.r_[host[: 4 * SAMPLE_RATE], guest[: 3 * SAMPLE_RATE], host[4 * SAMPLE_RATE :]]
    first, second = find_voices(Utterance(samples, ""))
    np.testing.assert_allclose(first.turns, [(0, 4), (7, len(samples) / SAMPLE_RATE)], atol=0.6)
    np.testing.assert_allclose(second.turns, [(4, 7)], atol=0.6)
    assert len(find_voices(Utterance(host, ""))) == 1


def test_music_is_not_a_voice(speakers):
    jingle = synthesize_sound("ensemble", 5, np.random.default_rng(0))
    assert len(find_voices(Utterance(np.r_[jingle * 0.3, speakers[0]], ""))) == 1


def test_interviews_match_only_in_their_first_voice(model, shared):
    paths = [shared / f"inputs/audio/interview-{number}.flac" for number in (1, 2)]
    for path in paths:
        with pytest.raises(VoiceChoiceError, match=r"has 2 voices \(voice 1 at 0:00-"):
            model.embed_recording(path)
    assert model.verify_speaker(*paths, voice=0).llr > 0 > model.verify_speaker(*paths, voice=1).llr


def test_voice_argument(model, dialogue, speakers):
    main = model.embed_recording(dialogue, sample_rate=SAMPLE_RATE, voice="main")
    assert main.voice_index == 1
    assert MAIN_VOICE in [notice.code for notice in main.warnings]
    np.testing.assert_array_equal(model.embed_utterance(Utterance(main.utterance.samples, "")), main.embedding)
    with pytest.warns(UserWarning, match="2 voices"):
        np.testing.assert_array_equal(model.extract_embeddings(dialogue, sample_rate=SAMPLE_RATE)[0], main.embedding)
    whole = model.embed_recording(dialogue, sample_rate=SAMPLE_RATE, voice="all")
    np.testing.assert_array_equal(whole.utterance.samples, dialogue)
    assert model.embed_recording(speakers[0], sample_rate=SAMPLE_RATE, voice=1).voice_index == 0
    for voice, message in ((2, "no voice 3: it has 2"), (-1, "voice must be"), ("first", "voice must be")):
        with pytest.raises(InputError, match=message):
            model.embed_recording(dialogue, sample_rate=SAMPLE_RATE, voice=voice)


@pytest.fixture
def batch_directory(tmp_path, speakers, dialogue):
    host = speakers[0]
    recordings = {
        "host": host,
        "dialogue": dialogue,
        "drums": synthesize_sound("drums", 4, np.random.default_rng(0)),
        "clipped": np.clip(30 * host, -1, 1),
        "truncated": host,
        "word": host[SAMPLE_RATE : SAMPLE_RATE * 19 // 10],
    }
    for name, samples in recordings.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, SAMPLE_RATE)
    (tmp_path / "truncated.wav").write_bytes((tmp_path / "host.wav").read_bytes()[:-32000])
    rows = [f"{name},{name}.wav,a,mood-{name}\n" for name in recordings]
    (tmp_path / "manifest.csv").write_text("id,path,speaker,emotion\n" + "".join(rows))
    return tmp_path


def test_embed_reports_recordings_and_keeps_labels(cli, batch_directory):
    output_path = batch_directory / "vectors.npz"
    status, _, stderr = cli("embed", batch_directory / "manifest.csv", "-o", output_path, "--min-speech", 0.3)
    assert status == 0
    for text, name in (("Left out", "drums"), ("are in", "dialogue"), ("clipped in", "clipped"), (", in", "truncated")):
        assert f"{text} 1 of the 6 recordings: '{name}'." in stderr
    labels = read_vectors(output_path).labels
    assert list(labels["id"]) == ["host", "dialogue", "clipped", "truncated", "word"]
    assert list(labels["emotion"]) == list("mood-" + labels["id"])


def test_score_gives_zero_to_trials_without_speech(cli, batch_directory, model):
    def score_trials(*lines):
        trials_path, scores_path = batch_directory / "trials", batch_directory / "scores"
        trials_path.write_text("".join(f"{line}\n" for line in lines))
        options = ["--root", batch_directory, "--enrolments", batch_directory / "spk2utt", "-o", scores_path, "--json"]
        status, stdout, _ = cli("score", trials_path, *options)
        assert status == 0
        return np.loadtxt(scores_path, usecols=2, ndmin=1), json.loads(stdout)

    (batch_directory / "spk2utt").write_text("band drums.wav\nmixed word.wav host.wav\n")
    scores, result = score_trials("band host.wav", "mixed dialogue.wav", "mixed drums.wav")
    expected = model.verify_speaker(batch_directory / "host.wav", batch_directory / "dialogue.wav", voice="main").llr
    np.testing.assert_allclose(scores, [0, expected, 0], atol=1e-2)
    assert sorted(result["unusable_recordings"]) == ["drums.wav", "word.wav"]
    assert result["trials_without_speech"] == 2
    assert score_trials("band word.wav")[0].tolist() == [0]
