import json

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from spkcore.config import BackendConfig
from spkcore.experiment import study as study_module
from spkcore.experiment.compare import compare, rename_reduced_systems
from spkcore.experiment.export import format_latex_table
from spkcore.experiment.external_scores import ExternalScores
from spkcore.experiment.mistakes import build_zoo_table
from spkcore.experiment.results import MEAN_CONDITION, Comparison
from spkcore.experiment.study import Study
from spkcore.experiment.sweep import run_sweep
from spkcore.experiment.systems import contenders
from spkcore.experiment.tables import build_comparison_tables, build_metric_table, build_overview_table
from spkcore.metrics.costs import Costs
from spkcore.metrics.detection import Roc
from spkcore.plots.comparison import plot_comparison_det, plot_intervals, plot_sweep, plot_zoo
from spkcore.plots.report import render_comparison_report
from spkcore.plots.scores import plot_bayes_error, plot_score_histogram, plot_tippett
from spkcore.projection.custom import register_projection
from spkcore.projection.registry import PROJECTIONS
from spkcore.storage.archive import load_record, save_record
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError

LDA_6 = BackendConfig(projection="lda", dimension=6)
LDA_2 = BackendConfig(projection="lda", dimension=2)
MARKUP_NAME = "<img src=x>$_$"


@pytest.fixture(scope="module")
def comparison(study):
    """`LDA_6`, the worse `LDA_2`, and the scores of `LDA_6` as a shuffled external table."""
    tables = [study.build_trial_table(condition, study.scores(LDA_6, condition)) for condition in study.conditions]
    shuffled_table = pd.concat(tables).sample(frac=1, random_state=0, ignore_index=True)
    external_scores = [ExternalScores.from_table(MARKUP_NAME, shuffled_table)]
    return compare({"": study}, contenders([LDA_6, LDA_2]), corpus=MARKUP_NAME, external_scores=external_scores)


def test_verdicts_detect_only_real_differences(study, comparison):
    better_name, worse_name, external_name = comparison.names
    estimate = comparison.compute_estimate(better_name, "mic-tel")
    assert estimate.low < estimate.value == study.compute_roc(LDA_6, "mic-tel").eer < estimate.high
    assert comparison.compute_estimate(worse_name, MEAN_CONDITION, "eer", better_name).verdict == "worse"
    assert comparison.compute_estimate(better_name, MEAN_CONDITION, "cllr", worse_name).verdict == "better"
    difference = comparison.compute_estimate(external_name, MEAN_CONDITION, "eer", better_name)
    assert (difference.value, difference.verdict) == (0, "identical")
    assert [" is worse than " in sentence for sentence in comparison.verdicts(better_name)] == [True, False]
    assert comparison.format_headline(better_name) == f"No system is clearly better than {better_name}"
    assert comparison.format_headline(worse_name).startswith("2 systems are better")


def test_names_state_the_dimension_used_and_full_rank_weighting_is_identical(study):
    configs = [BackendConfig("lda"), BackendConfig("wlda"), BackendConfig("lda", 50), BackendConfig("wlda", 15)]
    systems = contenders(configs)
    comparison = compare({"": study}, systems, conditions=["mic-mic"], calibrate=False)
    assert comparison.names == [
        "LDA 16 + PLDA",
        "WLDA Euclidean (n=4) 16 + PLDA",
        "LDA 16 + PLDA, reduced from 50",
        "WLDA Euclidean (n=4) 15 + PLDA",
    ]
    assert rename_reduced_systems({"": study}, comparison.systems) == list(comparison.systems)
    verdicts = comparison.verdicts(comparison.names[0])
    assert ["cannot differ" in sentence for sentence in verdicts] == [True, True, False]


def test_mean_counts_each_trial_once(vector_set):
    labels = vector_set.labels[:360]
    channels = np.where(labels["session"] < "3", "desk", "car")
    study = Study(VectorSet(vector_set.vectors[:360], labels.assign(channel=channels)))
    comparison = compare({"": study}, contenders([LDA_6]), calibrate=False, intervals=False)
    assert comparison.conditions == ("all", "desk-desk", "desk-car", "car-desk", "car-car")
    expected = np.mean([study.compute_roc(LDA_6, name).eer for name in ("desk-desk", "desk-car", "car-car")])
    assert comparison.compute_estimate(comparison.names[0], MEAN_CONDITION).value == pytest.approx(expected)
    assert run_sweep(study, LDA_6, {"dimension": [6]})["eer"].iloc[-1] == pytest.approx(expected)


def test_uncalibrated_scores_have_no_actual_dcf(study):
    comparison = compare({"": study}, contenders([LDA_6]), calibrate=False, intervals=False)
    assert comparison.metrics == ["eer", "min_dcf", "min_dcf_raw"]
    assert comparison.compute_estimate(comparison.names[0], MEAN_CONDITION, "cllr") is None


def test_comparison_round_trips_through_storage(comparison, tmp_path):
    save_record(tmp_path / "saved", comparison)
    loaded = load_record(tmp_path / "saved", Comparison)
    assert loaded.build_rows(MARKUP_NAME) == comparison.build_rows(MARKUP_NAME)
    assert {"bootstrap_intervals", "external_calibration"} <= {note.code for note in loaded.notes}


def test_vector_sets_must_have_same_trials(vector_set, study):
    systems = contenders([("a", LDA_6), ("b", LDA_6)])
    scaled_set = replace(vector_set, vectors=2 * vector_set.vectors)
    mic_study = Study(scaled_set.select_rows(vector_set.labels["channel"] == "mic"))
    comparison = compare({"a": study, "b": mic_study}, systems, calibrate=False)
    assert comparison.conditions == ("mic-mic",)
    assert comparison.names[1].startswith("b: ")
    with pytest.raises(InputError, match="different mic-mic trials"):
        compare({"a": study, "b": Study(vector_set.select_rows(np.arange(1, 720)))}, systems)


def test_external_scores_with_missing_trial_are_rejected(study):
    table = study.build_trial_table("mic-mic", study.scores(LDA_6, "mic-mic"))[1:]
    with pytest.raises(InputError, match=r"theirs.*r0"):
        compare({"": study}, [], conditions=["mic-mic"], external_scores=[ExternalScores.from_table("theirs", table)])


def test_user_transformer_is_compared_in_this_process(vector_set, monkeypatch, request):
    monkeypatch.setattr(study_module, "map_tasks", lambda *_: pytest.fail("cluster workers lack the registration"))
    request.addfinalizer(lambda: PROJECTIONS.pop("leading-six"))
    register_projection("leading-six", make_pipeline(FunctionTransformer(lambda X: X[:, :6])))
    user_config = BackendConfig(projection="leading-six", scorer="cosine")
    identity_config = BackendConfig(projection="none", scorer="cosine")
    comparison = compare({"": Study(vector_set)}, contenders([user_config]))
    truncated_study = Study(replace(vector_set, vectors=vector_set.vectors[:, :6]))
    expected = Roc(
        truncated_study.compute_llrs(identity_config, "mic-tel"), truncated_study.get_trials("mic-tel").is_target
    )
    metrics = comparison.get_result(comparison.names[0], "mic-tel").metrics
    assert (metrics["eer"], metrics["cllr"]) == pytest.approx((expected.eer, expected.cllr))


def test_table_titles_and_cells_expose_their_parts(comparison):
    better_name = comparison.names[0]
    *_, (title, table), _ = build_comparison_tables(comparison, better_name).items()
    assert title.heading == f"EER (%) minus that of {better_name}"
    assert title.detail == "unmarked means not distinguishable"
    assert title == f"{title.heading}: {title.detail}"
    worse_cell, equal_cell = table[MEAN_CONDITION]
    assert worse_cell == f"{worse_cell.value_text} {worse_cell.interval_text} worse"
    assert (worse_cell.verdict, equal_cell.verdict) == ("worse", "identical")
    baseline_cell, *cells = build_overview_table(comparison, better_name)["Difference in EER (%)"]
    assert baseline_cell == "baseline"
    assert [cell.verdict for cell in cells] == ["worse", "identical"]


def test_user_text_is_escaped_in_plots_reports_and_latex(study, comparison):
    zoo_table = build_zoo_table(study, "mic-mic", study.scores(LDA_6, "mic-mic"))
    for figure in (plot_comparison_det(comparison, "mic-mic"), plot_intervals(comparison), plot_zoo(zoo_table)):
        text = json.dumps(json.loads(figure.to_json()))
        assert "&lt;" in text
        assert not any(markup in text for markup in ("<img", "<b>", "$"))
    report = render_comparison_report(comparison, MARKUP_NAME, command=MARKUP_NAME)
    assert MARKUP_NAME not in report
    assert "<script src" not in report
    assert r"\textless{}img src=x\textgreater{}\$\_\$ & " in format_latex_table(build_metric_table(comparison))


def test_plots_show_computed_metrics(study, comparison):
    roc = study.compute_roc(LDA_6, "mic-mic")
    assert plot_comparison_det(comparison, "mic-mic").data[1].customdata[0] == pytest.approx([roc.eer] * 2)
    assert [sum(bars.y) for bars in plot_score_histogram(roc, 0).data] == pytest.approx([1, 1], abs=0.01)
    target_trace = plot_tippett(roc).data[0]
    assert target_trace.y[75] == pytest.approx(np.mean(roc.target_scores / np.log(10) >= target_trace.x[75]))
    actual_trace, minimum_trace, _ = plot_bayes_error(roc).data
    assert actual_trace.y[70] == pytest.approx(roc.compute_actual_dcf(Costs(1, 1, 0.5)))
    assert minimum_trace.y[70] == pytest.approx(roc.compute_min_dcf(Costs(1, 1, 0.5)))
    sweep = run_sweep(study, replace(LDA_6, projection="wlda"), {"n": [0, 1, 2], "dimension": [2, 6]})
    assert plot_sweep(sweep, condition="mic-mic").data[0].z[1, 0] == pytest.approx(100 * roc.eer)
    assert len(plot_sweep(run_sweep(study, LDA_6, {"dimension": [2, 6]})).data) == 5
