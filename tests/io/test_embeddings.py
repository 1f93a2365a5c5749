import gzip
import unicodedata

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from spkcore.corpus.read import read_corpus
from spkcore.io.embeddings import VECTOR_SUFFIXES, read_vectors, write_vectors
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet
from spkcore.utils import limits
from spkcore.utils.errors import InputError

VECTORS = np.array([[0.5, -1.25], [2.5, 3.0], [4.0, 1e-3]])
IDS = ["a", "b", "c"]
SPEAKERS = ["007", "7", "007"]
VECTOR_SET = VectorSet(VECTORS, build_label_table({"id": IDS, "speaker": SPEAKERS}))
SPECIAL_TEXT = st.sampled_from(["=1+1", "'=1", "-", "<b>x</b>", "../x", "NA", "007", 'a,"b"', "a;b", "two\nlines", ""])
PRINTABLE_TEXT = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6).map(
    lambda text: unicodedata.normalize("NFC", text)
)


@pytest.mark.parametrize("suffix", VECTOR_SUFFIXES)
@given(data=st.data())
def test_write_vectors_round_trip(tmp_path, suffix, data):
    ids = data.draw(st.lists(PRINTABLE_TEXT, min_size=1, max_size=4, unique=True))
    speakers = [data.draw(SPECIAL_TEXT | PRINTABLE_TEXT) for _ in ids]
    dtype = data.draw(st.sampled_from(["f4", "f8"]))
    shape = (len(ids), data.draw(st.integers(1, 3)))
    vectors = data.draw(arrays(dtype, shape, elements={"min_value": -(2.0**40), "max_value": 2.0**40}))
    labels = build_label_table({"id": ids, "speaker": speakers, "sex": "f", "split": "eval", "seconds": 1.5})
    labels["emotion"] = labels["speaker"]
    write_vectors(tmp_path / f"v{suffix}", VectorSet(vectors, labels, "fingerprint"))
    loaded = read_corpus(tmp_path / f"v{suffix}")
    assert np.array_equal(loaded.vectors.astype(dtype), vectors)
    assert loaded.frontend == "fingerprint"
    pd.testing.assert_frame_equal(loaded.labels, labels, check_like=True)


def test_numeric_label_is_not_read_as_a_second_dimension(tmp_path):
    vector_set = VectorSet(VECTORS[:, :1], VECTOR_SET.labels.assign(age="31"))
    write_vectors(tmp_path / "v.csv", vector_set)
    np.testing.assert_array_equal(read_corpus(tmp_path / "v.csv").vectors, vector_set.vectors)


@pytest.mark.parametrize(
    "text",
    [
        "id,speaker,x0,x1\na,007,0.5,-1.25\nb,7,2.5,3\nc,007,4,1e-3\n",
        ",1,0,age,Label,utt\n0,-1.25,0.5,31,007,a\n1,3,2.5,45,7,b\n2,1e-3,4,31,007,c\n",
        "id\tspeaker\tleft\tright\na\t007\t0.5\t-1.25\nb\t7\t2.5\t3\nc\t007\t4\t1e-3\n",
        'id,path,speaker,embedding\na,p,007,"[0.5, -1.25]"\nb,q,7,[ 2.5 3. ]\nc,r,007,"[4,\n1e-3]"\n',
        ",speaker,0,1\na,007,0.5,-1.25\nb,7,2.5,3\nc,007,4,1e-3\n",
        "a,007,0.5,-1.25\nb,7,2.5,3\nc,007,4,1e-3\n",
    ],
)
def test_read_table_layouts(write_file, text):
    loaded = read_corpus(write_file("v.csv", text))
    assert np.array_equal(loaded.vectors, VECTORS)
    assert loaded.labels["id"].tolist() == IDS
    assert loaded.labels["speaker"].tolist() == SPEAKERS


def test_read_layouts_of_other_toolkits(write_file, tmp_path):
    utt2spk_path = write_file("utt2spk", "c 007\nb 7\na 007\n")
    write_file("text.ark", "a  [ 0.5 -1.25 ]\nb  [ 2.5 3 ]\nc  [\n 4 0.001 ]\n")
    np.save(tmp_path / "rows.npy", VECTORS[:, None])
    write_file("rows.txt", "007\n7\n007\n")
    np.savez(tmp_path / "arrays.npz", X=VECTORS, y=SPEAKERS)
    np.savez(tmp_path / "keyed.npz", **dict(zip(IDS, VECTORS, strict=True)))
    pd.DataFrame(VECTORS, IDS).add_prefix("e").to_parquet(tmp_path / "wide.parquet")
    pd.DataFrame({"spk": SPEAKERS, "emb": list(VECTORS)}).to_parquet(tmp_path / "lists.parquet")
    label_paths = {"keyed.npz": utt2spk_path, "wide.parquet": utt2spk_path}
    for name in ("text.ark", "rows.npy", "arrays.npz", "keyed.npz", "wide.parquet", "lists.parquet"):
        loaded = read_vectors(tmp_path / name, label_paths.get(name))
        assert np.array_equal(loaded.vectors, VECTORS), name
        assert loaded.labels["speaker"].tolist() == SPEAKERS, name


def test_scp_finds_a_moved_archive_only_inside_allowed_root(write_file, tmp_path):
    write_vectors(tmp_path / "old/v.scp", VECTOR_SET)
    uploaded_path = write_file("upload/v.scp", (tmp_path / "old/v.scp").read_text())
    with pytest.raises(InputError, match="No such file"):
        read_vectors(uploaded_path, allowed_root=uploaded_path.parent)
    (tmp_path / "old").rename(tmp_path / "new")
    assert np.array_equal(read_vectors(tmp_path / "new/v.scp").vectors, VECTORS)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.csv", "id,x0,x1\na,1,2\nb,NaN,2\n", "vector of 'b'"),
        ("v.csv", "id,x0,x1\na,1,2\nb,,2\n", "vector of 'b'"),
        ("v.csv", "id,x0,x1\na,1,2\nb,#REF!,2\n", "line 3: column 2 has '#REF!'"),
        ("v.csv", "id,x0,x2\na,1,2\n", "skips or repeats a dimension"),
        ("v.txt", "SPEAKER r 1 0.50 2.10 <NA> <NA> a <NA> <NA>\n" * 2, "lists times"),
        ("scores", "a b 0.5\nc d 1.5\n", "as a trial list has"),
        ("v.scp", "a v.scp\n", "damaged"),
        ("v.csv", "id,frontend,x0,x1\na,p,1,2\nb,q,1,3\n", "several front ends"),
        ("v.ark", "a [ 1 2 ]\nb [ nan 2 ]\n", "vector of 'b'"),
        ("v.ark", "a [ 1 2 ]\nb [ 1 ]\n", "'b' has 1 values and 'a' has 2"),
        ("v.ark", "a [ 1 2 ]\na [ 1 3 ]\n", "repeats the id 'a'"),
        ("v.ark", "a [\n 1 2\n 3 4 ]\n", "'a' is not one vector"),
        ("v.ark", b"a \0BFV \x04\xff\xff\xff\x7f1234", "damaged"),
    ],
)
def test_invalid_vectors_raise_input_error(write_file, name, text, message):
    with pytest.raises(InputError, match=message):
        read_vectors(write_file(name, text))


def test_label_count_must_match_vector_count(write_file, tmp_path):
    np.save(tmp_path / "v.npy", VECTORS)
    with pytest.raises(InputError, match=r"3 vectors, but l\.txt has 2 labels"):
        read_vectors(tmp_path / "v.npy", write_file("l.txt", "a\nb\n"))


def test_unmatched_label_ids_are_reported(write_file):
    ark_path = write_file("v.ark", "id1-v-1 [ 1 2 ]\nid2-v-1 [ 1 3 ]\n")
    loaded = read_vectors(ark_path, write_file("l.csv", "path,speaker\nid1/v/1.wav,x\nid3/v/1.wav,y\n"))
    assert loaded.labels["speaker"].tolist() == ["x", ""]
    assert "'id3/v/1.wav'" in loaded.notes[0]
    assert "'id2-v-1'" in loaded.notes[1]


def test_pickled_objects_are_never_loaded(tmp_path):
    class CreatesFileWhenUnpickled:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    objects = np.array([CreatesFileWhenUnpickled()] * 3)
    np.save(tmp_path / "v.npy", objects)
    np.savez(tmp_path / "v.npz", X=VECTORS, y=objects)
    for name in ("v.npy", "v.npz"):
        with pytest.raises(InputError, match="pickled"):
            read_vectors(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("suffix", VECTOR_SUFFIXES)
def test_read_vectors_enforces_max_dimensions(tmp_path, monkeypatch, suffix):
    write_vectors(tmp_path / f"v{suffix}", VECTOR_SET)
    monkeypatch.setattr(limits, "MAX_DIMENSIONS", 1)
    with pytest.raises(InputError, match="2 dimensions, and the limit is 1"):
        read_vectors(tmp_path / f"v{suffix}")


def test_oversized_rows_are_rejected_before_decoding(write_file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DIMENSIONS", 10)
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 100)
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", lambda *_: pytest.fail("the values were decoded"))
    pd.DataFrame({"vector": [np.zeros(11)]}).to_parquet(tmp_path / "v.parquet")
    with pytest.raises(InputError, match="11 dimensions"):
        read_vectors(tmp_path / "v.parquet")
    with pytest.raises(InputError, match="characters in one row"):
        read_vectors(write_file("v.ark", f"a [ {'0 ' * 100}]\n"))


def test_gzipped_ark_and_scp_ranges(write_file):
    assert read_vectors(write_file("v.ark.gz", gzip.compress(b"a [ 1 2 ]\n"))).vectors.tolist() == [[1, 2]]
    write_file("m.ark", "m [\n 1 2 3\n 4 5 6 ]\n")
    scp_path = write_file("v.scp", "a m.ark:2[0:0,1:2]\nb m.ark:2[1:1,0:1]\n")
    assert read_vectors(scp_path).vectors.tolist() == [[2, 3], [4, 5]]
    with pytest.raises(InputError, match="does not fit"):
        read_vectors(write_file("v.scp", "a m.ark:2[2:2]\n"))


def test_found_label_file_of_other_vectors_is_not_used(write_file):
    write_file("utt2spk", "other x\n")
    vector_set = read_vectors(write_file("v.ark", "a [ 1 2 ]\n"))
    assert vector_set.notes[0] == "utt2spk was not used: it has ids such as 'other', and v.ark has 'a'."


def test_failed_convert_preserves_the_existing_file(write_file, tmp_path, cli):
    output_path = tmp_path / "v.ark"
    status, _, _ = cli("convert", write_file("v.csv", "id,x0,x1\na,1,2\n"), "-o", output_path)
    assert status == 0
    status, _, error = cli("convert", write_file("v.csv", "id,x0,x1\na b,3,4\n"), "-o", output_path)
    assert status == 2
    assert "no spaces" in error
    assert read_vectors(output_path).vectors.tolist() == [[1, 2]]
