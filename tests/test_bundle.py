"""The bundled model and corpus, on real speech."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy import signal

from spkcore import bundle, compute_metrics, load_model
from spkcore.audio.utterance import SAMPLE_RATE
from spkcore.augmentation.codecs import apply_codec
from spkcore.corpus.read import read_recordings
from spkcore.corpus.recordings import load_recording
from spkcore.corpus.trials import build_trials
from spkcore.experiment.external_scores import load_bundled_model_scores
from spkcore.experiment.study import Study
from spkcore.io.embeddings import read_vectors
from spkcore.metrics.detection import Roc
from spkcore.system.decisions import DECISION_COSTS
from spkcore.system.extraction import extract_vectors
from spkcore.system.kaldi import import_system


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def study():
    return Study(bundle.load_vector_sets()["ivector"])


@pytest.fixture(scope="module")
def stored_scores():
    [scores] = load_bundled_model_scores()
    return scores


@pytest.fixture(scope="module")
def eval_corpus(shared):
    corpus = read_recordings(shared / "speech")
    return replace(corpus, labels=corpus.labels.query("split == 'eval'").reset_index(drop=True))


@pytest.fixture
def verify_command(cli, shared):
    """Runs `spkcore verify` against the reference enrolment. Returns the JSON result, or the status and the error."""

    def run_command(path, *options):
        status, output, error = cli("verify", shared / "recordings/enrol.flac", path, "--json", *options)
        return json.loads(output) if status == 0 else (status, error)

    return run_command


def test_bundle_is_small_and_vectors_match_model_frontends(model):
    assert sum(path.stat().st_size for path in bundle.DATA_DIRECTORY.rglob("*")) < 90e6
    for name, vector_set in bundle.load_vector_sets().items():
        assert vector_set.frontend == model.frontend_fingerprints[name]
        assert vector_set.vectors.dtype == np.float16
        assert not set(model.speakers) & set(vector_set.select_split("eval").labels["speaker"])


def test_model_has_lower_eer_than_kaldi_on_same_trials(model, eval_corpus, study, stored_scores, shared):
    """The EER of a sample that is quick to embed varies by more than the difference between the two systems.

    So the model scores the audio of a sample, which must reproduce its stored scores. Those are then compared,
    on all trials, with the scores of Kaldi's back end on Kaldi's i-vectors, in each of four conditions.
    """
    sample = extract_vectors(
        model, replace(eval_corpus, labels=eval_corpus.labels[::24].reset_index(drop=True)), ("tel",)
    )
    labels = study.eval.labels
    sample_rows = pd.Index(sample.labels["id"]).get_indexer(labels["id"])
    kaldi_model = import_system(shared / "kaldi")
    kaldi_ivectors = read_vectors(shared / "kaldi/ivectors.ark")
    kaldi_rows = pd.Index(kaldi_ivectors.labels["id"]).get_indexer(labels["source"] + "-" + labels["channel"])

    def score_rows(system, vector_set, trial_rows):
        return system.score_trials(vector_set.vectors, vector_set.vectors, *trial_rows)

    for condition in ("mic-mic", "mic-tel", "tel-mic", "tel-tel"):
        trials = study.get_trials(condition)
        trial_rows = np.stack([trials.enroll_indices, trials.test_indices])
        model_llrs = stored_scores.score_trials(study, condition)
        in_sample = (sample_rows[trial_rows] >= 0).all(axis=0)
        assert in_sample.sum() > 100
        current_llrs = score_rows(model, sample, sample_rows[trial_rows[:, in_sample]])
        np.testing.assert_allclose(current_llrs, model_llrs[in_sample], atol=0.1)

        kaldi_llrs = score_rows(kaldi_model, kaldi_ivectors, kaldi_rows[trial_rows])
        kaldi_eer = compute_metrics(kaldi_llrs, trials.is_target).eer
        assert kaldi_eer < 0.15  # mismatched rows would give an EER near 0.5
        assert compute_metrics(model_llrs, trials.is_target).eer < kaldi_eer, condition


@pytest.mark.parametrize("corpus_name", ["digits", "actors"])
def test_false_alarm_rate_is_low_on_real_shared_microphone(model, shared, corpus_name):
    """A speaker's first three recordings mostly have one text, which makes these the hardest non-target trials."""
    corpus = read_recordings(shared / "voices")
    labels = corpus.labels.query("split == 'eval' and corpus == @corpus_name").groupby("speaker").head(3)
    vector_set = extract_vectors(model, replace(corpus, labels=labels.reset_index(drop=True)))
    trials = build_trials(vector_set.labels)
    llrs = model.score_trials(vector_set.vectors, vector_set.vectors, trials.enroll_indices, trials.test_indices)
    assert np.mean(llrs[~trials.is_target] >= DECISION_COSTS.threshold) < 0.02


def test_stored_scores_have_low_eer_and_false_alarm_rate(study, stored_scores):
    rocs = {
        condition: Roc(stored_scores.score_trials(study, condition), study.get_trials(condition).is_target)
        for condition in study.conditions
    }
    assert {(len(roc.target_scores), len(roc.nontarget_scores)) for roc in rocs.values()} == {(4903, 218_880)}
    assert np.mean([roc.eer for condition, roc in rocs.items() if condition != "room-room"]) < 0.102
    for roc in rocs.values():
        _, false_alarm_rate = roc.compute_error_rates(DECISION_COSTS.threshold)
        assert false_alarm_rate < 0.02


def apply_resonance_and_clipping(samples):
    resonant = samples + 4 * signal.lfilter(*signal.iirpeak(350, 3, SAMPLE_RATE), samples)
    return (3 * resonant / np.abs(resonant).max()).clip(-1, 1).astype(np.float32)


@pytest.mark.parametrize("channel", [partial(apply_codec, codec="mp2", bit_rate=16_000), apply_resonance_and_clipping])
def test_false_alarm_rate_is_low_on_shared_unseen_channel(model, eval_corpus, channel):
    labels = eval_corpus.labels[::12]
    recordings = (channel(load_recording(row, SAMPLE_RATE).samples) for row in labels.itertuples())
    embeddings = model.extract_embeddings(recordings, sample_rate=SAMPLE_RATE)
    trials = build_trials(labels)
    llrs = model.score_trials(embeddings, embeddings, trials.enroll_indices, trials.test_indices)
    assert np.mean(llrs[~trials.is_target] >= DECISION_COSTS.threshold) < 0.02


def test_verify_is_invariant_to_file_format(verify_command, shared):
    directory = shared / "recordings"
    target = verify_command(directory / "reference.flac")
    nontarget = verify_command(directory / "other-speaker.flac")
    assert target["same_speaker"] is True
    assert nontarget["same_speaker"] is False
    results = {path.name: verify_command(path) for path in (directory / "same").iterdir()}
    assert len(results) == 18
    for name, result in results.items():
        assert result["same_speaker"], name
        assert abs(result["llr"] - target["llr"]) < 0.15 * (target["llr"] - nontarget["llr"]), name


def test_verify_rejects_non_speech_with_one_line_error(verify_command, shared):
    paths = list((shared / "recordings/refuse").iterdir())
    assert paths
    for path in paths:
        status, error = verify_command(path)
        assert status == 2
        assert error.count("\n") == 1
        assert path.name in error


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [("phone-gsm.wav", "narrow-band"), ("phone-ulaw.sph", "narrow-band"), ("clipped.flac", "clipped")],
)
def test_verify_warns_on_degraded_recording(verify_command, shared, file_name, expected):
    assert expected in " ".join(verify_command(shared / "recordings/special" / file_name)["warnings"])


def test_verify_requires_channel_for_two_speaker_call(verify_command, shared):
    path = shared / "recordings/special/two-speakers-one-per-channel.flac"
    _, error = verify_command(path)
    assert "channel" in error
    assert [verify_command(path, "--channel", number)["same_speaker"] for number in (1, 2)] == [True, False]


def test_verify_imports_no_slow_package():
    clips = [str(path) for path in bundle.list_example_clips().values()][:2]
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import spkcore.__main__"
    process = subprocess.run([sys.executable, "-c", code, "verify", *clips], capture_output=True, text=True, check=True)
    imported_modules = set(process.stdout.split())
    assert "spkcore.system.decisions" in imported_modules
    assert not {"sklearn", "pandas", "librosa", "scipy.linalg", "scipy.signal", "streamlit"} & imported_modules
