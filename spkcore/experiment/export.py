"""Exports of a comparison: LaTeX tables, score files and the command that reproduces it."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TypeVar
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd

from spkcore.corpus.synthetic import SyntheticConfig
from spkcore.experiment.external_scores import COSINE_NAME, COSINE_SPEC, ExternalScores
from spkcore.experiment.results import Comparison, join_notes
from spkcore.experiment.study import Study
from spkcore.experiment.sweep import Grid
from spkcore.experiment.systems import ComparedSystem, format_settings, format_system_spec, get_by_vector_set
from spkcore.io.csv_export import format_csv
from spkcore.metrics.costs import SRE08, Costs
from spkcore.storage import file_kinds
from spkcore.storage.outputs import write_bytes_output
from spkcore.utils.notices import Notice

Caption = TypeVar("Caption", bound=str)

# The codes of the notes that make a figure optimistic, or change which trials or settings it covers.
CAVEAT_CODES = frozenset(
    {
        "no_sessions",
        "identification_without_sessions",
        "training_speaker_overlap",
        "split_ignored",
        "test_speakers_excluded",
        "test_copies_excluded",
        "repeated_vectors_excluded",
        "unusable_trials_excluded",
        "key_conflicts_with_speakers",
        "missing_scores",
        "subsampled",
        "cross_validation",
        "intervals_unreliable",
        "groups_omitted",
        "development_trials_overlap",
        "dimension_reduced",
        "length_norm_disabled",
        "calibration_failed",
        "external_calibration",
    }
)

# pandas' own escaping leaves < > | [ ] * and line breaks as they are.
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: "{" + character + "}" for character in "[]*"},  # After \\, these would be read as its options.
        "\n": " ",
        "\r": " ",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def select_caveats(notes: Iterable[Notice]) -> list[Notice]:
    """Select the notes to show beside the figures. An export takes all notes."""
    return [note for note in notes if note.code in CAVEAT_CODES]


def _format_latex_text(value: object) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return text.translate(_LATEX_ESCAPES)


def format_latex_table(table: pd.DataFrame, caption: str = "", notes: Iterable[str] = ()) -> str:
    """Format a table for the booktabs package, with all text escaped. `notes` are set below it."""
    styler = table.style.hide(axis="index")
    styler.format(_format_latex_text, na_rep="")
    styler.format_index(_format_latex_text, axis="columns")
    latex = styler.to_latex(
        column_format="l" * table.shape[1],
        hrules=True,
        caption=_format_latex_text(caption) if caption else None,
        position_float="centering" if caption else None,
    )
    if note_text := _format_latex_text(join_notes(notes)):
        footer = rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {note_text}}}"
        latex = latex.replace("\\end{tabular}\n", f"\\end{{tabular}}\n{footer}\n")
    return latex


def format_latex_tables(tables: Mapping[Caption, pd.DataFrame], notes: Sequence[str]) -> str:
    """Format tables by caption. Each has the notes, since any one may be copied into a paper alone."""
    return "\n".join(format_latex_table(table, caption, notes) for caption, table in tables.items())


def _format_option(name: str, value: object) -> list[str]:
    """Format one option as command-line arguments. None, "" and the default `intervals=True`, give none."""
    name = name.replace("_", "-")
    if value is None or value == "" or (name == "intervals" and value is True):
        return []
    if isinstance(value, list | tuple):
        return [argument for item in value for argument in _format_option(name, item)]
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    return [f"--{name}", str(value)]


def format_compare_command(
    corpus: str | SyntheticConfig = "",
    systems: Sequence[ComparedSystem] = (),
    conditions: Iterable[str] = (),
    costs: Costs = SRE08,
    baseline: str | None = None,
    grid: Grid | None = None,
    best: bool = False,
    **other_options: object,
) -> str:
    """Format the `spkcore compare` command for a view, quoted for a POSIX shell.

    `corpus` is a path, or "" for the bundled corpus. Empty `systems` means those of the weighted-LDA paper. The name
    of a system without a config is the path of its score file. An option whose value is None is omitted.
    """
    arguments = ["spkcore", "compare"]
    if isinstance(corpus, SyntheticConfig):
        corpus = format_settings("synthetic", corpus)
    if corpus:
        arguments.append(f"./{corpus}" if corpus.startswith("-") else corpus)

    systems = sorted(systems, key=lambda system: system.config is None)
    for system in systems:
        if system.config:
            arguments += ["--system", format_system_spec(system.config, system.vector_set_name)]
        elif system.name == COSINE_NAME:
            arguments += ["--system", COSINE_SPEC]
        else:
            arguments += ["--scores", system.name]
    for condition in conditions:
        arguments += ["--condition", condition]
    if costs != SRE08:
        arguments += ["--dcf", costs.name]
    # Without a --system, the command adds a default one in first position, so the baseline is then given by name.
    positions = {system.name: position for position, system in enumerate(systems, 1) if systems[0].config}
    if baseline and positions.get(baseline) != 1:
        arguments += ["--baseline", str(positions.get(baseline, baseline))]
    for name, values in (grid or {}).items():
        arguments += ["--sweep", f"{name}={','.join(map(str, values))}"]
    if best:
        arguments.append("--best")
    for name, value in other_options.items():
        arguments += _format_option(name, value)
    return shlex.join(arguments)


def format_key_csv(study: Study, conditions: Iterable[str]) -> str:
    """Format the trials of these conditions as CSV, for another system to score."""
    table = pd.concat(map(study.build_trial_table, conditions)).drop_duplicates(["enrol", "test"])
    return format_csv(table.assign(target=table["target"].map({True: "target", False: "nontarget"})))


def _iterate_score_files(studies: Mapping[str, Study], comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Yield file names and contents: system N's uncalibrated scores as `system-N.csv`, and the trials as `key.csv`."""
    study = get_by_vector_set(studies, comparison.systems[0].vector_set_name)
    yield "key.csv", format_key_csv(study, comparison.conditions)
    for position, system in enumerate(comparison.systems, 1):
        if system.config:
            study = get_by_vector_set(studies, system.vector_set_name)
            score_trials = partial(study.scores, system.config)
        elif system.name == COSINE_NAME:
            score_trials = partial(ExternalScores.from_cosine().score_trials, study)
        else:
            continue
        tables = [study.build_trial_table(condition, score_trials(condition)) for condition in comparison.conditions]
        table = pd.concat(tables).drop_duplicates(["enrol", "test"])
        yield f"system-{position}.csv", format_csv(table[["enrol", "test", "score"]])


def write_score_files(output_directory: Path, studies: Mapping[str, Study], comparison: Comparison) -> None:
    """Write the key and each back end's scores into `output_directory`."""
    for file_name, content in _iterate_score_files(studies, comparison):
        kind = file_kinds.KEY if file_name == "key.csv" else file_kinds.SCORES
        write_bytes_output(output_directory / file_name, content.encode(), kind)


def build_score_archive(studies: Mapping[str, Study], comparison: Comparison) -> bytes:
    """Build a zip archive of the files that `write_score_files` writes."""
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for file_name, content in _iterate_score_files(studies, comparison):
            archive.writestr(file_name, content)
    return buffer.getvalue()
