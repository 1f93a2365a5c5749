import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from spkcore.storage.archive import compute_digest
from spkcore.system.training import fit_single_backend_system
from spkcore.utils.errors import InputError
from spkcore.workspace import enrollments as enrollments_module
from spkcore.workspace.enrollments import EnrolledRecording


@pytest.fixture
def recordings(demo_corpus, demo_system):
    """Three recordings of each of two speakers."""
    return [demo_system.embed_recording(path) for path in demo_corpus.labels["path"][:6]]


@pytest.fixture
def utterances(recordings):
    return [recording.utterance for recording in recordings]


def count_recordings(repository, system):
    return {name: len(embeddings) for name, embeddings in repository.load_enrollments(system).items()}


def build_index(repository, system):
    """Cache the embeddings, and backdate the entries so that they are indexed."""
    repository.load_enrollments(system)
    for entry in repository.list_entries():
        os.utime(entry.directory, (1, entry.directory.stat().st_mtime - 10))
    repository.load_enrollments(system)


def test_enrollments_work_with_any_model_and_delete_leaves_no_files(
    workspace, demo_training, demo_system, recordings, utterances, list_workspace_files
):
    repository = workspace.enrollments
    anna = repository.enroll_speaker("Anna", utterances[:1]).entry
    repository.enroll_speaker("Anna", utterances[:2])
    repository.enroll_speaker("Ben", utterances[3:4])

    backend_config = demo_system.subsystems[1].backend.config
    other_system = fit_single_backend_system(demo_system, "second", demo_training.vector_sets["second"], backend_config)
    for system in (other_system, demo_system):
        build_index(repository, system)
        enrollments = repository.load_enrollments(system)
        expected = sorted(tuple(system.embed_utterance(utterance)) for utterance in utterances[:2])
        assert sorted(map(tuple, enrollments["Anna"])) == expected
    for index, expected_name in [(2, "Anna"), (4, "Ben")]:
        assert next(iter(demo_system.identify_embeddings(enrollments, recordings[index]).llrs)) == expected_name

    for entry in repository.list_entries():
        repository.delete_entry(entry)
    assert len(repository.load_embeddings(anna, demo_system)) == 0
    assert not list_workspace_files()


def test_enroll_speaker_reports_additions_and_duplicates(workspace, utterances):
    repository = workspace.enrollments
    assert repository.enroll_speaker("Anna", utterances[:2]).summary == "Enrolled Anna with 2 recordings."
    result = repository.enroll_speaker(" Anna ", utterances[1:3])
    assert result.summary == "Added 1 recording to Anna, who has 3 in all."
    assert [warning.code for warning in result.warnings] == ["already_enrolled"]
    [warning] = repository.enroll_speaker("Ben", utterances[:1]).warnings
    assert warning.endswith("was already enrolled as Anna.")
    stored_names = [repository.load_recording(path).name for path in repository.list_recordings(result.entry)]
    assert sorted(stored_names) == sorted(Path(utterance.name).name for utterance in utterances[:3])


def test_file_name_of_a_recording_is_that_of_earlier_formats():
    samples = np.arange(4, dtype=np.float32)
    assert compute_digest(EnrolledRecording(samples)) == compute_digest({"samples": samples})


def test_index_replaces_reading_and_follows_every_change(workspace, demo_system, utterances, monkeypatch):
    repository = workspace.enrollments
    anna = repository.enroll_speaker("Anna", utterances[:2]).entry
    ben = repository.enroll_speaker("Ben", utterances[3:5]).entry
    build_index(repository, demo_system)
    with monkeypatch.context() as patch:
        patch.setattr(enrollments_module, "load_record", None)
        assert count_recordings(repository, demo_system) == {"Anna": 2, "Ben": 2}

    repository.enroll_speaker("Anna", utterances[2:3])
    repository.rename_entry(ben, "Benjamin")
    assert count_recordings(repository, demo_system) == {"Anna": 3, "Benjamin": 2}

    build_index(repository, demo_system)
    [index_path] = (workspace.directory / "cache" / "people").glob("[0-9a-f]*.spk")
    index_path.write_bytes(b"damaged")
    assert count_recordings(repository, demo_system) == {"Anna": 3, "Benjamin": 2}

    removed_path = repository.list_recordings(anna)[0]
    repository.remove_recording(anna, removed_path)
    assert not index_path.exists()
    assert not list(anna.directory.glob(f"{removed_path.stem}*"))
    for path in repository.list_recordings(ben):
        repository.remove_recording(ben, path)
    assert count_recordings(repository, demo_system) == {"Anna": 2}
    assert [entry.name for entry in repository.list_entries()] == ["Anna"]


def test_names_come_from_an_index_that_follows_renames_and_is_deleted_with_a_speaker(
    workspace, demo_system, utterances, monkeypatch
):
    repository = workspace.enrollments
    anna = repository.enroll_speaker("Anna", utterances[:1]).entry
    ben = repository.enroll_speaker("Ben", utterances[3:4]).entry
    build_index(repository, demo_system)
    repository.list_ids_by_name()
    with monkeypatch.context() as patch:
        patch.setattr(repository, "_read_entry", None)
        assert repository.list_ids_by_name() == {"Anna": anna.id, "Ben": ben.id}
    repository.rename_entry(ben, "Benjamin")
    assert repository.find_entry_by_name("Ben") is None
    assert repository.enroll_speaker("Benjamin", utterances[4:5]).entry.id == ben.id
    repository.delete_entry(anna)
    assert not (workspace.directory / "cache" / "people").exists()


def test_damaged_recording_names_its_speaker_and_can_be_removed(workspace, demo_system, utterances):
    repository = workspace.enrollments
    anna = repository.enroll_speaker("Anna", [utterances[0], SimpleNamespace(samples=np.zeros(9), name="a.wav")]).entry
    with pytest.raises(InputError, match=r"Remove a recording of 'Anna'.*a\.wav"):
        repository.load_enrollments(demo_system)
    [path] = [path for path in repository.list_recordings(anna) if repository.load_recording(path).name == "a.wav"]
    repository.remove_recording(anna, path)
    assert count_recordings(repository, demo_system) == {"Anna": 1}
