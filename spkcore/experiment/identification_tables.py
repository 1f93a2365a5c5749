"""Identification results as tables and sentences, beside the Fishervoice paper's own figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from spkcore.experiment.identification_result import (
    COMPONENT_COUNTS,
    EIGENVOICE,
    GMM_UBM,
    PAPER_COR,
    PAPER_EUC,
    QUESTIONS,
    AccuracyRow,
    DifferenceRow,
    IdentificationResult,
)
from spkcore.experiment.results import Estimate, format_claim_answer
from spkcore.experiment.tables import EstimateCell, TableTitle

PAPER_COLUMN = "The paper (XM2VTS)"
# Li, Jiang and Meng (2010): 295 speakers, in %, for each of COMPONENT_COUNTS.
PAPER_ACCURACIES = {
    GMM_UBM: ("98.0", "98.9"),
    EIGENVOICE: ("96.3", "96.9"),
    PAPER_EUC.name: ("100.0", "100.0"),
    PAPER_COR.name: ("100.0", "100.0"),
}
GLOSSARY = {
    "Accuracy": "The share of test recordings that are given to the right one of the enrolled speakers.",
    "M": "The number of Gaussians in the model of all speech (the UBM). A small corpus gets fewer.",
    "GMM-UBM": "A baseline that shifts those Gaussians towards each speaker. A higher relevance shifts them less, and "
    "the paper's is 16.",
    "Eigenvoice": "A baseline that allows only the shifts in which the enrolled speakers differ most.",
    "Fishervoice": "Describes a recording by one score for each Gaussian, and projects that vector so that speakers "
    "lie apart.",
    "K": "The number of best-fitting frames that each Gaussian's score averages. The paper's K is 6.",
    "EUC and COR": "How the nearest speaker is found: by Euclidean distance, or by correlation (the cosine).",
    "Rank limits": "The paper's setting: each step of the projection keeps as many dimensions as the data allow.",
    "Held-out": "Our addition: the relevance, or the dimensions that the first step (PCA) keeps, chosen on part of the "
    "enrolment. No test recording is used.",
    "Pairing": "Two rows compared on the same tests, at one M. One is better if the 95% interval of their difference "
    "excludes zero.",
}


def _format_percent_cell(value: float, low: float | None, high: float | None, sign: str = "") -> EstimateCell:
    interval = "" if low is None or high is None else f"[{100 * low:{sign}z.1f}, {100 * high:{sign}z.1f}]"
    return EstimateCell(f"{100 * value:{sign}z.1f}", interval)


def _format_accuracy_cell(row: AccuracyRow) -> EstimateCell:
    return _format_percent_cell(row.accuracy, row.low, row.high)


def _get_verdict(row: DifferenceRow) -> str:
    """Return the verdict on the difference in error rate, which is the negated difference in accuracy."""
    if row.low is None or row.high is None:
        return Estimate(-row.difference).verdict
    return Estimate(-row.difference, -row.high, -row.low).verdict


def _build_cell_table(key_columns: Sequence[str], columns: dict[str, dict[tuple[str, ...], str]]) -> pd.DataFrame:
    """Build a table from each column's cells by row key. A missing cell is empty."""
    keys = dict.fromkeys(key for cells in columns.values() for key in cells)
    rows = [[*key, *(cells.get(key, "") for cells in columns.values())] for key in keys]
    return pd.DataFrame(rows, columns=[*key_columns, *columns], dtype=object)


def build_accuracy_tables(results: Sequence[IdentificationResult]) -> dict[TableTitle, pd.DataFrame]:
    """Build a table for each of the paper's GMM sizes, with a column for the paper and one for each result."""
    has_intervals = any(row.low is not None for result in results for row in result.results)
    detail = "95% intervals in brackets" if has_intervals else ""
    tables = {}
    for size_index, paper_count in enumerate(COMPONENT_COUNTS):
        columns: dict[str, dict[tuple[str, ...], str]] = {
            PAPER_COLUMN: {(name,): percents[size_index] for name, percents in PAPER_ACCURACIES.items()}
        }
        for result in results:
            for count in result.component_counts[size_index : size_index + 1]:
                heading = result.corpus if count == paper_count else f"{result.corpus} (M = {count})"
                rows = [row for row in result.results if row.component_count == count]
                columns[heading] = {(row.name,): _format_accuracy_cell(row) for row in rows}
        if len(columns) > 1:
            title = TableTitle(f"Identification accuracy (%) at the paper's M = {paper_count}", detail)
            tables[title] = _build_cell_table(["Method"], columns)
    return tables


def build_closed_set_tables(rows: Sequence[Mapping[str, Any]]) -> dict[TableTitle, pd.DataFrame]:
    """Build the table of the rows of `closed_set.evaluate_identification`."""
    cells = [[row["system"], _format_percent_cell(row["accuracy"], row["low"], row["high"])] for row in rows]
    title = TableTitle("Closed-set identification", f"{rows[0]['tests']:,} tests; 95% intervals in brackets")
    return {title: pd.DataFrame(cells, columns=["System", "Accuracy (%)"], dtype=object)}


def build_detail_tables(result: IdentificationResult) -> dict[TableTitle, pd.DataFrame]:
    """Build the tables of one result's paired differences and of its sweep of K."""
    detail = f"{result.corpus}, {result.speaker_count} speakers, {result.test_count:,} tests"
    if result.is_stored:
        detail += ", stored"
    difference_columns: dict[str, dict[tuple[str, ...], str]] = {}
    for difference in result.differences:
        cell = _format_percent_cell(difference.difference, difference.low, difference.high, "+")
        cells = difference_columns.setdefault(f"M = {difference.component_count}", {})
        cells[difference.system, difference.baseline] = EstimateCell(
            cell.value_text, cell.interval_text, _get_verdict(difference)
        )
    sweep_columns: dict[str, dict[tuple[str, ...], str]] = {}
    for row in result.sweep:
        sweep_columns.setdefault(f"K = {row.k}", {})[row.name, str(row.component_count)] = _format_accuracy_cell(row)
    tables = {
        TableTitle("Paired differences in accuracy, in points", detail): _build_cell_table(
            ["System", "Against"], difference_columns
        ),
        TableTitle("Accuracy (%) against K", detail): _build_cell_table(["Method", "M"], sweep_columns),
    }
    return {title: table for title, table in tables.items() if len(table)}


def format_findings(result: IdentificationResult) -> list[str]:
    """Answer each of QUESTIONS that the result has paired differences for."""
    if all(row.accuracy == 1 for row in result.results):
        return [f"Every method identifies all {result.test_count:,} tests, so these recordings cannot rank them."]
    sentences = []
    for question, pairs in QUESTIONS.items():
        names = [(system.name, baseline.name) for system, baseline in pairs]
        if verdicts := [_get_verdict(row) for row in result.differences if (row.system, row.baseline) in names]:
            sentences.append(f"{question} {format_claim_answer(verdicts)}")
    return sentences


def format_glossary() -> list[str]:
    """Format GLOSSARY as one line for each term."""
    return [f"{term}: {definition}" for term, definition in GLOSSARY.items()]
