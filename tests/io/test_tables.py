import csv
import gzip
import io
import os

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkcore.corpus.read import read_corpus
from spkcore.io import text as text_module
from spkcore.io.cells import split_cells
from spkcore.io.speaker_table import read_speaker_table
from spkcore.system.recipes import load_recipe
from spkcore.utils import limits
from spkcore.utils.errors import InputError

TABLE = "id,speaker,x0,x1\na,Zoë,0.5,-1.25\nb,Max,2.5,3\n"


def assert_reads_as_table(path):
    vector_set = read_corpus(path)
    assert vector_set.labels[["id", "speaker"]].to_numpy().tolist() == [["a", "Zoë"], ["b", "Max"]]
    assert vector_set.vectors.tolist() == [[0.5, -1.25], [2.5, 3]]


@pytest.mark.parametrize("block_characters", [20, 1000])
def test_units_row_and_repeated_header_are_skipped(write_file, monkeypatch, block_characters):
    monkeypatch.setattr(text_module, "BLOCK_CHARACTERS", block_characters)
    header, first_row, second_row = TABLE.splitlines(keepends=True)
    assert_reads_as_table(write_file("v.csv", f"{header},,dB,[dB]\n{first_row}{header}{second_row}"))


@given(st.lists(st.lists(st.text('a ,"', max_size=4), min_size=3, max_size=3), min_size=1, max_size=3))
def test_split_cells_inverts_the_csv_writer(rows):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    cells, cell_counts = split_cells(buffer.getvalue(), ",")
    assert cell_counts.tolist() == [3] * len(rows)
    assert cells.to_pylist() == [cell.strip() for row in rows for cell in row]


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode("cp1252"),
        TABLE.encode("utf-16"),
        gzip.compress(TABLE.encode(), mtime=0),  # a timestamp would give each pytest worker another test id
        "sep=,\n" + TABLE,
        "Speaker embeddings of the test set\n\n" + TABLE,
        "Embeddings,,,\nDate,2024-01-01,,\n,,,\n" + TABLE,
        TABLE.replace(",", ";").replace(".", ","),
        TABLE + "Average,,1.5,0.875\nMax,,2.5,3\n",
    ],
)
def test_saved_forms_of_a_table_give_the_same_vectors(write_file, content):
    assert_reads_as_table(write_file("v.csv", content))


def test_utf8_after_the_encoding_sample_is_decoded(write_file, monkeypatch):
    monkeypatch.setattr(text_module, "ENCODING_SAMPLE_BYTES", 10)
    assert_reads_as_table(write_file("v.csv", TABLE))


def test_workbook_is_read_unless_several_sheets_have_content(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Title"], ["id", "speaker", "x0", "x1"], ["a", "Zoë", 0.5, -1.25], ["b", "Max", 2.5, 3]):
        workbook.active.append([None, *row])
    other_sheet = workbook.create_sheet("Other")
    workbook.save(tmp_path / "v.xlsx")
    assert_reads_as_table(tmp_path / "v.xlsx")
    other_sheet.append([1])
    workbook.save(tmp_path / "v.xlsx")
    with pytest.raises(InputError, match="sheets 'Sheet', 'Other'"):
        read_corpus(tmp_path / "v.xlsx")


def test_pipe_is_read_like_a_file():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb"):
        with os.fdopen(write_descriptor, "wb") as pipe:
            pipe.write(TABLE.encode())
        assert_reads_as_table(f"/dev/fd/{read_descriptor}")


def test_speaker_named_like_a_summary_is_kept(write_file):
    assert len(read_corpus(write_file("v.csv", "speaker,x0,x1\nAnn,1,2\nBo,1,3\nMax,2,3\n")).vectors) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,x0,x1\na,"1,234",2\n', "'1,234', not a number"),
        ("id;x0;x1\na;1,5;2.5\n", "'1,5', not a number"),
        ('id,text,x0,x1\na,"open,1,2\nb,"x, y",1,2\n', "starts with a quote"),
        ("id,x0,x1\na,1," + "1" * 200, "characters or more in one line"),
    ],
)
def test_ambiguous_or_oversized_table_is_rejected(write_file, monkeypatch, text, message):
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 100)
    monkeypatch.setattr(text_module, "BLOCK_CHARACTERS", 50)
    with pytest.raises(InputError, match=message):
        read_corpus(write_file("v.csv", text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("meta.csv", "VoxCeleb1 ID\tVGGFace1 ID\tGender\n007\tA\tm\n7\tB\tf\n"),
        ("s.csv", "Our speakers,,\nage,Subject ID,Sex\n30,007,Male\n40,7,Female\n"),
        ("s.csv", "speaker,age,sex\n(id),years,m/f\n007,30,m\n7,40,f\n"),
        ("s.csv", "speaker,age,sex\n007,30,m\n,35,\nspeaker,age,sex\n7,40,f\n"),
        ("spk2gender", "007 m\n7 f\n"),
    ],
)
def test_read_speaker_table(write_file, name, text):
    assert read_speaker_table(write_file(name, text))["sex"].to_dict() == {"007": "m", "7": "f"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_recipe_is_read_in_any_encoding(write_file, encoding):
    text = '{"frontends": {"sv": {"type": "supervector"}}, "backends": {"sv": {"scorer": "cosine"}}}'
    assert load_recipe(str(write_file("a.json", text.encode(encoding)))) == load_recipe(str(write_file("b.json", text)))
