import io
import re
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

from spkcore.config import BackendConfig
from spkcore.corpus.synthetic import synthetic_vectors
from spkcore.experiment.study import Study
from spkcore.metrics.detection import Roc
from spkcore.workspace.models import load_uploaded_model
from spkcore.workspace.workspace import Workspace

COMPARE_PATH = "compare?corpus=Synthetic&conditions=mic-mic&system=lda"


@pytest.fixture(scope="module")
def study():
    return Study(synthetic_vectors())


def get_table_row(tab, name):
    return tab.page.locator(".spk-table tr").filter(has=tab.page.get_by_text(name, exact=True)).first


def download_file(tab, name):
    with tab.page.expect_download() as download_info:
        tab.click_control(name)
    return download_info.value.path().read_bytes()


def test_deep_link_comparison_can_be_extended_and_exported(open_tab, study):
    tab = open_tab(COMPARE_PATH)
    expected_eer = study.compute_roc(BackendConfig(), "mic-mic").eer
    expect(get_table_row(tab, "LDA 100 + PLDA")).to_contain_text(f"{100 * expected_eer:.2f} [")
    tab.click_control("Add a system")
    tab.get_by_key("add").get_by_role("button").click()
    expect(tab.get_by_key("verdict")).to_contain_text("WLDA Euclidean (n=4) 100 + PLDA is better than LDA 100 + PLDA")
    tab.open_page("Explore")
    expect(tab.get_metric("EER")).to_be_visible()
    tab.open_page("Compare")
    expect(tab.get_by_key("verdict")).to_contain_text("is better than LDA 100 + PLDA")
    tab.wait_until_idle().page.reload()
    expect(tab.get_by_key("det").locator(".legendtext")).to_have_count(2)

    tab.click_control("Export", "tab")
    expect(tab.get_by_text("Save this comparison")).to_be_visible()
    table = pd.read_csv(io.BytesIO(download_file(tab, "CSV")))
    assert table["eer"][1] == pytest.approx(study.compute_roc(BackendConfig(projection="wlda"), "mic-mic").eer)
    assert table["eer_verdict"][1] == "better"
    assert b"\\toprule" in download_file(tab, "LaTeX")
    assert b"spkcore compare synthetic --system lda" in download_file(tab, "HTML report")
    assert "system-2.csv" in zipfile.ZipFile(io.BytesIO(download_file(tab, "Scores"))).namelist()


def test_uploaded_score_file_is_compared_under_its_literal_name(open_tab, study):
    tab = open_tab(COMPARE_PATH)
    name = "<b>x **y** :smile: $z$ -> a.txt"
    trials = pd.read_csv(io.BytesIO(download_file(tab, "Trials to score")))
    assert len(trials) == len(study.get_trials("mic-mic").is_target)
    trials["score"] = (trials.pop("target") == "target") * 8 - 4

    def upload_scores(name, rows):
        text = rows.to_csv(sep=" ", header=False, index=False)
        file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
        tab.get_by_key("score-files").locator("input[type=file]").set_input_files(file)

    upload_scores(name, trials.sample(frac=1, random_state=0))
    expect(get_table_row(tab, name)).to_contain_text("better")
    headline = tab.get_by_key("verdict").get_by_role("heading").inner_text()
    assert headline.replace("\u2060", "") == f"{name} is better than LDA 100 + PLDA"
    upload_scores("short.txt", trials[3:])
    expect(tab.page.get_by_role("alert")).to_contain_text("short.txt")


def test_cross_validation_selects_n_and_adds_the_system(open_tab):
    tab = open_tab(f"{COMPARE_PATH}&system=wlda,n=0&tab=Sweeps")
    expect(tab.get_by_key("verdict")).to_contain_text("With n, the mean EER runs from")
    tab.get_by_text("Find the best").click()
    expect(tab.get_by_key("verdict")).to_contain_text("Cross-validation chose n =")
    tab.click_control("Add it to the systems")
    expect(tab.page.locator(".spk-system")).to_have_count(3)


def test_explore_adds_its_system_to_compare(open_tab):
    tab = open_tab("?corpus=Synthetic&projection=MFD&dimension=30")
    tab.get_by_key("to-compare").get_by_role("button").click()
    expect(tab.page.locator(".spk-system").last).to_have_text("MFD 30 + PLDA")
    expect(tab.get_by_key("corpus").get_by_role("combobox")).to_have_value("Synthetic")


def test_exported_model_is_compared_and_the_comparison_is_saved(open_tab, server, study):
    tab = open_tab(f"{COMPARE_PATH}&system=wlda&tab=Export")
    server_workspace = Workspace(server.workspace_directory)
    tab.select_option("exported", "WLDA Euclidean (n=4) 100 + PLDA")
    tab.wait_until_idle().click_control("Make the model")
    system = load_uploaded_model("model.spk", download_file(tab, "Download the model"), trusted=True)
    model_entry = server_workspace.models.save_model("mine", system)

    tab = open_tab(f"{COMPARE_PATH}&models=Model+mine")
    trials = study.get_trials("mic-mic")
    vectors = study.eval.vectors
    llrs = system.score_trials(vectors, vectors, trials.enroll_indices, trials.test_indices)
    eer = Roc(llrs, trials.is_target).eer
    expect(get_table_row(tab, "mine")).to_contain_text(f"{100 * eer:.2f} [")
    tab.click_control("Export", "tab")
    tab.page.get_by_role("textbox", name="Name").fill("for later")
    tab.click_control("Save")
    expect(tab.get_by_text("for later is now under Saved")).to_be_visible()
    server_workspace.models.delete_entry(model_entry)

    tab = open_tab("compare?table=Saved")
    expect(tab.get_by_key("verdict")).to_contain_text("mine is better than LDA 100 + PLDA")
    tab.click_control("Delete")
    tab.click_control("Delete permanently")
    expect(tab.get_by_text("Nothing is saved yet")).to_be_visible()


def test_paper_mode_is_read_from_and_written_to_the_url(open_tab):
    tab = open_tab("compare?table=Paper+B")
    fishervoice_radio = tab.page.get_by_role("radio", name="Fishervoice (Li, Jiang and Meng, 2010)")
    expect(fishervoice_radio).to_be_checked()
    expect(tab.get_by_text("Stored result")).to_be_visible()
    tab.open_page("Corpora")
    expect(tab.page.get_by_role("heading", name="Add a corpus")).to_be_visible()
    tab.open_page("Compare")
    expect(fishervoice_radio).to_be_checked()
    expect(tab.page).to_have_url(re.compile(r"table=Paper\+B"))
    tab.get_by_key("table").get_by_text("Saved").click()
    expect(tab.page).to_have_url(re.compile("table=Saved"))
    tab.wait_until_idle().page.reload()
    expect(tab.page.get_by_role("radio", name="Saved")).to_be_checked()
