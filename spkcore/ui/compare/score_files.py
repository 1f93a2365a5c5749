"""The comparison of uploaded score files and a key, without a corpus."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from spkcore.experiment.export import format_compare_command
from spkcore.experiment.results import Comparison
from spkcore.experiment.score_files import ScoredKey, compare_scored_key, read_scored_key
from spkcore.experiment.systems import ComparedSystem
from spkcore.metrics.costs import Costs
from spkcore.ui.common.controls import bind_query_param, select_costs
from spkcore.ui.common.display import display_command, display_input_errors, display_progress, display_tabs
from spkcore.ui.common.uploads import cache_in_session, get_file_ids, open_upload_directory, write_uploaded_file
from spkcore.ui.compare.exports import render_save_form
from spkcore.ui.compare.fusion import LLR_FILE, AppliedFusion, render_fusion, select_fusion_inputs
from spkcore.ui.compare.results import render_results
from spkcore.ui.compare.widgets import render_comparison_downloads, select_baseline
from spkcore.workspace.repository import make_unique_name


class ScoreUploads(NamedTuple):
    """The inputs of `read_scored_key`. The score files are keyed by their systems' names."""

    score_files: dict[str, UploadedFile]
    key_file: UploadedFile | None
    labels_file: UploadedFile | None
    speakers_file: UploadedFile | None

    @property
    def file_ids(self) -> tuple[str, ...]:
        return get_file_ids(self.key_file, self.labels_file, self.speakers_file, *self.score_files.values())


def _select_uploads() -> ScoreUploads:
    help_text = "One for each system, in Kaldi, VoxCeleb or NIST format. They are joined to the key by id."
    score_files: dict[str, UploadedFile] = {}
    for file in st.file_uploader("Score files", accept_multiple_files=True, help=help_text, key="system-scores"):
        score_files[make_unique_name(file.name, score_files)] = file
    key_file = st.file_uploader("Key", help="The labelled trials. Any further column can group them.", key="score-key")
    with st.expander("Speakers and labels"):
        help_text = "A row for each speaker, such as vox1_meta.csv or spk2gender."
        speakers_file = st.file_uploader("Table of speakers", help=help_text, key="speaker-table")
        help_text = (
            "An utt2spk file, or a row for each recording. Without it, the key's target trials give the speakers."
        )
        labels_file = st.file_uploader("Labels of the recordings", help=help_text, key="recording-labels")
    return ScoreUploads(score_files, key_file, labels_file, speakers_file)


def _read_uploads(uploads: ScoreUploads) -> ScoredKey:
    assert uploads.key_file is not None
    with st.spinner("Reading"), open_upload_directory() as directory:
        score_paths = [write_uploaded_file(file, directory) for file in uploads.score_files.values()]
        scored_key = read_scored_key(
            write_uploaded_file(uploads.key_file, directory),
            score_paths,
            write_uploaded_file(uploads.labels_file, directory) if uploads.labels_file else None,
            write_uploaded_file(uploads.speakers_file, directory) if uploads.speakers_file else None,
        )
    return scored_key._replace(scores=dict(zip(uploads.score_files, scored_key.scores.values(), strict=True)))


def _compare_uploads(
    scored_key: ScoredKey, applied: AppliedFusion | None, columns: Sequence[str], costs: Costs
) -> Comparison:
    """Compare the score files, and their calibration or fusion as one more system."""
    scores = scored_key.scores
    if applied:
        llrs = applied.fusion.compute_llrs({name: scores[name] for name in applied.fusion.names})
        scored_key = scored_key._replace(
            scores={**scores, make_unique_name(applied.system_name, scores): llrs},
            notes=(*scored_key.notes, *applied.notes),
        )
    with display_progress() as progress:
        return compare_scored_key(scored_key, by=columns, costs=costs, progress=progress)


def _render_exports(comparison: Comparison, uploads: ScoreUploads, columns: Sequence[str]) -> None:
    st.subheader("Results", anchor=False)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        baseline = select_baseline(comparison)
        files = {"trials": uploads.key_file, "labels": uploads.labels_file, "speakers": uploads.speakers_file}
        command = format_compare_command(
            systems=[ComparedSystem(name if name in uploads.score_files else LLR_FILE) for name in comparison.names],
            costs=comparison.costs,
            baseline=baseline if baseline in uploads.score_files else LLR_FILE,
            **{option: file.name for option, file in files.items() if file},
        )
        command += "".join(f" --by {shlex.quote(column)}" for column in columns)
        render_comparison_downloads(comparison, baseline, command)
    display_command(command)
    render_save_form(comparison)


def render_score_files() -> None:
    """Render the uploaders, any calibration or fusion, and the comparison."""
    with st.sidebar:
        uploads = _select_uploads()
        with st.expander("Calibrate or fuse"):
            fusion_inputs = select_fusion_inputs()
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    with toolbar:
        costs = select_costs()
    applied = None
    with st.container(), display_input_errors():
        applied = render_fusion(fusion_inputs, uploads.score_files, costs)
    if not (uploads.score_files and uploads.key_file):
        st.info("Upload one or more score files and their key in the sidebar. They are kept only in this tab.")
        return

    scored_key = cache_in_session("scored-key", uploads.file_ids, lambda: _read_uploads(uploads))
    columns = toolbar.multiselect(
        "Break down by", scored_key.columns, placeholder="Nothing", width=300, **bind_query_param("groups")
    )
    cache_key = (uploads.file_ids, applied and (applied.fusion, tuple(applied.notes)), tuple(columns), costs)
    with st.container():
        comparison = cache_in_session(
            "score-comparison", cache_key, lambda: _compare_uploads(scored_key, applied, columns, costs)
        )
    renderers = {
        "Results": lambda: render_results(comparison),
        "Export": lambda: _render_exports(comparison, uploads, columns),
    }
    display_tabs("scores-tab", renderers)
