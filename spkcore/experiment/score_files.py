"""The comparison of score files alone: a key, each system's scores, and optional tables of labels."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.experiment.compare import (
    CALIBRATION_NOTICES,
    EXTERNAL_CALIBRATION,
    MetricCalculator,
    TrialSpeakers,
)
from spkcore.experiment.conditions import POOLED_CONDITION
from spkcore.experiment.key_speakers import KeySpeakers, infer_key_speakers
from spkcore.experiment.results import METRIC_NAMES, Comparison, ConditionResult, format_metric
from spkcore.experiment.summary import Summary, resolve_baseline
from spkcore.experiment.systems import ComparedSystem
from spkcore.experiment.tables import TableTitle, build_comparison_tables, format_difference_cell, format_estimate_cell
from spkcore.experiment.trial_groups import ColumnLoader, collect_trial_columns, group_trials, resolve_column_name
from spkcore.io.ids import check_unique_ids, match_ids
from spkcore.io.label_file import read_label_file
from spkcore.io.score_files import read_key_and_scores
from spkcore.io.speaker_table import read_speaker_table
from spkcore.io.trials import ID_COLUMNS
from spkcore.metrics.costs import SRE08, Costs
from spkcore.metrics.detection import Roc
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import map_tasks
from spkcore.utils.progress import ProgressCallback, ignore_progress, track_progress
from spkcore.utils.text import format_truncated_list


class ScoredKey(NamedTuple):
    """The trials of a key, with each system's scores in the key's order."""

    name: str
    is_target: np.ndarray
    scores: dict[str, np.ndarray]
    speakers: KeySpeakers
    column_loaders: dict[str, ColumnLoader]
    notes: tuple[Notice, ...]

    @property
    def columns(self) -> list[str]:
        """The columns that can group the trials."""
        return list(self.column_loaders)


def _read_recording_labels(path: Path, key: pd.DataFrame) -> pd.DataFrame:
    labels = read_label_file(path)
    if "id" not in labels:
        raise InputError(
            f"{path.name} has no column of recording ids. If it has a row for each speaker, use --speakers."
        )
    check_unique_ids(labels["id"], path.name)
    if all((match_ids(key[side].cat.categories, labels["id"]) < 0).all() for side in ID_COLUMNS):
        raise InputError(
            f"The key has ids such as {format_truncated_list(key['test'].cat.categories[:2])}, and none is in "
            f"{path.name}, which has {format_truncated_list(labels['id'][:2])}."
        )
    return labels


def read_scored_key(
    key_path: str | Path,
    score_paths: Iterable[str | Path],
    labels_path: str | Path | None = None,
    speakers_path: str | Path | None = None,
) -> ScoredKey:
    """Read a key and several systems' scores, which are joined to it by id.

    Parameters
    ----------
    key_path : path
        The labelled trials. Any further column can group them.
    score_paths : iterable of path
        One file for each system, which takes the file's name. Each must score every trial.
    labels_path : path, optional
        An utt2spk file, or a table with a row for each recording. Without it, speakers are inferred from the key.
    speakers_path : path, optional
        A table with a row for each speaker.

    Returns
    -------
    ScoredKey
    """
    key_path = Path(key_path)
    key, scores, notes = read_key_and_scores(key_path, score_paths)
    labels = _read_recording_labels(Path(labels_path), key) if labels_path else None
    speaker_table = read_speaker_table(Path(speakers_path)) if speakers_path else None
    speakers = infer_key_speakers(key, labels if labels is not None and "speaker" in labels else None)
    column_loaders = collect_trial_columns(key, speakers, labels, speaker_table)
    return ScoredKey(
        key_path.name, key["target"].to_numpy(), scores, speakers, column_loaders, (*notes, *speakers.notes)
    )


def _evaluate_system(
    calculator: MetricCalculator, scored_key: ScoredKey, groups: Mapping[str, np.ndarray | slice], system_name: str
) -> list[ConditionResult]:
    """Return each group's result, with its error rates at the threshold of the EER on all trials."""
    scores = scored_key.scores[system_name]
    is_error = (scores >= Roc(scores, scored_key.is_target).eer_threshold) != scored_key.is_target
    results = []
    for group_name, rows in groups.items():
        result = calculator.compute_result(system_name, group_name, scores[rows], EXTERNAL_CALIBRATION)
        miss_count = np.count_nonzero(is_error[rows] & scored_key.is_target[rows])
        rates = {
            "miss": float(miss_count / result.metrics["targets"]),
            "false_alarm": float((np.count_nonzero(is_error[rows]) - miss_count) / result.metrics["nontargets"]),
        }
        results.append(replace(result, metrics=result.metrics | rates))
    return results


def compare_scored_key(
    scored_key: ScoredKey,
    *,
    by: Sequence[str] = (),
    costs: Costs = SRE08,
    intervals: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> Comparison:
    """Evaluate each score file on all trials, and on each group of trials.

    Parameters
    ----------
    scored_key : ScoredKey
        The result of `read_scored_key`.
    by : sequence of str
        Some of `scored_key.columns`. Each value gives a condition "COLUMN=VALUE", beside the pooled condition "all".
    costs : Costs
        The detection costs.
    intervals : bool
        Whether to compute 95% intervals from a bootstrap over speakers.
    progress : callable
        Called with the stage, the number of completed systems and the total.

    Returns
    -------
    Comparison
        Its verdicts are those of all trials. Each result's `metrics` also has `miss` and `false_alarm`, at the
        threshold of the system's EER on all trials.
    """
    is_target = scored_key.is_target
    groups: dict[str, np.ndarray | slice] = {POOLED_CONDITION: slice(None)}
    notes = list(scored_key.notes)
    requested_columns = [by] if isinstance(by, str) else by
    for column_name in dict.fromkeys(
        resolve_column_name(text, scored_key.columns) for text in requested_columns if text
    ):
        column_groups = group_trials(column_name, scored_key.column_loaders[column_name](), is_target)
        groups |= column_groups.indices
        notes += column_groups.notes
    speakers = scored_key.speakers
    trials = {
        name: TrialSpeakers(speakers.enrollment[rows], speakers.test[rows], is_target[rows])
        for name, rows in groups.items()
    }
    calculator = MetricCalculator(trials, costs, intervals)
    tasks = [(calculator, scored_key, groups, name) for name in scored_key.scores]
    evaluations = map_tasks(_evaluate_system, tasks, "threads")
    results = tuple(chain.from_iterable(track_progress(evaluations, len(tasks), "Comparing", progress)))
    return Comparison(
        corpus=scored_key.name,
        costs=costs,
        speaker_count=calculator.speaker_count,
        systems=tuple(map(ComparedSystem, scored_key.scores)),
        conditions=tuple(groups),
        results=results,
        notes=(*notes, *calculator.notes, CALIBRATION_NOTICES[EXTERNAL_CALIBRATION]),
        mean_conditions=(POOLED_CONDITION,),
    )


def build_group_table(comparison: Comparison, baseline: str | None = None) -> pd.DataFrame:
    """Build a table of text from `compare_scored_key`'s result, with a row for each group and each system."""
    rows = []
    for condition, system_name in product(comparison.conditions, comparison.names):
        result = comparison.get_result(system_name, condition)
        row = {
            "Group": condition,
            "System": system_name,
            "Targets": f"{result.metrics['targets']:,}",
            "Non-targets": f"{result.metrics['nontargets']:,}",
        }
        for metric in ("eer", "min_dcf"):
            if estimate := comparison.compute_estimate(system_name, condition, metric):
                row[METRIC_NAMES[metric]] = format_estimate_cell(estimate, metric)
        row["Misses (%)"] = format_metric("eer", result.metrics["miss"])
        row["False alarms (%)"] = format_metric("eer", result.metrics["false_alarm"])
        if baseline is not None and len(comparison.systems) > 1:
            cell = "baseline"
            difference = comparison.compute_estimate(system_name, condition, "eer", baseline)
            if difference and system_name != baseline:
                cell = format_difference_cell(difference, "eer", difference.is_significant or difference.is_identical)
            row["Difference in EER (%)"] = cell
        rows.append(row)
    return pd.DataFrame(rows, dtype=object)


def build_scored_key_tables(comparison: Comparison, baseline: str) -> dict[TableTitle, pd.DataFrame]:
    """Build the tables of all trials from `compare_scored_key`'s result, and last that of the groups, if it has any."""
    tables = build_comparison_tables(replace(comparison, conditions=(POOLED_CONDITION,)), baseline)
    if len(comparison.conditions) > 1:
        detail = f"misses and false alarms are at the threshold of each system's EER on all trials; {comparison.costs}"
        tables[TableTitle("Error rates by group", detail)] = build_group_table(comparison, baseline)
    return tables


def summarize_scored_key(
    scored_key: ScoredKey,
    *,
    baseline: str = "",
    by: Sequence[str] = (),
    costs: Costs = SRE08,
    intervals: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> Summary:
    """Run `compare_scored_key`, and build its tables and findings. `baseline` is a name, path or position from 1."""
    names = list(scored_key.scores)
    baseline_path = f"/{Path(baseline).as_posix()}"
    baseline = max((name for name in names if baseline_path.endswith(f"/{name}")), key=len, default=baseline)
    baseline_name = resolve_baseline(baseline or "1", names)
    comparison = compare_scored_key(scored_key, by=by, costs=costs, intervals=intervals, progress=progress)
    tables = build_scored_key_tables(comparison, baseline_name)
    return Summary(comparison, baseline_name, comparison.verdicts(baseline_name), tables)
