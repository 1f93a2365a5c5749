"""The Sweeps tab: one setting as curves, or two as a heat map."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import pandas as pd
import streamlit as st

from spkcore.experiment.export import format_compare_command
from spkcore.experiment.results import MEAN_CONDITION, format_metric
from spkcore.experiment.sweep import (
    DEFAULT_GRIDS,
    BestConfig,
    Grid,
    build_sweep_report,
    find_best_config,
    iterate_sweep,
    parse_grid,
)
from spkcore.experiment.systems import ComparedSystem, SystemSpec, get_by_vector_set
from spkcore.plots.comparison import SETTING_TITLES, plot_sweep
from spkcore.system.backend_labels import get_used_fields
from spkcore.ui.common.controls import bind_query_param
from spkcore.ui.common.display import display_chart, display_command, display_heading, display_progress
from spkcore.ui.common.downloads import display_downloadable_chart, render_table_downloads
from spkcore.ui.common.notes import display_caveats, display_other_notes
from spkcore.ui.common.state import get_compared_systems
from spkcore.ui.compare.request import ComparisonRequest
from spkcore.ui.compare.widgets import select_metric, select_system

NO_SECOND_SETTING = "nothing"
METRIC_LABELS = {"eer": "EER", "min_dcf": "minDCF"}
MIN_REDRAW_SECONDS = 0.4


def _get_setting_name(setting: str) -> str:
    """Return a setting's symbol, which is the last word of its title."""
    return SETTING_TITLES.get(setting, setting).split()[-1]


def _list_sweepable_settings(system: ComparedSystem) -> list[str]:
    if system.config is None:
        return []
    return [setting for setting in DEFAULT_GRIDS if setting in get_used_fields(system.config)]


def _select_grid_texts(system: ComparedSystem) -> list[str]:
    """Select one or two settings of `system` and their values, in the syntax of `--sweep`."""
    texts = []
    settings = _list_sweepable_settings(system)
    for label, key in (("Setting", "sweep"), ("Against", "against")):
        setting = st.selectbox(label, settings, format_func=_get_setting_name, width=115, **bind_query_param(key))
        if setting != NO_SECOND_SETTING:
            default_values = ",".join(map(str, DEFAULT_GRIDS[setting]))
            values = st.text_input(
                "Values", placeholder=default_values, width=190, **bind_query_param(f"{setting}-values")
            )
            texts.append(f"{setting}={','.join(values.replace(',', ' ').split())}")
        settings = [NO_SECOND_SETTING, *(other for other in settings if other != setting)]
    return texts


def _format_value(metric: str, value: float) -> str:
    return format_metric(metric, value) + ("%" if metric == "eer" else "")


def _display_best_config(best: BestConfig, settings: Iterable[str], metric: str) -> None:
    values = " and ".join(f"{_get_setting_name(name)} = {getattr(best.config, name):g}" for name in settings)
    test_value = _format_value(metric, best.evaluation.set_index("condition").at[MEAN_CONDITION, metric])
    display_heading(
        f"Cross-validation chose {values}, by {METRIC_LABELS[metric]}",
        f"Its mean {METRIC_LABELS[metric]} on the test speakers is {test_value}. "
        "The plot shows the held-out training speakers.",
    )


def _display_metric_range(results: pd.DataFrame, settings: Iterable[str], metric: str) -> None:
    means = results.loc[results["condition"] == MEAN_CONDITION, metric]
    range_text = f"from {_format_value(metric, means.min())} to {_format_value(metric, means.max())}"
    display_heading(
        f"With {' and '.join(map(_get_setting_name, settings))}, the mean {METRIC_LABELS[metric]} runs {range_text}",
        "These are the test speakers, so the minimum is optimistically biased. To choose a value, use Find the best.",
    )


def _plot_growing_sweep(tables: Iterator[pd.DataFrame], metric: str, method: str) -> pd.DataFrame:
    """Plot each of `tables` as it arrives. Return the last, and remove the plot."""
    placeholder = st.empty()
    for index, table in enumerate(tables):
        with placeholder:
            display_chart(plot_sweep(table, metric, method=method), f"partial-sweep-{index}")
    placeholder.empty()
    return table


def _run_search(
    request: ComparisonRequest, system: ComparedSystem, grid: Grid, metric: str, cross_validate: bool
) -> BestConfig | pd.DataFrame:
    """Return the cached result of the cross-validation or of the sweep, or compute it and display the progress."""
    config = system.config
    assert config is not None  # It has a setting to sweep.
    study = get_by_vector_set(request.studies, system.vector_set_name)
    conditions, costs = request.conditions, request.costs

    def compute_result() -> BestConfig | pd.DataFrame:
        with display_progress() as progress:
            if cross_validate:
                return find_best_config(
                    study, config, grid, metric=metric, conditions=conditions, costs=costs, progress=progress
                )
            tables = iterate_sweep(
                study,
                config,
                grid,
                conditions=conditions,
                costs=costs,
                progress=progress,
                min_interval_seconds=MIN_REDRAW_SECONDS,
            )
            with closing(tables):  # A changed widget interrupts the script, which must cancel the remaining points.
                return _plot_growing_sweep(tables, metric, config.projection)

    cache_key = (system, repr(grid), metric if cross_validate else None, conditions, costs)
    with st.container():  # The elements that follow keep their positions, whether or not the result was cached.
        return request.studies.get_or_compute(cache_key, compute_result)


def render_sweeps(request: ComparisonRequest) -> None:
    """Render a sweep on the test speakers, or a search by cross-validation on the training speakers."""
    systems = [system for system in request.systems if _list_sweepable_settings(system)]
    if not systems:
        st.info("None of these systems has n, alpha, R or a dimension to sweep.")
        return
    # The default is the first system that has a setting other than its dimension.
    default_index = next(
        (index for index, system in enumerate(systems) if len(_list_sweepable_settings(system)) > 1), 0
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        system = select_system(systems, "swept", default_index)
        grid_texts = _select_grid_texts(system)
        metric = select_metric(list(METRIC_LABELS), width=125)
        help_text = "Chooses by cross-validation on the training speakers, and only then scores the test speakers."
        cross_validate = st.toggle("Find the best", help=help_text, **bind_query_param("best"))
    grid = parse_grid(grid_texts)
    result = _run_search(request, system, grid, metric, cross_validate)

    config = system.config
    assert config is not None
    with st.container(key="verdict", gap=None):
        if isinstance(result, BestConfig):
            table = result.validation
            _display_best_config(result, grid, metric)
        else:
            table = result
            _display_metric_range(table, grid, metric)
    study = get_by_vector_set(request.studies, system.vector_set_name)
    report = build_sweep_report(study, config, table, metric, request.costs, cross_validate)
    display_caveats(study.notes)
    display_downloadable_chart(plot_sweep(table, metric, method=config.projection), "sweep-plot", "sweep")
    with st.container(horizontal=True):
        if isinstance(result, BestConfig) and not request.is_wlda_paper:
            st.button(
                "Add it to the systems",
                icon=":material/add:",
                type="primary",
                on_click=get_compared_systems(request.studies).add_system,
                args=(SystemSpec(system.vector_set_name, result.config),),
            )
        render_table_downloads(table, {report.title: report.table}, report.notes, "sweep")
    command = format_compare_command(
        request.source.command_argument,
        [system],
        request.conditions,
        request.costs,
        grid=grid,
        best=cross_validate,
        metric=None if metric == "eer" else metric,
        **request.source.get_command_options(),
    )
    display_command(command)
    st.caption(
        "K is a front-end setting, so its sweep needs audio. Select the Fishervoice paper in the sidebar for it."
    )
    display_other_notes(report.notes)
