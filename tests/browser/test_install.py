import shutil

from driver import BrowserTab, run_server
from playwright.sync_api import expect

from spkcore.frontend.onnx_import import WESPEAKER_FILE, WESPEAKER_REPOSITORY
from tests.onnx_networks import fit_speaker_network


def test_verify_offers_pretrained_model_until_installed(
    browser, download_server, demo_corpus, demo_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    # The worker process knows only the real archives' checksums, so the subsets are already in the workspace.
    for index, speaker in enumerate(demo_corpus.labels["speaker"].unique()):
        subset = "dev-clean" if index < 10 else "dev-other"
        shutil.copytree(demo_directory / speaker, tmp_path / "workspace/downloads/LibriSpeech" / subset / speaker)
    network = fit_speaker_network(demo_corpus).SerializeToString()

    with run_server(tmp_path / "workspace", tmp_path / "log") as (url, _), browser.new_context() as context:
        tab = BrowserTab(context, f"{url}/verify").wait_until_idle()
        tab.click_control("Install the pretrained model")
        expect(tab.get_by_text("status 404")).to_be_visible()
        download_server.add_repository(WESPEAKER_REPOSITORY, {WESPEAKER_FILE: network})
        tab.click_control("Resume")
        expect(tab.get_by_text("Using the pretrained model wespeaker")).to_be_visible()
        expect(tab.get_selected_option("listener")).to_have_value("wespeaker")
        expect(tab.get_by_key("install-offer")).to_have_count(0)

        tab = BrowserTab(context, url).wait_until_idle()
        tab.select_option("corpus", "wespeaker (model)")
        expect(tab.wait_until_idle().get_selected_option("corpus")).to_have_value("wespeaker (model)")
        expect(tab.page.get_by_test_id("stMetric").first).to_be_visible()
    assert "Traceback" not in (tmp_path / "log").read_text()
