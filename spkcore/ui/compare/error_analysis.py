"""The Errors tab: the speakers, recording groups and trials on which one system fails."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from spkcore.config import BackendConfig
from spkcore.experiment import mistakes
from spkcore.experiment.study import Study
from spkcore.experiment.systems import ComparedSystem, get_by_vector_set
from spkcore.plots.comparison import plot_zoo
from spkcore.ui.common.controls import bind_query_param
from spkcore.ui.common.display import Column, display_input_errors, display_table, escape_markdown
from spkcore.ui.common.downloads import display_downloadable_chart, render_table_downloads
from spkcore.ui.common.notes import display_caveats, display_other_notes
from spkcore.ui.common.sources import CorpusStudies
from spkcore.ui.compare.request import ComparisonRequest
from spkcore.ui.compare.widgets import select_system
from spkcore.utils.notices import Notice

MAX_TABLE_ROWS = 10
DEFAULT_BREAKDOWN = "sex and duration"
BREAKDOWN_COLUMNS = {
    "group": Column("Trials"),
    "eer": Column("EER", "{:.1%}"),
    "min_dcf": Column("minDCF", "{:.3f}"),
    "miss": Column("Misses", "{:.1%}"),
    "false_alarm": Column("False alarms", "{:.1%}"),
}
SHARED_THRESHOLD_NOTICE = Notice(
    "shared_threshold", "Misses and false alarms are at one threshold for all groups, that of the overall EER."
)


def render_error_analysis(request: ComparisonRequest) -> None:
    """Render the zoo plot, the error rates by group, the worst trials and the identification confusions."""
    external_scores = request.prepare_external_scores()
    # External scores have no vector set, and are evaluated on the trials of the first back end.
    first_study = get_by_vector_set(request.studies, request.systems[0].vector_set_name if request.systems else "")
    with st.container(horizontal=True):
        system = select_system([*request.systems, *map(ComparedSystem, external_scores)], "examined")
        condition = st.selectbox("Condition", request.conditions, width=170, **bind_query_param("errors-in"))
        column = st.selectbox(
            "Break down by",
            ["", *first_study.label_columns],
            format_func=lambda name: name or DEFAULT_BREAKDOWN,
            width=170,
            **bind_query_param("breakdown"),
        )
    study = request.studies[system.vector_set_name] if system.vector_set_name else first_study
    display_caveats(study.notes)
    if system.config:
        scores = study.scores(system.config, condition)
    else:
        scores = external_scores[system.name].score_trials(study, condition)

    zoo_column, breakdown_column = st.columns(2, gap="large")
    with zoo_column:
        st.markdown("**Zoo plot:** one point for each speaker, and lower right is best")
        display_downloadable_chart(plot_zoo(mistakes.build_zoo_table(study, condition, scores)), "zoo")
        st.caption("Doves match only themselves, chameleons everyone, phantoms no one, and worms others best.")
    with breakdown_column:
        grouping = column or DEFAULT_BREAKDOWN
        st.markdown(f"**By {escape_markdown(grouping)}**")
        title = f"{system.name} in {condition}, by {grouping}. DCF costs: {request.costs}"
        _render_breakdown(mistakes.breakdown(study, condition, scores, request.costs, column), title, study.notes)
    st.markdown("**The worst trials**")
    display_table(
        mistakes.worst_trials(study, condition, scores, MAX_TABLE_ROWS // 2),
        trial=Column("Truth"),
        score=Column("Score", "{:.3g}"),
        enrol=Column("Enrolment"),
        enrol_speaker=Column("Speaker"),
        test=Column("Test"),
        test_speaker=Column("Speaker"),
    )
    if system.config:
        with display_input_errors():
            _render_confusions(request.studies, study, system.config, condition)
    display_other_notes(study.notes)


def _render_breakdown(table: pd.DataFrame, title: str, notes: Sequence[Notice]) -> None:
    text_table = pd.DataFrame(
        {column.title: table[name].map(column.template.format) for name, column in BREAKDOWN_COLUMNS.items()}
    )
    display_table(text_table)
    st.caption(SHARED_THRESHOLD_NOTICE)
    with st.container(horizontal=True):
        render_table_downloads(table, {title: text_table}, [SHARED_THRESHOLD_NOTICE, *notes], "breakdown")


def _render_confusions(studies: CorpusStudies, study: Study, config: BackendConfig, condition: str) -> None:
    result = studies.get_or_compute(
        ("confusions", study, config, condition), lambda: mistakes.compute_confusions(study, config, condition)
    )
    accuracy_text = f"the identification accuracy among the test speakers is {result.accuracy:.1%}"
    st.markdown(f"**Confusions** in {escape_markdown(condition)}: {accuracy_text}")
    if len(result.confusions):
        display_table(
            result.confusions.head(MAX_TABLE_ROWS),
            speaker=Column("Speaker"),
            predicted_speaker=Column("Identified as"),
            tests=Column("Tests"),
            share=Column("Share of their tests", "{:.0%}"),
        )
