"""Tables of speakers' attributes, such as VoxCeleb's vox1_meta.csv or Kaldi's spk2gender."""

import re
from pathlib import Path

import pandas as pd

from spkcore.io.headers import find_columns
from spkcore.io.ids import check_unique_ids
from spkcore.io.labels import LABEL_COLUMN_ALIASES, SEX_ALIASES, parse_sex
from spkcore.io.tables import read_table
from spkcore.utils import limits
from spkcore.utils.errors import InputError

SPEAKER_COLUMN_ALIASES = {
    "speaker": "speaker speakers speakerid spk spkid spkr subjectid clientid voxceleb1id voxceleb2id id speakername",
    "sex": LABEL_COLUMN_ALIASES["sex"],
}


def read_speaker_table(path: str | Path) -> pd.DataFrame:
    """Read a table with one row for each speaker, as text columns indexed by `speaker`. "" is an unknown value.

    Without a column such as `speaker`, the first one names the speakers. A two-column file with a name such as
    `spk2accent` needs no header.
    """
    table = read_table(Path(path), aliases=SPEAKER_COLUMN_ALIASES)
    limits.check_limit(table.column_count, limits.MAX_LABEL_COLUMNS, table.name, "columns")
    if table.column_count < 2:
        raise InputError(f"{table.name} needs a column of speakers and at least one of their attributes.")
    header = table.first_row
    is_pair_list = table.column_count == 2 and not find_columns(header, SPEAKER_COLUMN_ALIASES, table.name)
    if is_pair_list and header[1].lower() in SEX_ALIASES:
        header = ["speaker", "sex"]
    elif is_pair_list and (match := re.fullmatch(r"spk2(\w+)", Path(table.name).stem)):
        header = ["speaker", match[1]]
    else:
        table = table.drop_header()

    standard_indices = {"speaker": 0} | find_columns(header, SPEAKER_COLUMN_ALIASES, table.name)
    names = dict(enumerate(header)) | {index: name for name, index in reversed(standard_indices.items())}
    attributes = pd.DataFrame({name: table.parse_strings(index) for index, name in names.items() if name})
    attributes["speaker"] = attributes["speaker"].str.normalize("NFC")
    if "sex" in attributes:
        attributes["sex"] = attributes["sex"].map(lambda text: parse_sex(text) or text)
    attributes = attributes[attributes["speaker"] != ""].drop_duplicates()
    check_unique_ids(attributes["speaker"], table.name)
    return attributes.set_index("speaker")
