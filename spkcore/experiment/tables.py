"""A comparison's results as tables of text. Titles and estimates are strings whose parts are also attributes."""

from collections.abc import Callable, Iterable
from typing import Self

import pandas as pd

from spkcore.experiment.results import MEAN_CONDITION, METRIC_NAMES, METRIC_TITLES, Comparison, Estimate, format_metric

NOT_CALIBRATED = "not calibrated"


class TableTitle(str):
    """The text "heading: detail", or the heading alone."""

    heading: str
    detail: str

    def __new__(cls, heading: str, detail: str = "") -> Self:
        title = super().__new__(cls, f"{heading}: {detail}" if detail else heading)
        title.heading = heading
        title.detail = detail
        return title


class EstimateCell(str):
    """A cell such as "-0.50 [-0.80, -0.20] better". Its table needs dtype=object, or pandas converts it to `str`."""

    value_text: str
    interval_text: str
    verdict: str

    def __new__(cls, value_text: str, interval_text: str = "", verdict: str = "") -> Self:
        cell = super().__new__(cls, " ".join(filter(None, [value_text, interval_text, verdict])))
        cell.value_text = value_text
        cell.interval_text = interval_text
        cell.verdict = verdict
        return cell


def format_estimate_cell(estimate: Estimate, metric: str) -> EstimateCell:
    """Format a metric's value and interval."""
    return EstimateCell(format_metric(metric, estimate.value), estimate.format_interval(metric))


def format_difference_cell(difference: Estimate, metric: str, show_verdict: bool = True) -> EstimateCell:
    """Format a signed difference, its interval and its verdict."""
    verdict = difference.verdict if show_verdict else ""
    return EstimateCell(format_metric(metric, difference.value, "+"), difference.format_interval(metric, "+"), verdict)


def build_condition_table(
    comparison: Comparison, system_names: Iterable[str], format_cell: Callable[[str, str], str]
) -> pd.DataFrame:
    """Build a table of `format_cell(system name, condition)`, with a column for each of `comparison.columns`."""
    rows = [[name, *(format_cell(name, condition) for condition in comparison.columns)] for name in system_names]
    return pd.DataFrame(rows, columns=["System", *comparison.columns], dtype=object)


def build_metric_table(comparison: Comparison, metric: str = "eer", baseline: str | None = None) -> pd.DataFrame:
    """Build the table of one metric, or of its differences from `baseline` with the significant ones marked."""

    def format_cell(system_name: str, condition: str) -> str:
        estimate = comparison.compute_estimate(system_name, condition, metric, baseline)
        if estimate is None:
            return NOT_CALIBRATED
        if baseline is None:
            return format_estimate_cell(estimate, metric)
        return format_difference_cell(estimate, metric, show_verdict=estimate.is_significant or estimate.is_identical)

    return build_condition_table(comparison, (name for name in comparison.names if name != baseline), format_cell)


def build_comparison_tables(comparison: Comparison, baseline: str | None = None) -> dict[TableTitle, pd.DataFrame]:
    """Build a table for each metric, and for the differences from `baseline` in EER and minDCF."""
    tables = {}
    for metric in comparison.metrics:
        if metric == "min_dcf_raw":
            continue
        heading = METRIC_TITLES[metric]
        if metric in ("min_dcf", "act_dcf"):
            heading += f", {comparison.costs}"
        tables[TableTitle(heading)] = build_metric_table(comparison, metric)
    if baseline is not None and len(comparison.systems) > 1:
        detail = "unmarked means not distinguishable" if comparison.has_intervals else ""
        for metric in ("eer", "min_dcf"):
            title = TableTitle(f"{METRIC_TITLES[metric]} minus that of {baseline}", detail)
            tables[title] = build_metric_table(comparison, metric, baseline)
    return tables


def build_overview_table(
    comparison: Comparison, baseline: str, metric: str = "eer", condition: str = MEAN_CONDITION
) -> pd.DataFrame:
    """Build the table of each system's metrics in one condition, and its difference from `baseline` in `metric`."""
    shown_metrics = [name for name in comparison.metrics if name != "min_dcf_raw" or name == metric]
    rows = []
    for system_name in comparison.names:
        row = [system_name]
        for shown_metric in shown_metrics:
            estimate = comparison.compute_estimate(system_name, condition, shown_metric)
            row.append(format_estimate_cell(estimate, shown_metric) if estimate else "")
        if system_name == baseline:
            row.append("baseline")
        else:
            difference = comparison.compute_estimate(system_name, condition, metric, baseline)
            row.append(format_difference_cell(difference, metric) if difference else NOT_CALIBRATED)
        rows.append(row)
    columns = ["System", *(METRIC_NAMES[name] for name in shown_metrics), f"Difference in {METRIC_NAMES[metric]}"]
    return pd.DataFrame(rows, columns=columns, dtype=object)
