"""Views of one back end: its verdict, metrics, weights, score distributions and calibration."""

import math
from collections.abc import Sequence
from typing import Any

import streamlit as st

from spkcore.config import BackendConfig
from spkcore.experiment.results import Comparison
from spkcore.experiment.study import Study
from spkcore.metrics.costs import Costs
from spkcore.metrics.detection import Roc
from spkcore.plots.diagnostics import (
    plot_boundary_weights,
    plot_eigenvalue_spectrum,
    plot_pair_weights,
    plot_residual_quantiles,
)
from spkcore.plots.scores import compute_score_range, plot_bayes_error, plot_score_histogram, plot_tippett
from spkcore.system.backend_diagnostics import BackendDiagnostics, PairWeights, ResidualQuantiles
from spkcore.ui.common.display import Column, display_chart, display_heading, display_table

PLOT_HEIGHT = 400
METRIC_WIDTH = 175


def render_verdict(comparison: Comparison, short_names: Sequence[str]) -> None:
    """State the EER difference between the first two systems, or the EER of the only one."""
    name = comparison.names[0]
    baseline = comparison.names[1] if len(comparison.names) > 1 else None
    estimate = comparison.compute_estimate(name, comparison.conditions[0], "eer", baseline)
    if estimate is None:
        return
    if baseline is None:
        heading = f"{short_names[0]} is the baseline here"
        estimate_text = f"EER {estimate.format_text('eer')} %"
    else:
        heading = f"{short_names[0]} {estimate.verdict_phrase} {short_names[1]}"
        estimate_text = f"The EER differs by {estimate.format_text('eer', '+')} points"
    if estimate.low is None:
        interval_text = f"{comparison.speaker_count} test speakers are too few for an interval"
    else:
        interval_text = f"95% interval over the {comparison.speaker_count} test speakers who have target trials"
    display_heading(heading, f"{estimate_text}: {interval_text}.")


def render_metrics(roc: Roc, reference_roc: Roc | None, reference_name: str, costs: Costs) -> None:
    """Display the EER and the minDCF, each with its difference from the reference system."""
    min_dcf = roc.compute_min_dcf(costs)
    eer_delta = None
    min_dcf_delta = None
    options: dict[str, Any] = {"delta_color": "off", "width": METRIC_WIDTH}
    if reference_roc is not None:
        eer_delta = f"{100 * (roc.eer - reference_roc.eer):+z.2f}"
        min_dcf_delta = f"{min_dcf - reference_roc.compute_min_dcf(costs):+z.3f}"
        options["delta_description"] = f"against {reference_name}"
    st.metric("EER", f"{roc.eer:.2%}", eer_delta, help="The error rate where misses equal false alarms.", **options)
    help_text = f"{costs}. Normalised; unnormalised it is {min_dcf * costs.normalizer:.4f}."
    st.metric("minDCF", f"{min_dcf:.3f}", min_dcf_delta, help=help_text, **options)


def render_setting_effect(diagnostics: BackendDiagnostics, config: BackendConfig, roc: Roc) -> None:
    """Display the plot that shows the effect of the projection's main setting."""
    pair_weights = diagnostics.pair_weights
    spectrum = diagnostics.spectrum
    if pair_weights:
        counts = f"{pair_weights.effective_pair_count:,.0f} of {pair_weights.pair_count:,}"
        st.markdown(f"**What n does:** {counts} pairs count, in effect")
        figure = plot_pair_weights(pair_weights, config.projection, PLOT_HEIGHT)
    elif diagnostics.boundary_weights is not None:
        st.markdown("**What alpha does:** it shifts the weight to the boundaries")
        figure = plot_boundary_weights(diagnostics.boundary_weights, config.projection, PLOT_HEIGHT)
    elif len(spectrum):
        st.markdown(f"**What the projection keeps:** {diagnostics.output_dimension} of {len(spectrum)} directions")
        figure = plot_eigenvalue_spectrum(spectrum, diagnostics.output_dimension, config.projection, PLOT_HEIGHT)
    else:
        st.markdown("**Scores**")
        figure = plot_score_histogram(roc).update_layout(height=PLOT_HEIGHT)
    display_chart(figure, "effect")


def render_diagnostics(diagnostics: BackendDiagnostics, config: BackendConfig) -> None:
    """Display the eigenvalues, the residual quantiles and the top speaker pairs, for the methods that have them."""
    spectrum_column, residual_column = st.columns(2, gap="medium")
    with spectrum_column:
        st.markdown("**Eigenvalues**")
        if len(diagnostics.spectrum):
            figure = plot_eigenvalue_spectrum(diagnostics.spectrum, diagnostics.output_dimension, config.projection)
            display_chart(figure, "spectrum")
        else:
            st.caption("This projection does not rank its directions.")
    with residual_column:
        _render_residual_quantiles(diagnostics.residual_quantiles)
    if diagnostics.pair_weights:
        _render_top_pairs(diagnostics.pair_weights)


def _render_residual_quantiles(quantiles: ResidualQuantiles | None) -> None:
    title = "**Tails**"
    if quantiles and quantiles.nu:
        title += f": learned n₁ = {quantiles.n1:.1f} for speakers, ν = {quantiles.nu:.1f} for noise"
    st.markdown(title)
    if quantiles is None:
        st.caption("Only the PLDA scorers model the noise.")
        return
    display_chart(plot_residual_quantiles(quantiles), "tails-plot")
    st.caption(
        "Points above the line at the right indicate heavier tails than the model expects. "
        "They come from a sample of up to about 5,000 training vectors."
    )


def _render_top_pairs(pair_weights: PairWeights) -> None:
    pairs = pair_weights.top_pairs
    columns = {"first": Column("Speaker"), "second": Column("Close to")}
    if pairs["channel"].any():
        columns["channel"] = Column("Channel")
    columns["distance"] = Column("Distance", "{:.3g}")
    columns["share"] = Column("Share of the weight", "{:.2%}" if pairs["share"].min() > 1e-4 else "{:.6%}")
    st.markdown("**The pairs of training speakers with the largest weights**")
    display_table(pairs, **columns)


def _select_threshold(roc: Roc) -> float:
    minimum, maximum = compute_score_range(roc)
    # The browser rounds the slider's value, and Streamlit refuses a bound that was rounded out of range.
    decimals = 2 - math.floor(math.log10(maximum - minimum))
    minimum = round(minimum, decimals)
    maximum = round(maximum, decimals)
    default = min(max(roc.eer_threshold, minimum), maximum)
    help_text = "It starts at the EER. Scores at or above it are accepted."
    return st.slider("Threshold", minimum, maximum, default, 10.0**-decimals, "%.4g", help=help_text)


@st.fragment
def render_score_distributions(roc: Roc) -> None:
    """Display the target and non-target histograms, and both error rates at an adjustable threshold."""
    chart_column, threshold_column = st.columns([3, 1], gap="large", vertical_alignment="center")
    with threshold_column.container(key="threshold"):
        threshold = _select_threshold(roc)
        miss_rate, false_alarm_rate = roc.compute_error_rates(threshold)
        st.metric("Misses", f"{miss_rate:.2%}", help=f"Of {len(roc.target_scores):,} same-speaker trials.")
        help_text = f"Of {len(roc.nontarget_scores):,} different-speaker trials."
        st.metric("False alarms", f"{false_alarm_rate:.2%}", help=help_text)
    with chart_column:
        display_chart(plot_score_histogram(roc, threshold), "histogram")


def render_calibration(study: Study, config: BackendConfig, condition: str, costs: Costs) -> None:
    """Display the calibration metrics and plots, after a calibration on held-out training speakers."""
    with st.spinner("Calibrating on held-out training speakers"):
        roc = Roc(study.compute_llrs(config, condition), study.get_trials(condition).is_target)
    with st.container(horizontal=True):
        for label, value, help_text in (
            ("Actual DCF", roc.compute_actual_dcf(costs), f"At the Bayes threshold for {costs}."),
            ("Cllr", roc.cllr, "In bits: 0 is perfect, and 1 is uninformative."),
            ("minCllr", roc.min_cllr, "What Cllr would be with perfect calibration."),
        ):
            st.metric(label, f"{value:.3f}", help=help_text, width=METRIC_WIDTH)
    tippett_column, bayes_error_column = st.columns(2, gap="medium")
    with tippett_column:
        st.markdown("**Tippett plot**")
        display_chart(plot_tippett(roc), "tippett")
    with bayes_error_column:
        st.markdown("**Calibration:** the gap between the curves is the calibration loss")
        display_chart(plot_bayes_error(roc), "calibration")
    st.caption("A linear calibration, fitted on held-out training speakers, maps scores to log likelihood ratios.")
