import zipfile

import pytest

from spkcore.corpus.read import read_corpus
from spkcore.utils import limits
from spkcore.utils.errors import InputError


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_zip_is_extracted_once_into_unpack_to(format_labels, tmp_path):
    path = write_zip(tmp_path / "c.zip", {"c/a/1.wav": "x", "c\\b\\1.wav": "y", "__MACOSX/c/a/._1.wav": "z"})
    for _ in range(2):
        corpus = read_corpus(path, unpack_to=tmp_path / "out")
        assert corpus.name == "c.zip"
        assert format_labels(corpus, "speaker") == ["a", "b"]
    assert len(list((tmp_path / "out").rglob("1.wav"))) == 2


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"../unsafe.wav": ""}, "outside the archive"),
        ({"a\\..\\..\\unsafe.wav": ""}, "outside the archive"),
        ({"manifest.csv": "path\n../../unsafe.wav\n"}, "leads outside"),
        ({"a/unsafe.wav": bytes(10**6)}, "when unpacked"),
    ],
)
def test_unsafe_zip_is_rejected(tmp_path, monkeypatch, members, message):
    monkeypatch.setattr(limits, "FREE_BYTES", 1000)
    with pytest.raises(InputError, match=message):
        read_corpus(write_zip(tmp_path / "c.zip", members), unpack_to=tmp_path / "out")
    assert not list(tmp_path.rglob("unsafe.wav"))
