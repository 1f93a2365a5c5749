"""The label table, which describes each row of a corpus or a vector set."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

TEXT_LABEL_DEFAULTS = {"speaker": "", "session": "", "sex": "", "channel": "mic", "split": "train"}
STANDARD_COLUMNS = ("id", "source", "seconds", *TEXT_LABEL_DEFAULTS)
LOCATION_COLUMNS = ("path", "start", "end", "side", "resample_rate")  # what a corpus of recordings adds
# What embedding and training add to a label table, or use while they build it.
MEASURED_COLUMNS = (
    "speech",
    "narrow",
    "clarity",
    "fold",
    "speed",
    "excerpt",
    "frames",
    "fingerprint",
    "cause",
    "notice_codes",
)


def build_label_table(columns: pd.DataFrame | dict) -> pd.DataFrame:
    """Add the missing standard columns to a table that has at least `id`. Other columns are preserved.

    id       unique
    speaker  "" where unknown
    session  "" where unknown; two recordings of one session never form a trial
    sex      "m", "f" or ""
    channel  "mic", "tel", "room" or a user-defined name
    split    "train" or "eval"; "extra" or "calibration" for augmented rows that only a saved system uses
    source   the recording that an augmented row or a chunk derives from; a speaker's recordings are counted by it
    seconds  the duration, or NaN
    """
    table = pd.DataFrame(columns).reset_index(drop=True)
    defaults = TEXT_LABEL_DEFAULTS | {"source": table["id"], "seconds": np.nan}
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    return table.astype(dict.fromkeys(["id", "source", *TEXT_LABEL_DEFAULTS], "str"))


def list_further_labels(labels: pd.DataFrame) -> list[str]:
    """List the user's own columns, such as an emotion or a language."""
    return [name for name in labels if name not in (*STANDARD_COLUMNS, *LOCATION_COLUMNS, *MEASURED_COLUMNS)]


def encode_labels(column: pd.Series) -> np.ndarray:
    """Encode a column as integers in order of first appearance, with -1 for the unknown value ""."""
    codes, _ = pd.factorize(column)
    return np.where(column == "", -1, codes).astype(np.int32)


def find_duplicate_recordings(labels: pd.DataFrame, digests: ArrayLike) -> pd.DataFrame:
    """List each row whose content digest equals that of an earlier row.

    `digests` has one value for each row of `labels`. The result has the columns `id` and `speaker` of the later
    row, and `same_as` and `same_as_speaker` of the first row with that digest.
    """
    digest_codes, _ = pd.factorize(np.asarray(digests), use_na_sentinel=False)
    _, first_row_of_digest = np.unique(digest_codes, return_index=True)
    first_rows = first_row_of_digest[digest_codes]
    is_duplicate = first_rows != np.arange(len(labels))
    duplicates = labels.loc[is_duplicate, ["id", "speaker"]].reset_index(drop=True)
    originals = labels.iloc[first_rows[is_duplicate]].reset_index(drop=True)
    return duplicates.assign(same_as=originals["id"], same_as_speaker=originals["speaker"])
