import threading

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.experiment.sweep import build_sweep_report, find_best_config, iterate_sweep, parse_grid, run_sweep
from spkcore.utils.errors import InputError

LDA = BackendConfig(projection="lda", dimension=6)


def test_sweep_reports_metrics_and_effective_settings(study):
    config = replace(LDA, projection="wlda")
    table = run_sweep(study, config, parse_grid(["n=0,2", "dimension=3,500"]))
    table = table.set_index(["n", "dimension", "condition"])
    eers = [study.compute_roc(replace(config, n=2, dimension=3), condition).eer for condition in study.conditions]
    assert table.loc[(2, 3), "eer"].tolist() == pytest.approx([*eers, np.mean(eers)])
    assert set(table.index.get_level_values("dimension")) == {3, 16}


def test_best_config_is_independent_of_eval_split(study, noise_eval_study):
    grid = {"dimension": [1, 2, 6]}
    best = find_best_config(study, LDA, grid)
    best_with_noise = find_best_config(noise_eval_study, LDA, grid)
    assert best.config == best_with_noise.config == LDA
    pd.testing.assert_frame_equal(best.validation, best_with_noise.validation)
    assert best.evaluation["eer"][0] == study.compute_roc(LDA, "mic-mic").eer


@pytest.mark.parametrize("metric", ["eer", "min_dcf"])
def test_best_config_minimizes_the_chosen_metric(study, metric):
    best = find_best_config(study, LDA, {"dimension": [9, 12]}, conditions=["mic-tel"], metric=metric)
    means = best.validation[best.validation["condition"] == "mean"].set_index("dimension")
    assert means["eer"].idxmin() != means["min_dcf"].idxmin()
    assert best.config.dimension == means[metric].idxmin()


def test_partial_sweeps_end_in_the_whole_table_and_report_names_metric_and_speakers(study):
    grid = {"dimension": [2, 6]}
    first_table, table = iterate_sweep(study, LDA, grid)
    assert set(first_table["dimension"]) == {2}
    pd.testing.assert_frame_equal(table, run_sweep(study, LDA, grid))
    assert build_sweep_report(study, LDA, table).title == "Sweep of dimension in lda: EER (%) on the 20 test speakers"
    title = build_sweep_report(study, LDA, table, "min_dcf", is_cross_validated=True).title
    assert title.detail.startswith("minDCF")
    assert title.endswith("on the 40 training speakers, cross-validated")


def test_sweep_accepts_optional_setting(study):
    assert find_best_config(study, LDA, parse_grid(["pca=1,none"])).config == LDA
    assert find_best_config(study, LDA, parse_grid(["pca=1,6"])).config.pca == 6


def test_sweep_rejects_unused_setting(study):
    with pytest.raises(InputError, match="no setting 'alpha'"):
        run_sweep(study, LDA, {"alpha": [0, 1]})


def test_closed_sweep_cancels_its_remaining_points(study):
    initial_threads = set(threading.enumerate())
    tables = iterate_sweep(study, LDA, {"shrinkage": [index / 1000 for index in range(1, 1000)]})
    next(tables)
    tables.close()
    for thread in set(threading.enumerate()) - initial_threads:
        thread.join()
    is_scored = [study.has_cached_scores(replace(LDA, shrinkage=value), "mic-mic") for value in (0.001, 0.999)]
    assert is_scored == [True, False]
