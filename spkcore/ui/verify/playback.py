"""One input recording: its spectrogram and player, and the choice among its channels and voices."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spkcore.audio.decode import ChannelChoiceError
from spkcore.audio.utterance import SAMPLE_RATE, Utterance
from spkcore.audio.voices import VoiceChoice, VoiceChoiceError, format_turns
from spkcore.plots.recordings import plot_utterance
from spkcore.system.inputs import EmbeddedUtterance
from spkcore.system.model import System
from spkcore.ui.common.display import display_chart, display_error, escape_markdown, pause_for_new_result
from spkcore.utils.errors import InputError

MAX_PLAYBACK_SECONDS = 120

EmbeddingResult = EmbeddedUtterance | InputError
_previews: WeakKeyDictionary[Utterance, np.ndarray] = WeakKeyDictionary()


@dataclass
class InputRecording:
    """An example's path or a user's file, and its embedding results by model, channel and voice."""

    name: str
    source: Path | bytes
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    results: dict[tuple[str, int | None, VoiceChoice], EmbeddingResult] = field(default_factory=dict)

    def embed_voice(self, model: System, channel: int | None = None, voice: VoiceChoice = None) -> EmbeddingResult:
        """Return the embedded recording, or the error that embedding it raised."""
        key = (model.fingerprint, channel, voice)
        if key not in self.results:
            self.results = {other: result for other, result in self.results.items() if other[0] == model.fingerprint}
            try:
                self.results[key] = model.embed_recording(self.source, name=self.name, channel=channel, voice=voice)
            except InputError as error:
                self.results[key] = error.with_traceback(None)  # The traceback references the audio.
        return self.results[key]


class PendingPlot(NamedTuple):
    """An empty container, and the recording to plot in it."""

    container: DeltaGenerator
    recording_id: str
    utterance: Utterance


def display_pending_plots(plots: Sequence[PendingPlot]) -> None:
    """Fill the containers. The first chart makes the browser load Plotly, which would delay a decision by a second."""
    pause_for_new_result("plotted-recordings", [plot.recording_id for plot in plots])
    for container, recording_id, utterance in plots:
        with container:
            display_chart(plot_utterance(utterance), f"recording-plot-{recording_id}")


def _load_preview(utterance: Utterance) -> np.ndarray:
    """Return the samples for the player. They are cached, because a long recording is decoded on each access."""
    if utterance not in _previews:
        _previews[utterance] = utterance.samples[: MAX_PLAYBACK_SECONDS * SAMPLE_RATE + 1].copy()
    return _previews[utterance]


def display_player(samples: np.ndarray) -> None:
    """Display a player of the start of a recording at 16 kHz."""
    st.audio(samples[: MAX_PLAYBACK_SECONDS * SAMPLE_RATE], sample_rate=SAMPLE_RATE)
    if len(samples) > MAX_PLAYBACK_SECONDS * SAMPLE_RATE:
        st.caption(f"The player has the first {MAX_PLAYBACK_SECONDS} s.")


def _select_part(question: object, labels: Mapping[Any, str], key: str) -> Any:
    """Select a key of `labels`, or None until the user has chosen."""
    return st.radio(escape_markdown(question), list(labels), None, labels.__getitem__, key=key, persist_state="session")


def _select_voice(error: VoiceChoiceError, key: str) -> VoiceChoice:
    """Display who speaks when, and select one voice."""
    figure = plot_utterance(error.utterance, [voice.turns for voice in error.voices])
    display_chart(figure, f"recording-plot-{key}")
    display_player(_load_preview(error.utterance))
    labels: dict[VoiceChoice, str] = {
        index: escape_markdown(f"Voice {index + 1}: {format_turns(voice)}") for index, voice in enumerate(error.voices)
    }
    labels["all"] = "It is all one person"
    return _select_part(f"{len(error.voices)} voices were found. Which one do you mean?", labels, f"voice-{key}")


def _embed_selected_part(recording: InputRecording, model: System) -> EmbeddingResult | None:
    """Embed a recording, asking for its channel and its voice if it has several. None means no answer yet."""
    channel = None
    result = recording.embed_voice(model)
    if isinstance(result, ChannelChoiceError):
        labels = {index: f"Channel {index + 1}" for index in range(result.channel_count)}
        channel = _select_part(result, labels, f"channel-{recording.id}")
        if channel is None:
            return None
        result = recording.embed_voice(model, channel)
    if isinstance(result, VoiceChoiceError):
        # Another model or channel may number the voices differently, so it has its own choice.
        voice = _select_voice(result, f"{recording.id}-{channel}-{model.fingerprint}")
        return None if voice is None else recording.embed_voice(model, channel, voice)
    return result


def render_recording(
    recording: InputRecording, model: System, remove_recording: Callable[[str], None], pending_plots: list[PendingPlot]
) -> EmbeddedUtterance | None:
    """Embed and display a recording, and append its plot to `pending_plots`.

    Return None if it is unusable, or its channel or voice is not selected yet.
    """
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(f"**{escape_markdown(recording.name)}**", width="stretch")
        st.button("Remove", f"remove-{recording.id}", on_click=remove_recording, args=[recording.id], type="tertiary")
    result = _embed_selected_part(recording, model)
    if isinstance(result, InputError):
        display_error(result)
    if not isinstance(result, EmbeddedUtterance):
        return None
    utterance = result.utterance
    pending_plots.append(PendingPlot(st.container(key=f"pending-plot-{recording.id}"), recording.id, utterance))
    caption_column, player_column = st.columns(2, gap="xsmall", vertical_alignment="center")
    caption_column.caption(f"{utterance.speech_duration:.1f} s of speech in {utterance.duration:.1f} s")
    with player_column:
        display_player(_load_preview(utterance))
    return result
