import json
from typing import NamedTuple
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkcore.io import regular_tables
from spkcore.io import text as text_module
from spkcore.io import trials as trials_module
from spkcore.io.trial_matching import align_scores, read_keyed_scores, resolve_trials
from spkcore.io.trials import read_enrollments, read_scores, read_trials, write_scores
from spkcore.utils import limits
from spkcore.utils.errors import InputError


class Trial(NamedTuple):
    enroll: str
    test: str
    digit: int
    score: float


class ListFormat(NamedTuple):
    line_template: str
    header: str = ""


TRIALS = [Trial("a", "b", 1, 1.0), Trial("a", "c", 0, 0.0), Trial("d", "b", 0, 2.0), Trial("d", "c", 1, 3.0)]
KALDI_KEY = ListFormat("{enroll} {test} {label}")
KALDI_SCORES = ListFormat("{enroll} {test} {score}")
VOXCELEB_SCORES = ListFormat("{score} {enroll}.wav {test}.wav")
KEY_FORMATS = [
    KALDI_KEY,
    ListFormat("{digit} {enroll}.wav {test}.wav"),
    ListFormat("{enroll}\t{test}  {score} {label} "),
    ListFormat("{enroll}\t{test}.sph\ta\t{label}\tmale", "modelid\tsegmentid\tside\ttargettype\tgender\n"),
    ListFormat("{enroll} {test} {label} male 12 tel"),
    ListFormat("{digit},{enroll},{test}", "Label,Enroll,Test\n"),
]
SCORE_FORMATS = [
    KALDI_SCORES,
    VOXCELEB_SCORES,
    ListFormat("{enroll} {test} {score} {label} 11.2 12.4"),
    ListFormat("{score} {enroll} {test} 11.2"),
    ListFormat("{enroll}\t{test}\t{score}", "modelid\tsegmentid\tLLR\n"),
]


def format_trials(list_format, trials=TRIALS):
    lines = [
        list_format.line_template.format(**trial._asdict(), label="target" if trial.digit else "nontarget")
        for trial in trials
    ]
    return list_format.header + "\n".join(lines) + "\n"


@pytest.mark.parametrize("key_format", KEY_FORMATS)
@pytest.mark.parametrize("score_format", SCORE_FORMATS)
def test_every_key_format_joins_every_score_format(write_file, cli, key_format, score_format):
    scores_path = write_file("scores", format_trials(score_format, TRIALS[::-1]))
    key_path = write_file("key", format_trials(key_format))
    _, output, _ = cli("metrics", scores_path, key_path, "--dcf", "voxceleb", "--json")
    metrics = json.loads(output)
    expected = {"eer": 0.5, "hull_eer": 0.25, "min_dcf": 0.5, "min_dcf_raw": 0.005, "targets": 2, "nontargets": 2}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@given(
    st.dictionaries(st.tuples(st.integers(0, 5), st.integers(0, 5)), st.floats(-1e9, 1e9), min_size=1),
    st.randoms(),
    st.integers(1, 50),
)
def test_read_keyed_scores_matches_a_dictionary_lookup(write_file, tmp_path, monkeypatch, scores, random, block_size):
    monkeypatch.setattr(text_module, "BLOCK_CHARACTERS", block_size)
    trials = pd.DataFrame([(f"id{enroll}-v-1", f"id{test}-v-1") for enroll, test in scores], columns=["enrol", "test"])
    write_scores(tmp_path / "scores", trials, np.array(list(scores.values())))
    pairs = random.sample(list(scores), random.randint(1, len(scores)))
    key_lines = [f"{int(enroll == test)} id{enroll}/v/1.wav id{test}/v/1.wav\n\n" for enroll, test in pairs]
    result = read_keyed_scores(tmp_path / "scores", write_file("key", "".join(key_lines)))
    assert result.scores.tolist() == [scores[pair] for pair in pairs]
    assert result.is_target.tolist() == [enroll == test for enroll, test in pairs]


def test_numeric_ids_are_not_taken_for_scores_or_labels(write_file):
    for text in ("007 7 0.5\n7 1 2\n", "0.5 007 7\n2 7 1\n"):
        assert read_scores(write_file("scores", text)).to_numpy().tolist() == [["007", "7", 0.5], ["7", "1", 2]]
    for text in ("1 0 target\n0 1 nontarget\n", "1 12 13\n0 14 12\n"):
        assert read_trials(write_file("key", text))["target"].tolist() == [True, False]


def test_further_columns_of_a_key_are_kept(write_file):
    key = read_trials(write_file("key", "12 13 target male 7\n12 14 nontarget female 8\n"))
    assert key[["enrol", "column4", "column5"]].to_numpy().tolist() == [["12", "male", "7"], ["12", "female", "8"]]
    key = read_trials(write_file("key.csv", "Our key,,,\nGender,Label,Enrol,Test\nm,1,a,b\n"))
    assert key.to_dict("records") == [{"enrol": "a", "test": "b", "target": True, "Gender": "m"}]


def test_missing_score_is_reported(write_file, cli):
    scores_path = write_file("scores", format_trials(KALDI_SCORES))
    key_path = write_file("key", format_trials(KALDI_KEY) + "a missing target\n")
    status, output, error = cli("metrics", scores_path, key_path)
    assert (status, output) == (2, "")
    assert "1 of 5 trials: 'a missing'; it never names 'missing'" in error
    _, output, error = cli("metrics", scores_path, key_path, "--allow-missing", "--json")
    assert json.loads(output)["missing"] == 1
    assert "'a missing'" in error


def test_repeated_and_unused_lines_are_reported(write_file):
    scores_path = write_file("scores", format_trials(KALDI_SCORES))
    key_path = write_file("key", "a b target\na b target\nd b nontarget\n")
    result = read_keyed_scores(scores_path, key_path)
    assert result.scores.tolist() == [1, 1, 2]
    assert [note.code for note in result.notes] == ["repeated_trials", "unused_scores"]


@pytest.mark.parametrize(
    ("scores", "key", "message"),
    [
        ("a b 1.5\na c 2\n", "a b target\na c target\n", "2 target"),
        ("a b 1.5\na b 2\n", "a b target\n", "'a b' twice"),
        ("a b 1.5\n", "a b target\na b nontarget\n", "'a b' twice"),
        ("a b 1.5\n\na c nan\n", "a b target\n", "line 3: the score nan"),
        ("a b 1,500\n", "a b target\n", "'1,500', not a number"),
        ("a b 1.5\na c\n", "a b target\n", "line 2: the number of fields is 2"),
        ("a b 1.5\n", "a b target\na c maybe\n", "line 2: the label 'maybe'"),
        ("a b 1.5\n", "a b\n", "no column of labels"),
        ("1 a b\n0 a c\n", "a b 1.5\na c 2\n", "no column of labels"),
    ],
)
def test_invalid_lists_are_rejected(write_file, cli, scores, key, message):
    status, _, error = cli("metrics", write_file("scores", scores), write_file("key", key))
    assert status == 2
    assert message in error


def test_read_trials_enforces_max_trials(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRIALS", 2)
    with pytest.raises(InputError, match="limit is 2"):
        read_trials(write_file("key", format_trials(KALDI_KEY)))


def test_nist_sides_are_separate_trials(write_file):
    scores_path = write_file("s.tsv", "modelid\tsegmentid\tside\tLLR\nm\tx\tb\t-1\nm\tx\ta\t2\n")
    key_path = write_file("k.tsv", "modelid\tsegmentid\tside\ttargettype\nm\tx\tA\ttarget\nm\tx\tB\tnontarget\n")
    assert read_keyed_scores(scores_path, key_path).scores.tolist() == [2, -1]


@pytest.mark.parametrize("text", ["m1 a b\nm2 c\n", "modelid\tsegmentid\nm1\ta.sph\nm2\tc.sph\nm1\tb.sph\n"])
def test_resolve_trials_with_multi_recording_enrollments(write_file, text):
    trials = read_trials(write_file("trials", "m2 a\nm1 d\n"))
    enrollments = read_enrollments(write_file("enrollments", text))
    resolved = resolve_trials(trials, ["d", "c", "b", "a"], "x", enrollments)
    assert [resolved.enrollment_rows[index].tolist() for index in resolved.enroll_indices] == [[1], [3, 2]]
    assert resolved.test_indices.tolist() == [3, 0]


def test_align_scores_accepts_either_order(write_file):
    scores = read_scores(write_file("scores", format_trials(VOXCELEB_SCORES)))
    assert align_scores(scores, ["d", "b"], ["c", "a"]).tolist() == [3, 1]
    with pytest.raises(InputError, match="1 of 2 trials: 'b c'"):
        align_scores(scores, ["d", "b"], ["c", "c"])


@pytest.mark.parametrize(
    ("file_name", "enroll_id"),
    [("s.txt", "my file.wav"), ("s.csv", "=1+1"), ("s.txt", "-x"), ("s.txt", 'a"b'), ("s.txt", "a\xa0b")],
)
def test_write_scores_round_trips_special_ids(tmp_path, file_name, enroll_id):
    write_scores(tmp_path / file_name, pd.DataFrame({"enrol": [enroll_id], "test": ["b"]}), np.array([-0.1]))
    assert read_scores(tmp_path / file_name).to_numpy().tolist() == [[enroll_id, "b", -0.1]]


@pytest.mark.parametrize(
    ("last_line", "is_regular"),
    [
        ("b,é,-2.5,0", True),
        ("'=b,c,1e3,target\n\n", True),
        ("enrol,test,score,label", False),
        ("Average,,1.5,", False),
        ("Total,4,1.5,1", False),
        ('"b",c,2,0', False),
        ("b ,c\xa0,2,0", False),
        ("b,c,−2,0", False),
    ],
)
@pytest.mark.parametrize("block_bytes", [30, 1000])
def test_read_trials_agrees_with_and_without_the_regular_reader(
    write_file, monkeypatch, last_line, is_regular, block_bytes
):
    monkeypatch.setattr(regular_tables, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(regular_tables, "HEAD_CHARACTERS", 30)
    path = write_file("s.csv", "\ufeffenrol,test,score,label\r\n" + "a,b,0.5,1\r\n" * 5 + last_line)
    read_table = Mock(wraps=trials_module.read_table)
    monkeypatch.setattr(trials_module, "read_table", read_table)
    actual = read_scores(path)
    assert read_table.called != is_regular
    monkeypatch.setattr(trials_module, "read_table_head", Mock(side_effect=regular_tables.IrregularTableError))
    pd.testing.assert_frame_equal(actual, read_scores(path))


@pytest.mark.parametrize("last_line", ["b c nan", "b c", "b c 1 2", "b\tc d 1.5", "b c x"])
def test_read_scores_names_the_line_of_a_fault_after_the_head(write_file, monkeypatch, last_line):
    monkeypatch.setattr(regular_tables, "HEAD_CHARACTERS", 10)
    with pytest.raises(InputError, match="line 7"):
        read_scores(write_file("scores", "a b 0.5\n" * 5 + f"\n{last_line}\n"))


@pytest.mark.parametrize("block_bytes", [1, 12, 13, 14, 15, 1000])
@pytest.mark.parametrize(
    ("last_lines", "expected_ids"),
    [
        (b"\n" * 40 + b"c d", ["c", "d"]),
        (b"c " + b"d" * 50 + b"\n", ["c", "d" * 50]),
        ("c é\n".encode("cp1252"), ["c", "é"]),
    ],
)
def test_read_trials_does_not_depend_on_block_boundaries(tmp_path, monkeypatch, block_bytes, last_lines, expected_ids):
    monkeypatch.setattr(regular_tables, "HEAD_CHARACTERS", 10)
    monkeypatch.setattr(regular_tables, "BLOCK_BYTES", block_bytes)
    (tmp_path / "trials").write_bytes(b"a b\r\n" * 20 + last_lines)
    assert read_trials(tmp_path / "trials").to_numpy().tolist()[19:] == [["a", "b"], expected_ids]


def test_write_scores_keeps_every_digit_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("spkcore.storage.atomic.WRITEBACK_BYTES", 100_000)
    rng = np.random.default_rng(0)
    ids = np.array([f"é{index}" for index in range(120)])  # The codes of both columns together exceed 8 bits.
    trials = pd.DataFrame({"enrol": rng.choice(ids, 60_000), "test": rng.choice(ids, 60_000)})
    scores = rng.normal(size=len(trials)) * 10.0 ** rng.integers(-30, 30, len(trials))
    write_scores(tmp_path / "scores", trials, scores)
    assert read_scores(tmp_path / "scores").to_numpy().tolist() == trials.assign(score=scores).to_numpy().tolist()


@pytest.mark.parametrize("ending", ["", "\n", "\n\n\n"])
def test_read_trials_refuses_a_header_without_rows(write_file, ending):
    with pytest.raises(InputError, match="a header and no rows"):
        read_trials(write_file("key.csv", f"enrol,test{ending}"))
