"""Scatter plots of the embeddings before and after the projection."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import streamlit as st

from spkcore.corpus.recordings import load_recording
from spkcore.experiment.layout import LAYOUTS, LEADING_AXES, align_points, compute_layout, sample_speakers
from spkcore.experiment.study import Study
from spkcore.plots.embedding import plot_embeddings
from spkcore.types.labels import list_further_labels
from spkcore.ui.common.controls import bind_query_param
from spkcore.ui.common.display import display_input_errors, display_table
from spkcore.ui.common.downloads import display_downloadable_chart
from spkcore.ui.common.sources import load_studies
from spkcore.ui.common.state import BackendSelection

PLAYBACK_SAMPLE_RATE = 16_000
_PREVIOUS_POINTS_STATE_KEY = "previous-points"
_SELECTED_RECORDING_STATE_KEY = "selected-recording"


class PlotSettings(NamedTuple):
    """The values of the plots' controls."""

    layout: str
    color_column: str
    speaker_group: str
    speaker_count: int
    dimension: int


def _select_plot_settings(study: Study) -> PlotSettings:
    color_columns = list(dict.fromkeys(["speaker", "sex", "channel", *study.label_columns]))
    help_text = "Training speakers look better separated than unseen ones."
    with st.container(horizontal=True, vertical_alignment="bottom"):
        return PlotSettings(
            layout=st.selectbox("Layout", LAYOUTS, width=140, **bind_query_param("layout")),
            color_column=st.selectbox("Colour by", color_columns, width=120, **bind_query_param("colour")),
            speaker_group=st.selectbox(
                "Speakers", ["unseen", "training"], width=120, help=help_text, **bind_query_param("speakers")
            ),
            speaker_count=st.number_input("How many", 2, 60, 8, 2, width=130, **bind_query_param("shown")),
            dimension=3 if st.toggle("3-D", **bind_query_param("3d")) else 2,
        )


def render_embeddings(selection: BackendSelection) -> None:
    """Render both scatter plots, their controls, and the recording whose point was clicked."""
    studies = load_studies(selection.source)
    study = selection.study
    before_column, after_column = st.columns(2)
    layout, color_column, speaker_group, speaker_count, dimension = _select_plot_settings(study)
    vector_set = study.unseen if speaker_group == "unseen" else study.train
    sample_key = (selection.vector_set_name, speaker_group, speaker_count)
    sample = studies.get_or_compute(sample_key, lambda: sample_speakers(vector_set, speaker_count))
    labels = sample.labels
    if color_column not in labels:  # A trial list's training set may lack a column of its test set.
        labels = labels.assign(**{color_column: ""})
    selected_rows = np.flatnonzero(labels["id"] == st.session_state.get(_SELECTED_RECORDING_STATE_KEY)).tolist()

    def compute_points(is_projected: bool) -> np.ndarray:
        vectors = sample.vectors
        if is_projected:
            vectors = study.fit_backend(selection.config).project_vectors(vectors)
        with st.spinner(f"Computing {layout}"):
            return compute_layout(vectors, layout, dimension)

    def render_scatter_plot(points: np.ndarray, key: str) -> None:
        display_downloadable_chart(
            plot_embeddings(points, labels, color_column, selected_rows),
            key,
            f"embedding-{key}",
            on_select=partial(_store_clicked_recording, key, labels["id"]),
            selection_mode="points",
        )

    layout_key = (sample_key, layout, dimension)
    plot_key = (selection.source.cache_key, selection.source.protocol, layout_key)
    before_column.markdown("**Speakers before** the projection")
    after_column.markdown("**Speakers after** the projection")
    input_points = studies.get_or_compute(layout_key, lambda: compute_points(is_projected=False))
    points = studies.get_or_compute((layout_key, selection.config), lambda: compute_points(is_projected=True))
    with before_column:
        render_scatter_plot(input_points, "before")
    with after_column:
        render_scatter_plot(_align_to_previous_plot(points, input_points, layout, plot_key), "after")

    if selected_rows:
        _render_recording(labels.iloc[selected_rows], selection.source.is_playable)
        return
    rotation_text = "" if layout == LEADING_AXES else ", and are rotated to match the previous plot"
    hint = "Click a point to see its recording." if dimension == 2 else "Drag to rotate. Points are clickable in 2-D."
    st.caption(f"{len(points)} of {len(vector_set.labels):,} recordings. The axes have no unit{rotation_text}. {hint}")


def _store_clicked_recording(chart_key: str, recording_ids: pd.Series) -> None:
    clicked_points = st.session_state[chart_key].selection.points
    clicked_id = recording_ids[clicked_points[0]["customdata"][0]] if clicked_points else None
    st.session_state[_SELECTED_RECORDING_STATE_KEY] = clicked_id


def _align_to_previous_plot(points: np.ndarray, input_points: np.ndarray, layout: str, plot_key: object) -> np.ndarray:
    """Align `points` to the previous plot if it had the same `plot_key`, and to `input_points` otherwise."""
    previous_key, previous_points = st.session_state.get(_PREVIOUS_POINTS_STATE_KEY, (None, None))
    aligned_points = align_points(points, previous_points if previous_key == plot_key else input_points, layout)
    st.session_state[_PREVIOUS_POINTS_STATE_KEY] = (plot_key, aligned_points)
    return aligned_points


def _render_recording(labels: pd.DataFrame, is_playable: bool) -> None:
    """Display the labels of the only row of `labels`, and a player if the corpus has its audio."""
    row: Any = next(labels.itertuples())
    fields = {
        "Recording": row.id,
        "Speaker": row.speaker,
        "Session": row.session,
        "Sex": row.sex,
        "Channel": row.channel,
        "Length": f"{row.seconds:.1f} s" if row.seconds > 0 else "",
        **labels[list_further_labels(labels)].iloc[0],
    }
    with st.container(border=True), display_input_errors():
        display_table(pd.DataFrame([{title: text for title, text in fields.items() if text}]))
        if not is_playable:
            st.caption("This corpus holds vectors only, so there is nothing to play.")
            return
        st.audio(load_recording(row, PLAYBACK_SAMPLE_RATE).samples, sample_rate=PLAYBACK_SAMPLE_RATE)
        if row.id != row.source:
            st.caption("This point is an augmented copy. The player has the original recording.")
