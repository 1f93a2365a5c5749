"""`spkcore compare --task identification`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from msgspec import to_builtins

from spkcore.cli.compare_output import ComparisonOutput
from spkcore.cli.output import show_progress
from spkcore.experiment.closed_set import DEFAULT_SYSTEM_SPECS, evaluate_identification
from spkcore.experiment.identification import identify_corpus
from spkcore.experiment.identification_result import (
    STORED_RESULT_NAMES,
    IdentificationResult,
    load_stored_identification,
)
from spkcore.experiment.identification_tables import (
    build_accuracy_tables,
    build_closed_set_tables,
    build_detail_tables,
    format_findings,
    format_glossary,
)
from spkcore.experiment.results import attach_notes
from spkcore.experiment.sources import StudySource, open_corpus
from spkcore.experiment.systems import contenders, parse_system
from spkcore.plots.identification import plot_k_sweep, render_identification_report
from spkcore.plots.report import render_html_page
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError


def _build_paper_output(
    result: IdentificationResult, other_results: Sequence[IdentificationResult]
) -> ComparisonOutput:
    results = [result, *other_results]
    tables = build_accuracy_tables(results)
    findings = [f"{each.corpus}: {finding}" for each in results for finding in format_findings(each)]
    if other_results:
        names = ", ".join(STORED_RESULT_NAMES)
        findings.append(f"These are stored results. For paired differences, K and notes, name one corpus: {names}.")
    else:
        tables |= build_detail_tables(result)
    return ComparisonOutput(
        json_result=to_builtins(result, enc_hook=str),
        tables=tables,
        findings=[*findings, "", *format_glossary()],
        prints_notes=not other_results,
        build_csv_table=lambda: attach_notes(result.build_table(), result.notes),
        render_report=lambda: render_identification_report(result, results),
        figure_builders=dict.fromkeys(["--figure", "--sweep-figure"], lambda: plot_k_sweep(result)),
    )


def _identify_vectors(
    vector_sets: Mapping[str, VectorSet], system_specs: Sequence[str], title: str
) -> ComparisonOutput:
    systems = contenders(map(parse_system, system_specs or DEFAULT_SYSTEM_SPECS))
    rows, notes = evaluate_identification(vector_sets, systems)
    tables = build_closed_set_tables(rows)
    return ComparisonOutput(
        json_result={"results": rows, "notes": notes},
        tables=tables,
        findings=[],
        build_csv_table=lambda: attach_notes(pd.DataFrame(rows), notes),
        render_report=lambda: render_html_page(title, dict([*tables.items(), ("Notes", notes)])),
    )


def run_identification(source: StudySource, system_specs: Sequence[str]) -> ComparisonOutput:
    """Compute the Fishervoice paper's table for recordings, or the accuracy of each system for vectors.

    Without `system_specs`, a name in STORED_RESULT_NAMES gives that stored result, and no `corpus` gives all of them.
    """
    corpus = source.corpus
    title = f"spkcore identification: {corpus or 'the bundled corpus'}"
    if not corpus and not system_specs:
        result, *other_results = map(load_stored_identification, STORED_RESULT_NAMES)
        return _build_paper_output(result, other_results)
    if corpus in STORED_RESULT_NAMES and not system_specs and not Path(corpus).exists():
        return _build_paper_output(load_stored_identification(corpus), [])
    dataset = open_corpus(corpus, source.labels, source.speaker_level, source.path_pattern)
    if not isinstance(dataset, Corpus):
        return _identify_vectors(dataset, system_specs, title)
    if system_specs:
        raise InputError("Identification with --system takes vectors: make them with `spkcore embed`.")
    with show_progress() as progress:
        return _build_paper_output(identify_corpus(dataset, progress), [])
