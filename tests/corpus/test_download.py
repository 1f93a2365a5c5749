import tarfile

import pytest

from spkcore.corpus.download import download_librispeech
from spkcore.corpus.read import read_corpus
from spkcore.utils.errors import InputError
from spkcore.workspace.jobs import DownloadTask
from tests.download_server import list_librispeech_files, run_job_in_process

FILES = {"dev-clean/84/1/84-1-0.flac": b"", "SPEAKERS.TXT": b";ID |SEX\n84   | F | dev-clean | 8 | A\n"}


def test_download_extracts_without_tar_filters(download_server, tmp_path, monkeypatch):
    for method in ("extract", "extractall"):  # Python 3.11.2 has no safe form of these
        monkeypatch.delattr(tarfile.TarFile, method)
    download_server.add_librispeech("dev-clean", FILES)
    subset_directory = download_librispeech("dev-clean", tmp_path)
    labels = read_corpus(subset_directory).labels
    assert labels[["speaker", "session", "sex"]].to_numpy().tolist() == [["84", "1", "f"]]
    download_server.files.clear()
    assert download_librispeech("dev-clean", tmp_path) == subset_directory


def test_failed_download_leaves_no_files(download_server, tmp_path):
    with pytest.raises(InputError, match="status 404"):
        download_librispeech("dev-clean", tmp_path)
    download_server.add_librispeech("dev-clean", FILES | {"../../escaped": b"text"})
    with pytest.raises(InputError, match="outside the output directory"):
        download_librispeech("dev-clean", tmp_path)
    download_server.files["/dev-clean.tar.gz"] += b"\0"
    with pytest.raises(InputError, match="checksum is wrong"):
        download_librispeech("dev-clean", tmp_path)
    assert [path for path in (tmp_path / "LibriSpeech").iterdir() if path.suffix != ".lock"] == []


def test_download_job_adds_corpus(download_server, workspace, demo_corpus):
    download_server.add_librispeech("dev-other", list_librispeech_files("dev-other", demo_corpus.labels[:12]))
    status = run_job_in_process(workspace, "LibriSpeech dev-other", DownloadTask("dev-other"))
    assert (status.state, status.error) == ("done", "")
    assert status.stages[1:3] == ("Downloading dev-other (MB)", "Unpacking dev-other (MB)")
    [entry] = workspace.corpora.list_entries()
    assert (entry.metadata.speaker_count, entry.metadata.recording_count) == (4, 12)
