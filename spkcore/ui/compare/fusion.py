"""Calibration and fusion of score files: the development files, the fitted weights, and their application."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import streamlit as st
from msgspec.structs import replace
from streamlit.runtime.uploaded_file_manager import UploadedFile

from spkcore.calibration.fusion import ScoreFusion, fit_score_fusion
from spkcore.experiment.score_calibration import apply_score_fusion, check_fusion, evaluate_fusion
from spkcore.io.score_files import read_key_and_scores
from spkcore.io.trials import write_scores
from spkcore.metrics.costs import Costs
from spkcore.storage.archive import load_record, save_record
from spkcore.ui.common.display import Column, display_download_button, display_notes, display_table, escape_markdown
from spkcore.ui.common.uploads import cache_in_session, get_file_ids, open_upload_directory, write_uploaded_file
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

FUSION_FILE = "calibration.spk"
LLR_FILE = "llrs.txt"


class FusionInputs(NamedTuple):
    """A development key with its score files and the prior of the fit, or else a saved fusion."""

    key_file: UploadedFile | None
    score_files: list[UploadedFile]
    prior: float
    fusion_file: UploadedFile | None


class FittedFusion(NamedTuple):
    """A fusion and its file. One that was fitted here also has its development metrics, notes and test ids."""

    fusion: ScoreFusion
    content: bytes
    table: pd.DataFrame | None = None
    notes: Sequence[Notice] = ()
    test_ids: Sequence[str] = ()


class AppliedFusion(NamedTuple):
    """A fusion whose `names` are those of the files that it was applied to, and the notes that qualify its result."""

    fusion: ScoreFusion
    llr_content: bytes
    notes: Sequence[Notice]

    @property
    def system_name(self) -> str:
        return "Fused" if len(self.fusion.names) > 1 else f"{self.fusion.names[0]}, calibrated"


def select_fusion_inputs() -> FusionInputs:
    """Render the uploaders of a calibration or a fusion."""
    st.caption("Fit on development trials, which have other speakers than those above. Several files are fused.")
    help_text = "The weight of the target trials in the fit. At 0.5 it minimises Cllr."
    return FusionInputs(
        score_files=st.file_uploader("Development scores", accept_multiple_files=True, key="development-scores"),
        key_file=st.file_uploader("Development key", key="development-key"),
        prior=st.number_input("Prior", 1e-6, 0.999999, 0.5, 0.01, "%g", help=help_text),
        fusion_file=st.file_uploader("Or a saved calibration", key="saved-fusion"),
    )


def _fit_fusion(inputs: FusionInputs, costs: Costs, directory: Path) -> FittedFusion:
    if inputs.fusion_file:
        if inputs.key_file or inputs.score_files:
            raise InputError("Give either development files or a saved calibration: remove the other.")
        fusion = load_record(write_uploaded_file(inputs.fusion_file, directory), ScoreFusion)
        return FittedFusion(fusion, inputs.fusion_file.getvalue())
    assert inputs.key_file is not None
    score_paths = [write_uploaded_file(file, directory) for file in inputs.score_files]
    key, scores, notes = read_key_and_scores(write_uploaded_file(inputs.key_file, directory), score_paths)
    is_target = key["target"].to_numpy()
    fusion = fit_score_fusion(scores, is_target, inputs.prior)
    table = evaluate_fusion(fusion, scores, is_target, costs)
    path = directory / "output" / FUSION_FILE
    save_record(path, fusion)
    return FittedFusion(fusion, path.read_bytes(), table, notes + check_fusion(table), key["test"].cat.categories)


def _display_fitted_fusion(fitted: FittedFusion) -> None:
    fusion = fitted.fusion
    terms = [f"{weight:+.4g} × {name}" for name, weight in zip(fusion.names, fusion.weights, strict=True)]
    st.markdown(f"**Log likelihood ratio** = {escape_markdown(' '.join([f'{fusion.offset:.4g}', *terms]))}")
    if fitted.table is not None:
        titles = {"min_dcf": "minDCF", "act_dcf": "Actual DCF", "cllr": "Cllr", "min_cllr": "minCllr"}
        columns = {name: Column(title, "{:.3f}") for name, title in titles.items()}
        display_table(fitted.table, system=Column("Development scores"), eer=Column("EER", "{:.2%}"), **columns)
    display_notes(fitted.notes)


def _select_applied_names(fusion: ScoreFusion, names: list[str]) -> tuple[str, ...]:
    """Select the score file that takes each weight of `fusion`. The default is the file of that name, or the next."""
    defaults = fusion.match_names(sorted(names, key=lambda name: name not in fusion.names)[: len(fusion.names)])
    selected_names = tuple(
        st.selectbox(f"Weight of {escape_markdown(fitted_name)} goes to", names, names.index(default), width=260)
        for fitted_name, default in zip(fusion.names, defaults, strict=True)
    )
    if len(set(selected_names)) < len(selected_names):
        raise InputError("Each weight needs a different score file.")
    return selected_names


def _apply_fusion(fitted: FittedFusion, files: dict[str, UploadedFile], directory: Path) -> AppliedFusion:
    paths = [write_uploaded_file(file, directory) for file in files.values()]
    trials, llrs, _ = apply_score_fusion(replace(fitted.fusion, names=tuple(path.name for path in paths)), paths)
    path = directory / "output" / LLR_FILE
    write_scores(path, trials, llrs)
    notes = []
    if shared_count := trials["test"].cat.categories.isin(fitted.test_ids).sum():
        text = f"{shared_count:,} test recordings are also in the development key, so the fitted system is optimistic."
        notes.append(Notice("development_trials_overlap", text))
    return AppliedFusion(replace(fitted.fusion, names=tuple(files)), path.read_bytes(), notes)


def render_fusion(inputs: FusionInputs, score_files: dict[str, UploadedFile], costs: Costs) -> AppliedFusion | None:
    """Fit or load a fusion, apply it to `score_files`, and offer both results. None if there is nothing to apply."""
    if not (inputs.fusion_file or (inputs.key_file and inputs.score_files)):
        return None
    with st.container(border=True, key="fusion"), open_upload_directory() as directory:
        fit_key = (get_file_ids(inputs.fusion_file, inputs.key_file, *inputs.score_files), inputs.prior, costs)
        fitted = cache_in_session("fitted-fusion", fit_key, lambda: _fit_fusion(inputs, costs, directory))
        _display_fitted_fusion(fitted)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            display_download_button("Calibration", lambda: fitted.content, FUSION_FILE)
            if len(score_files) < len(fitted.fusion.names):
                st.caption("To apply it, upload a file for each weight under Score files.")
                return None
            files = {name: score_files[name] for name in _select_applied_names(fitted.fusion, list(score_files))}
            apply_key = (fit_key, get_file_ids(*files.values()))
            applied = cache_in_session("applied-fusion", apply_key, lambda: _apply_fusion(fitted, files, directory))
            display_download_button("Calibrated scores", lambda: applied.llr_content, LLR_FILE)
    return applied
