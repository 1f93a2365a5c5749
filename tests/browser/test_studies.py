"""Whole studies, from their uploads to a figure and a table, with renames, reloads and Back on the way."""

import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from spkcore.calibration.fusion import fit_score_fusion
from spkcore.config import BackendConfig
from spkcore.experiment.compare import compare
from spkcore.experiment.study import Study
from spkcore.experiment.systems import contenders
from spkcore.metrics.detection import Roc
from spkcore.system.backend_fit import fit_backend
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet

RECORDINGS_PER_SPEAKER = 5


def build_vectors(prefix, speaker_count, seed):
    rng = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(speaker_count), RECORDINGS_PER_SPEAKER)
    vectors = rng.normal(size=(speaker_count, 10))[speakers] + rng.normal(size=(len(speakers), 10))
    ids = [f"{prefix}-{index}" for index in range(len(speakers))]
    return VectorSet(vectors, build_label_table({"id": ids, "speaker": [f"{prefix}{index}" for index in speakers]}))


def format_vector_csv(vector_set, label_columns):
    vectors = pd.DataFrame(vector_set.vectors).add_prefix("x")
    return vector_set.labels[label_columns].join(vectors).to_csv(index=False)


def upload_files(tab, key, texts_by_name):
    files = [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in texts_by_name.items()]
    tab.get_by_key(key).locator("input[type=file]").set_input_files(files)
    expect(tab.get_by_key(key).get_by_role("button", name="Remove")).to_have_count(len(files))
    expect(tab.page.get_by_test_id("stFileChipIconSpinner")).to_have_count(0)


def download_file(container, name):
    with container.page.expect_download() as download_info:
        container.get_by_role("button", name=name).first.click()
    return download_info.value.path().read_bytes()


def test_trial_list_works_on_the_sliders_and_survives_rename_reload_and_back(open_tab, server_workspace):
    train = build_vectors("train", 30, seed=0)
    test = build_vectors("test", 12, seed=1)
    rows = np.arange(len(test.labels)).reshape(-1, RECORDINGS_PER_SPEAKER)
    enrollment_rows, test_rows = rows[:, :2], rows[:, 2:].ravel()
    is_target = np.arange(len(rows))[:, None] == test_rows // RECORDINGS_PER_SPEAKER
    enrollment_lines = [
        f"model{index} test-{first} test-{second}" for index, (first, second) in enumerate(enrollment_rows)
    ]
    key_lines = [
        f"model{index} test-{test_rows[column]} {'target' if label else 'nontarget'}"
        for (index, column), label in np.ndenumerate(is_target)
    ]
    expected_eers = {}
    for n in (4, 10):
        backend = fit_backend(BackendConfig(projection="wlda", n=n, dimension=3), train)
        scores = backend.matrix(list(test.vectors[enrollment_rows]), test.vectors[test_rows])
        expected_eers[n] = Roc(scores.ravel(), is_target.ravel()).eer
    assert expected_eers[4] != expected_eers[10]

    tab = open_tab("?corpus=Synthetic&dimension=3")
    tab.click_control("Trial list")
    upload_files(tab, "training-set-files", {"train.csv": format_vector_csv(train, ["id", "speaker"])})
    upload_files(tab, "test-set-files", {"test.csv": format_vector_csv(test, ["id"])})
    upload_files(tab, "enrolments", {"spk2utt": "\n".join(enrollment_lines)})
    upload_files(tab, "key-file", {"official.txt": "\n".join(key_lines)})
    tab.wait_until_idle().get_by_key("add-trial-list").get_by_role("button").click()
    expect(tab.get_selected_option("corpus")).to_have_value("official (trial list)")
    expect(tab.get_metric("EER")).to_have_text(f"{expected_eers[4]:.2%}")

    (entry,) = server_workspace.trial_lists.list_entries()
    server_workspace.trial_lists.rename_entry(entry, "renamed")
    tab.wait_until_idle().press_slider_keys("n", "End")
    expect(tab.get_selected_option("corpus")).to_have_value("renamed (trial list)")
    expect(tab.get_metric("EER")).to_have_text(f"{expected_eers[10]:.2%}")
    expect(tab.wait_until_idle().reload().get_metric("EER")).to_have_text(f"{expected_eers[10]:.2%}")
    assert download_file(tab.get_by_key("det-downloads"), "PDF").startswith(b"%PDF")

    tab.get_by_key("to-compare").get_by_role("button").click()
    expect(tab.page.locator(".spk-system")).to_have_count(4)
    table = pd.read_csv(io.BytesIO(download_file(tab.page.get_by_role("tabpanel"), "CSV")))
    assert table["eer"].iloc[-1] == pytest.approx(expected_eers[10])
    assert table["eer_low"].notna().all()
    expect(tab.go_back().get_metric("EER")).to_have_text(f"{expected_eers[10]:.2%}")


def test_score_files_are_broken_down_and_fused(open_tab):
    def build_files(prefix, seed):
        rng = np.random.default_rng(seed)
        enrollments, tests = (axis.ravel() for axis in np.indices((10, 40)))
        is_target = enrollments == tests // 4
        key = pd.DataFrame({"enrol": enrollments, "test": tests}).map(lambda index: f"{prefix}{index}")
        key["enrol"] += "-model"
        scores = {
            f"{prefix}-{name}.csv": gain * (2 * is_target + rng.normal(size=len(key)))
            for name, gain in (("a", 1), ("b", 9))
        }
        score_texts = {name: key.assign(score=values).to_csv(index=False) for name, values in scores.items()}
        key = key.assign(target=np.where(is_target, "target", "nontarget"), language=np.where(tests % 2, "de", "en"))
        return scores, is_target, score_texts, {f"{prefix}-key.csv": key.to_csv(index=False)}

    scores, is_target, score_texts, key_texts = build_files("eval", seed=0)
    development_scores, _, development_score_texts, development_key_texts = build_files("dev", seed=1)
    expected_llrs = fit_score_fusion(development_scores, is_target).compute_llrs(scores)

    tab = open_tab("compare?table=Score+files")
    upload_files(tab, "system-scores", score_texts)
    upload_files(tab, "score-key", key_texts)
    expect(tab.get_by_key("det").locator(".legendtext")).to_have_text(list(scores))
    tab.wait_until_idle().select_option("groups", "language")
    tab.page.keyboard.press("Escape")
    expect(tab.page.get_by_role("cell", name="language=de")).to_have_count(2)
    tab.get_by_text("Calibrate or fuse").click()
    upload_files(tab, "development-scores", development_score_texts)
    upload_files(tab, "development-key", development_key_texts)
    expect(tab.get_by_key("det").locator(".legendtext")).to_have_text([*scores, "Fused"])

    llr_text = download_file(tab.wait_until_idle().get_by_key("fusion"), "Calibrated scores")
    assert np.loadtxt(io.BytesIO(llr_text), usecols=2) == pytest.approx(expected_llrs, abs=1e-5)
    assert b"<svg" in download_file(tab.get_by_key("det-downloads"), "SVG")
    assert b"language=de & Fused" in download_file(tab.page.get_by_role("tabpanel"), "LaTeX")


def test_link_opens_its_own_saved_comparison_after_a_newer_one_and_a_rename(open_tab, server_workspace):
    def save_comparison(name, projection):
        systems = contenders([BackendConfig(projection=projection, dimension=3)])
        comparison = compare({"vectors": Study(build_vectors("s", 20, seed=0))}, systems, calibrate=False)
        return server_workspace.comparisons.save_comparison(name, comparison)

    entry = save_comparison("first", "mfd")
    tab = open_tab("compare?table=Saved")
    expect(tab.get_selected_option("saved")).to_have_value("first")
    save_comparison("second", "lda")
    server_workspace.comparisons.rename_entry(entry, "renamed")
    expect(tab.reload().get_selected_option("saved")).to_have_value("renamed")
    expect(tab.get_by_key("verdict")).to_contain_text("MFD 3")
    tab.select_option("saved", "second")
    expect(tab.get_by_key("verdict")).to_contain_text("LDA 3")
    expect(tab.wait_until_idle().reload().get_selected_option("saved")).to_have_value("second")


def test_removed_systems_stay_removed_after_each_reload(open_tab):
    tab = open_tab("compare?corpus=Synthetic&conditions=mic-mic&system=lda&system=mfd")
    for remaining_count in (1, 0):
        tab.get_by_key("remove-0").get_by_role("button").click()
        expect(tab.page.locator(".spk-system")).to_have_count(remaining_count)
        expect(tab.wait_until_idle().reload().get_by_text("Add a system")).to_be_visible()
        expect(tab.page.locator(".spk-system")).to_have_count(remaining_count)
