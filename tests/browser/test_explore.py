from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from spkcore import bundle
from spkcore.config import BackendConfig
from spkcore.corpus.synthetic import synthetic_vectors
from spkcore.experiment.study import Study
from spkcore.system.model import read_model
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet
from spkcore.workspace.workspace import Workspace

SYNTHETIC_QUERY = "?corpus=Synthetic"


@pytest.fixture(scope="module")
def format_expected_eer():
    """A function that returns the library's EER on the synthetic corpus, formatted as on the page."""
    study = Study(synthetic_vectors())

    def format_eer(condition="mic-mic", **settings):
        return f"{study.compute_roc(BackendConfig(**settings), condition).eer:.2%}"

    return format_eer


def get_query_params(tab):
    return parse_qs(urlsplit(tab.page.url).query)


def test_first_load_shows_the_bundled_corpus(open_tab):
    tab = open_tab()
    study = Study(next(iter(bundle.load_vector_sets().values())))
    expected_eer, unweighted_eer = (
        study.compute_roc(BackendConfig("wlda", 8, n=n, distance="mahalanobis"), "mic-mic").eer for n in (6, 0)
    )
    assert abs(expected_eer - unweighted_eer) > 0.03
    assert get_query_params(tab)["dimension"] == ["8"]
    expect(tab.get_metric("EER")).to_have_text(f"{expected_eer:.2%}")
    expect(tab.get_by_key("det").locator(".legendtext")).to_have_text(["WLDA Mahalanobis (n=6) 8 + PLDA", "Plain LDA"])
    expect(tab.get_by_key("verdict")).to_contain_text("plain LDA")
    expect(tab.get_by_key("after").locator(".point").first).to_be_attached()
    expect(tab.get_by_text("speakers have only one recording")).to_have_count(0)
    tab.page.set_viewport_size({"width": 1920, "height": 950})
    for key in ("det", "before", "after", "n", "alpha"):
        expect(tab.get_by_key(key)).to_be_in_viewport(ratio=1)
    tab.page.set_viewport_size({"width": 400, "height": 2400})  # narrower than the DET plot's own width
    expect(tab.get_by_key("det").locator(".main-svg").first).to_be_in_viewport(ratio=1)
    tab.page.set_viewport_size({"width": 1920, "height": 950})

    for clicked_key in ("after", "before"):
        tab.wait_until_idle().get_by_key(clicked_key).locator(".scatterlayer .point").first.click(force=True)
        for key in ("before", "after"):  # The ring is a trace, after those of the eight speakers.
            expect(tab.get_by_key(key).locator(".scatterlayer .trace")).to_have_count(9)


def test_n_and_alpha_sliders_match_the_library_eer(open_tab, format_expected_eer):
    tab = open_tab(SYNTHETIC_QUERY)
    expected_eers = [format_expected_eer(projection="wlda", n=4), format_expected_eer(projection="wlda", n=0)]
    expected_eers += [
        format_expected_eer(projection="fishervoice", alpha=0),
        format_expected_eer(projection="fishervoice", alpha=16),
    ]
    assert len(set(expected_eers)) == 4
    expect(tab.get_metric("EER")).to_have_text(expected_eers[0])
    expect(tab.get_by_key("verdict")).to_contain_text("WLDA Euclidean is better than plain LDA")
    tab.press_slider_keys("n", "Home")
    expect(tab.get_metric("EER")).to_have_text(expected_eers[1])
    tab.press_slider_keys("alpha", "End")
    expect(tab.get_metric("EER")).to_have_text(expected_eers[3])
    expect(tab.get_selected_option("projection")).to_have_value("Fishervoice")
    expect(tab.wait_until_idle().reload().get_metric("EER")).to_have_text(expected_eers[3])
    tab.press_slider_keys("alpha", "Home")
    expect(tab.get_metric("EER")).to_have_text(expected_eers[2])


def test_deep_link_and_pin_persist_across_page_switch_and_reload(open_tab, format_expected_eer):
    tab = open_tab(f"{SYNTHETIC_QUERY}&projection=WMFD&n=2&scorer=Cosine&condition=mic-tel")
    expect(tab.get_metric("EER")).to_have_text(format_expected_eer("mic-tel", projection="wmfd", n=2, scorer="cosine"))
    tab.click_control("Pin")
    expect(tab.get_by_key("verdict")).to_contain_text("the pinned run")
    tab.press_slider_keys("n", "End")
    changed_eer = format_expected_eer("mic-tel", projection="wmfd", n=10, scorer="cosine")
    expect(tab.get_metric("EER")).to_have_text(changed_eer)
    query_params = get_query_params(tab.wait_until_idle())
    assert query_params["n"] == ["10"]
    assert query_params["pin"][0].startswith("wmfd,n=2,")
    tab.open_page("Compare")
    expect(tab.get_by_text("Add a system")).to_be_visible()
    tab.open_page("Explore")
    expect(tab.get_metric("EER")).to_have_text(changed_eer)
    assert get_query_params(tab.wait_until_idle()) == query_params
    tab.page.reload()
    expect(tab.get_metric("EER")).to_have_text(changed_eer)
    expect(tab.get_by_key("det")).to_contain_text("Pinned: WMFD Euclidean (n=2)")


def test_tabs_have_independent_state(open_tab, format_expected_eer):
    first_tab = open_tab(SYNTHETIC_QUERY)
    second_tab = open_tab(f"{SYNTHETIC_QUERY}&n=1")
    first_tab.press_slider_keys("n", "End")
    second_tab.press_slider_keys("n", "Home")
    second_tab.click_control("Pin")
    expect(second_tab.get_by_key("det")).to_contain_text("Pinned")
    first_tab.press_slider_keys("n", "ArrowLeft")
    expect(first_tab.get_metric("EER")).to_have_text(format_expected_eer(projection="wlda", n=9.5))
    expect(second_tab.get_metric("EER")).to_have_text(format_expected_eer(projection="wlda", n=0))
    expect(first_tab.wait_until_idle().get_by_key("det")).not_to_contain_text("Pinned")


def test_clicked_point_shows_its_recording_and_threshold_changes_the_rates(open_tab):
    tab = open_tab(SYNTHETIC_QUERY)
    point = tab.get_by_key("after").locator(".scatterlayer .point").last
    point.scroll_into_view_if_needed()
    point.click(force=True)
    expect(tab.page.locator(".spk-table")).to_contain_text("family")
    tab.click_control("Scores", "tab")
    expect(tab.get_metric("Misses")).to_be_visible()
    tab.wait_until_idle().press_slider_keys("threshold", "Home")
    expect(tab.get_metric("False alarms")).to_contain_text("99.")


def test_user_corpus_shows_literal_names_and_plays_recordings(open_tab, server, tmp_path):
    names = ["=1+1", "<b>x</b>", "../x", "**a** $b$"]
    path = tmp_path / "tone.wav"
    soundfile.write(path, np.sin(np.arange(16_000) / 9), 16_000)
    speakers = np.repeat([f"{name}{suffix}" for suffix in ("", "!") for name in names], 3)
    labels = {"id": [f"{name}/{index}" for index, name in enumerate(speakers)], "speaker": speakers}
    labels |= {"split": np.repeat(["eval", "train"], 12), "path": str(path), "start": 0.0, "end": np.nan, "side": -1}
    vectors = VectorSet(np.random.default_rng(0).normal(size=(24, 5)), build_label_table(labels))
    models = Workspace(server.workspace_directory).models
    entry = models.save_model("<i>mine</i>", read_model(), {"ivector": vectors})

    tab = open_tab("?" + urlencode({"corpus": "<i>mine</i> (model)"}))
    expect(tab.get_by_key("before").locator(".legendtext")).to_have_text(sorted(names))
    point = tab.get_by_key("before").locator(".scatterlayer .trace").nth(2).locator(".point").first
    point.scroll_into_view_if_needed()
    point.click(force=True)
    expect(tab.page.get_by_role("cell", name="<b>x</b>", exact=True)).to_be_visible()
    expect(tab.page.locator("audio")).to_have_js_property("duration", 1)
    models.delete_entry(entry)
