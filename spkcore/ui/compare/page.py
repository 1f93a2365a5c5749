"""The layout of the Compare page."""

import streamlit as st

from spkcore.experiment import wlda_paper
from spkcore.experiment.export import format_key_csv
from spkcore.experiment.results import METRIC_TITLES
from spkcore.experiment.systems import get_by_vector_set
from spkcore.ui.common.controls import bind_query_param, select_costs
from spkcore.ui.common.display import display_download_button, display_tabs
from spkcore.ui.common.sources import load_studies
from spkcore.ui.common.study_controls import CONDITION_HELP, select_study_source
from spkcore.ui.compare import modes
from spkcore.ui.compare.error_analysis import render_error_analysis
from spkcore.ui.compare.exports import render_exports
from spkcore.ui.compare.external_scores import select_external_scores
from spkcore.ui.compare.identification import render_identification
from spkcore.ui.compare.request import ComparisonRequest
from spkcore.ui.compare.results import render_results, render_saved_comparison, render_wlda_paper_results
from spkcore.ui.compare.score_files import render_score_files
from spkcore.ui.compare.sidebar import select_compared_systems
from spkcore.ui.compare.sweeps import render_sweeps

CALIBRATED_METRIC_TITLES = (METRIC_TITLES["act_dcf"], METRIC_TITLES["cllr"])


def _select_calibration() -> bool:
    """Select whether to calibrate the back ends. It is off by default, since it takes most of a comparison's time."""
    is_needed_by_link = st.query_params.get("metric") in CALIBRATED_METRIC_TITLES
    if is_needed_by_link and "calibrate" not in st.session_state:
        st.session_state["calibrate"] = True
    help_text = "Calibrates each back end on held-out training speakers, which takes a second fit."
    return st.toggle("Actual DCF and Cllr", help=help_text, **bind_query_param("calibrate"))


def _select_request(is_wlda_paper: bool) -> ComparisonRequest | None:
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    source = select_study_source(toolbar)
    if source is None:
        return None
    studies = load_studies(source)
    study = get_by_vector_set(studies, "")
    with toolbar:
        default_conditions = wlda_paper.select_paper_conditions(studies) if is_wlda_paper else study.conditions
        selected_conditions = st.multiselect(
            "Conditions",
            study.list_all_conditions(),
            placeholder="All" if default_conditions == study.conditions else "The paper's four",
            width=260,
            help=CONDITION_HELP,
            **bind_query_param("conditions"),
        )
        conditions = tuple(selected_conditions or default_conditions)
        costs = select_costs()
    if is_wlda_paper:
        return ComparisonRequest(source, tuple(wlda_paper.build_paper_systems()), conditions, costs, is_wlda_paper=True)

    with st.sidebar:
        systems = select_compared_systems(studies) if study.is_trainable else ()
        calibrate = _select_calibration() if systems else False
        st.subheader("External scores", anchor=False)
        external_scores = tuple(select_external_scores(source))
        first_study = get_by_vector_set(studies, systems[0].vector_set_name if systems else "")
        display_download_button("Trials to score", lambda: format_key_csv(first_study, conditions), "key.csv")
    return ComparisonRequest(source, systems, conditions, costs, external_scores, calibrate=calibrate)


def _render_comparison(request: ComparisonRequest) -> None:
    if not (request.systems or request.external_scores):
        st.info("Add a system in the sidebar, or select one of the papers there.")
        return
    renderers = {
        "Results": lambda: render_results(request.run_comparison()),
        "Sweeps": lambda: render_sweeps(request),
        "Errors": lambda: render_error_analysis(request),
        "Export": lambda: render_exports(request, request.run_comparison()),
    }
    if request.is_wlda_paper:
        display_tabs("paper", {"Tables": lambda: render_wlda_paper_results(request.run_comparison()), **renderers})
    else:
        display_tabs("tab", renderers)


def render_page() -> None:
    """Render the page."""
    with st.sidebar:
        mode = modes.select_mode()
    if mode == modes.FISHERVOICE_PAPER_MODE:
        render_identification()
    elif mode == modes.SAVED_MODE:
        render_saved_comparison()
    elif mode == modes.SCORE_FILES_MODE:
        render_score_files()
    elif request := _select_request(is_wlda_paper=mode == modes.WLDA_PAPER_MODE):
        _render_comparison(request)
