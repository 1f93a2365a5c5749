"""Label files for vectors: an utt2spk file, a table with a header, or a list of ids or speakers."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from spkcore.io.headers import find_columns
from spkcore.io.ids import check_unique_ids, format_id_examples, match_ids
from spkcore.io.kaldi_data import join_label_lists
from spkcore.io.labels import LABEL_COLUMN_ALIASES, parse_headerless_labels, parse_label_columns
from spkcore.io.tables import read_table
from spkcore.storage.file_kinds import is_generated_table
from spkcore.storage.outputs import list_sidecar_paths
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

FALLBACK_NAME_TEMPLATES = (
    "{stem}.tsv",
    "{stem}.csv",
    "{stem}.txt",
    "{stem}.labels",
    "utt2spk",
    "labels.tsv",
    "labels.csv",
    "labels.txt",
)


class LabelFile(NamedTuple):
    name: str
    labels: pd.DataFrame


def find_label_file(vectors_path: Path, ids: pd.Series | None, notes: list[Notice]) -> LabelFile | None:
    """Find and read a label file beside `vectors_path`. Any but the one that `write_vectors` writes gets a note.

    A file that has ids, and none of `ids`, belongs to other vectors.
    """
    for path in list_sidecar_paths(vectors_path):
        if path.is_file():
            return LabelFile(path.name, read_label_file(path))
    for template in FALLBACK_NAME_TEMPLATES:
        path = vectors_path.with_name(template.format(stem=vectors_path.stem))
        if path.is_file() and not is_generated_table(path):
            labels = read_label_file(path)
            listed_ids = labels.get("id")
            if ids is not None and listed_ids is not None and (match_ids(ids, listed_ids.unique()) < 0).all():
                message = (
                    f"{path.name} was not used: it has ids such as {format_id_examples(listed_ids)}, and "
                    f"{vectors_path.name} has {format_id_examples(ids)}."
                )
                notes.append(Notice("label_file_unrelated", message))
                continue
            notes.append(Notice("label_file_found", f"The labels of {vectors_path.name} were taken from {path.name}."))
            return LabelFile(path.name, labels)
    return None


def read_label_file(path: Path) -> pd.DataFrame:
    """Read `id`, `speaker` or both, and any further columns."""
    table = read_table(path, aliases=LABEL_COLUMN_ALIASES)
    if find_columns(table.first_row, LABEL_COLUMN_ALIASES, path.name).keys() & {"id", "path", "speaker"}:
        labels = parse_label_columns(table)
    elif table.column_count <= 2:
        labels = parse_headerless_labels(table, table.column_count)
    else:
        raise InputError(f"{path.name} needs a header that names its columns, such as id and speaker.")
    if "id" not in labels and "path" in labels:
        labels["id"] = labels["path"]
    if path.name == "utt2spk" and {"id", "speaker"} <= set(labels):
        labels = join_label_lists(labels, path.parent)
    return labels


def join_label_file(
    columns: pd.DataFrame, label_file: LabelFile, vectors_name: str, notes: list[Notice]
) -> pd.DataFrame:
    """Add the columns of a label file to `columns`: by id if both have ids, and otherwise by row."""
    labels_name, labels = label_file
    if "id" in columns and "id" in labels:
        check_unique_ids(labels["id"], labels_name)
        label_rows = match_ids(columns["id"], labels["id"])
        is_labeled = label_rows >= 0
        if not is_labeled.any():
            raise InputError(
                f"{vectors_name} has ids such as {format_id_examples(columns['id'])}, and none is in "
                f"{labels_name}, which has {format_id_examples(labels['id'])}."
            )
        unused_ids = labels["id"].drop(label_rows[is_labeled])
        if len(unused_ids):
            message = f"{labels_name} lists ids that have no vector: {format_truncated_list(unused_ids, 3)}."
            notes.append(Notice("unused_labels", message))
        labels = labels.drop(columns="id").reindex(label_rows).reset_index(drop=True)
        if "split" in labels:
            labels.loc[~is_labeled, "split"] = "train"
    elif len(labels) != len(columns):
        raise InputError(f"{vectors_name} has {len(columns):,} vectors, but {labels_name} has {len(labels):,} labels.")
    return pd.concat([columns.drop(columns=labels.columns, errors="ignore"), labels], axis=1)
