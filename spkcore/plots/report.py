"""Self-contained HTML reports, which open without a network connection."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TypeAlias

import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from spkcore.experiment.results import Comparison
from spkcore.experiment.tables import TableTitle, build_comparison_tables
from spkcore.plots.comparison import plot_comparison_det, plot_intervals
from spkcore.plots.style import NEUTRAL_COLOR

SectionContent: TypeAlias = pd.DataFrame | go.Figure | Sequence[str]

STYLESHEET = """
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin-top: 2.2rem }
table { border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #8884; text-align: left; white-space: nowrap }
pre { white-space: pre-wrap; background: #8882; padding: .8rem }
"""


def _render_section(content: SectionContent) -> str:
    """Return the HTML of a figure, a table or a list of sentences, or "" if it is empty."""
    if isinstance(content, go.Figure):
        figure = go.Figure(content).update_layout(font_color=NEUTRAL_COLOR)
        return figure.to_html(full_html=False, include_plotlyjs=False, config={"displaylogo": False})
    if len(content) == 0:
        return ""
    if isinstance(content, pd.DataFrame):
        return content.to_html(index=False, border=0, escape=True)
    list_items = "".join(f"<li>{escape(sentence)}</li>" for sentence in content)
    return f"<ul>{list_items}</ul>"


def render_html_page(title: str, sections: Mapping[str, SectionContent], command: str = "") -> str:
    """Render `sections`, keyed by heading, and the `command` that reproduces them. Empty sections are omitted."""
    body = f"<h1>{escape(title)}</h1>"
    for heading, content in sections.items():
        if section_html := _render_section(content):
            body += f"<h2>{escape(heading)}</h2>{section_html}"
    if command:
        body += f"<h2>To reproduce</h2><pre>{escape(command)}</pre>"
    head = '<meta charset="utf-8"><meta name="generator" content="spkcore">'
    head += f"<title>{escape(title)}</title><style>{STYLESHEET}</style>"
    head += f"<script>{get_plotlyjs()}</script>"
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{body}</body></html>'


def render_comparison_report(
    comparison: Comparison,
    baseline: str | None = None,
    *,
    command: str = "",
    findings: Iterable[str] = (),
    tables: Mapping[TableTitle, pd.DataFrame] | None = None,
    figures: Mapping[str, go.Figure] | None = None,
) -> str:
    """Render a comparison's findings, tables, intervals, DET curves and notes.

    `findings` replaces the verdicts against `baseline`. `tables` and `figures` are extra sections, keyed by heading.
    """
    findings = list(findings)
    if baseline and not findings:
        findings = comparison.verdicts(baseline)
    sections: dict[str, SectionContent] = {"Findings": findings}
    sections.update((tables or {}).items())
    sections.update(build_comparison_tables(comparison, baseline).items())
    interval_baseline = baseline if len(comparison.names) > 1 else None
    interval_heading = "Mean EER over the conditions" if len(comparison.averaged_conditions) > 1 else "EER intervals"
    sections[interval_heading] = plot_intervals(comparison, baseline=interval_baseline)
    for condition in comparison.conditions:
        sections[f"DET curves, {condition}"] = plot_comparison_det(comparison, condition)
    sections.update(figures or {})
    descriptions = pd.DataFrame([system.build_description() for system in comparison.systems])
    sections["Systems"] = descriptions[["system", "settings"]].fillna("")
    sections["Notes"] = comparison.notes
    return render_html_page(f"spkcore comparison: {comparison.corpus}", sections, command)
