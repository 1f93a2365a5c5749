import json

import numpy as np
import pytest

from spkcore import bundle
from spkcore.api import load_model
from spkcore.corpus.built_in import ATTRIBUTIONS, BUILT_IN_CORPORA, load_built_in_corpus, resolve_built_in_name


@pytest.mark.parametrize("name", BUILT_IN_CORPORA)
def test_built_in_corpus_is_credited_and_has_disjoint_splits(name):
    vector_set = load_built_in_corpus(name)["ivector"]
    labels = vector_set.labels
    assert np.isfinite(vector_set.vectors).all()
    assert labels["id"].is_unique
    assert not labels[["speaker", "channel", "split"]].isna().any(axis=None)
    assert set(labels["speaker"][labels["split"] == "eval"]).isdisjoint(labels["speaker"][labels["split"] != "eval"])
    assert ATTRIBUTIONS.get(name, ATTRIBUTIONS["crowd"]) in vector_set.notes[0]


def test_pooled_corpus_joins_the_original_recordings_of_one_frontend():
    librispeech = bundle.load_vector_sets()["ivector"]
    voices = bundle.load_voice_vectors()
    assert librispeech.frontend == voices.frontend
    row_counts = load_built_in_corpus("pooled")["ivector"].labels["channel"].value_counts().to_dict()
    expected = voices.labels["corpus"].value_counts().to_dict()
    assert row_counts == expected | {"librispeech": librispeech.labels["source"].nunique()}


def test_bundled_model_was_trained_on_no_test_speaker():
    test_speakers = load_built_in_corpus("pooled")["ivector"].select_split("eval").labels["speaker"]
    assert set(load_model().speakers).isdisjoint(test_speakers)


def test_path_takes_precedence_over_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(map(resolve_built_in_name, ["", "Digits", "words"])) == ["librispeech", "digits", None]
    (tmp_path / "digits").mkdir()
    assert resolve_built_in_name("digits") is None


def test_change_of_emotion_raises_the_eer(cli):
    conditions = ["--condition", "neutral:neutral", "--condition", "neutral:angry"]
    options = ["--system", "lda,dimension=40", "--by", "emotion", "--no-calibrate", "--no-intervals", "--json"]
    status, stdout, _ = cli("compare", "actors", *conditions, *options)
    matched, mismatched = json.loads(stdout)["results"]
    assert status == 0
    assert matched["eer"] < mismatched["eer"] < 0.5
