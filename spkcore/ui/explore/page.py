"""The Explore page: one back end's curves, and then its details."""

from functools import partial
from typing import NamedTuple

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from spkcore.experiment.compare import compare
from spkcore.experiment.export import format_compare_command
from spkcore.experiment.results import Comparison
from spkcore.experiment.study import score_concurrently
from spkcore.experiment.systems import ComparedSystem, SystemSpec, get_by_vector_set
from spkcore.experiment.tables import build_comparison_tables
from spkcore.metrics.costs import Costs
from spkcore.metrics.detection import Roc
from spkcore.plots.scores import LabeledCurve, plot_det_curves
from spkcore.system.backend_diagnostics import BackendDiagnostics, compute_diagnostics
from spkcore.system.backend_labels import canonicalize_config, format_method_label
from spkcore.ui import get_page_path
from spkcore.ui.common.backend_controls import select_backend_config
from spkcore.ui.common.controls import bind_query_param, select_costs
from spkcore.ui.common.display import (
    display_command,
    display_input_errors,
    display_tabs,
    escape_markdown,
    pause_for_new_result,
)
from spkcore.ui.common.downloads import display_downloadable_chart, render_csv_download, render_latex_download
from spkcore.ui.common.models import render_model_download
from spkcore.ui.common.notes import display_caveats, display_other_notes
from spkcore.ui.common.opening_view import get_opening_note, redirect_first_visit
from spkcore.ui.common.sources import load_studies
from spkcore.ui.common.state import BackendSelection, open_in_compare, set_selection
from spkcore.ui.common.study_controls import CONDITION_HELP, select_study_source
from spkcore.ui.explore import views
from spkcore.ui.explore.embeddings import render_embeddings
from spkcore.ui.explore.layout import PageLayout, create_layout
from spkcore.ui.explore.pin import Pin

DET_PLOT_WIDTH = 470


class Curve(NamedTuple):
    """A scored system. Its own name is in the DET plot and the exports, and `short_name` is in the verdict."""

    system: ComparedSystem
    short_name: str
    roc: Roc


def render_page() -> None:
    """Render the toolbar and the sidebar, then the results of the selected back end."""
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    source = select_study_source(toolbar)
    if source is None:
        return
    redirect_first_visit(source)
    studies = load_studies(source)
    if not get_by_vector_set(studies, "").is_trainable:
        st.info("This trial list has no training set with speaker labels, so there is no back end to tune.")
        st.page_link(get_page_path("compare"), label="Score it by plain cosine in Compare")
        return
    with toolbar:
        vector_set_name = st.selectbox("Vectors", list(studies), width=120, **bind_query_param("vectors"))
        study = studies[vector_set_name]
        conditions = sorted(study.list_all_conditions(), key=lambda name: name != source.initial_condition)
        condition = st.selectbox(
            "Condition", conditions, width=170, help=CONDITION_HELP, **bind_query_param("condition")
        )
        costs = select_costs()
    with st.sidebar:
        selection = BackendSelection(source, vector_set_name, select_backend_config(study))
    set_selection(selection)
    pin = Pin(source)
    st.caption(escape_markdown(f"{source.description} {get_opening_note(source, selection.config)}"))
    layout = create_layout()
    # Any message between the scores and the DET plot, even the spinner's removal, costs the browser a render pass.
    with toolbar, st.spinner("Scoring", show_time=True):
        curves = _score_curves(selection, pin, condition)
        _render_curves(layout, curves, "the pin" if pin.spec else "LDA", costs)
    _render_details(layout, selection, pin, curves, condition, costs)


def _score_curves(selection: BackendSelection, pin: Pin, condition: str) -> list[Curve]:
    """Score the selected system, the pinned one, and plain LDA unless it is selected, in that order."""
    studies = load_studies(selection.source)

    systems = [(selection.system_spec, format_method_label(selection.config), "{}")]
    if pin.spec:
        systems.append((pin.spec, "the pinned run", "Pinned: {}"))
    lda_config = canonicalize_config(replace(selection.config, projection="lda"))
    if lda_config != selection.config:
        systems.append((SystemSpec(selection.vector_set_name, lda_config), "plain LDA", "Plain LDA"))
    score_concurrently([(studies[spec.vector_set_name], spec.config) for spec, *_ in systems], condition)

    def build_curve(spec: SystemSpec, short_name: str, label_template: str) -> Curve:
        study = studies[spec.vector_set_name]
        label = label_template.format(study.format_label(spec.config))
        system = ComparedSystem(label, spec.config, spec.vector_set_name)
        return Curve(system, short_name, study.compute_roc(spec.config, condition))

    return [build_curve(*system) for system in systems]


def _render_curves(layout: PageLayout, curves: list[Curve], reference_name: str, costs: Costs) -> None:
    """Render the DET plot and the metrics."""
    labeled_curves = [
        LabeledCurve(system.name, roc.compute_det_curve(costs), system.family, is_reference=index > 0)
        for index, (system, _, roc) in enumerate(curves)
    ]
    # Streamlit mounts a new chart for each new figure, and hides one without a width until it has drawn it twice.
    figure = plot_det_curves(labeled_curves, views.PLOT_HEIGHT).update_layout(width=DET_PLOT_WIDTH)
    with layout.det_panel:
        st.markdown("**Errors on unseen speakers:** lower left is better")
        display_downloadable_chart(figure, "det", width=DET_PLOT_WIDTH)
    selected_curve, *references = curves
    with layout.metrics_row:
        views.render_metrics(selected_curve.roc, references[0].roc if references else None, reference_name, costs)


def _render_actions(selection: BackendSelection, pin: Pin) -> DeltaGenerator:
    """Render Pin, Compare and Export, and return the empty popover of Export."""
    st.space("stretch")
    pin.render_button(selection.system_spec)
    help_text = "Add this system to the Compare page, and go there."
    if st.button("Compare", key="to-compare", icon=":material/add:", help=help_text):
        open_in_compare(selection)
    return st.popover("Export", icon=":material/download:")


def _render_details(
    layout: PageLayout, selection: BackendSelection, pin: Pin, curves: list[Curve], condition: str, costs: Costs
) -> None:
    """Render all that follows the curves, in order of urgency."""
    with layout.metrics_row:
        export_popover = _render_actions(selection, pin)
    pause_for_new_result("drawn-system", selection.system_spec)

    source, _, config = selection
    study = selection.study
    studies = load_studies(source)
    selected_curve = curves[0]
    tested_systems = tuple(curve.system for curve in curves[:2])
    comparison = studies.get_or_compute(
        (tested_systems, condition, costs),
        lambda: compare(studies, tested_systems, conditions=[condition], costs=costs, calibrate=False),
    )
    with layout.verdict:
        views.render_verdict(comparison, [curve.short_name for curve in curves])
    diagnostics = studies.get_or_compute(selected_curve.system, lambda: compute_diagnostics(study.fitter, config))
    with layout.notices:
        pin.display_status()
        if diagnostics.no_effect_notice:
            st.info(diagnostics.no_effect_notice, icon=":material/info:")
        display_caveats(comparison.notes)
    with layout.effect_panel:
        views.render_setting_effect(diagnostics, config, selected_curve.roc)
    with layout.embedding_panel, display_input_errors():
        render_embeddings(selection)
    with export_popover:
        _render_exports(selection, curves, comparison)
    _render_tabs(selection, selected_curve.roc, diagnostics, comparison)
    display_other_notes(comparison.notes)


def _render_exports(selection: BackendSelection, curves: list[Curve], comparison: Comparison) -> None:
    source = selection.source
    baseline = comparison.names[-1]
    with st.container(horizontal=True):
        render_csv_download(partial(comparison.build_table, baseline), comparison.notes, "explore")
        render_latex_download(partial(build_comparison_tables, comparison, baseline), comparison.notes, "explore")
    st.caption("This command gives the same metrics.")
    selected_system, *reference_systems = (curve.system for curve in curves)
    command = format_compare_command(
        source.command_argument,
        [*reference_systems, selected_system],
        comparison.conditions,
        comparison.costs,
        calibrate=False,
        **source.get_command_options(),
    )
    display_command(command)
    render_model_download(selection)


def _render_tabs(
    selection: BackendSelection, roc: Roc, diagnostics: BackendDiagnostics, comparison: Comparison
) -> None:
    config = selection.config
    (condition,) = comparison.conditions
    display_tabs(
        "view",
        {
            "Scores": lambda: views.render_score_distributions(roc),
            "Calibration": lambda: views.render_calibration(selection.study, config, condition, comparison.costs),
            "Diagnostics": lambda: views.render_diagnostics(diagnostics, config),
        },
    )
