"""The whole job of `spkcore compare`: a comparison, an optional sweep, and their findings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.experiment import wlda_paper
from spkcore.experiment.compare import compare, rename_reduced_systems
from spkcore.experiment.conditions import POOLED_CONDITION
from spkcore.experiment.external_scores import ExternalScores
from spkcore.experiment.mistakes import breakdown
from spkcore.experiment.results import MEAN_CONDITION, Comparison, attach_notes, format_metric
from spkcore.experiment.study import Study
from spkcore.experiment.sweep import Grid, build_sweep_report, find_best_config, run_sweep
from spkcore.experiment.systems import contenders, format_system_spec, get_by_vector_set
from spkcore.experiment.tables import TableTitle, build_comparison_tables
from spkcore.metrics.costs import SRE08, Costs
from spkcore.utils.errors import InputError
from spkcore.utils.progress import ProgressCallback, ignore_progress


class Summary(NamedTuple):
    """A comparison with its baseline's name, its findings as sentences, and tables of text by title."""

    comparison: Comparison
    baseline: str
    findings: list[str]
    tables: dict[TableTitle, pd.DataFrame]
    sweep: pd.DataFrame | None = None
    best_spec: str | None = None  # in the syntax of `parse_system`
    breakdown: pd.DataFrame | None = None

    def build_csv_table(self) -> pd.DataFrame:
        """Build the table that `spkcore compare --csv` writes: the sweep if there is one, and otherwise the results."""
        if self.sweep is None:
            return self.comparison.build_table(self.baseline)
        title = next(iter(self.tables))
        return attach_notes(self.sweep, [f"{title}.", *self.comparison.notes])

    def to_dict(self) -> dict[str, Any]:
        """Convert to the object that `spkcore compare --json` prints."""
        rows = self.comparison.build_rows(self.baseline)
        return {
            "results": [row for row in rows if row["condition"] != MEAN_CONDITION],
            "means": [row for row in rows if row["condition"] == MEAN_CONDITION],
            "baseline": self.baseline,
            "costs": self.comparison.costs,
            "findings": self.findings,
            "notes": self.comparison.notes,
            "sweep": None if self.sweep is None else self.sweep.to_dict("records"),
            "best": self.best_spec,
            "breakdown": None if self.breakdown is None else self.breakdown.to_dict("records"),
        }


def resolve_baseline(text: str, system_names: Sequence[str]) -> str:
    """Resolve a position from 1, or a name in any letter case, to a system's name."""
    name_by_position = {str(position): name for position, name in enumerate(system_names, 1)}
    choices = name_by_position | {name.casefold(): name for name in system_names}
    if text.casefold() not in choices:
        listing = "; ".join(f"{position} {name}" for position, name in name_by_position.items())
        raise InputError(f"The baseline {text!r} is not the position or the name of a system: {listing}.")
    return choices[text.casefold()]


def _build_breakdown(
    studies: Mapping[str, Study], comparison: Comparison, external_scores: Sequence[ExternalScores], column: str
) -> pd.DataFrame:
    """Break down each system's errors by a label, in the pooled condition if it was compared, or else in the first."""
    condition = POOLED_CONDITION if POOLED_CONDITION in comparison.conditions else comparison.conditions[0]
    scorers = {system.name: system.score_trials for system in external_scores}
    tables = []
    for system in comparison.systems:
        study = get_by_vector_set(studies, system.vector_set_name)
        scores = study.scores(system.config, condition) if system.config else scorers[system.name](study, condition)
        table = breakdown(study, condition, scores, comparison.costs, column)
        tables.append(table.assign(system=system.name, condition=condition))
    return pd.concat(tables, ignore_index=True)


def _format_breakdown(table: pd.DataFrame) -> pd.DataFrame:
    rate_titles = {"eer": "EER (%)", "miss": "Misses (%)", "false_alarm": "False alarms (%)"}
    rates = {title: [format_metric("eer", rate) for rate in table[name]] for name, title in rate_titles.items()}
    return pd.DataFrame({"System": table["system"], "Group": table["group"], "Targets": table["targets"], **rates})


def summarize_comparison(
    studies: Mapping[str, Study],
    system_specs: Sequence[tuple[str, BackendConfig]] | None,
    external_scores: Sequence[ExternalScores],
    *,
    corpus: str,
    baseline: str,
    grid: Grid,
    best: bool,
    intervals: bool,
    calibrate: bool | None,
    conditions: Sequence[str] = (),
    costs: Costs = SRE08,
    metric: str = "eer",
    breakdown_column: str = "",
    progress: ProgressCallback = ignore_progress,
) -> Summary:
    """Compare `system_specs` and `external_scores`. If `system_specs` is None, give the weighted-LDA paper's tables.

    A `grid` sweeps the first system, and with `best` the point that cross-validation selects is added as a system.
    `baseline` is a name or a position from 1. The sweep and the verdicts use `metric`.
    """
    findings: list[str] = [system.exclusion for system in external_scores if system.exclusion]
    tables = {}
    sweep = None
    sweep_notes = []
    best_spec = None
    if grid and system_specs:
        vector_set_name, config = system_specs[0]
        study = get_by_vector_set(studies, vector_set_name)
        if best:
            selection = find_best_config(
                study, config, grid, conditions=conditions, costs=costs, metric=metric, progress=progress
            )
            sweep = selection.validation
            system_specs = [*system_specs, (vector_set_name, selection.config)]
            best_spec = format_system_spec(selection.config, vector_set_name)
            settings = ", ".join(f"{name} = {getattr(selection.config, name)}".removesuffix(".0") for name in grid)
            findings.append(f"Cross-validation on the training speakers chose {settings}.")
        else:
            sweep = run_sweep(study, config, grid, conditions=conditions, costs=costs, progress=progress)
        report = build_sweep_report(study, config, sweep, metric, costs, best)
        tables[report.title] = report.table
        sweep_notes = report.notes

    use_paper_systems = system_specs is None
    if system_specs is None:
        systems = wlda_paper.build_paper_systems()
        default_baseline = wlda_paper.BASELINE_NAME
        conditions = conditions or wlda_paper.select_paper_conditions(studies)
    else:
        systems = contenders(system_specs)
        default_baseline = "1"
    evaluated_scores = [system for system in external_scores if not system.exclusion]
    # The baseline may be named with the requested dimension or with the one used.
    used_names = {
        system.name: renamed.name
        for system, renamed in zip(systems, rename_reduced_systems(studies, systems), strict=True)
    }
    system_names = [*used_names.values(), *(system.name for system in evaluated_scores)]
    baseline = used_names.get(baseline, baseline)
    baseline_name = resolve_baseline(baseline or default_baseline, system_names)
    if calibrate is None:
        calibrate = not use_paper_systems
    comparison = compare(
        studies,
        systems,
        corpus=corpus,
        conditions=conditions,
        costs=costs,
        intervals=intervals,
        calibrate=calibrate,
        external_scores=external_scores,
        progress=progress,
    )
    comparison = replace(comparison, notes=tuple(dict.fromkeys([*comparison.notes, *sweep_notes])))
    if use_paper_systems:
        tables |= wlda_paper.build_paper_tables(comparison)
        findings += wlda_paper.format_paper_findings(comparison)
    if not use_paper_systems or baseline or calibrate or evaluated_scores:
        tables |= build_comparison_tables(comparison, baseline_name)
        findings += comparison.verdicts(baseline_name, metric)
    groups = None
    if breakdown_column:
        groups = _build_breakdown(studies, comparison, evaluated_scores, breakdown_column)
        detail = f"condition {groups['condition'][0]}; misses and false alarms at each system's overall EER threshold"
        tables[TableTitle(f"Errors by {breakdown_column}", detail)] = _format_breakdown(groups)
    return Summary(comparison, baseline_name, findings, tables, sweep, best_spec, groups)
