"""Background jobs. Each runs in a detached process, which outlives the page and the server that started it."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import ClassVar, Literal

import psutil
from msgspec import field
from msgspec.structs import replace

from spkcore.storage.archive import load_record, save_record
from spkcore.storage.record import FrozenRecord, Record
from spkcore.system.recipes import Recipe
from spkcore.utils.errors import InputError
from spkcore.workspace.repository import Entry, Repository

TASK_FILE = "task.spk"
STATUS_FILE = "status.spk"
PID_FILE = "pid"
LOG_FILE = "log.txt"


class TrainTask(Record, tag="Train"):
    corpus_id: str = field(name="corpus")
    recipe: Recipe = field(name="recipe")


class AdaptTask(Record, tag="Adapt"):
    corpus_id: str = field(name="corpus")
    model_id: str = field(name="model")  # "" for the bundled model


class DownloadTask(Record, tag="Download"):
    subset: str = field(name="subset")


class InstallTask(Record, tag="Install"):
    source: str = field(name="source")


Task = TrainTask | AdaptTask | DownloadTask | InstallTask


class TaskRecord(Record):
    KIND: ClassVar[str] = "Task"

    task: Task = field(name="work")


class JobStatus(FrozenRecord, frozen=True):
    """`stages` lists the stages that have started. The step counts and the time estimate are those of the last."""

    KIND: ClassVar[str] = "Status"

    state: Literal["running", "done", "failed", "cancelled", "interrupted"] = field(name="state", default="running")
    stages: tuple[str, ...] = field(name="stages", default=("Starting",))
    completed_steps: int = field(name="done", default=0)
    total_steps: int = field(name="total", default=1)
    remaining_seconds: float | None = field(name="remaining", default=None)
    error: str = field(name="error", default="")


class JobMetadata(Record):
    """`kind` is the tag of the job's task."""

    kind: str = field(name="kind", default="Train")
    corpus_id: str = field(name="corpus", default="")


def _read_model_id(job: Entry) -> str:
    """Return the id of the saved model that a job adapts, or ""."""
    with suppress(InputError):
        task = load_record(job.directory / TASK_FILE, TaskRecord).task
        if isinstance(task, AdaptTask):
            return task.model_id
    return ""


class JobRepository(Repository[JobMetadata]):
    """The model or corpus that a job produces gets the job's name and id."""

    metadata_type = JobMetadata

    def start_job(self, name: str, task: Task) -> Entry[JobMetadata]:
        corpus_id = task.corpus_id if isinstance(task, TrainTask | AdaptTask) else ""
        with self.acquire_lock():
            with self.create_entry(name) as job:
                save_record(job.directory / TASK_FILE, TaskRecord(task))
                job.metadata = JobMetadata(kind=str(task.__struct_config__.tag), corpus_id=corpus_id)
            self.resume_job(job)
        return job

    def resume_job(self, job: Entry) -> None:
        """Start a worker, unless the job is running or done. Training reloads its finished stages from the cache."""
        with self.edit_entry(job):
            if self.get_status(job).state in ("running", "done"):
                return
            save_record(job.directory / STATUS_FILE, JobStatus())
            with (job.directory / LOG_FILE).open("wb") as log_file:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "spkcore.workspace.worker", job.id],
                    stdin=subprocess.DEVNULL,
                    stdout=log_file,
                    stderr=log_file,
                    env=os.environ | {"SPKCORE_HOME": str(self.directory.parent)},
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            threading.Thread(target=process.wait, daemon=True).start()  # reaps the process when it exits
            try:
                (job.directory / PID_FILE).write_text(str(process.pid))
            except OSError:
                process.kill()
                raise
            while process.poll() is None and not self.find_worker(job):  # the command line appears only after exec
                time.sleep(0.01)

    def find_worker(self, job: Entry) -> psutil.Process | None:
        """Return the job's running process. A PID can be reused, so the command line is checked too."""
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int((job.directory / PID_FILE).read_text()))
            if process.cmdline()[-1:] == [job.id]:
                return process
        return None

    def get_status(self, job: Entry) -> JobStatus:
        with self.acquire_lock():
            worker = self.find_worker(job)  # checked first, because a worker writes its final status before it exits
            try:
                status = load_record(job.directory / STATUS_FILE, JobStatus)
            except InputError:
                status = JobStatus()
        if status.state == "running" and not worker:
            return replace(status, state="interrupted")
        return status

    def list_unfinished_jobs(self) -> list[tuple[Entry[JobMetadata], JobStatus]]:
        """Return the jobs that are not done, and delete those that are: their results have been saved."""
        unfinished_jobs = []
        for job in self.list_entries():
            status = self.get_status(job)
            if status.state != "done":
                unfinished_jobs.append((job, status))
            elif not self.find_worker(job):  # Windows cannot rename a directory while the worker has its log open
                self.delete_entry(job)
        return unfinished_jobs

    def list_dependent_jobs(self, entry_id: str) -> list[Entry[JobMetadata]]:
        """Return the unfinished jobs that need the corpus or the model with the id `entry_id`."""
        jobs = [job for job, _ in self.list_unfinished_jobs()]
        return [job for job in jobs if entry_id in (job.metadata.corpus_id, _read_model_id(job))]

    def cancel_job(self, job: Entry) -> None:
        with self.edit_entry(job):
            self._kill_worker(job)
            status = self.get_status(job)
            if status.state == "interrupted":
                save_record(job.directory / STATUS_FILE, replace(status, state="cancelled"))

    def delete_entry(self, entry: Entry) -> None:
        with self.acquire_lock():
            self._kill_worker(entry)
            super().delete_entry(entry)

    def _kill_worker(self, job: Entry) -> None:
        """Kill the worker's process tree. Each process is suspended before its children are listed, to miss none."""
        worker = self.find_worker(job)
        if worker is None:
            return
        processes = [worker]
        for process in processes:  # breadth-first: the list grows during the loop
            with suppress(psutil.Error):
                process.suspend()
                processes.extend(process.children())
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=2)
