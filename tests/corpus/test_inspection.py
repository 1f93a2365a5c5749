import json

import numpy as np
import pytest
import soundfile

from spkcore.audio.decode import decode_audio
from spkcore.bundle import list_example_clips
from spkcore.corpus.inspection import inspect_corpus, summarize_splits
from spkcore.corpus.read import read_corpus
from spkcore.types.labels import build_label_table
from spkcore.utils.progress import ignore_progress
from spkcore.workspace.validation import validate_corpus


@pytest.fixture
def corpus_directory(tmp_path):
    """Three usable recordings, of which two are equal, a file that is not audio, a silent one and a short one."""
    speech = (decode_audio(list_example_clips()["john-1"], 16000).samples * 20000).astype(np.int16)
    recordings = {
        "a/1.wav": speech[:32000],
        "b/1.flac": speech[:32000],
        "b/2.wav": speech[8000:38000],
        "b/4.wav": np.zeros(32000),
        "b/5.wav": speech[8000:22000],
    }
    for name, samples in recordings.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, samples, 16000)
    (tmp_path / "b/3.wav").write_text("<html>")
    return tmp_path


def test_inspect_lists_unusable_files_and_duplicates(corpus_directory, cli):
    _, output, _ = cli("inspect", corpus_directory, "--json")
    report = json.loads(output)
    assert [report["splits"][0][key] for key in ("speakers", "recordings", "longest")] == [2, 3, 2]
    assert [row["id"] for row in report["problems"] if not row["usable"]] == ["b/3.wav", "b/4.wav", "b/5.wav"]
    assert [(row["id"], row["same_as"]) for row in report["duplicate_recordings"]] == [("b/1.flac", "a/1.wav")]
    _, output, _ = cli("inspect", corpus_directory, "--min-speech", "0.3")
    assert "not audio" in output
    assert "5.wav" not in output


def test_workspace_stores_short_recordings_without_counting_them(corpus_directory):
    corpus, report, _ = validate_corpus(read_corpus(corpus_directory), ignore_progress, checks_labels=False)
    assert corpus.labels["id"].tolist() == ["a/1.wav", "b/1.flac", "b/2.wav", "b/5.wav"]
    assert report.summary["recordings"].sum() == 3


def test_unlabeled_rows_are_not_counted_as_training_recordings():
    summary = summarize_splits(build_label_table({"id": ["a", "b", "c"], "speaker": ["x", "", ""]}))
    assert summary[["split", "speakers", "recordings"]].to_numpy().tolist() == [["train", 1, 1], ["unlabelled", 0, 2]]


def test_use_base_names_omits_directories_from_causes(corpus_directory):
    corpus = read_corpus(corpus_directory)
    (corpus_directory / "b/2.wav").unlink()
    causes = inspect_corpus(corpus, use_base_names=True).problems["cause"].tolist()
    for name, cause in zip(["2.wav", "3.wav", "4.wav", "5.wav"], causes, strict=True):
        assert name in cause
        assert str(corpus_directory) not in cause
