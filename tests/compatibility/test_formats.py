"""Files that a released version wrote must open in every later version. Never regenerate the files in fixtures/.

workspace-N.zip is a workspace of format N, with the results that it gave then in expected.json.
workspace-3-residual.zip was written by 0.3.0, with the minimum size of a residual basis lowered to keep it small. It
has jobs, an audio corpus, and a model with a same-channel penalty. Its two trials are each two speakers on one
simulated channel: the penalty is at its cap in the first, and below it in the second.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from spkcore import bundle
from spkcore.corpus.demo import SYNTHETIC_VOICES
from spkcore.storage.archive import FORMAT_VERSION, HEADER_NAME, compute_digest, load_record, save_record
from spkcore.system.model import read_model
from spkcore.utils.errors import InputError
from spkcore.workspace.jobs import TASK_FILE, AdaptTask, DownloadTask, JobStatus, TaskRecord
from spkcore.workspace.models import MODEL_FILE
from spkcore.workspace.repository import METADATA_FILE
from spkcore.workspace.workspace import Workspace

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


def extract_workspace(name, output_directory):
    with zipfile.ZipFile(FIXTURE_DIRECTORY / f"workspace-{name}.zip") as archive:
        archive.extractall(output_directory)
    return Workspace(output_directory), json.loads((output_directory / "expected.json").read_text())


def rename_stored_key(path, key):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[HEADER_NAME] = members[HEADER_NAME].replace(f'"{key}":'.encode(), f'"{key}_renamed":'.encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored_workspace(request, tmp_path):
    return extract_workspace(request.param, tmp_path)


@pytest.fixture
def residual_workspace(tmp_path):
    return extract_workspace("3-residual", tmp_path)


def test_stored_models_give_their_original_scores(stored_workspace):
    workspace, expected = stored_workspace
    entries = workspace.models.list_entries()
    assert {entry.name for entry in entries} == set(expected["llrs"])
    for entry in entries:
        system = workspace.models.load_model(entry)
        enrollment = system.embed_recording(bundle.list_example_clips()["john-1"])
        test = system.embed_recording(bundle.list_example_clips()["john-2"])
        indices = np.zeros(1, int)
        scores, _ = system.compute_subsystem_scores(enrollment.embedding[None], test.embedding[None], indices, indices)
        np.testing.assert_allclose(scores[0], expected["scores"][entry.name], rtol=0.02, atol=0.02)
        assert system.verify_speaker(enrollment, test).llr == pytest.approx(expected["llrs"][entry.name], abs=0.05)


def test_stored_models_survive_saving_in_current_format(stored_workspace, tmp_path):
    workspace, _ = stored_workspace
    [entry] = workspace.models.list_entries()
    system = workspace.models.load_model(entry)
    save_record(tmp_path / "saved.spk", system)
    assert compute_digest(read_model(tmp_path / "saved.spk")) == compute_digest(system)


def test_stored_notes_have_codes(stored_workspace):
    workspace, _ = stored_workspace
    [entry] = workspace.models.list_entries()
    for notes in (entry.metadata.notes, workspace.models.load_model(entry).notes):
        assert len(notes) == 3
        assert [note.code == SYNTHETIC_VOICES for note in notes] == [True, False, False]


def test_stored_corpora_comparisons_and_enrollments_load(stored_workspace):
    workspace, expected = stored_workspace
    [corpus_entry] = workspace.corpora.list_entries()
    vector_set = workspace.corpora.load_corpus(corpus_entry)
    assert [*vector_set.vectors.shape, vector_set.labels["speaker"].nunique()] == expected["corpus"]
    assert workspace.corpora.load_report(corpus_entry).summary["recordings"].sum() == len(vector_set.labels)

    [comparison_entry] = workspace.comparisons.list_entries()
    assert workspace.comparisons.load_comparison(comparison_entry).build_table()["eer"].tolist() == expected["eer"]

    enrollments = workspace.enrollments.load_enrollments(read_model())
    assert {name: len(embeddings) for name, embeddings in enrollments.items()} == {"Synthetic": 1}


def test_stored_model_applies_same_channel_penalty(residual_workspace):
    workspace, expected = residual_workspace
    [entry] = workspace.models.list_entries()
    system = workspace.models.load_model(entry)

    def score_trials(system):
        enrollments = np.array(expected["enrollments"], np.float32)
        tests = np.array(expected["tests"], np.float32)
        return system.score_trials(enrollments, tests, [0, 1], [0, 1])

    without_penalty = replace(system, calibration=replace(system.calibration, penalty_weights=None))
    without_residual = replace(system, subsystems=(replace(system.subsystems[0], residual_basis=None),))
    assert score_trials(system) == pytest.approx(expected["llrs"], abs=1e-4)
    assert score_trials(without_penalty) == pytest.approx(expected["llrs_without_penalty"], abs=1e-4)
    assert score_trials(without_residual) == pytest.approx(expected["llrs_without_residual"], abs=1e-4)
    assert (score_trials(system) < score_trials(without_residual) - 0.1).all()


def test_stored_model_keeps_its_fingerprints(residual_workspace):
    workspace, expected = residual_workspace
    [entry] = workspace.models.list_entries()
    system = workspace.models.load_model(entry)
    assert system.fingerprint == expected["fingerprint"]
    assert compute_digest(system.frontends["covariance"]) == expected["frontend_digest"]
    assert workspace.models.load_vector_sets(entry)["covariance"].frontend == system.frontend_fingerprints["covariance"]


def test_stored_jobs_and_audio_corpus_load(residual_workspace):
    workspace, _ = residual_workspace
    [corpus_entry] = workspace.corpora.list_entries()
    assert Path(workspace.corpora.load_corpus(corpus_entry).labels["path"][0]).is_file()
    tasks = {}
    for job, status in workspace.jobs.list_unfinished_jobs():
        assert status == JobStatus("cancelled", ("Starting", "Reading speech"), completed_steps=2, total_steps=5)
        tasks[job.metadata.kind] = load_record(job.directory / TASK_FILE, TaskRecord).task
    assert tasks["Download"] == DownloadTask("dev-clean")
    assert tasks["Adapt"] == AdaptTask(corpus_entry.id, "")
    assert tasks["Train"].recipe.channel_penalty_scale == 1.4
    assert tasks["Train"].recipe.augmentation.shared_random_channel


@pytest.mark.parametrize("key", ["doubts", "twins", "residual", "bridge", "channels", "shrinkage", "normalise"])
def test_model_with_unknown_key_is_rejected(residual_workspace, key):
    workspace, _ = residual_workspace
    [entry] = workspace.models.list_entries()
    rename_stored_key(entry.directory / MODEL_FILE, key)
    with pytest.raises(InputError, match=f"unknown field `{key}_renamed`"):
        workspace.models.load_model(entry)


@pytest.mark.parametrize(("repository_name", "key"), [("models", "gain"), ("corpora", "obstacle"), ("jobs", "corpus")])
def test_entry_metadata_with_unknown_key_is_rejected(residual_workspace, repository_name, key):
    workspace, _ = residual_workspace
    repository = getattr(workspace, repository_name)
    entry = repository.list_entries()[0]
    rename_stored_key(entry.directory / METADATA_FILE, key)
    assert f"unknown field `{key}_renamed`" in repository.get_entry(entry.id).error
