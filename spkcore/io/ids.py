"""Matching of ids that two tools spell differently, such as `id1/video/00001.wav` and `id1-video-00001`."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spkcore.utils.errors import InputError
from spkcore.utils.text import format_truncated_list

AUDIO_SUFFIX_PATTERN = (
    r"(?i)\.(?:wave?|flac|mp3|ogg|oga|opus|m4a|mp4|aac|webm|mka|mkv|mov|sph|aiff?|au|caf|amr|3gp|wma|w64|wv)$"
)
Texts = TypeVar("Texts", pd.Index, pd.Series)


def normalize_unicode(texts: Texts) -> Texts:
    """Convert to NFC. pandas does that in a Python loop, which ASCII text does not need."""
    return texts if texts.str.isascii().all() else texts.str.normalize("NFC")


def _normalize_ids(ids: pd.Index) -> pd.Index:
    """Convert to Kaldi's spelling: no audio suffix, no leading `./`, and hyphens for path separators."""
    ids = normalize_unicode(ids)
    ids = ids.str.replace(AUDIO_SUFFIX_PATTERN, "", regex=True)
    ids = ids.str.replace(r"^\.[/\\]", "", regex=True)
    return ids.str.replace(r"[/\\]", "-", regex=True)


def _find_exact_ids(queries: pd.Index, known: pd.Index) -> np.ndarray:
    """Do what `known.get_indexer(queries)` does, without its conversion of each id to a Python string."""
    return pc.index_in(pa.array(queries), pa.array(known)).fill_null(-1).to_numpy().astype(np.intp)


def match_ids(ids: Iterable[str], known_ids: Iterable[str]) -> np.ndarray:
    """Return the index of each id in the unique `known_ids`, or -1. An exact match precedes a normalized one."""
    queries = pd.Index(ids, dtype="str")
    known = pd.Index(known_ids, dtype="str")
    check_unique_ids(known, "The list of recordings")
    indices = _find_exact_ids(queries, known)
    unmatched = np.flatnonzero(indices < 0)
    if not len(unmatched):
        return indices

    normalized_known = _normalize_ids(known)
    normalized_queries = _normalize_ids(queries[unmatched])
    has_collision = normalized_known.duplicated(keep=False)
    ambiguous = np.flatnonzero(normalized_queries.isin(normalized_known[has_collision]))
    if len(ambiguous):
        candidates = format_truncated_list(known[normalized_known == normalized_queries[ambiguous[0]]])
        raise InputError(f"The id {queries[unmatched[ambiguous[0]]]!r} could stand for any of {candidates}.")
    known_indices = np.append(np.flatnonzero(~has_collision), -1)  # the last entry maps -1 to itself
    indices[unmatched] = known_indices[_find_exact_ids(normalized_queries, normalized_known[~has_collision])]
    return indices


def format_id_examples(ids: pd.Index | pd.Series) -> str:
    """Quote the first ids of a list, to show how it spells them."""
    return format_truncated_list(ids[:2])


def locate_ids(ids: Iterable[str], known_ids: Iterable[str], source_name: str) -> np.ndarray:
    """Like `match_ids`, but raise if an id is missing. `source_name` names the origin of `known_ids`."""
    codes, unique_ids = pd.factorize(pd.Series(ids))
    known_ids = pd.Index(known_ids, dtype="str")
    indices = match_ids(unique_ids, known_ids)
    missing_ids = unique_ids[indices < 0]
    if len(missing_ids):
        raise InputError(
            f"{source_name} lacks {len(missing_ids):,} of the {len(unique_ids):,} ids asked for: "
            f"{format_truncated_list(missing_ids)}; it has ids such as {format_id_examples(known_ids)}."
        )
    return indices[codes]


def check_unique_ids(ids: Iterable[str], source_name: str) -> None:
    """Raise an InputError if an id occurs twice."""
    index = pd.Index(ids)
    if len(index.array.unique()) < len(index):  # `is_unique` would convert each id to a Python string
        raise InputError(f"{source_name} repeats the id {format_truncated_list(index[index.duplicated()].unique())}.")
