"""The identification table of the Fishervoice paper: stored, computed from recordings, or in part from vectors."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import pandas as pd
import streamlit as st
from msgspec.structs import replace

from spkcore.corpus.built_in import DIGITS
from spkcore.experiment.closed_set import DEFAULT_SYSTEM_SPECS, evaluate_identification
from spkcore.experiment.export import format_compare_command
from spkcore.experiment.identification import identify_corpus
from spkcore.experiment.identification_result import (
    STORED_RESULT_NAMES,
    IdentificationResult,
    load_stored_identification,
)
from spkcore.experiment.identification_tables import (
    GLOSSARY,
    build_accuracy_tables,
    build_closed_set_tables,
    build_detail_tables,
    format_findings,
)
from spkcore.experiment.systems import contenders, parse_system
from spkcore.plots.identification import plot_k_sweep, render_identification_report
from spkcore.types.corpus import Corpus
from spkcore.ui.common.controls import select_source
from spkcore.ui.common.display import (
    display_command,
    display_download_button,
    display_heading,
    display_notes,
    display_progress,
    display_tabs,
    escape_markdown,
)
from spkcore.ui.common.downloads import display_downloadable_chart, render_table_downloads
from spkcore.ui.common.notes import display_caveats, display_other_notes
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.sources import (
    BUNDLED_CORPUS_ID,
    CorpusSource,
    build_recordings_source,
    list_audio_corpora,
    list_sources,
    load_studies,
)
from spkcore.ui.compare.widgets import display_titled_tables
from spkcore.workspace.repository import Entry

STORED_RESULTS_LABEL = "Digits and audiobooks"
FIXED_K_NOTE = (
    "K is fixed here: it is the number of frames behind each entry of a structured score vector, so changing it needs "
    "the audio, which this corpus does not have. Add recordings under Corpora, and select them here to run it all."
)


def render_identification() -> None:
    """Render the corpus selector, which here includes corpora of recordings, and the result."""
    audio_corpora = {entry.id: entry for entry in list_audio_corpora()}
    default_source = dataclasses.replace(list_sources()[BUNDLED_CORPUS_ID], name=STORED_RESULTS_LABEL)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        source = select_source([default_source, *map(build_recordings_source, audio_corpora.values())])
    if source.id in audio_corpora:
        _render_audio_identification(audio_corpora[source.id])
    elif source.id in (DIGITS, BUNDLED_CORPUS_ID):
        _render_results([load_stored_identification(name) for name in STORED_RESULT_NAMES])
        display_command(format_compare_command(task="identification"))
    else:
        _render_vector_identification(source)


def _render_results(results: Sequence[IdentificationResult]) -> None:
    """Render the findings and the accuracies of all `results` side by side, then each one's details in a tab."""
    display_heading(
        "Does Fishervoice beat the GMM baselines?",
        "Each test recording is given to one of the enrolled speakers. The paper did this for 295 people who read "
        "fixed digit strings in four sessions (XM2VTS).",
    )
    if results[0].is_stored:
        st.badge("Stored result", icon=":material/inventory_2:", color="gray")
    for column, result in zip(st.columns(len(results), gap="medium"), results, strict=True):
        with column:
            st.subheader(escape_markdown(result.corpus), anchor=False)
            st.caption(escape_markdown(result.description))
            st.markdown("\n".join(f"- {escape_markdown(finding)}" for finding in format_findings(result)))
    display_caveats([note for result in results for note in result.notes])
    display_titled_tables(build_accuracy_tables(results))
    st.markdown("\n".join(f"- **{term}:** {escape_markdown(definition)}" for term, definition in GLOSSARY.items()))
    if len(results) == 1:
        _render_details(results[0], results)
    else:
        display_tabs("details", {result.corpus: partial(_render_details, result, results) for result in results})


def _render_details(result: IdentificationResult, compared_results: Sequence[IdentificationResult]) -> None:
    tables = build_detail_tables(result)
    display_downloadable_chart(plot_k_sweep(result), "k-sweep")
    display_titled_tables(tables)
    with st.container(horizontal=True):
        all_tables = build_accuracy_tables(compared_results) | tables
        render_table_downloads(result.build_table(), all_tables, result.notes, "identification")
        build_report = partial(render_identification_report, result, compared_results)
        display_download_button("HTML report", build_report, "report.html")
    display_other_notes(result.notes)


def _render_audio_identification(entry: Entry) -> None:
    results_by_corpus_id = st.session_state.setdefault("identification-results", {})
    if entry.id in results_by_corpus_id:
        _render_results([results_by_corpus_id[entry.id]])
        return
    display_heading(
        "This trains every system from the audio",
        "It takes minutes on a large corpus. Changing a control or leaving the page stops it.",
    )
    if not st.button("Run", type="primary"):
        return
    corpus = get_workspace().corpora.load_corpus(entry)
    if isinstance(corpus, Corpus):
        with display_progress() as progress:
            # The corpus's notes describe its train/eval split, which identification does not use.
            results_by_corpus_id[entry.id] = identify_corpus(replace(corpus, notes=()), progress)
        st.rerun()


def _render_vector_identification(source: CorpusSource) -> None:
    studies = load_studies(source)
    systems = contenders(map(parse_system, DEFAULT_SYSTEM_SPECS))
    with st.spinner("Identifying"):
        rows, notes = studies.get_or_compute(
            "identification", lambda: evaluate_identification(studies.vector_sets, systems)
        )
    best_row = max(rows, key=lambda row: row["accuracy"])
    display_heading(f"The highest accuracy is {best_row['accuracy']:.1%}, from {best_row['system']}")
    tables = build_closed_set_tables(rows)
    display_titled_tables(tables)
    display_notes(["GMM-UBM and Eigenvoice need audio, so only the projections are compared.", FIXED_K_NOTE])
    display_caveats(notes)
    with st.container(horizontal=True):
        render_table_downloads(pd.DataFrame(rows), tables, notes, "identification")
    display_command(format_compare_command(source.command_argument, task="identification"))
    display_other_notes(notes)
