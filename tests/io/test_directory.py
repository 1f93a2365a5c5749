import re

import pytest

from spkcore.corpus.read import read_corpus
from spkcore.io.directory import LABELS_FROM_DIRECTORIES, read_listed_recordings
from spkcore.io.labels import UNLABELED_RECORDINGS
from spkcore.io.speaker_level import SpeakerChoiceError
from spkcore.utils.errors import InputError


@pytest.mark.parametrize(
    ("file_names", "expected"),
    [
        ("007/x.WAV 7/x.flac 7/._x.wav 7/notes.txt .DS_Store", ["007  train", "7  train"]),
        ("wav/id1/v/1.wav wav/id2/w/1.m4a", ["id1 v train", "id2 w train"]),
        ("c/dev/wav/a/v/1.wav c/test/wav/b/v/1.wav", ["a v train", "b v eval"]),
        ("train/a/1.wav valid/b/1.wav", ["a  train", "b  eval"]),
        ("TEST/DR1/A/1.wav TRAIN/DR2/B/1.wav", ["A  eval", "B  train"]),
        ("dev/s/1.wav eve/s/1.wav", ["dev s train", "eve s train"]),
        ("female/a/1.wav male/b/1.wav", ["a  train", "b  train"]),
        ("Train/1.wav Test/2.wav", ["  eval", "  train"]),
        ("ann/wav/1.wav bob/wav/1.wav", ["ann  train", "bob  train"]),
        ("ann/day1/1.wav ann/day2/1.wav bob/day1/1.wav", ["ann day1 train", "ann day2 train", "bob day1 train"]),
        ("1.wav a/1.wav b/1.wav", ["  train", "a  train", "b  train"]),
    ],
)
def test_directory_names_give_speaker_session_and_split(write_file, format_labels, tmp_path, file_names, expected):
    for name in file_names.split():
        write_file(name)
    assert format_labels(read_corpus(tmp_path), "speaker", "session", "split") == expected


@pytest.mark.parametrize(
    ("file_names", "option", "expected"),
    [
        ("wav/clstk/A/1.wav wav/clstk/B/1.wav wav/far/A/1.wav", "--speaker-level 3", "A B A"),
        ("Test/cy_1.wav Train/ann_1.wav Train/ann_2.wav", "--path-pattern '{speaker}_*'", "cy ann ann"),
        ("day1/A/1.wav day2/A/1.wav day3/B/1.wav day4/B/1.wav", "--speaker-level 2", "A A B B"),
        ("angry/ann_1.wav angry/bob_1.wav sad/ann_1.wav", "--path-pattern '{speaker}_*'", "ann bob ann"),
        (
            "ann-20090101/wav/1.wav ann-20090102-x/wav/1.wav bob-20090101/wav/1.wav",
            "--path-pattern '{speaker}-{session}/**'",
            "ann ann bob",
        ),
        (
            "data/id00001/a.wav eval/enroll/id00901-e.wav eval/test/id00901-a.wav",
            r"--path-pattern '(?P<speaker>id\d{5})'",
            "id00001 id00901 id00901",
        ),
    ],
)
def test_ambiguous_tree_offers_the_right_speakers(write_file, format_labels, tmp_path, file_names, option, expected):
    for name in file_names.split():
        write_file(name)
    with pytest.raises(SpeakerChoiceError, match=re.escape(option)) as error:
        read_corpus(tmp_path)
    [choice] = [candidate for candidate in error.value.candidates if candidate.format_option() == option]
    corpus = read_corpus(tmp_path, speaker_level=choice.speaker_level, path_pattern=choice.path_pattern)
    assert format_labels(corpus, "speaker") == expected.split()


def test_test_directory_above_the_chosen_level_stays_the_eval_split(write_file, format_labels, tmp_path):
    for name in ("more/a/1.wav", "test/b/1.wav", "train/c/1.wav"):
        write_file(name)
    assert format_labels(read_corpus(tmp_path, speaker_level=2), "speaker", "split") == ["a train", "b eval", "c train"]


def test_path_pattern_names_any_label_of_recordings_and_vectors(write_file, format_labels, tmp_path):
    write_file("c/F/ann_sad_1.wav")
    vectors_path = write_file("v.ark", "F/ann_sad_1 [ 1 2 ]\n")
    for path in (tmp_path / "c", vectors_path):
        corpus = read_corpus(path, path_pattern="{gender}/{speaker}_{emotion}_*")
        assert format_labels(corpus, "sex", "speaker", "emotion") == ["f ann sad"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{speaker}-*", r"not match 1 of the 1 .*a_1\.wav"),
        ("*", "must name"),
        ("(?P<a>", "not valid"),
        ("{path}", "set"),
    ],
)
def test_invalid_path_pattern_is_rejected(write_file, tmp_path, pattern, message):
    write_file("a_1.wav")
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path, path_pattern=pattern)


def test_directory_notices_have_codes(write_file, tmp_path):
    for name in ("1.wav", "wav/a/1.wav", "wav/b/1.wav"):
        write_file(name)
    assert [note.code for note in read_corpus(tmp_path).notes] == [LABELS_FROM_DIRECTORIES, UNLABELED_RECORDINGS]


def test_directory_tree_matches_its_manifest(shared, format_labels):
    from_manifest = read_corpus(shared / "speech")
    from_tree = read_corpus(shared / "speech/eval")
    assert from_manifest.labels["split"].value_counts().to_dict() == {"train": 3449, "eval": 960}
    columns = ("path", "speaker", "session")
    assert set(format_labels(from_tree, *columns)) == set(format_labels(from_manifest, *columns)[:960])


def test_symlink_cycle_is_traversed_once(write_file, format_labels, tmp_path):
    write_file("a/1.wav")
    (tmp_path / "a/cycle").symlink_to(tmp_path)
    assert format_labels(read_corpus(tmp_path), "id") == ["a/1.wav"]


def test_read_listed_recordings_resolves_ids_to_paths(write_file, format_labels, tmp_path):
    expected = [str(write_file(name)) for name in ("id1/v/1.wav", "id2/v/1.m4a")]
    corpus = read_listed_recordings(tmp_path, ["id1/v/1.wav", "id2-v-1", "id1/v/1.wav"])
    assert format_labels(corpus, "path") == expected
    with pytest.raises(InputError, match=r"'id3/v/1\.wav'"):
        read_listed_recordings(tmp_path, ["id1/v/1.wav", "id3/v/1.wav"])
