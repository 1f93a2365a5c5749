import json
import re
import shlex

import pytest

from spkcore import bundle
from spkcore.config import BackendConfig
from spkcore.corpus.demo import write_demo
from spkcore.experiment.mistakes import compute_confusions
from spkcore.experiment.results import METRIC_TITLES
from spkcore.experiment.study import Study
from spkcore.experiment.sweep import find_best_config
from spkcore.experiment.trial_list import read_trial_list
from spkcore.ui.compare.request import ComparisonRequest
from spkcore.ui.warm_up import fill_initial_caches


def list_tables(app):
    return [element.proto.body for element in app.get("html") if "<table>" in element.proto.body]


def test_warm_up_caches_the_default_comparison(open_vector_page, monkeypatch):
    app = open_vector_page("corpora")
    fill_initial_caches()
    monkeypatch.delattr(ComparisonRequest, "compute_comparison")
    assert list_tables(app.open_page("compare"))


def test_compare_reports_a_corpus_without_repeat_recordings(open_vector_page):
    app = open_vector_page("compare", {"recording_count": 1})
    assert "repeat recordings" in app.error[0].value


def test_invalid_system_in_url_is_reported_and_the_others_are_compared(open_vector_page):
    app = open_vector_page("compare", system=["lda,dimension=5", "nonsense", "wlda,n=2,dimension=5,vectors=wide"])
    assert "no projection called 'nonsense'" in app.get_text()
    assert "WLDA Euclidean (n=2) 5" in app.get_text()


def test_exported_command_prints_the_metrics_of_the_page(open_vector_page, cli):
    systems = ["lda,dimension=5", "wlda,n=2,dimension=5"]
    app = open_vector_page("compare", system=systems, dcf="voxsrc", conditions="mic-tel", metric="Cllr (bits)")
    page_html = " ".join(element.proto.body for element in app.get("html"))
    app.session_state["tab"] = "Export"
    exit_status, output, _ = cli(*shlex.split(app.run().code[0].value)[1:])
    estimates = re.findall(r"  ([\d.]+) (\[[-\d., ]+\]) *$", output, re.MULTILINE)
    assert exit_status == 0
    assert len(estimates) >= 8
    for value, interval in estimates[:8]:
        assert f"{value} <small>{interval}</small>" in page_html


def test_wlda_paper_mode_shows_claims_and_tables_and_keeps_them_when_saved(open_vector_page):
    app = open_vector_page("compare")
    assert "Weighted LDA (Kanagasundaram and others, 2012)" in app.radio("table").options
    app.radio("table").set_value("Paper A").run()
    assert "Does weighting beat plain LDA and MFD?" in app.get_text()
    assert "Without S-norm" in app.get_text()
    assert "With S-norm" in app.get_text()
    tables = list_tables(app)
    app.session_state["paper"] = "Export"
    app.run().get_button("Save").click()
    app.session_state["paper"] = "Export"
    app.run().radio("table").set_value("Saved").run()
    assert "Does weighting beat plain LDA and MFD?" in app.get_text()
    assert list_tables(app) == tables


@pytest.mark.parametrize("training_set", ["separate", "same file", "none"])
def test_stored_trial_list_and_its_command_give_the_same_eer(open_vector_page, workspace, cli, tmp_path, training_set):
    open_vector_page("explore")
    vector_set = bundle.load_vector_sets()["narrow"]
    key = Study(vector_set).build_trial_table("mic-tel")
    key.to_csv(tmp_path / "key.csv", index=False)
    test = vector_set if training_set == "same file" else vector_set.select_split("eval")
    train = vector_set.select_split("train") if training_set == "separate" else None
    entry = workspace.trial_lists.save_trial_list("list", read_trial_list(tmp_path / "key.csv"), test, train)

    app = open_vector_page("compare", corpus=entry.id, system="lda,dimension=5")
    name = "Plain cosine" if training_set == "none" else "LDA 5 + PLDA"
    overview_html = list_tables(app)[0]
    app.session_state["tab"] = "Export"
    _, output, _ = cli(*shlex.split(app.run().code[0].value)[1:], "--json")
    (result,) = json.loads(output)["results"]
    assert result["targets"] + result["nontargets"] == len(key)
    assert f"<td>{name}</td><td>{100 * result['eer']:.2f} <small>" in overview_html


def test_find_the_best_uses_the_selected_metric(open_vector_page):
    corpus_options = {"speaker_count": 40, "dimensions": [("narrow", 12)]}
    settings = {"system": "lda", "tab": "Sweeps", "best": "true", "dimension-values": "1, 6, 8, 9, 10, 11, 12"}
    selected_dimensions = set()
    for metric in ("eer", "min_dcf"):
        app = open_vector_page("compare", corpus_options, metric=METRIC_TITLES[metric], **settings)
        study = Study(bundle.load_vector_sets()["narrow"])
        best = find_best_config(study, BackendConfig(), {"dimension": (1, 6, 8, 9, 10, 11, 12)}, metric=metric)
        assert f"Cross-validation chose dimension = {best.config.dimension}," in app.get_text()
        selected_dimensions.add(best.config.dimension)
    assert len(selected_dimensions) == 2


def test_confusions_and_breakdown_follow_the_selected_condition_and_label(open_vector_page):
    accuracies = set()
    for condition in ("mic-mic", "tel-tel"):
        settings = {"system": "lda,dimension=5", "tab": "Errors", "errors-in": condition, "breakdown": "session"}
        app = open_vector_page("compare", **settings)
        study = Study(bundle.load_vector_sets()["narrow"])
        accuracy = compute_confusions(study, BackendConfig(dimension=5), condition).accuracy
        assert f"among the test speakers is {accuracy:.1%}" in app.get_text()
        assert "<td>0:1</td>" in list_tables(app)[0]
        accuracies.add(accuracy)
    assert len(accuracies) == 2


def test_fishervoice_paper_mode_is_stored_for_the_bundled_corpus_and_runs_on_recordings(
    open_vector_page, workspace, tmp_path
):
    write_demo(tmp_path, speakers=4, recordings=6)
    entry = workspace.corpora.add_path(str(tmp_path))
    app = open_vector_page("compare", table="Paper B")
    assert [heading.value for heading in app.main.subheader] == ["Digits", "Digits in simulated rooms", "LibriSpeech"]
    assert all(text in app.get_text() for text in ("Stored result", "EUC and COR", "Rank limits"))
    app.selectbox("corpus").select(entry.id).run()
    app.click_button("Run")
    assert "4 speakers" in app.get_text()
    assert "Stored result" not in app.get_text()
    assert app.list_chart_traces()
