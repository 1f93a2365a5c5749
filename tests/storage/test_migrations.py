import pytest

from spkcore.corpus.demo import SYNTHETIC_VOICES
from spkcore.io.directory import LABELS_FROM_DIRECTORIES
from spkcore.io.labels import UNLABELED_RECORDINGS
from spkcore.storage.migrations import migrate_content


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        ("These voices are synthetic: a model trained on them shows the workflow.", SYNTHETIC_VOICES),
        ("Folders gave the labels: 'anna/1.wav' is read as speaker 'anna'.", LABELS_FROM_DIRECTORIES),
        ("2 of 1,200 recordings in a.csv have no speaker: 'a', 'b'.", UNLABELED_RECORDINGS),
    ],
)
def test_format_3_notice_gets_its_code(text, expected_code):
    content = migrate_content("VectorSet", 3, {"notes": ["Another note.", text]}, {})
    assert content["notes"] == ["Another note.", {"code": expected_code, "text": text}]
