"""The input of recordings.

A panel holds only what the user put in it. Its recordings are kept in the session's memory rather than in the upload
widget, which loses its files whenever another task or page is displayed.
"""

import uuid
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from spkcore import bundle
from spkcore.audio.utterance import SAMPLE_RATE
from spkcore.system.inputs import EmbeddedUtterance
from spkcore.system.model import System
from spkcore.ui.verify.playback import InputRecording, PendingPlot, render_recording
from spkcore.workspace.repository import make_unique_name

UPLOAD_INPUT = "Upload"
MICROPHONE_INPUT = "Microphone"
EXAMPLE_INPUT = "Example"
EXAMPLE_LABEL = "{} (a synthetic voice)"


@dataclass
class RecordingPanel:
    """The recordings of one panel. The input widgets' keys include `widget_id`, so a new one empties them."""

    key: str
    allow_multiple: bool
    recordings: list[InputRecording] = field(default_factory=list)
    widget_id: str = ""

    def get_widget_key(self, input_method: str) -> str:
        return f"{self.key}-{input_method}-{self.widget_id}"

    def add_recording(self, name: str, source: Path | bytes) -> None:
        """Add a recording. Examples never share a panel with the user's own, or with each other."""
        if self.allow_multiple and isinstance(source, bytes):
            retained = [recording for recording in self.recordings if isinstance(recording.source, bytes)]
        else:
            retained = []
        unique_name = make_unique_name(name, [recording.name for recording in retained])
        self.recordings = [*retained, InputRecording(unique_name, source)]
        self.widget_id = uuid.uuid4().hex

    def add_example(self, name: str) -> None:
        self.add_recording(EXAMPLE_LABEL.format(name), bundle.list_example_clips()[name])

    def remove_recording(self, recording_id: str) -> None:
        self.recordings = [recording for recording in self.recordings if recording.id != recording_id]


def get_panel(key: str, allow_multiple: bool = False) -> RecordingPanel:
    """Return this session's panel called `key`."""
    return st.session_state.setdefault(f"{key}-panel", RecordingPanel(key, allow_multiple))


def _take_upload(upload: UploadedFile) -> bytes:
    """Return the content of an upload, and release Streamlit's copy, which would outlive the recording."""
    context = get_script_run_ctx()
    if context and isinstance(context.uploaded_file_mgr, MemoryUploadedFileManager):
        context.uploaded_file_mgr.remove_file(context.session_id, upload.file_id)
    return upload.getvalue()


def _move_input_to_panel(panel: RecordingPanel, input_method: str) -> None:
    """Add the value of the input widget to `panel`, which empties the widget.

    Every run does this. An `on_change` callback runs once, and loses the upload if another upload interrupts it.
    """
    value = st.session_state.get(panel.get_widget_key(input_method))
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, UploadedFile):
            name = "Microphone recording" if input_method == MICROPHONE_INPUT else item.name
            panel.add_recording(name, _take_upload(item))
        elif isinstance(item, str):
            panel.add_example(item)


def _render_input_widget(panel: RecordingPanel, input_method: str) -> None:
    widget_key = panel.get_widget_key(input_method)
    with st.container(key=f"{panel.key}-{input_method.lower()}"):
        if input_method == UPLOAD_INPUT:
            label = "One or more recordings of one person" if panel.allow_multiple else "One audio or video file"
            st.file_uploader(label, accept_multiple_files=panel.allow_multiple, key=widget_key)
        elif input_method == MICROPHONE_INPUT:
            st.audio_input("Speak for about 10 seconds", sample_rate=SAMPLE_RATE, key=widget_key)
        else:
            st.selectbox(
                "Example",
                list(bundle.list_example_clips()),
                index=None,
                format_func=EXAMPLE_LABEL.format,
                key=widget_key,
                placeholder="Choose an example",
                label_visibility="collapsed",
            )


def render_panel(
    panel: RecordingPanel, title: str, model: System, pending_plots: list[PendingPlot]
) -> list[EmbeddedUtterance]:
    """Render a panel, and return its recordings embedded. The list is empty unless all are usable."""
    with st.container(border=True, key=f"{panel.key}-card", gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader(title, anchor=False)
            input_method = st.segmented_control(
                title,
                [UPLOAD_INPUT, MICROPHONE_INPUT, EXAMPLE_INPUT],
                default=UPLOAD_INPUT,
                required=True,
                key=f"{panel.key}-way",
                label_visibility="collapsed",
                persist_state="session",
            )
        _move_input_to_panel(panel, input_method)
        _render_input_widget(panel, input_method)
        results = [
            render_recording(recording, model, panel.remove_recording, pending_plots) for recording in panel.recordings
        ]
    utterances = [result for result in results if result is not None]
    return utterances if len(utterances) == len(results) else []
