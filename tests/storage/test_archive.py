import json
import zipfile
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from msgspec import field
from msgspec.structs import replace

from spkcore import bundle
from spkcore.storage.archive import FORMAT_VERSION, HEADER_NAME, compute_digest, load_record, save_record
from spkcore.storage.record import ArrayRecord, Record
from spkcore.system.model import read_model
from spkcore.utils.errors import InputError
from spkcore.utils.notices import UNSPECIFIED, Notice


class ExampleRecord(Record):
    KIND: ClassVar[str] = "Example"

    values: np.ndarray = field(name="stored_values")
    table: pd.DataFrame = field(name="table")
    notes: tuple[Notice, ...] = field(name="notes")


@pytest.fixture
def record():
    table = pd.DataFrame({"notes": ["007", "NA"], "seconds": [1.5, np.nan]})
    return ExampleRecord(np.arange(6, dtype=np.float16).reshape(2, 3), table, (Notice("clipped", "It is clipped."),))


def test_load_record_restores_arrays_tables_and_notice_codes(record, tmp_path):
    save_record(tmp_path / "record", record)
    loaded = load_record(tmp_path / "record", ExampleRecord)
    np.testing.assert_array_equal(loaded.values, record.values, strict=True)
    pd.testing.assert_frame_equal(loaded.table, record.table)
    assert [(notice.code, notice) for notice in loaded.notes] == [("clipped", "It is clipped.")]


def test_save_record_writes_explicit_kind_and_keys(record, tmp_path):
    save_record(tmp_path / "record", record)
    header = json.loads(zipfile.Path(tmp_path / "record", HEADER_NAME).read_text())
    assert header["kind"] == "Example"
    assert list(header["content"]) == ["stored_values", "table", "notes"]


def test_plain_text_note_loads_as_unspecified_and_has_same_digest(record, tmp_path):
    plain = replace(record, notes=("It is clipped.",))
    save_record(tmp_path / "record", plain)
    assert load_record(tmp_path / "record", ExampleRecord).notes[0].code == UNSPECIFIED
    assert compute_digest(plain) == compute_digest(record)


def test_save_record_rejects_arbitrary_object(tmp_path):
    with pytest.raises(InputError, match="object cannot be saved"):
        save_record(tmp_path / "record", ArrayRecord(object()))
    assert not any(tmp_path.iterdir())


def test_load_record_rejects_other_kind(record, tmp_path):
    save_record(tmp_path / "record", record)
    with pytest.raises(InputError, match="record holds a record of kind Example, where Array is needed"):
        load_record(tmp_path / "record", ArrayRecord)


def test_load_record_rejects_newer_or_damaged_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr(HEADER_NAME, json.dumps({"version": FORMAT_VERSION + 1, "new_key": 0}))
    content = bytearray(bundle.MODEL_PATH.read_bytes())
    (tmp_path / "truncated").write_bytes(content[: len(content) // 2])
    content[len(content) // 2] ^= 1
    (tmp_path / "bit_flipped").write_bytes(content)
    for name, message in {"newer": "upgrade spkcore", "truncated": "damaged", "bit_flipped": "damaged"}.items():
        with pytest.raises(InputError, match=message):
            read_model(tmp_path / name)
