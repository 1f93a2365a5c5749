import pytest

from spkcore.io.ids import locate_ids
from spkcore.utils.errors import InputError


def test_locate_ids_prefers_exact_to_normalized_matches():
    indices = locate_ids(["id1/v/1.wav", "a.wav", ".\\b\\1.FLAC"], ["b-1", "a", "a.wav", "id1-v-1"], "x")
    assert indices.tolist() == [3, 2, 0]


def test_locate_ids_names_missing_ids():
    with pytest.raises(
        InputError, match=r"x lacks 1 of the 2 ids asked for: 'id2/v/1\.wav'; it has ids such as 'id1-v-1'"
    ):
        locate_ids(["id1/v/1.wav", "id2/v/1.wav"], ["id1-v-1"], "x")


def test_locate_ids_rejects_ambiguous_ids():
    with pytest.raises(InputError, match="could stand for"):
        locate_ids(["a"], ["a.wav", "a.flac"], "x")
