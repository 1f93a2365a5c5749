import json
import shlex

import numpy as np
import pytest

from spkcore import bundle
from spkcore.config import BackendConfig
from spkcore.corpus import splits
from spkcore.corpus.built_in import BUILT_IN_CORPORA, LIBRISPEECH, BuiltInCorpus
from spkcore.corpus.demo import write_demo
from spkcore.experiment.study import Study
from spkcore.io.embeddings import write_vectors
from spkcore.types.vector_set import VectorSet
from spkcore.ui.common import controls


def get_det_legend(app):
    return [trace["name"] for trace in app.list_chart_traces()[0] if trace.get("showlegend", True)]


def test_high_dimensional_vectors_default_to_pca_and_match_the_library_eer(open_vector_page):
    app = open_vector_page("explore", vectors="wide")
    config = BackendConfig(projection="wlda", pca=300)
    assert app.session_state["selection"].config == config
    expected_eer = Study(bundle.load_vector_sets()["wide"]).compute_roc(config, "mic-mic").eer
    assert app.metric[0].value == f"{expected_eer:.2%}"
    app.selectbox("vectors").select("narrow").run()
    assert app.session_state["selection"].config.pca is None


def test_opening_settings_apply_only_to_a_url_without_parameters(open_vector_page):
    app = open_vector_page("explore")
    assert app.session_state["selection"].config == BackendConfig("wlda", 8, n=6, distance="mahalanobis")
    assert "This view was chosen" in app.get_text()
    app.slider("dimension").set_value(100).run()
    assert app.session_state["selection"].config.dimension == 100
    assert "This view was chosen" not in app.get_text()
    assert open_vector_page("explore", n="2").session_state["selection"].config == BackendConfig("wlda", n=2)


def test_moving_an_exponent_selects_the_projection_that_uses_it(open_vector_page):
    app = open_vector_page("explore", n="3")
    assert [app.slider(key).label for key in ("n", "alpha")] == ["Weighting exponent n", "Boundary exponent alpha"]
    assert "neighbors" not in [slider.key for slider in app.slider]
    app.slider("alpha").set_value(6.0).run()
    assert app.session_state["selection"].config == BackendConfig(projection="fishervoice", alpha=6)
    app.slider("n").set_value(2.0).run()
    assert app.session_state["selection"].config == BackendConfig(projection="wlda", n=2)


def test_pin_is_hidden_on_other_training_data_and_returns_with_its_own(open_vector_page):
    app = open_vector_page("explore", dimension="5")
    app.click_button("Pin")
    app.slider("n").set_value(1.0).run()
    pinned_label = "Pinned: WLDA Euclidean (n=4) 5 + PLDA"
    for key, other_value, own_value in (("folds", 2, 0), ("corpus", "Synthetic", "Real speech")):
        assert pinned_label in get_det_legend(app)
        app.selectbox(key).set_value(other_value).run()
        assert get_det_legend(app) == ["WLDA Euclidean (n=1) 5 + PLDA", "Plain LDA"]
        assert "The pinned run was trained on another corpus" in app.get_text()
        app.selectbox(key).set_value(own_value).run()
    assert pinned_label in get_det_legend(app)


def test_label_defines_the_condition_and_the_colours_with_folds(open_vector_page, workspace, cli, tmp_path):
    open_vector_page("explore")
    vector_set = bundle.load_vector_sets()["narrow"]
    labels = vector_set.labels.assign(emotion=np.where(vector_set.labels["session"] < "2", "neutral", "sad"))
    write_vectors(tmp_path / "acted.spk", VectorSet(vector_set.vectors, labels))
    entry = workspace.corpora.add_path(str(tmp_path / "acted.spk"))
    settings = {"by": "emotion", "folds": "4", "condition": "sad:neutral", "colour": "emotion"}
    app = open_vector_page("explore", corpus=entry.id, **settings)
    study = Study(VectorSet(vector_set.vectors, labels), by="emotion", folds=4)
    expected_eer = study.compute_roc(BackendConfig(projection="wlda"), "sad:neutral").eer
    assert app.metric[0].value == f"{expected_eer:.2%}"
    assert "All 20 speakers are tested" in app.get_text()
    assert [trace["name"] for trace in app.list_chart_traces()[2]] == ["neutral", "sad"]
    _, output, _ = cli(*shlex.split(app.code[0].value)[1:], "--json")
    assert json.loads(output)["results"][-1]["eer"] == pytest.approx(expected_eer)


def test_recordings_are_embedded_once_and_deleted_with_their_corpus(open_model_page, workspace, tmp_path):
    write_demo(tmp_path / "audio", speakers=8, recordings=3)
    entry = workspace.corpora.add_path(str(tmp_path / "audio"))
    app = open_model_page("explore", corpus=entry.id, dimension="2")
    assert not app.metric
    app.click_button("Embed")
    assert app.metric[0].label == "EER"
    assert open_model_page("explore", corpus=entry.id, dimension="2").metric[0].value == app.metric[0].value
    workspace.corpora.delete_entry(entry)
    assert "was deleted" in app.run().warning[0].value.replace("\\", "")
    assert not list(workspace.directory.rglob("vectors.spk"))


def test_built_in_corpus_opens_on_its_initial_condition(open_vector_page, monkeypatch):
    assert open_vector_page("explore", n="2").selectbox("condition").value == "mic-mic"
    monkeypatch.setitem(BUILT_IN_CORPORA, LIBRISPEECH, BuiltInCorpus("Audiobooks", "", initial_condition="tel-tel"))
    assert open_vector_page("explore", n="2").selectbox("condition").value == "tel-tel"


def test_reduced_dimension_and_ineffective_slider_have_notices(open_vector_page):
    app = open_vector_page("explore", dimension="150")
    assert "12 speakers allow 11 dimensions, so 150 was reduced to 11" in app.get_text()
    assert "n only rotates" in app.get_text()
    assert "(n=4) 11 + PLDA" in get_det_legend(app)[0]
    app.slider("dimension").set_value(5).run()
    assert "n only rotates" not in app.get_text()


def test_explore_reports_a_corpus_without_repeat_recordings(open_vector_page):
    app = open_vector_page("explore", {"recording_count": 1})
    assert "repeat recordings" in app.error[0].value


def test_large_corpus_is_subsampled_and_its_command_gives_the_same_eer(
    open_vector_page, workspace, cli, monkeypatch, tmp_path
):
    monkeypatch.setattr(controls, "SUBSAMPLING_THRESHOLD", 300)
    monkeypatch.setattr(splits, "SUBSAMPLE_ROW_COUNTS", {"training": 130, "test": 1000})
    app = open_vector_page("explore", {"recording_count": 8})
    write_vectors(tmp_path / "many.spk", bundle.load_vector_sets()["narrow"])
    entry = workspace.corpora.add_path(str(tmp_path / "many.spk"))
    app.run().selectbox("corpus").select(entry.id).run()
    eers = set()
    for is_subsampled in (True, False):
        app.toggle("sample").set_value(is_subsampled).run()
        assert ("120 of the 192 training vectors (up to 5 recordings a speaker)" in app.get_text()) == is_subsampled
        _, output, _ = cli(*shlex.split(app.code[0].value)[1:], "--json")
        eer = json.loads(output)["results"][-1]["eer"]
        assert app.metric[0].value == f"{eer:.2%}"
        eers.add(eer)
    assert len(eers) == 2
