"""The plot of accuracy against K from the Fishervoice paper, and the report of that experiment."""

from collections.abc import Sequence

import plotly.graph_objects as go

from spkcore.experiment.identification_result import IdentificationResult
from spkcore.experiment.identification_tables import (
    build_accuracy_tables,
    build_detail_tables,
    format_findings,
    format_glossary,
)
from spkcore.plots.report import SectionContent, render_html_page
from spkcore.plots.style import DASH_STYLES, PALETTE, build_figure

MARKER_SYMBOLS = ("circle-open", "square-open", "circle", "square")


def plot_k_sweep(result: IdentificationResult) -> go.Figure:
    """Plot accuracy against K, with one color per Fishervoice system and one dash style per GMM size."""
    system_names = dict.fromkeys(row.name for row in result.sweep)
    traces = []
    for system_name, color, symbol in zip(system_names, PALETTE, MARKER_SYMBOLS, strict=False):
        for component_count, dash in zip(result.component_counts, DASH_STYLES, strict=False):
            rows = [row for row in result.sweep if row.name == system_name and row.component_count == component_count]
            traces.append(
                {
                    "x": [row.k for row in rows],
                    "y": [100 * row.accuracy for row in rows],
                    "name": f"{system_name}, M = {component_count}",
                    "mode": "lines+markers",
                    "line": {"color": color, "dash": dash},
                    "marker": {"symbol": symbol, "size": 9},
                }
            )
    figure = build_figure(traces, "K, the frames in each component's score", "Accuracy (%)")
    if all(row.accuracy == 1 for row in result.sweep):  # The automatic range would have ticks above 100%.
        figure.update_yaxes(range=[90, 100.5])
    return figure


def render_identification_report(result: IdentificationResult, compared_results: Sequence[IdentificationResult]) -> str:
    """Render the HTML report of `result`. The accuracy tables have a column for each of `compared_results`."""
    sections: dict[str, SectionContent] = {"Findings": [*filter(None, [result.description]), *format_findings(result)]}
    sections.update((build_accuracy_tables(compared_results) | build_detail_tables(result)).items())
    sections["Accuracy against K"] = plot_k_sweep(result)
    sections["Terms"] = format_glossary()
    sections["Notes"] = result.notes
    return render_html_page(f"Identification: {result.corpus}", sections)
