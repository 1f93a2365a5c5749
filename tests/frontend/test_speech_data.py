import soundfile

from spkcore.audio.synthetic import SyntheticSpeaker, synthesize_speech
from spkcore.audio.utterance import DEFAULT_FBANK, SAMPLE_RATE
from spkcore.augmentation.config import AugmentationConfig
from spkcore.corpus.read import read_recordings
from spkcore.frontend.speech_data import SpeechData
from spkcore.frontend.speech_report import DUPLICATE_RECORDINGS, RECORDING_SKIPPED
from spkcore.utils.progress import ignore_progress


def test_speech_data_reports_skipped_and_duplicate_recordings(rng, tmp_path):
    samples = synthesize_speech(SyntheticSpeaker.sample_speaker(rng, "m"), 3, rng)
    soundfile.write(tmp_path / "original.wav", samples, SAMPLE_RATE)
    soundfile.write(tmp_path / "copy.wav", samples, SAMPLE_RATE)
    soundfile.write(tmp_path / "silent.wav", 0 * samples, SAMPLE_RATE)
    manifest_path = tmp_path / "manifest.csv"
    manifest_path.write_text("id,path,speaker\noriginal,original.wav,a\nsilent,silent.wav,a\ncopy,copy.wav,a\n")
    corpus = read_recordings(manifest_path)

    data = SpeechData(corpus, AugmentationConfig(channels=("tel",)), [DEFAULT_FBANK], 0, ignore_progress)

    (skipped,) = data.skipped_recordings
    assert skipped.id == "silent"
    assert skipped.cause == f"{skipped.path} has no speech, only silence or a steady sound."
    assert list(data.labels["id"]) == ["original", "copy", "original-tel", "copy-tel"]
    skipped_notice, count_notice, duplicate_notice = data.notes[len(corpus.notes) :]
    assert skipped_notice.code == RECORDING_SKIPPED
    assert count_notice == "Left out 1 of the 3 recordings: 'silent'."
    assert duplicate_notice.code == DUPLICATE_RECORDINGS
    assert "'copy' is the same as 'original'" in duplicate_notice
