import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spkcore.experiment.sources import open_corpus
from spkcore.frontend.cache import scope_cache
from spkcore.io.path_pattern import FILE_PREFIX_PATTERN
from spkcore.system.training import train
from spkcore.utils.errors import InputError
from spkcore.workspace.workspace import Workspace
from tests.download_server import list_librispeech_files


@pytest.fixture
def uploads(demo_corpus, demo_directory):
    """The files of eight speakers, as a browser uploads a directory."""
    paths = map(Path, demo_corpus.labels["path"][:24])
    return [(f"mine/{path.relative_to(demo_directory).as_posix()}", path.read_bytes()) for path in paths]


def zip_uploads(uploads):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in uploads:
            archive.writestr(name, content)
    return [("mine.zip", buffer.getvalue())]


@pytest.mark.parametrize("pack_uploads", [list, zip_uploads])
def test_upload_is_validated_and_split_by_speaker(workspace, uploads, pack_uploads, tmp_path):
    _, first_content = uploads[0]
    flawed_uploads = [("mine/synthetic-01/1/broken.wav", b"no"), ("mine/synthetic-02/3/copy.wav", first_content)]
    entry = workspace.corpora.add_uploads(pack_uploads(uploads + flawed_uploads))
    assert (entry.name, entry.metadata.speaker_count, entry.metadata.recording_count) == ("mine", 8, 25)

    report = workspace.corpora.load_report(entry)
    assert report.problems["cause"].tolist() == ["broken.wav is not audio in a known format, or is damaged."]
    duplicate_pairs = report.duplicate_recordings[["speaker", "same_as_speaker"]].to_numpy().tolist()
    assert duplicate_pairs == [["synthetic-02", "synthetic-01"]]
    assert report.summary["hours"].sum() * 3600 == pytest.approx(25 * 3, rel=0.01)

    moved_corpora = Workspace(workspace.directory.rename(tmp_path / "moved")).corpora
    labels = moved_corpora.load_corpus(moved_corpora.get_entry(entry.id)).labels
    assert all(Path(path).is_file() for path in labels["path"])
    assert labels.groupby("speaker")["split"].nunique().max() == 1
    assert set(labels["split"]) == {"train", "eval"}


def test_corpus_too_small_to_split_is_all_training_data(workspace, uploads):
    entry = workspace.corpora.add_uploads(uploads[:15])
    assert not entry.metadata.validation_error
    assert set(workspace.corpora.load_corpus(entry).labels["split"]) == {"train"}


def test_speaker_in_both_splits_is_validation_error(workspace, uploads):
    overlapping_uploads = [
        (name.replace("mine", "test" if "/1/" in name else "train", 1), content) for name, content in uploads
    ]
    entry = workspace.corpora.add_uploads(overlapping_uploads)
    assert "in both the train and the eval split" in entry.metadata.validation_error


def test_files_with_equal_names_stay_distinct_and_prefix_gives_speaker(workspace, uploads):
    names = ["anna-1.wav", "anna-1.wav", "ben_1.wav"]
    renamed_uploads = [(name, content) for name, (_, content) in zip(names, uploads, strict=False)]
    entry = workspace.corpora.add_uploads(renamed_uploads, path_pattern=FILE_PREFIX_PATTERN)
    corpus = workspace.corpora.load_corpus(entry)
    assert corpus.labels["speaker"].tolist() == ["anna", "anna", "ben"]
    assert len({Path(path).read_bytes() for path in corpus.labels["path"]}) == 3
    assert [note.code for note in corpus.notes] == ["labels_from_path_pattern"]
    assert "Speakers need repeat recordings" in entry.metadata.validation_error


def test_uploaded_vectors_take_labels_and_are_explorable(workspace):
    ids = [f"u{index}" for index in range(24)]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 5)), pd.Index(ids, name="id")).add_prefix("v")
    utt2spk = "".join(f"{recording_id} s{index // 3}\n" for index, recording_id in enumerate(ids))
    entry = workspace.corpora.add_uploads([("x.csv", table.to_csv().encode())], ("../utt2spk", utt2spk.encode()))
    assert workspace.corpora.is_explorable(entry)
    assert entry.metadata.speaker_count == 8
    np.testing.assert_allclose(workspace.corpora.load_corpus(entry).vectors, table, rtol=1e-6)


def test_rejected_upload_leaves_no_files(workspace, uploads, demo_corpus, list_workspace_files):
    _, wav_content = uploads[0]
    external_manifest = f"path,speaker\n{demo_corpus.labels['path'][0]},a\n".encode()
    for invalid_uploads, message in [
        ([], "Choose the files"),
        ([("../x.wav", wav_content)], "leads outside"),
        ([("manifest.csv", external_manifest)], "leads outside"),
        ([("a.wav", b"no")], "None of the 1 recordings can be used: a.wav is not audio"),
        ([("mine.zip", b"no")], "upload.zip is damaged"),
        ([("notes.txt", b"no")], "holds no recordings"),
        (zip_uploads(uploads) * 2, "on its own"),
    ]:
        with pytest.raises(InputError, match=message):
            workspace.corpora.add_uploads(invalid_uploads)
        assert not list_workspace_files()


def test_delete_removes_features_and_vectors_but_not_models_or_source_files(
    workspace, demo_corpus, demo_directory, small_recipe, list_workspace_files, monkeypatch
):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    corpus_entry = workspace.corpora.add_path(str(demo_directory))
    with scope_cache(corpus_entry.id):  # as a training job does
        system, vector_sets = train(workspace.corpora.load_corpus(corpus_entry), small_recipe)
    model_entry = workspace.models.save_model("model", system, vector_sets, corpus_entry.id)
    assert list(open_corpus(str(model_entry.directory / "vectors"), None)) == ["first", "second"]
    assert any("features" in path.parts for path in list_workspace_files())

    workspace.corpora.delete_entry(corpus_entry)
    assert list_workspace_files() == {model_entry.directory / "card.spk", model_entry.directory / "model.spk"}
    assert not workspace.models.is_explorable(model_entry)
    assert all(Path(path).is_file() for path in demo_corpus.labels["path"])


def test_add_librispeech_downloads_into_workspace(workspace, demo_corpus, download_server):
    download_server.add_librispeech("dev-clean", list_librispeech_files("dev-clean", demo_corpus.labels[:12]))
    entry = workspace.corpora.add_librispeech("dev-clean")
    assert entry.metadata.speaker_count == 4
    assert entry.metadata.owns_recordings
    assert Path(workspace.corpora.load_corpus(entry).labels["path"][0]).is_file()
