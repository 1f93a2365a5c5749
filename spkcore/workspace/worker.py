"""The process that runs one job of the workspace `SPKCORE_HOME`: `python -m spkcore.workspace.worker JOB_ID`."""

import sys
import time
import traceback

from filelock import FileLock
from msgspec.structs import replace

from spkcore.corpus.duplicates import find_similar_speakers, report_duplicate_speakers
from spkcore.frontend.cache import scope_cache
from spkcore.storage.archive import load_record, save_record
from spkcore.system.adaptation import adapt_system
from spkcore.system.model import read_model
from spkcore.system.training import train
from spkcore.utils.errors import InputError, translate_disk_full_errors
from spkcore.utils.paths import get_workspace_directory
from spkcore.utils.progress import ProgressCallback
from spkcore.workspace.installation import install_model
from spkcore.workspace.jobs import (
    LOG_FILE,
    STATUS_FILE,
    TASK_FILE,
    AdaptTask,
    InstallTask,
    JobStatus,
    TaskRecord,
    TrainTask,
)
from spkcore.workspace.repository import Entry
from spkcore.workspace.workspace import Workspace

QUEUE_LOCK_FILE = "turn"
STATUS_INTERVAL_SECONDS = 0.3
MIN_ESTIMATE_SECONDS = 3  # an earlier estimate of a stage's remaining time mostly measures its start-up


def _run_training(workspace: Workspace, job: Entry, task: TrainTask, progress: ProgressCallback) -> None:
    corpus_entry = workspace.corpora.get_entry(task.corpus_id)
    corpus = workspace.corpora.load_corpus(corpus_entry)
    system, vector_sets = train(corpus, task.recipe, progress)
    progress("Saving", 0, 1)
    # Duplicate speakers are detected from embeddings, so validating the audio could not report them.
    vector_set = next(iter(vector_sets.values()))
    similar_speakers = find_similar_speakers(vector_set.select_rows(vector_set.labels["split"] != "extra"))
    notes = report_duplicate_speakers(similar_speakers) + system.notes
    if not (corpus.labels["split"] == "eval").any():  # the Explore page could only evaluate on training speakers
        vector_sets = {}
    system = replace(system, corpus_name=corpus_entry.name, notes=notes)
    workspace.models.save_model(job.name, system, vector_sets, corpus_id=corpus_entry.id, entry_id=job.id)


def _run_adaptation(workspace: Workspace, job: Entry, task: AdaptTask, progress: ProgressCallback) -> None:
    corpus_entry = workspace.corpora.get_entry(task.corpus_id)
    corpus = workspace.corpora.load_corpus(corpus_entry)
    if corpus_entry.metadata.has_audio and not corpus_entry.metadata.has_split:
        # Discard the split that validation added: adaptation selects its own held-out speakers.
        notes = tuple(note for note in corpus.notes if note.code != "split_created")
        corpus = replace(corpus, labels=corpus.labels.assign(split="train"), notes=notes)
    models = workspace.models
    system = models.load_model(models.get_entry(task.model_id)) if task.model_id else read_model()
    result = adapt_system(system, corpus, progress)
    models.save_model(job.name, result.system, entry_id=job.id, adaptation_table=result.table.to_dict("list"))


def _run_task(workspace: Workspace, job: Entry, progress: ProgressCallback) -> None:
    task = load_record(job.directory / TASK_FILE, TaskRecord).task
    if workspace.models.find_entry(job.id) or workspace.corpora.find_entry(job.id):
        return  # an earlier worker saved the result, and was killed before it wrote its final status
    if isinstance(task, TrainTask):
        _run_training(workspace, job, task, progress)
    elif isinstance(task, AdaptTask):
        _run_adaptation(workspace, job, task, progress)
    elif isinstance(task, InstallTask):
        install_model(workspace.models, task.source, progress, entry_id=job.id)
    else:
        workspace.corpora.add_librispeech(task.subset, progress, job.id)


def _estimate_remaining_seconds(elapsed_seconds: float, completed: int, total: int) -> float | None:
    if elapsed_seconds < MIN_ESTIMATE_SECONDS or not 0 < completed < total:
        return None
    return elapsed_seconds * (total - completed) / completed


def run_job(workspace: Workspace, job: Entry) -> None:
    """Run a job and write its status file. Jobs run one at a time, because they would compete for memory."""
    status = JobStatus()
    last_write_time = 0.0
    stage_start_time = 0.0

    def report_progress(stage: str, completed: int, total: int) -> None:
        nonlocal status, last_write_time, stage_start_time
        now = time.monotonic()
        is_new_stage = stage != status.stages[-1]
        if is_new_stage:
            stage_start_time = now
        status = JobStatus(
            stages=(*status.stages, stage) if is_new_stage else status.stages,
            completed_steps=completed,
            total_steps=total,
            remaining_seconds=_estimate_remaining_seconds(now - stage_start_time, completed, total),
        )
        if is_new_stage or now > last_write_time + STATUS_INTERVAL_SECONDS:
            save_record(job.directory / STATUS_FILE, status)
            last_write_time = now

    try:
        queue_lock = FileLock(workspace.jobs.directory / QUEUE_LOCK_FILE)
        try:
            queue_lock.acquire(timeout=0)
        except TimeoutError:
            report_progress("Waiting for an earlier job", 0, 1)
            queue_lock.acquire()
        with translate_disk_full_errors(), scope_cache(job.metadata.corpus_id):
            _run_task(workspace, job, report_progress)
        status = replace(status, state="done")
    except InputError as error:
        status = replace(status, state="failed", error=str(error))
    except Exception as error:
        traceback.print_exc()
        message = f"The job failed with a {type(error).__name__}: see jobs/{job.id}/{LOG_FILE} in the workspace."
        status = replace(status, state="failed", error=message)
    save_record(job.directory / STATUS_FILE, status)


def main() -> None:
    workspace = Workspace(get_workspace_directory())
    run_job(workspace, workspace.jobs.get_entry(sys.argv[1]))


if __name__ == "__main__":
    main()
