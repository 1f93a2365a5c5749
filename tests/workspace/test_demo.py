from pathlib import Path

from spkcore import bundle
from spkcore.audio.decode import decode_audio
from spkcore.audio.utterance import SAMPLE_RATE, Utterance
from spkcore.corpus.demo import SYNTHETIC_VOICES, write_demo
from spkcore.corpus.trials import build_trials
from spkcore.metrics.detection import compute_eer
from spkcore.system.extraction import join_vector_sets


def test_write_demo_is_reproducible_from_seed(tmp_path):
    def generate_files(directory_name, seed):
        corpus = write_demo(tmp_path / directory_name, 2, 2, seed)
        return [Path(path).read_bytes() for path in corpus.labels["path"]]

    assert generate_files("a", 0) == generate_files("b", 0)
    assert len({*generate_files("a", 0), *generate_files("c", 1)}) == 8


def test_demo_is_detected_as_speech_and_separates_unseen_speakers(demo_corpus, demo_training):
    assert demo_corpus.notes[0].code == SYNTHETIC_VOICES
    assert (demo_corpus.labels.groupby("speaker")["session"].nunique() == 3).all()
    vector_set = join_vector_sets(*demo_training)
    assert len(vector_set.labels) == 60
    assert vector_set.labels["speech"].min() > 1.5
    assert not vector_set.labels["narrow"].any()

    eval_set = vector_set.select_split("eval")
    trials = build_trials(eval_set.labels)
    embeddings = eval_set.vectors
    llrs = demo_training.system.score_trials(embeddings, embeddings, trials.enroll_indices, trials.test_indices)
    assert compute_eer(llrs, trials.is_target) < 0.3


def test_each_example_speaker_has_two_speech_clips():
    clips = bundle.list_example_clips()
    assert list(clips) == [f"{speaker}-{number}" for speaker in ("cori", "john", "ljspeech") for number in (1, 2)]
    for name, path in clips.items():
        assert Utterance(decode_audio(path, SAMPLE_RATE).samples, name).speech_duration > 4
