import numpy as np
from streamlit.testing.v1 import AppTest

from spkcore.corpus.demo import write_demo
from spkcore.ui import get_page_path


def open_corpora_page(**query_params):
    app = AppTest.from_file(str(get_page_path("corpora")), default_timeout=300)
    app.query_params.update(query_params)
    assert not app.run().exception
    return app


def submit_form(app):
    next(button for button in app.button if button.label == "Add corpus").click().run()
    assert not app.exception


def test_chosen_level_adds_an_ambiguous_tree(workspace, tmp_path):
    for microphone in ("close", "far"):
        write_demo(tmp_path / "tree" / microphone, speakers=2, recordings=1)
    app = open_corpora_page(**{"from": "On this machine"})
    app.text_input("path").set_value(str(tmp_path / "tree"))
    submit_form(app)
    assert not workspace.corpora.list_entries()
    app.radio("speaker-choice").set_value(1)
    submit_form(app)
    [entry] = workspace.corpora.list_entries()
    assert set(workspace.corpora.load_corpus(entry).labels["speaker"]) == {"synthetic-01", "synthetic-02"}


def test_link_opens_a_corpus_and_lists_its_doubtful_labels(workspace, tmp_path):
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(10), 8)
    vectors = rng.normal(size=(10, 30))[speakers] + 0.5 * rng.normal(size=(80, 30))
    speakers[0] = 5
    np.savez(tmp_path / "v.npz", vectors=vectors, speaker=speakers)
    app = open_corpora_page(open=workspace.corpora.add_path(str(tmp_path / "v.npz")).id)
    assert {metric.label: metric.value for metric in app.metric}["Doubtful labels"] == "1"
    assert "Probably mislabelled" in [subheader.value for subheader in app.subheader]
