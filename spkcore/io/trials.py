"""Trial lists, keys, score files and enrollment lists, in the Kaldi, WeSpeaker, VoxCeleb, VoxSRC and NIST forms."""

from contextlib import suppress
from itertools import permutations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkcore.io.csv_export import write_csv
from spkcore.io.headers import find_columns, normalize_keyword
from spkcore.io.ids import check_unique_ids
from spkcore.io.kaldi_data import read_key_value_lines
from spkcore.io.regular_tables import RegularTable, read_regular_table, read_table_head
from spkcore.io.score_lines import format_score_lines
from spkcore.io.staging import get_format_suffix, stage_input
from spkcore.io.tables import TABLE_SUFFIXES, Table, has_matching_cell, is_number, read_table
from spkcore.storage.atomic import write_blocks
from spkcore.storage.file_kinds import SCORES
from spkcore.storage.outputs import write_output
from spkcore.utils import limits
from spkcore.utils.errors import InputError

TRIAL_COLUMN_ALIASES = {
    "enrol": "enrol enroll enrolid enrollid enrolment enrollment modelid model utt1 file1 path1 id1",
    "test": "test testid segmentid segment probe utt2 file2 path2 id2",
    "side": "side",
    "score": "score scores llr",
    "target": "targettype target label key istarget",
}
ID_COLUMNS = ("enrol", "test")
STANDARD_COLUMNS = (*ID_COLUMNS, "target", "score")
TARGET_LABELS = {"target", "tgt", "tar", "true", "yes", "same", "genuine", "1", "1.0"}
NONTARGET_LABELS = {"nontarget", "imp", "non", "false", "no", "different", "impostor", "0", "0.0", "-1"}
MAX_INFERRED_COLUMNS = 4
SECOND_ROLE_COST = 0.5  # so that a further column of text or integers is not taken for a label or a score
MAX_DISTINCT_LABELS = 1000  # bounds the work on a column that is not a label at all
MAX_SCORE_MAGNITUDE = 1e100
SPECIAL_ID_PATTERN = r'[\t-\r\x1c-\x1f\x85\pZ,;"]'  # Unicode whitespace, a separator or a quote


class _TrialLayout(NamedTuple):
    """`names` has one name for each column, and `columns` the index of each column that has a standard role."""

    has_header: bool
    names: list[str]
    columns: dict[str, int]


def _parse_target_label(text: str) -> bool | None:
    """Return True for a target label, False for a non-target label, and None for any other text."""
    label = text if any(map(str.isdigit, text)) else normalize_keyword(text)
    if label in TARGET_LABELS:
        return True
    if label in NONTARGET_LABELS:
        return False
    return None


def _is_header(cells: list[str]) -> bool:
    """Tell a header from a trial between recordings named `enrol` and `test`, which has a number or a label."""
    has_number = is_number(pd.Series(cells, dtype="str")).any()
    has_label = any(_parse_target_label(cell) is False for cell in cells)  # "target" may also name a column
    return not (has_number or has_label)


def _rate_column(cells: pd.Series) -> dict[str, float]:
    """Rate how well a sample fits each role. Ids can be integers too, so words and fractions are stronger evidence."""
    integer_share = cells.str.fullmatch("-?[0-9]+").mean()
    label_share = cells.map(_parse_target_label).notna().mean()
    return {
        "target": label_share**2 * (1.2 - 0.4 * integer_share),
        "score": is_number(cells).mean() * (1 - 0.6 * integer_share),
    }


def _infer_columns(table: Table, requires_score: bool) -> dict[str, int]:
    """Infer the columns of a list without a header. The label and the score follow the ids or, as in VoxCeleb, lead."""
    if table.column_count < (3 if requires_score else 2):
        expected = "enrol test score" if requires_score else "enrol test, with or without a label"
        raise table.make_row_error(0, f"expected {expected}")
    indices = range(min(table.column_count, MAX_INFERRED_COLUMNS))
    ratings = [_rate_column(table.sample_column(index)) for index in indices]
    role_choices: list[tuple[str, ...]] = [("score",)] if requires_score else [("target",), ("score",)]
    role_choices += [("score", "target")]

    best_layout = {"enrol": 0, "test": 1}
    best_rating = -np.inf
    for first_id, roles in product(indices[:-1], role_choices):
        free_indices = [index for index in indices if index not in (first_id, first_id + 1)]
        for role_indices in permutations(free_indices, len(roles)):
            if not set(range(first_id)) <= set(role_indices):
                continue
            rating = sum(ratings[index][role] for role, index in zip(roles, role_indices, strict=True))
            rating -= SECOND_ROLE_COST * (len(roles) - 1)
            rating -= ratings[first_id]["score"] > SECOND_ROLE_COST  # fractions are not ids
            if rating > best_rating:
                best_rating = rating
                best_layout = dict(zip((*roles, *ID_COLUMNS), (*role_indices, first_id, first_id + 1), strict=True))
    return best_layout


def _parse_target_column(table: Table | RegularTable, column: int) -> np.ndarray:
    labels = table.parse_categories(column)
    category_values = np.full(len(labels.categories), np.nan)
    parsed = [_parse_target_label(label) for label in labels.categories[:MAX_DISTINCT_LABELS]]
    category_values[: len(parsed)] = np.array(parsed, float)  # None becomes NaN
    values = category_values[labels.codes]
    is_invalid = np.isnan(values)
    if is_invalid.any():
        row = is_invalid.argmax()
        raise table.make_row_error(row, f"the label {labels[row][:60]!r} is not target, nontarget, 1 or 0")
    return values == 1


def _parse_score_column(table: Table | RegularTable, column: int) -> np.ndarray:
    scores = table.parse_numbers([column])[:, 0]
    is_valid = np.abs(scores) < MAX_SCORE_MAGNITUDE
    if not is_valid.all():
        row = is_valid.argmin()
        raise table.make_row_error(row, f"the score {scores[row]} is not a usable number")
    return scores


def _find_layout(table: Table, required_column: str) -> _TrialLayout:
    limits.check_limit(table.column_count, limits.MAX_LABEL_COLUMNS, table.name, "columns")
    columns = find_columns(table.first_row, TRIAL_COLUMN_ALIASES, table.name)
    if set(ID_COLUMNS) <= columns.keys() and (table.column_count == 2 or _is_header(table.first_row)):
        layout = _TrialLayout(True, table.first_row, columns)
    else:
        names = [f"column{index + 1}" for index in range(table.column_count)]
        layout = _TrialLayout(False, names, _infer_columns(table, requires_score=required_column == "score"))
    if required_column and required_column not in layout.columns:
        expected = "scores" if required_column == "score" else "labels (target or nontarget, 1 or 0)"
        raise InputError(f"{table.name} has no column of {expected}.")
    return layout


def _parse_trials(table: Table | RegularTable, layout: _TrialLayout, keep_further: bool) -> pd.DataFrame:
    columns = layout.columns
    trials = pd.DataFrame({name: table.parse_categories(columns[name]) for name in ID_COLUMNS})
    lacks_id = (trials["enrol"] == "") | (trials["test"] == "")
    if lacks_id.any():
        raise table.make_row_error(lacks_id.argmax(), "an id is missing")
    if "side" in columns:
        sides = pd.Series(table.parse_categories(columns["side"])).str.lower()
        if sides.nunique() > 1:
            trials["test"] = (trials["test"].astype("str") + "-" + sides).astype("category")
    if "target" in columns:
        trials["target"] = _parse_target_column(table, columns["target"])
    if "score" in columns:
        trials["score"] = _parse_score_column(table, columns["score"])
    if keep_further:
        for index, name in enumerate(layout.names):
            if name and index not in columns.values():
                trials[f"{name}_label" if name in STANDARD_COLUMNS else name] = table.parse_categories(index)
    return trials


def read_trials(path: str | Path, required_column: str = "", keep_further: bool = True) -> pd.DataFrame:
    """Read the categorical columns `enrol` and `test`, and `target` and `score` where present, in file order.

    `required_column` is "target", "score" or "". If a NIST list uses several sides, its tests are named `segment-side`.
    With `keep_further`, the other columns follow as categorical text. Without a header, the fourth is `column4`.
    """
    with stage_input(Path(path)) as staged_path:
        with suppress(InputError):  # `read_table` takes an irregular file, and reports any fault with its line.
            head = read_table_head(staged_path, TRIAL_COLUMN_ALIASES)
            layout = _find_layout(head, required_column)
            score_column = layout.columns.get("score")
            body = read_regular_table(staged_path, head, layout.has_header, score_column, limits.MAX_TRIALS)
            return _parse_trials(body, layout, keep_further)
        table = read_table(staged_path, limits.MAX_TRIALS, TRIAL_COLUMN_ALIASES)
    layout = _find_layout(table, required_column)
    return _parse_trials(table.drop_header() if layout.has_header else table, layout, keep_further)


def list_further_columns(trials: pd.DataFrame) -> list[str]:
    """List the columns of a trial table other than its ids, labels and scores."""
    return [name for name in trials if name not in STANDARD_COLUMNS]


def read_scores(path: str | Path, keep_further: bool = False) -> pd.DataFrame:
    """Read a score file, with the columns of `read_trials`."""
    return read_trials(path, "score", keep_further)


def _read_enrollment_pairs(path: Path) -> list[tuple[str, str]]:
    """Read pairs of a model id and a recording id."""
    if get_format_suffix(path) not in TABLE_SUFFIXES:
        lines = read_key_value_lines(path)
        first_row = " ".join(lines[0]).split()
        has_header = set(ID_COLUMNS) <= find_columns(first_row, TRIAL_COLUMN_ALIASES, path.name).keys()
        if not has_header:
            return [(model_id, recording_id) for model_id, value in lines for recording_id in value.split()]
    table = read_trials(path, keep_further=False)
    return list(zip(table["enrol"], table["test"], strict=True))


def read_enrollments(path: str | Path) -> dict[str, list[str]]:
    """Read each model's recording ids from Kaldi's spk2utt, or from a table with NIST's modelid and segmentid."""
    path = Path(path)
    enrollments: dict[str, list[str]] = {}
    with stage_input(path) as staged_path:
        for model_id, recording_id in _read_enrollment_pairs(staged_path):
            enrollments.setdefault(model_id, []).append(recording_id)
    for model_id, recording_ids in enrollments.items():
        if len(set(recording_ids)) < len(recording_ids):  # much faster than an index for each model
            check_unique_ids(recording_ids, f"In {path.name}, the model {model_id!r}")
    return enrollments


def write_scores(path: str | Path, trials: pd.DataFrame, scores: np.ndarray) -> None:
    """Write lines of `enrol test score`.

    If `path` ends in .csv or .tsv, or an id contains a separator or a quote, write a table with a header instead.
    """
    frame = trials[list(ID_COLUMNS)].astype("category").assign(score=scores)
    has_special_ids = any(has_matching_cell(frame[name].cat.categories, SPECIAL_ID_PATTERN) for name in ID_COLUMNS)
    if has_special_ids or Path(path).suffix.lower() in (".csv", ".tsv"):
        write_csv(path, frame, SCORES)
        return
    with write_output(path, SCORES) as temporary_path:
        write_blocks(temporary_path, format_score_lines(frame["enrol"].array, frame["test"].array, scores))
