"""The forms that add a corpus to the workspace."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from spkcore.corpus.download import LIBRISPEECH_SUBSETS
from spkcore.io.path_pattern import FILE_PREFIX_PATTERN
from spkcore.io.speaker_level import SpeakerCandidate, SpeakerChoiceError
from spkcore.ui.common.display import display_heading, display_progress, display_tabs, display_warnings, escape_markdown
from spkcore.ui.common.session import get_workspace, is_public_server
from spkcore.ui.common.url_state import set_url_values
from spkcore.workspace.jobs import DownloadTask
from spkcore.workspace.repository import MAX_NAME_LENGTH, Entry

OPEN_CORPUS_KEY = "open"  # the URL parameter that holds the id of the open corpus
CANDIDATES_STATE_KEY = "speaker-candidates"


def _add_and_select_corpus(add_corpus: Callable[..., Entry]) -> None:
    with st.spinner("Adding the corpus"), display_progress() as progress:
        set_url_values(OPEN_CORPUS_KEY, [add_corpus(progress=progress).id])
    st.session_state.pop(CANDIDATES_STATE_KEY, None)
    st.rerun()


def _enter_path_labels() -> tuple[int | None, str | None]:
    """Render the inputs of `read_corpus`'s `speaker_level` and `path_pattern`."""
    uses_prefix = st.checkbox("File names start with the speaker, as in anna-1.wav")
    help_text = "Matches the end of each path. `*` is any text within a name, and `**` any folders."
    pattern = st.text_input("A pattern on the path", placeholder="{speaker}-{session}/{emotion}/*", help=help_text)
    help_text = "1 means the folders at the top of the corpus."
    level = st.number_input("The depth of the speakers' folders", 1, 50, None, help=help_text, width=320)
    return level, pattern.strip() or (FILE_PREFIX_PATTERN if uses_prefix else None)


def _describe_candidate(candidate: SpeakerCandidate) -> str:
    origin = (
        f"The pattern {candidate.path_pattern}" if candidate.path_pattern else f"Folder level {candidate.speaker_level}"
    )
    return escape_markdown(f"{origin} gives {candidate.format_speakers()}")


def _render_submission(
    add_corpus: Callable[..., Entry], source: object, level: int | None, pattern: str | None
) -> None:
    """Render the form's button and, after an ambiguous tree was submitted as `source`, the choice of its speakers."""
    ambiguous_source, candidates = st.session_state.get(CANDIDATES_STATE_KEY, (None, []))
    if source == ambiguous_source:
        display_warnings(["The folders do not show who the speakers are. Choose them, and add the corpus again."])
        descriptions = list(map(_describe_candidate, candidates))
        index = st.radio("The speakers", range(len(candidates)), None, descriptions.__getitem__, key="speaker-choice")
        if index is not None:
            level = candidates[index].speaker_level
            pattern = candidates[index].path_pattern or pattern
    if st.form_submit_button("Add corpus", type="primary"):
        try:
            _add_and_select_corpus(partial(add_corpus, speaker_level=level, path_pattern=pattern))
        except SpeakerChoiceError as error:
            st.session_state[CANDIDATES_STATE_KEY] = (source, error.candidates)
            st.rerun()


def _enter_name() -> str:
    return st.text_input("Name", max_chars=MAX_NAME_LENGTH, placeholder="Optional", width=320).strip()


def _render_upload_form() -> None:
    upload_kind = st.radio(
        "Upload", ["A zip archive or files", "A folder"], horizontal=True, label_visibility="collapsed"
    )
    uploader_mode: Any = "directory" if upload_kind == "A folder" else True
    with st.form("corpus-upload", border=False):
        label = "Recordings in a folder for each speaker, or with a manifest.csv; or one file of vectors"
        files: Any = st.file_uploader(label, accept_multiple_files=uploader_mode, key=f"files-{uploader_mode}")
        with st.expander("Speaker labels from elsewhere"):
            level, pattern = _enter_path_labels()
            labels_file = st.file_uploader("For vectors: an utt2spk file, or a table with id and speaker", key="labels")
        name = _enter_name()

        def add_uploads(**options: Any) -> Entry:
            uploads = [(file.name, file.getvalue()) for file in files]
            labels_upload = (labels_file.name, labels_file.getvalue()) if labels_file else None
            return get_workspace().corpora.add_uploads(uploads, labels_upload, name, **options)

        _render_submission(add_uploads, [file.file_id for file in files], level, pattern)


def _render_path_form() -> None:
    with st.form("corpus-path", border=False):
        path = st.text_input("A folder, a manifest, a Kaldi directory, a zip archive or a file of vectors", key="path")
        with st.expander("Speaker labels from elsewhere"):
            level, pattern = _enter_path_labels()
            labels_path = st.text_input("For vectors: a file of labels")
        name = _enter_name()
        st.caption("Recordings in a folder are read in place, and never modified.")
        add_path = partial(get_workspace().corpora.add_path, path.strip(), labels_path.strip(), name)
        _render_submission(add_path, path, level, pattern)


def _render_demo_form() -> None:
    st.write("Generate a few minutes of synthetic voices, to try every step without recordings of your own.")
    if st.button("Generate the demo", type="primary"):
        _add_and_select_corpus(get_workspace().corpora.add_demo)


def _render_librispeech_form() -> None:
    st.write("Read English audiobooks from openslr.org, under CC BY 4.0. The download is checked against its checksum.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        help_text = "A dev or test set is some hundreds of megabytes, and a train set many gigabytes."
        subset = st.selectbox("Subset", list(LIBRISPEECH_SUBSETS), help=help_text, width=220)
        if st.button("Download", type="primary"):
            get_workspace().jobs.start_job(f"LibriSpeech {subset}", DownloadTask(subset))
            st.rerun()


def render_add_corpus_forms() -> None:
    """Render a tab for each way to add a corpus."""
    with st.container(gap=None):
        display_heading(
            "Add a corpus", "Recordings to train a whole system on, or vectors from any toolkit to explore at once."
        )
    renderers = {"Upload": _render_upload_form}
    if not is_public_server():  # Remote users must not read the server's files or start downloads on it.
        renderers["On this machine"] = _render_path_form
        renderers["LibriSpeech"] = _render_librispeech_form
    renderers["Synthetic demo"] = _render_demo_form
    with st.container(width=760):
        display_tabs("from", renderers)
