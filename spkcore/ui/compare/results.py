"""Views that need only a `Comparison`, so that a saved one is displayed like a new one."""

from functools import partial

import streamlit as st
from msgspec.structs import replace

from spkcore.experiment import wlda_paper
from spkcore.experiment.conditions import POOLED_CONDITION
from spkcore.experiment.results import MEAN_CONDITION, METRIC_TITLES, Comparison
from spkcore.experiment.score_files import build_scored_key_tables
from spkcore.experiment.tables import TableTitle, build_metric_table, build_overview_table
from spkcore.plots.comparison import plot_comparison_det, plot_intervals
from spkcore.ui.common.controls import bind_query_param
from spkcore.ui.common.display import display_heading, display_table, display_tabs, escape_markdown
from spkcore.ui.common.downloads import display_downloadable_chart
from spkcore.ui.common.entries import render_entry_actions, select_entry
from spkcore.ui.common.notes import display_caveats, display_other_notes
from spkcore.ui.common.session import get_workspace
from spkcore.ui.compare.widgets import (
    display_titled_tables,
    has_group_rates,
    has_paper_systems,
    render_comparison_downloads,
    select_baseline,
    select_metric,
)

MAX_DET_CURVES = 10
ALL_SYSTEMS = "All systems"


def _format_scope(condition: str) -> str:
    return "on all trials" if condition == POOLED_CONDITION else f"in {condition}"


def _select_curves(names: list[str], default_step: int) -> list[str]:
    """Return `names`, or the user's selection if they are too many for one plot."""
    if len(names) <= MAX_DET_CURVES:
        return names
    return st.multiselect("Curves", names, default=names[:8:default_step], max_selections=MAX_DET_CURVES)


def _render_det_curves(comparison: Comparison, condition: str, system_name: str) -> None:
    """Plot `ALL_SYSTEMS` in `condition`, or one system in every condition."""
    if system_name == ALL_SYSTEMS:
        if condition == MEAN_CONDITION:
            condition = comparison.conditions[0]
        st.markdown(f"**DET curves** {escape_markdown(_format_scope(condition))}")
        # The paper's systems alternate without and with S-norm, so the default is four different methods.
        figure = plot_comparison_det(comparison, condition, _select_curves(comparison.names, default_step=2))
    else:
        st.markdown("**DET curves** by condition")
        conditions = _select_curves(list(comparison.conditions), default_step=1) or comparison.conditions[:1]
        figure = plot_comparison_det(replace(comparison, conditions=tuple(conditions)), None, [system_name])
    display_downloadable_chart(figure, "det")


def _render_intervals(comparison: Comparison, condition: str, metric: str, baseline: str) -> None:
    if len(comparison.names) > 1:
        st.markdown("**Paired differences:** one that crosses zero may be chance")
        figure = plot_intervals(comparison, condition, metric, baseline)
    else:
        st.markdown("**Interval**")
        figure = plot_intervals(comparison, condition, metric, None)
    display_downloadable_chart(figure, "intervals")


def _render_condition_tables(comparison: Comparison, metric: str, baseline: str) -> None:
    if has_group_rates(comparison):
        *_, (title, group_table) = build_scored_key_tables(comparison, baseline).items()
        display_titled_tables({title: group_table})
        return
    tables = {TableTitle("By condition", METRIC_TITLES[metric]): build_metric_table(comparison, metric)}
    if len(comparison.names) > 1:
        title = TableTitle("Against the baseline", "unmarked means not distinguishable")
        tables[title] = build_metric_table(comparison, metric, baseline)
    display_titled_tables(tables)


def render_results(comparison: Comparison) -> None:
    """Render the verdict, the metrics, the DET curves and the intervals, with their downloads."""
    verdict_container = st.container(key="verdict", gap=None)
    display_caveats(comparison.notes)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        baseline = select_baseline(comparison)
        metric = select_metric(comparison.metrics)
        conditions = sorted(comparison.columns, key=lambda name: (name != POOLED_CONDITION, name != MEAN_CONDITION))
        condition = st.selectbox("Condition", conditions, width=170, **bind_query_param("in"))
        plotted_name = ALL_SYSTEMS
        if len(comparison.conditions) > 1:
            help_text = "All systems in that condition, or one system in every condition."
            plotted_name = st.selectbox(
                "DET curves of", [ALL_SYSTEMS, *comparison.names], width=200, help=help_text, **bind_query_param("plot")
            )
    if condition == MEAN_CONDITION:
        scope = f"on average over {len(comparison.mean_conditions)} conditions"
    else:
        scope = _format_scope(condition)
    with verdict_container:
        display_heading(
            comparison.format_headline(baseline, metric, condition),
            f"By {METRIC_TITLES[metric]}, {scope}. Lower is better. DCF costs: {comparison.costs}.",
        )
    display_table(build_overview_table(comparison, baseline, metric, condition))

    det_column, interval_column = st.columns(2, gap="medium")
    with det_column:
        _render_det_curves(comparison, condition, plotted_name)
    with interval_column:
        _render_intervals(comparison, condition, metric, baseline)
    if len(comparison.conditions) > 1:
        _render_condition_tables(comparison, metric, baseline)
    with st.container(horizontal=True):
        render_comparison_downloads(comparison, baseline)
    display_other_notes(comparison.notes)


def render_wlda_paper_results(comparison: Comparison) -> None:
    """Display whether the claims of the weighted-LDA paper hold on this corpus, and then its tables."""
    display_heading(wlda_paper.format_lowest_eer(comparison))
    display_caveats(comparison.notes)
    claims = wlda_paper.evaluate_paper_claims(comparison)
    items = [f"- **{escape_markdown(claim.question)}** {escape_markdown(claim.answer)}" for claim in claims]
    st.markdown("\n".join(items))
    display_titled_tables(wlda_paper.build_paper_tables(comparison))
    with st.container(horizontal=True):
        render_comparison_downloads(comparison, wlda_paper.BASELINE_NAME)
    display_other_notes(comparison.notes)


def render_saved_comparison() -> None:
    """Select a comparison that is saved in the workspace, and render it."""
    repository = get_workspace().comparisons
    entries = repository.list_entries()
    if not entries:
        st.info("Nothing is saved yet. Save a comparison from its Export tab.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        entry = select_entry("Saved comparison", entries, "saved")
        render_entry_actions(repository, entry)
    comparison = repository.load_comparison(entry)
    if has_paper_systems(comparison):
        renderers = {"Tables": render_wlda_paper_results, "Results": render_results}
        display_tabs("saved-tab", {label: partial(render, comparison) for label, render in renderers.items()})
    else:
        render_results(comparison)
