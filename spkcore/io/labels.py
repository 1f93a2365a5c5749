"""Conversion of labels, as users spell them, to a standard label table."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

from spkcore.io.headers import find_columns, normalize_keyword
from spkcore.io.ids import check_unique_ids, normalize_unicode
from spkcore.io.tables import Table
from spkcore.types.labels import TEXT_LABEL_DEFAULTS, build_label_table
from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

UNLABELED_RECORDINGS = "unlabeled_recordings"
SPEAKER_CASE_VARIANTS = "speaker_case_variants"

LABEL_COLUMN_ALIASES = {
    "id": "id ids utt utts uttid utterance utteranceid key keys recording recordingid segmentid",
    "path": "path paths file filename filepath wav wavpath audio audiopath audiofilepath wavfile audiofile",
    "speaker": "speaker speakers speakerid speakername spk spkid spkr subjectid clientid label labels y",
    "session": "session sessions sessionid chapter chapterid video videoid",
    "sex": "sex gender",
    "split": "split subset set partition",
    "seconds": "seconds duration",
    "channel": "channel",
    "source": "source",
    "start": "start",
    "end": "end",
    "side": "side",
    "frontend": "frontend",
}
NUMERIC_COLUMNS = ("seconds", "start", "end")
SEX_ALIASES = {
    **dict.fromkeys(["m", "male", "man", "men", "masculine", "malemasculine"], "m"),
    **dict.fromkeys(["f", "female", "woman", "women", "feminine", "femalefeminine"], "f"),
}
SPLIT_PATTERN = re.compile(
    r"""
    (?:vox\d_)?
    (?: (?P<train> train(?:ing)? )
      | (?P<eval> test(?:ing)? | eval(?:uation)? )
      | (?P<extra> extra )
      | (?P<dev> dev(?:el(?:opment)?)? | val(?:id(?:ation)?)? )
    )
    (?: [-_ ]? (?:set|data|clean|other|wav|aac) .* | \. )?
    """,
    re.VERBOSE,
)


def classify_split(text: str) -> str | None:
    """Map a name such as `Test` or `train-clean-100` to "train", "dev", "eval" or "extra", or to None if unknown."""
    match = SPLIT_PATTERN.fullmatch(unicodedata.normalize("NFKC", text).casefold())
    return match.lastgroup if match else None


def parse_sex(text: str) -> str:
    """Map a spelling such as `Male` or Common Voice's `female_feminine` to "m" or "f", and any other to ""."""
    return SEX_ALIASES.get(normalize_keyword(text), "")


def parse_label_columns(table: Table, excluded_columns: Collection[int] = ()) -> pd.DataFrame:
    """Parse a table that has a header. Known columns get their standard names."""
    header = table.first_row
    body = table.drop_header()
    standard_names = {index: name for name, index in find_columns(header, LABEL_COLUMN_ALIASES, table.name).items()}
    if not header[0] and not {"id", "path"} & set(standard_names.values()):
        standard_names[0] = "id"  # the unnamed index of a pandas table
    indices = [
        index
        for index in range(table.column_count)
        if index in standard_names or (header[index] and index not in excluded_columns)
    ]
    limits.check_limit(len(indices), limits.MAX_LABEL_COLUMNS, table.name, "columns of labels")
    columns = {}
    for index in indices:
        name = standard_names.get(index, header[index])
        if standard_names.get(index) in NUMERIC_COLUMNS:
            columns[name] = body.parse_numbers([index], empty_as_nan=True)[:, 0]
        else:
            columns[name] = body.parse_strings(index)
    return pd.DataFrame(columns, index=range(len(body)))


def parse_headerless_labels(table: Table, column_count: int) -> pd.DataFrame:
    """Parse the first columns of a table without a header. Two are id and speaker; one is the speaker if it repeats."""
    columns = [table.parse_strings(index) for index in range(column_count)]
    names = ["speaker"] if column_count == 1 and not columns[0].is_unique else ["id", "speaker"]
    return pd.DataFrame(dict(zip(names, columns, strict=False)), index=range(len(table)))


def rename_label_columns(columns: dict[str, pd.Series], row_count: int, source_name: str) -> pd.DataFrame:
    """Give the columns of a binary format their standard names. Times become floats, and the others text."""
    known_columns = find_columns(list(columns), LABEL_COLUMN_ALIASES, source_name)
    standard_names = {index: name for name, index in known_columns.items()}
    renamed = {standard_names.get(index, name): values for index, (name, values) in enumerate(columns.items())}
    table = pd.DataFrame(renamed, index=range(row_count))
    return table.astype({name: float if name in NUMERIC_COLUMNS else "str" for name in table})


def rename_reserved_columns(
    labels: pd.DataFrame, reserved_names: Collection[str], source_name: str, notes: list[Notice]
) -> pd.DataFrame:
    """Append `_label` to each user's column that has the name of an internal one, which would overwrite it."""
    new_names = {name: f"{name}_label" for name in reserved_names if name in labels}
    for name, new_name in new_names.items():
        notes.append(Notice("column_renamed", f"The column {name!r} of {source_name} is kept as {new_name!r}."))
    return labels.drop(columns=list(new_names.values()), errors="ignore").rename(columns=new_names)


def _spans_speakers(sources: pd.Series, speakers: pd.Series) -> bool:
    pairs = pd.DataFrame({"source": sources, "speaker": speakers})[sources.fillna("") != ""]
    return not pairs["source"].is_unique and not pairs.drop_duplicates()["source"].is_unique


def normalize_labels(columns: pd.DataFrame | dict, source_name: str, notes: list[Notice]) -> pd.DataFrame:
    """Return a validated label table with standard spellings, and append each assumption to `notes`."""
    labels = pd.DataFrame(columns)
    if labels.empty:
        raise InputError(f"{source_name} lists no recordings.")
    limits.check_limit(len(labels), limits.MAX_RECORDINGS, source_name, "recordings")
    if {"source", "speaker"} <= set(labels) and _spans_speakers(labels["source"], labels["speaker"]):
        labels = rename_reserved_columns(labels, ["source"], source_name, notes)  # such as "radio", not a recording
    labels = build_label_table(labels)
    labels = labels.fillna({name: "" for name, dtype in labels.dtypes.items() if dtype == "str"})
    for column in ("id", "source", *TEXT_LABEL_DEFAULTS):
        labels[column] = normalize_unicode(labels[column])
    lacks_id = labels["id"] == ""
    if lacks_id.any():
        raise InputError(f"Row {np.argmax(lacks_id) + 1} of the data in {source_name} has no id.")
    check_unique_ids(labels["id"], source_name)
    labels["source"] = labels["source"].mask(labels["source"] == "", labels["id"])
    labels["channel"] = labels["channel"].replace("", "mic")
    labels["split"] = _normalize_splits(labels["split"], source_name, notes)
    labels["sex"] = _normalize_sexes(labels["sex"], source_name, notes)
    notes.extend(_report_speaker_problems(labels, source_name))
    return labels


def _normalize_splits(column: pd.Series, source_name: str, notes: list[Notice]) -> pd.Series:
    """Map split names to standard ones. A development set is "eval" only beside a training set and no test set."""
    if (column == "").all():
        return column.replace("", "train")
    splits = {text: classify_split(text) for text in column.unique()}
    if unknown := [text for text, split in splits.items() if split is None]:
        raise InputError(f"{source_name} has the split {format_truncated_list(unknown)}: use train, dev or test.")
    dev_role = "eval" if "train" in splits.values() and "eval" not in splits.values() else "train"
    dev_names = [text for text, split in splits.items() if split == "dev"]
    if dev_names and len(splits) > 1:
        message = f"In {source_name}, the split {format_truncated_list(dev_names)} counts as {dev_role}."
        notes.append(Notice("dev_split_assigned", message))
    return column.map(splits | dict.fromkeys(dev_names, dev_role))


def _normalize_sexes(column: pd.Series, source_name: str, notes: list[Notice]) -> pd.Series:
    sexes = {text: parse_sex(text) for text in column.unique()}
    if unknown := [text for text, sex in sexes.items() if text and not sex]:
        values = format_truncated_list(unknown)
        message = f"In {source_name}, the sex {values} is neither m nor f, and counts as unknown."
        notes.append(Notice("unknown_sex", message))
    return column.map(sexes)


def _report_speaker_problems(labels: pd.DataFrame, source_name: str) -> list[Notice]:
    notes = []
    unlabeled_ids = labels["id"][labels["speaker"] == ""]
    if len(unlabeled_ids):
        message = (
            f"{len(unlabeled_ids):,} of {len(labels):,} recordings in {source_name} have no speaker: "
            f"{format_truncated_list(unlabeled_ids, 3)}."
        )
        notes.append(Notice(UNLABELED_RECORDINGS, message))
    speakers = pd.Index(labels["speaker"].unique())
    case_variants = speakers[speakers.str.casefold().duplicated(keep=False)]
    if len(case_variants):
        message = (
            f"In {source_name}, speakers whose names differ only in case are treated as different: "
            f"{format_truncated_list(case_variants)}."
        )
        notes.append(Notice(SPEAKER_CASE_VARIANTS, message))
    return notes
