"""Fixtures that run the pages without a browser, with small data in place of the bundled corpus and model."""

import json

import numpy as np
import pandas as pd
import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from spkcore import bundle
from spkcore.storage.archive import save_record
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet
from spkcore.ui import NAVIGATION_SCRIPT, get_page_path

MARKUP_NAMES = ["=1+1", "<b>x</b>", "../x", "**bold** $x$ :smile:", "![](http://x/y.png)"]


class PageTest(AppTest):
    """An `AppTest` with the queries and actions that the page tests share."""

    def get_text(self):
        """Return the headings, captions, Markdown and messages of the page, without Markdown escapes."""
        element_lists = (self.header, self.caption, self.markdown, self.info, self.error)
        return " ".join(element.value for elements in element_lists for element in elements).replace("\\", "")

    def list_chart_traces(self):
        """Return the traces of each chart, without the empty chart that preloads Plotly."""
        return list(filter(None, (json.loads(chart.proto.spec)["data"] for chart in self.get("plotly_chart"))))

    def get_button(self, label):
        return next(button for button in self.button if button.label == label)

    def click_button(self, label):
        self.get_button(label).click().run()
        assert not self.exception

    def open_page(self, page_name, **query_params):
        self.switch_page(str(get_page_path(page_name)))
        self.query_params.update(query_params)
        assert not self.run().exception
        return self


def start_session(page_name, **query_params):
    app = PageTest(str(NAVIGATION_SCRIPT), default_timeout=300)
    if page_name != "explore":
        return app.run().open_page(page_name, **query_params)
    app.query_params.update(query_params)
    assert not app.run().exception
    return app


def build_vector_sets(speaker_count=20, recording_count=4, dimensions=(("narrow", 12), ("wide", 320))):
    """The last 8 speakers, or half if that is fewer, are for evaluation. The last five have markup in their names."""
    rng = np.random.default_rng(0)
    speaker_indices, sessions, channels = (axis.ravel() for axis in np.indices((speaker_count, recording_count, 2)))
    names = np.array([*(f"s{index}" for index in range(speaker_count)), *MARKUP_NAMES])[-speaker_count:]
    table = pd.DataFrame(
        {"speaker": names[speaker_indices], "session": sessions, "channel": np.array(["mic", "tel"])[channels]}
    )
    table["source"] = table["speaker"] + "-" + sessions.astype(str)
    training_speaker_count = speaker_count - min(8, speaker_count // 2)
    table["split"] = np.where(speaker_indices < training_speaker_count, "train", "eval")
    table["id"] = table["source"] + table["channel"]
    table["seconds"] = rng.uniform(2, 9, len(table))
    labels = build_label_table(table)
    vector_sets = {}
    for name, dimension in dimensions:
        speaker_means = rng.normal(size=(speaker_count, dimension))
        noise = 1.5 * rng.normal(size=(len(table), dimension))
        vector_sets[name] = VectorSet(speaker_means[speaker_indices] + noise, labels)
    return vector_sets


@pytest.fixture(autouse=True)
def empty_streamlit_cache():
    st.cache_resource.clear()
    yield
    st.cache_resource.clear()


@pytest.fixture(autouse=True)
def skip_drawing_pause(monkeypatch):
    monkeypatch.setattr("spkcore.ui.common.display.DRAWING_PAUSE_SECONDS", 0)


@pytest.fixture
def open_vector_page(monkeypatch):
    """A function that opens a page in a new session, on `build_vector_sets(**corpus_options)`."""

    def open_page(page_name, corpus_options=None, **query_params):
        vector_sets = build_vector_sets(**corpus_options or {})
        monkeypatch.setattr(bundle, "load_vector_sets", lambda: vector_sets)
        st.cache_resource.clear()
        return start_session(page_name, **query_params)

    return open_page


@pytest.fixture
def set_server_address(monkeypatch):
    """A function that sets the address which the pages read from Streamlit's options. No socket is opened."""
    return lambda address: monkeypatch.setattr(st, "get_option", lambda key: address)


@pytest.fixture
def open_model_page(demo_training, set_server_address, tmp_path, monkeypatch):
    """A function that opens a page in a new session, on the demo model and its vectors."""
    save_record(tmp_path / "model.spk", demo_training.system)
    monkeypatch.setattr(bundle, "MODEL_PATH", tmp_path / "model.spk")
    monkeypatch.setattr(bundle, "load_vector_sets", lambda: demo_training.vector_sets)
    set_server_address("127.0.0.1")
    return start_session
