import copy
import json
import pickle

from spkcore.utils.notices import Notice

NOTICE = Notice("clipped", "The recording is clipped.")


def test_notice_is_its_text_in_json():
    assert json.loads(json.dumps([NOTICE])) == ["The recording is clipped."]


def test_notice_keeps_code_when_pickled_or_copied():
    for duplicate in (pickle.loads(pickle.dumps(NOTICE)), copy.deepcopy(NOTICE)):
        assert (duplicate.code, duplicate) == ("clipped", "The recording is clipped.")


def test_with_prefix_keeps_code():
    prefixed = NOTICE.with_prefix("a.wav: ")
    assert (prefixed.code, prefixed) == ("clipped", "a.wav: The recording is clipped.")
