import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from msgspec.structs import replace

from spkcore.storage.archive import compute_digest, save_record
from spkcore.utils.notices import Notice
from spkcore.utils.paths import get_cache_directory
from spkcore.utils.progress import STEP_SEPARATOR
from spkcore.workspace.jobs import STATUS_FILE, AdaptTask, JobStatus, TrainTask
from spkcore.workspace.worker import QUEUE_LOCK_FILE

TIMEOUT_SECONDS = 300

START_ADAPTATION_SCRIPT = """
import sys
from spkcore.utils.paths import get_workspace_directory
from spkcore.workspace.jobs import AdaptTask, JobRepository

JobRepository(get_workspace_directory() / "jobs").start_job("adapted", AdaptTask(*sys.argv[1:]))
"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"the condition was still false after {TIMEOUT_SECONDS} s")
        time.sleep(0.01)


def wait_for_job(workspace, job):
    wait_until(lambda: workspace.jobs.get_status(job).state != "running")
    return workspace.jobs.get_status(job)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def corpus_entry(workspace, demo_corpus, demo_directory):
    yield workspace.corpora.add_path(str(demo_directory))
    for job in workspace.jobs.list_entries():
        workspace.jobs.delete_entry(job)


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="a worker starts no child processes on one core")
def test_job_resumes_after_its_process_tree_is_cancelled_or_killed(workspace, corpus_entry, small_recipe, demo_system):
    jobs = workspace.jobs
    job = jobs.start_job("model", TrainTask(corpus_entry.id, small_recipe))

    def kill_worker(job):
        jobs.find_worker(job).kill()

    for stop_job, expected_state in [(jobs.cancel_job, "cancelled"), (kill_worker, "interrupted")]:
        worker = jobs.find_worker(job)
        jobs.resume_job(job)  # a second browser tab can do this while the job is running
        assert jobs.find_worker(job) == worker
        wait_until(lambda worker=worker: any("LokyProcess" in "".join(child.cmdline()) for child in worker.children()))
        processes = [worker, *worker.children(recursive=True)]
        stop_job(job)
        wait_until(lambda processes=processes: all(map(has_exited, processes)))
        assert jobs.get_status(job).state == expected_state
        assert not workspace.models.list_entries()
        jobs.resume_job(job)

    status = wait_for_job(workspace, job)
    assert status.state == "done"
    steps = list(dict.fromkeys(stage.partition(STEP_SEPARATOR)[0] for stage in status.stages))
    assert steps[2:4] == ["Step 2 of 4, the first extractor", "Step 3 of 4, the second extractor"]
    model_entry = workspace.models.get_entry(job.id)
    assert workspace.models.load_model(model_entry).speakers == demo_system.speakers
    assert list(workspace.models.load_vector_sets(model_entry)) == ["first", "second"]
    wait_until(lambda: jobs.list_unfinished_jobs() == jobs.list_entries() == [])


def test_job_waits_in_queue_and_outlives_its_parent(workspace, corpus_entry, demo_system, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    base_note = Notice("recording_skipped", "Left out a recording of another corpus.")
    model_entry = workspace.models.save_model("model", replace(demo_system, notes=(base_note,)))
    with FileLock(workspace.jobs.directory / QUEUE_LOCK_FILE):
        subprocess.run([sys.executable, "-c", START_ADAPTATION_SCRIPT, corpus_entry.id, model_entry.id], check=True)
        [job] = workspace.jobs.list_entries()
        wait_until(lambda: workspace.jobs.get_status(job).stages[-1].startswith("Waiting"))
    assert wait_for_job(workspace, job).state == "done"
    adapted_entry = workspace.models.get_entry(job.id)
    assert len(adapted_entry.metadata.adaptation_table["eer"]) == 3
    assert {note.code for note in adapted_entry.metadata.notes}.isdisjoint([base_note.code, "split_created"])
    adapted_system = workspace.models.load_model(adapted_entry)
    assert compute_digest(adapted_system.subsystems) != compute_digest(demo_system.subsystems)


def test_deleting_corpus_keeps_other_cached_stages(workspace, corpus_entry, demo_directory, small_recipe, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    other_entry = workspace.corpora.add_path(str(demo_directory))
    cached_paths = []
    for entry in (corpus_entry, other_entry):
        job = workspace.jobs.start_job("model", TrainTask(entry.id, small_recipe))
        assert wait_for_job(workspace, job).state == "done"
        cached_paths.append(set(get_cache_directory().glob("features/*")))
    assert set() < cached_paths[0] < cached_paths[1]
    workspace.corpora.delete_entry(other_entry)
    assert set(get_cache_directory().glob("features/*")) == cached_paths[0]


def test_job_is_not_renamed_while_its_worker_has_files_open(workspace, corpus_entry, monkeypatch):
    """Windows refuses such a rename."""
    jobs = workspace.jobs
    job = jobs.start_job("adapted", AdaptTask(corpus_entry.id, ""))
    worker = jobs.find_worker(job)
    worker.suspend()
    replace_path = Path.replace

    def replace_unless_open(source, target):
        if source == job.directory and not has_exited(worker):
            raise PermissionError(13, "Access is denied")
        return replace_path(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    save_record(job.directory / STATUS_FILE, JobStatus(state="done"))
    assert jobs.list_unfinished_jobs() == []
    jobs.delete_entry(job)
    assert not job.directory.exists()


def test_failed_job_reports_cause_and_is_deleted_with_its_corpus(workspace, corpus_entry):
    job = workspace.jobs.start_job("adapted", AdaptTask(corpus_entry.id, "missing"))
    status = wait_for_job(workspace, job)
    assert (status.state, status.error) == ("failed", "That is no longer among the models: it has been deleted.")
    workspace.jobs.resume_job(job)
    worker = workspace.jobs.find_worker(job)
    workspace.corpora.delete_entry(corpus_entry)
    assert has_exited(worker)
    assert not workspace.jobs.list_entries()
