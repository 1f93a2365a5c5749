"""Selectors, tables and download buttons that several views of Compare use."""

from collections.abc import Mapping, Sequence

import pandas as pd
import streamlit as st

from spkcore.experiment import wlda_paper
from spkcore.experiment.results import METRIC_TITLES, Comparison
from spkcore.experiment.score_files import build_scored_key_tables
from spkcore.experiment.systems import ComparedSystem
from spkcore.experiment.tables import TableTitle, build_comparison_tables
from spkcore.plots.report import render_comparison_report
from spkcore.ui.common.controls import bind_query_param
from spkcore.ui.common.display import display_download_button, display_table, escape_markdown
from spkcore.ui.common.downloads import render_csv_download, render_latex_download


def select_baseline(comparison: Comparison) -> str:
    """Select the system that the others are tested against. The weighted-LDA paper's baseline is listed first."""
    names = sorted(comparison.names, key=lambda name: name != wlda_paper.BASELINE_NAME)
    help_text = "The others are tested against it, on the same trials and the same bootstrap replicates."
    return st.selectbox("Baseline", names, width=290, help=help_text, **bind_query_param("baseline"))


def select_metric(metrics: Sequence[str], width: int = 210) -> str:
    """Select one of `metrics`."""
    return st.selectbox(
        "Metric", metrics, format_func=METRIC_TITLES.__getitem__, width=width, **bind_query_param("metric")
    )


def select_system(systems: Sequence[ComparedSystem], key: str, default_index: int = 0) -> ComparedSystem:
    """Select one of `systems` by name."""
    systems_by_name = {system.name: system for system in systems}
    name = st.selectbox("System", list(systems_by_name), default_index, width=270, **bind_query_param(key))
    return systems_by_name[name]


def display_titled_tables(tables: Mapping[TableTitle, pd.DataFrame]) -> None:
    """Display text tables, each below its title."""
    for title, table in tables.items():
        markdown = f"**{escape_markdown(title.heading)}**"
        if title.detail:
            markdown += f": {escape_markdown(title.detail)}"
        st.markdown(markdown)
        display_table(table)


def has_paper_systems(comparison: Comparison) -> bool:
    """Return whether the weighted-LDA paper's tables can be built from a comparison, such as a saved one."""
    return {system.name for system in wlda_paper.build_paper_systems()} <= set(comparison.names)


def has_group_rates(comparison: Comparison) -> bool:
    """Return whether a comparison is of score files alone, whose conditions are groups of one key's trials."""
    return "miss" in comparison.results[0].metrics


def render_comparison_downloads(comparison: Comparison, baseline: str, command: str = "") -> None:
    """Render download buttons for the tables and the HTML report of a comparison."""
    is_paper = has_paper_systems(comparison)

    def build_tables() -> dict[TableTitle, pd.DataFrame]:
        if is_paper:
            return wlda_paper.build_paper_tables(comparison)
        if has_group_rates(comparison):
            return build_scored_key_tables(comparison, baseline)
        return build_comparison_tables(comparison, baseline)

    def render_report() -> str:
        findings = wlda_paper.format_paper_findings(comparison) if is_paper else []
        return render_comparison_report(comparison, baseline, command=command, findings=findings, tables=build_tables())

    render_csv_download(lambda: comparison.build_table(baseline), comparison.notes, "comparison")
    render_latex_download(build_tables, comparison.notes, "comparison")
    display_download_button("HTML report", render_report, "comparison.html")
