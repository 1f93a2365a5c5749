"""The two decisions of the Verify page: verification and open-set identification."""

import math
from itertools import islice

import pandas as pd
import streamlit as st

from spkcore.metrics.costs import Costs
from spkcore.plots.scores import plot_decision
from spkcore.system.decisions import VerificationResult, describe_error_rates
from spkcore.system.identification import IdentificationResult
from spkcore.system.model import System
from spkcore.ui.common.display import (
    Column,
    display_chart,
    display_heading,
    display_notes,
    display_progress,
    display_table,
    display_warnings,
    escape_markdown,
)
from spkcore.ui.common.session import get_workspace
from spkcore.ui.verify.layout import PageLayout
from spkcore.ui.verify.recordings import get_panel, render_panel

LLR_HELP = "The natural logarithm of how much likelier the recordings are from one speaker than from two."
FIGURES_LABEL = "Technical figures"
MAX_RANKED_SPEAKERS = 20


def _display_advice(result: VerificationResult | IdentificationResult) -> None:
    display_warnings(result.warnings)
    if result.advice:
        st.info(escape_markdown(result.advice), icon=":material/lightbulb:")


def render_verification(model: System, costs: Costs, layout: PageLayout) -> None:
    """Render the inputs of one trial, and its decision."""
    enrollment_panel = get_panel("enrolment", allow_multiple=True)
    test_panel = get_panel("test")

    def add_examples() -> None:
        enrollment_panel.add_example("john-1")
        test_panel.add_example("john-2")

    with layout.inputs:
        enrollments = render_panel(enrollment_panel, "Enrolment", model, layout.pending_plots)
        tests = render_panel(test_panel, "Test", model, layout.pending_plots)
    if not (enrollments and tests):
        missing_input = "test" if enrollments else "enrolment"
        with layout.heading:
            display_heading("No decision yet", f"Give a usable {missing_input} recording.")
            if not (enrollment_panel.recordings or test_panel.recordings):
                st.button("Try two examples", on_click=add_examples, type="tertiary", icon=":material/play_circle:")
        return
    result = model.verify_speaker(enrollments, tests[0], costs=costs)
    with layout.heading:
        display_heading(result.verdict, result.explanation)
    with layout.results:
        _display_advice(result)
        with st.expander(FIGURES_LABEL, key="figures", on_change="rerun") as expander:
            _display_verification_figures(model, result, costs, show_chart=bool(expander.open))


def _display_verification_figures(model: System, result: VerificationResult, costs: Costs, show_chart: bool) -> None:
    with st.container(horizontal=True):
        st.metric("Score", f"{result.llr:+.2f}", help=LLR_HELP)
        st.metric("Threshold", f"{result.threshold:+.2f}", help="The score that a match must reach.")
        if result.miss_rate is not None:
            st.metric("Misses", f"{result.miss_rate:.1%}", help="Same-speaker trials below the threshold.")
            st.metric("False alarms", f"{result.false_alarm_rate:.1%}", help="Different-speaker trials that reach it.")
    if show_chart and result.target_llrs is not None and result.nontarget_llrs is not None:
        display_chart(
            plot_decision(result.target_llrs, result.nontarget_llrs, result.llr, result.threshold), "evidence"
        )
    threshold_note = (
        f"A prior of {costs.prior:g}, with costs of {costs.miss:g} for a missed match and {costs.false_alarm:g} for a "
        f"false one, requires a likelihood ratio of {math.exp(costs.threshold):,.3g}. The threshold is its logarithm."
    )
    display_notes(filter(None, [threshold_note, describe_error_rates(model, result)]))


def render_identification(model: System, costs: Costs, layout: PageLayout) -> None:
    """Render the input of one recording, and which enrolled speaker it matches, if any."""
    with layout.inputs:
        tests = render_panel(get_panel("test"), "Who is this?", model, layout.pending_plots)
    with layout.heading:
        with display_progress() as progress:
            enrollments = get_workspace().enrollments.load_enrollments(model, progress)
        if not enrollments:
            display_heading("Nobody is enrolled yet", "Choose People, and enrol someone.")
            return
        if not tests:
            display_heading("No decision yet", "Give a usable recording.")
            return
        result = model.identify_embeddings(enrollments, tests[0], costs)
        display_heading(result.verdict, result.explanation)
    with layout.results:
        _display_advice(result)
        _display_ranking(result)


def _display_ranking(result: IdentificationResult) -> None:
    ranking = pd.DataFrame(islice(result.llrs.items(), MAX_RANKED_SPEAKERS), columns=["name", "llr"])
    with st.container(key="ranking"):
        display_table(ranking, name=Column("Person"), llr=Column("Score", "{:+.2f}"))
    with st.expander(FIGURES_LABEL):
        with st.container(horizontal=True):
            st.metric("Best score", f"{ranking['llr'][0]:+.2f}", help=LLR_HELP)
            st.metric("Threshold", f"{result.threshold:+.2f}", help="The score that names a person.")
            st.metric("People", f"{len(result.llrs):,}")
        note = (
            "The threshold lies above the scores that the enrolled people get as each other, so it rises with their "
            "number and if they share a microphone. The prior and the costs move it as they do for Verify."
        )
        display_notes([note])
