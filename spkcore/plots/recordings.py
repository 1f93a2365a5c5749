"""Plots of recordings: envelopes, spectrograms and durations."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spkcore.audio.utterance import DEFAULT_FBANK, Utterance
from spkcore.audio.vad import LOG_ENERGY_PER_DB
from spkcore.plots.style import (
    NEUTRAL_COLOR,
    NONTARGET_COLOR,
    PALETTE,
    TARGET_COLOR,
    Trace,
    build_figure,
    compute_bin_centers,
)

MAX_TIME_BINS = 500  # Frames are pooled into bins, so the size of the figure does not grow with the recording.
DYNAMIC_RANGE_DB = 55
LOUDNESS_EXPONENT = 0.3  # of the power, so that quiet speech stays visible in the envelope
FREQUENCY_TICKS_KHZ = (1, 4)
SPECTROGRAM_COLOR_SCALE = [[0, "rgba(0,119,187,0)"], [0.6, "rgba(0,119,187,0.7)"], [1, NONTARGET_COLOR]]

Turns = Sequence[tuple[float, float]]  # the start and the end of each turn in seconds, in order


def _build_envelope_trace(times: np.ndarray, amplitudes: np.ndarray, name: str, color: str) -> Trace:
    """Return a filled polygon that mirrors `amplitudes` about zero."""
    return {
        "x": np.concatenate([times, times[::-1]]),
        "y": np.concatenate([amplitudes, -amplitudes[::-1]]).astype(np.float32),
        "yaxis": "y2",
        "mode": "lines",
        "line": {"width": 0},
        "fill": "toself",
        "fillcolor": color,
        "name": name,
        "text": name,
        "hoveron": "fills",
        "hoverinfo": "text",
    }


def _mask_turns(times: np.ndarray, turns: Turns) -> np.ndarray:
    """Return a mask of the `times` that lie in a turn."""
    return np.searchsorted(np.ravel(turns), times, side="right") % 2 == 1


def plot_utterance(utterance: Utterance, voice_turns: Sequence[Turns] = ()) -> go.Figure:
    """Plot the amplitude envelope, blue for speech and gray elsewhere, above the mel spectrogram.

    With the turns of several voices, each voice's speech has its own color.
    """
    frame_count = len(utterance.speech_mask)
    start_frames = np.unique(np.arange(MAX_TIME_BINS) * frame_count // MAX_TIME_BINS)
    frames_per_bin = np.diff(start_frames, append=frame_count)
    times = (start_frames / DEFAULT_FBANK.frame_rate).astype(np.float32)
    log_energies = np.stack(
        [frames.mean(axis=0, dtype=float) for frames in np.split(utterance.fbank, start_frames[1:])]
    )

    is_speech = np.add.reduceat(utterance.speech_mask, start_frames, dtype=int) >= frames_per_bin / 2
    amplitudes = np.exp(log_energies - log_energies.max()).sum(axis=1) ** LOUDNESS_EXPONENT
    masks = {f"Voice {number}": is_speech & _mask_turns(times, turns) for number, turns in enumerate(voice_turns, 1)}
    masks = masks or {"Speech": is_speech}
    envelopes = [
        _build_envelope_trace(times, amplitudes * mask, name, color)
        for (name, mask), color in zip(masks.items(), cycle(PALETTE))
    ]
    envelopes.append(_build_envelope_trace(times, amplitudes * ~is_speech, "Not speech", NEUTRAL_COLOR))

    energies_db = log_energies / LOG_ENERGY_PER_DB
    intensities = np.clip(energies_db - energies_db.max() + DYNAMIC_RANGE_DB, 0, None).astype(np.uint8)
    spectrogram = {
        "type": "heatmap",
        "x0": 0,
        "dx": frame_count / len(times) / DEFAULT_FBANK.frame_rate,
        "z": intensities.T,
        "zsmooth": "fast",  # Plotly then scales one image, which needs a uniform `dx`, and fills no rectangle per cell.
        "colorscale": SPECTROGRAM_COLOR_SCALE,
        "showscale": False,
        "hoverinfo": "skip",
    }
    frequency_ticks = {
        "tickvals": np.searchsorted(DEFAULT_FBANK.compute_center_frequencies() / 1000, FREQUENCY_TICKS_KHZ),
        "ticktext": [f"{frequency} kHz" for frequency in FREQUENCY_TICKS_KHZ],
    }
    return build_figure(
        [spectrogram, *envelopes],
        height=160 if voice_turns else 130,
        xaxis={"ticksuffix": " s", "showgrid": False, "range": [0, times[-1]], "automargin": False},
        yaxis=frequency_ticks | {"domain": [0, 0.64], "showgrid": False, "fixedrange": True},
        yaxis2={"domain": [0.67, 1], "tickvals": [0], "ticktext": ["Speech"], "fixedrange": True, "showgrid": False},
        margin={"l": 50, "r": 0, "t": 4, "b": 24, "pad": 2},
        showlegend=bool(voice_turns),
    )


def plot_duration_histogram(recordings: pd.DataFrame) -> go.Figure:
    """Plot the distribution of the "seconds" column of `recordings`."""
    durations = recordings["seconds"]
    counts, bin_edges = np.histogram(durations, bins=30, range=(0, 1.1 * durations.max()))
    histogram = {
        "type": "bar",
        "x": compute_bin_centers(bin_edges),
        "y": counts / counts.sum(),
        "marker": {"color": TARGET_COLOR},
    }
    return build_figure(
        [histogram], "Duration (s)", "Share of recordings", 260, bargap=0.1, yaxis={"tickformat": ".0%"}
    )
