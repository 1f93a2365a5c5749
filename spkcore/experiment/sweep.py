"""Sweeps of one or two settings, and the selection of the best point without the evaluation speakers."""

import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import product
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import asdict, replace

from spkcore.calibration.held_out import count_speakers_with_targets
from spkcore.config import BackendConfig, parse_config
from spkcore.experiment.results import MEAN_CONDITION, METRIC_TITLES, format_metric
from spkcore.experiment.study import Study, map_backend_tasks
from spkcore.experiment.systems import check_settings_used, format_system_spec, parse_setting_name, parse_setting_value
from spkcore.experiment.tables import TableTitle
from spkcore.metrics.costs import SRE08, Costs
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress, track_progress

Grid = Mapping[str, Sequence[Any]]
DEFAULT_GRIDS: Grid = {
    "n": (0, 0.5, 1, 2, 3, 4, 6, 8, 10),
    "alpha": (0, 1, 2, 4, 6, 8, 12, 16),
    "dimension": (25, 50, 75, 100, 150, 200),
    "neighbors": (1, 2, 3, 4, 6),
}
MAX_POINTS = 1000
SWEEP_METRICS = ("eer", "min_dcf")


class BestConfig(NamedTuple):
    """The selected system, the cross-validated sweep that selected it, and its metrics on the evaluation speakers."""

    config: BackendConfig
    validation: pd.DataFrame
    evaluation: pd.DataFrame


class SweepReport(NamedTuple):
    """A sweep as a table of text, with a title that names its metric and speakers, and what qualifies its figures."""

    title: TableTitle
    table: pd.DataFrame
    notes: list[Notice]


class _PointResult(NamedTuple):
    config: BackendConfig
    rows: list[dict[str, Any]]  # `condition`, `eer` and `min_dcf`


def parse_grid(texts: Iterable[str]) -> Grid:
    """Parse texts such as "n=0,1,2", or "n" for the values of `DEFAULT_GRIDS`."""
    grid: dict[str, Sequence[Any]] = {}
    for text in texts:
        key, _, values = text.partition("=")
        name = parse_setting_name(key)
        if name in grid or not (values or name in DEFAULT_GRIDS):
            raise InputError(
                f"Cannot sweep {text!r}: give each setting once, as KEY=V1,V2 or one of {', '.join(DEFAULT_GRIDS)}."
            )
        if values:
            grid[name] = [parse_setting_value(name, value) for value in values.split(",")]
        else:
            grid[name] = DEFAULT_GRIDS[name]
    return grid


def _expand_grid(config: BackendConfig, grid: Grid) -> list[BackendConfig]:
    """List the distinct configurations that result from each combination of the grid's values."""
    if len(grid) not in (1, 2) or not 0 < prod(map(len, grid.values())) <= MAX_POINTS:
        raise InputError(f"A sweep takes one or two settings, and from 1 to {MAX_POINTS:,} points in all.")
    check_settings_used(config, grid)
    overrides = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return list(dict.fromkeys(parse_config(asdict(config) | override, BackendConfig) for override in overrides))


def _evaluate_point(study: Study, config: BackendConfig, conditions: Iterable[str], costs: Costs) -> _PointResult:
    rows = []
    for condition in conditions:
        roc = study.compute_roc(config, condition)
        rows.append({"condition": condition, "eer": roc.eer, "min_dcf": roc.compute_min_dcf(costs)})
    return _PointResult(config, rows)


def _evaluate_effective_point(
    study: Study, config: BackendConfig, conditions: Iterable[str], costs: Costs
) -> _PointResult:
    """Evaluate a point, and label it with its settings after any reduction to what the data supports."""
    effective_config = study.limit_dimension(study.fit_backend(config).config)
    return _PointResult(effective_config, _evaluate_point(study, config, conditions, costs).rows)


def _aggregate_results(results: Iterable[_PointResult], grid: Grid, mean_conditions: Sequence[str]) -> pd.DataFrame:
    """Average the rows of each point and condition, and add each point's mean over `mean_conditions`."""
    rows = []
    for result in results:
        settings = {name: getattr(result.config, name) for name in grid}
        rows += [settings | row for row in result.rows]

    def average_rows(table: pd.DataFrame) -> pd.DataFrame:
        return table.groupby([*grid, "condition"], sort=False, as_index=False, dropna=False).mean()

    by_condition = average_rows(pd.DataFrame(rows))
    means = average_rows(by_condition[by_condition["condition"].isin(mean_conditions)].assign(condition=MEAN_CONDITION))
    return pd.concat([by_condition, means]).sort_values(list(grid), kind="stable", ignore_index=True)


def iterate_sweep(
    study: Study,
    config: BackendConfig,
    grid: Grid,
    *,
    conditions: Iterable[str] | None = None,
    costs: Costs = SRE08,
    progress: ProgressCallback = ignore_progress,
    min_interval_seconds: float = 0.0,
) -> Generator[pd.DataFrame, None, None]:
    """Yield the table of `run_sweep` after the first point, after later ones at intervals, and when it is complete."""
    conditions = study.select_conditions(conditions)
    mean_conditions = study.select_mean_conditions(conditions)
    tasks = [(study, point, conditions, costs) for point in _expand_grid(config, grid)]
    results = []
    next_yield_time = -inf
    with closing(map_backend_tasks(_evaluate_effective_point, tasks)) as point_results:
        for result in track_progress(point_results, len(tasks), "Sweeping", progress):
            results.append(result)
            if time.monotonic() >= next_yield_time or len(results) == len(tasks):
                yield _aggregate_results(results, grid, mean_conditions)
                next_yield_time = time.monotonic() + min_interval_seconds


def run_sweep(
    study: Study,
    config: BackendConfig,
    grid: Grid,
    *,
    conditions: Iterable[str] | None = None,
    costs: Costs = SRE08,
    progress: ProgressCallback = ignore_progress,
) -> pd.DataFrame:
    """Tabulate the settings, `condition`, `eer` and `min_dcf` at each point, on the evaluation speakers.

    A setting that the data cannot support is listed at its reduced value. The lowest error in this table is
    optimistically biased, so select a point with `find_best_config`.
    """
    *_, table = iterate_sweep(
        study, config, grid, conditions=conditions, costs=costs, progress=progress, min_interval_seconds=inf
    )
    return table


def find_best_config(
    study: Study,
    config: BackendConfig,
    grid: Grid,
    *,
    conditions: Iterable[str] | None = None,
    costs: Costs = SRE08,
    metric: str = "eer",
    progress: ProgressCallback = ignore_progress,
) -> BestConfig:
    """Select the first point of lowest mean `metric` in speaker-disjoint cross-validation on the training speakers."""
    if metric not in SWEEP_METRICS:
        raise InputError(f"metric must be one of {', '.join(SWEEP_METRICS)}, got {metric!r}.")
    if study.fold_count > 1:
        raise InputError("With folds every speaker is tested, so none is left to choose a setting on: omit the folds.")
    points = _expand_grid(config, grid)
    if "dimension" in grid:
        points = list(dict.fromkeys(map(study.limit_dimension, points)))
    conditions = study.select_conditions(conditions)
    mean_conditions = study.select_mean_conditions(conditions)
    validation_conditions = list(dict.fromkeys(map(study.get_validation_condition, conditions)))
    selection_conditions = list(map(study.get_validation_condition, mean_conditions))
    fold_factories = study.build_fold_factories()
    results = []
    rows = []
    for build_fold in fold_factories:
        fold = build_fold()
        if not any(map(fold.has_trials, selection_conditions)):
            raise InputError(f"The training speakers give too few {', '.join(conditions)} trials to cross-validate.")
        tasks = [(fold, point, list(filter(fold.has_trials, validation_conditions)), costs) for point in points]
        with closing(map_backend_tasks(_evaluate_point, tasks)) as fold_results:
            for point_index, result in enumerate(fold_results):
                results.append(result)
                rows += [{"point_index": point_index, **row} for row in result.rows]
                progress("Cross-validating", len(results), len(fold_factories) * len(points))
    errors = pd.DataFrame(rows).pivot_table(metric, index="point_index", columns="condition")
    best_config = points[errors.filter(selection_conditions).mean(axis=1).idxmin()]
    evaluation = _aggregate_results([_evaluate_point(study, best_config, conditions, costs)], grid, mean_conditions)
    return BestConfig(best_config, _aggregate_results(results, grid, selection_conditions), evaluation)


def build_sweep_table(sweep: pd.DataFrame, metric: str = "eer") -> pd.DataFrame:
    """Build a table of text with a row for each point of a sweep and a column for each condition."""
    setting_names = list(sweep.columns.drop(["condition", "eer", "min_dcf"]))
    cells = sweep.astype(object).map(lambda value: "none" if pd.isna(value) else str(value).removesuffix(".0"))
    cells[metric] = [format_metric(metric, value) for value in sweep[metric]]
    table = cells.pivot_table(metric, index=setting_names, columns="condition", aggfunc="first", sort=False)
    if table.T.duplicated()[MEAN_CONDITION]:  # The mean of one condition repeats it.
        table = table.drop(columns=MEAN_CONDITION)
    return table.reset_index().rename_axis(columns=None)


def build_sweep_report(
    study: Study,
    config: BackendConfig,
    sweep: pd.DataFrame,
    metric: str = "eer",
    costs: Costs = SRE08,
    is_cross_validated: bool = False,
) -> SweepReport:
    """Describe the table of `run_sweep`, or with `is_cross_validated` the `validation` of `find_best_config`."""
    metric_title = METRIC_TITLES[metric] if metric == "eer" else f"{METRIC_TITLES[metric]}, {costs},"
    if is_cross_validated:
        speakers = f"{count_speakers_with_targets(study.train.labels):,} training speakers, cross-validated"
    else:
        trial_lists = map(study.get_trials, set(sweep["condition"]) - {MEAN_CONDITION})
        target_rows = np.concatenate([trials.test_indices[trials.is_target] for trials in trial_lists])
        speakers = f"{study.eval.labels['speaker'].iloc[target_rows].nunique():,} test speakers"
    swept_names = sweep.columns.drop(["condition", *SWEEP_METRICS])
    defaults = asdict(BackendConfig())
    fixed_config = replace(study.limit_dimension(config), **{name: defaults[name] for name in swept_names})
    title = TableTitle(
        f"Sweep of {' and '.join(swept_names)} in {format_system_spec(fixed_config)}",
        f"{metric_title} on the {speakers}",
    )
    notes = list(study.notes)
    if not is_cross_validated:
        text = "The lowest error of this sweep is optimistic, because it is picked on the test speakers."
        notes.append(Notice("sweep_on_test_speakers", text))
    return SweepReport(title, build_sweep_table(sweep, metric), notes)
