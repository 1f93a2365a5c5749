"""Labels from a pattern on each recording's path or id, such as `{speaker}-{session}/wav/*`.

Patterns run on Arrow's RE2 engine, which takes linear time for any user's pattern.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from spkcore.io.headers import find_columns
from spkcore.io.ids import AUDIO_SUFFIX_PATTERN
from spkcore.io.labels import (
    LABEL_COLUMN_ALIASES,
    SPEAKER_CASE_VARIANTS,
    UNLABELED_RECORDINGS,
    normalize_labels,
    rename_reserved_columns,
)
from spkcore.io.manifest import RESERVED_COLUMNS
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

LabeledT = TypeVar("LabeledT", bound=Corpus | VectorSet)
FILE_PREFIX_PATTERN = r"(?P<speaker>[^/_ .-]+)[^/]*$"  # "anna" in anna-1.wav
REGEX_BY_WILDCARD = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
TOKEN_PATTERN = re.compile(r"\{\w+\}|\*\*/?|.", re.DOTALL)
GROUP_START = "(?P<"
FIXED_COLUMNS = ("id", "path", "seconds", "start", "end", "side", "frontend", "source")


def _translate_pattern(pattern: str) -> str:
    """Translate to a regular expression that matches the last components of a path, with or without its suffix."""
    if GROUP_START in pattern:
        return pattern
    parts = []
    for token in TOKEN_PATTERN.findall(pattern.replace("\\", "/")):
        is_placeholder = token.startswith("{") and token.endswith("}")
        parts.append(f"(?P<{token[1:-1]}>[^/]+?)" if is_placeholder else REGEX_BY_WILDCARD.get(token, re.escape(token)))
    return f"(?:^|/){''.join(parts)}(?:{AUDIO_SUFFIX_PATTERN})?$"


def build_level_pattern(speaker_level: int) -> str:
    """Return the pattern for speakers at a depth, from 1, with their sessions below."""
    return rf"^(?:[^/]*/){{{speaker_level - 1}}}(?P<speaker>[^/]+)/(?:(?P<session>.*)/)?[^/]*$"


def match_path_pattern(pattern: str, paths: Sequence[str] | pd.Series) -> pd.DataFrame:
    """Return one column for each label that `pattern` names. A path that does not match gets missing values."""
    texts = pc.replace_substring(pa.array(list(paths), pa.large_string()), "\\", "/")
    try:
        matches = pc.extract_regex(texts, _translate_pattern(pattern))
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"The path pattern {pattern!r} is not valid ({error}).") from None
    names = [field.name for field in matches.type]
    if not names or len(set(names)) < len(names):
        raise InputError(f"The path pattern {pattern!r} must name one or more labels, once each, as in {{speaker}}-*.")
    for name, index in find_columns(names, LABEL_COLUMN_ALIASES, "The path pattern").items():
        if name in FIXED_COLUMNS:
            raise InputError(f"A path pattern cannot set {names[index]!r}: give that label another name.")
        names[index] = name
    return pd.DataFrame({name: values.to_pandas() for name, values in zip(names, matches.flatten(), strict=True)})


def _extract_path_labels(pattern: str, text_columns: Sequence[pd.Series], source_name: str) -> pd.DataFrame:
    """Match `pattern` against the first of `text_columns` that it matches in every row, or raise InputError."""
    unmatched_columns = []
    for texts in text_columns:
        labels = match_path_pattern(pattern, texts)
        is_unmatched = labels.iloc[:, 0].isna().to_numpy()
        if not is_unmatched.any():
            return labels
        unmatched_columns.append(texts[is_unmatched])
    unmatched = min(unmatched_columns, key=len)
    raise InputError(
        f"The path pattern {pattern!r} does not match {len(unmatched):,} of the {len(text_columns[0]):,} recordings "
        f"of {source_name}: {format_truncated_list(unmatched, 3)}."
    )


def apply_path_pattern(dataset: LabeledT, pattern: str, root: Path, source_name: str) -> LabeledT:
    """Set the labels that `pattern` names, from each row's path relative to `root` or else from its id."""
    labels = dataset.labels
    paths = [labels["path"].str.removeprefix(f"{root}{os.sep}")] if "path" in labels else []
    path_labels = _extract_path_labels(pattern, [*paths, labels["id"]], source_name)
    notes = [note for note in dataset.notes if note.code not in (UNLABELED_RECORDINGS, SPEAKER_CASE_VARIANTS)]
    example = ", ".join(f"{name} {value!r}" for name, value in path_labels.iloc[0].items())
    notes.append(Notice("labels_from_path_pattern", f"The path pattern gives {labels['id'][0]!r} the {example}."))
    path_labels = rename_reserved_columns(path_labels, (*RESERVED_COLUMNS, "resample_rate"), source_name, notes)
    labels = normalize_labels(labels.assign(**path_labels), source_name, notes)
    return replace(dataset, labels=labels, notes=tuple(notes))
