"""No data is lost when a process is killed at any file operation, the disk is full, or writers run concurrently."""

import itertools
import multiprocessing
import operator
import os
import signal
import subprocess
import sys
from types import ModuleType

import cloudpickle
import pytest

from spkcore.audio.decode import decode_audio
from spkcore.audio.utterance import SAMPLE_RATE, Utterance
from spkcore.storage.archive import compute_digest
from spkcore.utils.errors import InputError
from spkcore.workspace.jobs import JobRepository, TrainTask
from spkcore.workspace.worker import run_job
from spkcore.workspace.workspace import Workspace

resource = pytest.importorskip("resource")
INPUT_ERROR_EXIT_CODE = 2
TIMEOUT_SECONDS = 120
# A fork of this multithreaded process can inherit a held lock and deadlock, so children come from a fork server.
PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PROCESS_CONTEXT.set_forkserver_preload(["spkcore.workspace.worker", "spkcore.system.training", "sklearn.linear_model"])


class PicklableFunction:
    """A wrapper that pickles a local function by value, so that another process can unpickle it."""

    def __init__(self, function):
        self.function = function

    def __reduce__(self):
        return cloudpickle.loads, (cloudpickle.dumps(self.function),)


def run_with_faults(workspace, action, kill_at_step=None, max_file_bytes=None):
    """Run `action(workspace)` in a child process, and return its exit code.

    The child is killed before file operation number `kill_at_step`, and cannot write files over `max_file_bytes`.
    """
    directory = workspace.directory
    environment = dict(os.environ)

    def run_action():
        os.environ.update(environment)
        sys.dont_write_bytecode = True
        step_counter = itertools.count()

        def count_file_operation(event, arguments):
            opens_for_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            modifies_files = opens_for_writing or event in ("os.rename", "os.remove", "os.rmdir")
            if modifies_files and next(step_counter) == kill_at_step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(count_file_operation)
        if max_file_bytes is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        try:
            action(Workspace(directory))
        except InputError:
            os._exit(INPUT_ERROR_EXIT_CODE)

    process = PROCESS_CONTEXT.Process(target=operator.call, args=(PicklableFunction(run_action),))
    with pytest.MonkeyPatch.context() as patch:  # the child reruns __main__, where AppTest leaves a page's script
        patch.setitem(sys.modules, "__main__", ModuleType("__main__"))
        process.start()
    process.join(TIMEOUT_SECONDS)
    if process.is_alive():
        process.kill()
        pytest.fail(f"the child process did not exit in {TIMEOUT_SECONDS} s")
    return process.exitcode


@pytest.fixture
def utterances(demo_corpus):
    return [Utterance(decode_audio(path, SAMPLE_RATE).samples, "x") for path in demo_corpus.labels["path"][:8]]


@pytest.fixture
def check_integrity(workspace, demo_system, utterances):
    """Store a model and an enrolment, and return a function that checks that they and every other entry load."""
    models = workspace.models
    models.save_model("old", demo_system)
    workspace.enrollments.enroll_speaker("Anna", utterances[:1])
    expected_digest = compute_digest(demo_system)
    expected_embedding = demo_system.embed_utterance(utterances[0]).tolist()

    def check_entries():
        assert compute_digest(models.load_model(models.find_entry_by_name("old"))) == expected_digest
        for entry in models.list_entries():
            assert not entry.error
            assert models.load_model(entry).embedding_dimension == demo_system.embedding_dimension
            assert len(models.load_vector_sets(entry)) == len(entry.metadata.vector_set_names)
        enrollments = workspace.enrollments.load_enrollments(demo_system)
        assert expected_embedding in enrollments["Anna"].tolist()
        assert len(enrollments) == len(workspace.enrollments.list_entries())
        assert not [*models.directory.glob(".*"), *workspace.enrollments.directory.glob(".*")]

    return check_entries


@pytest.fixture
def actions(demo_training, utterances):
    def rename_newest_speaker(workspace):
        workspace.enrollments.rename_entry(workspace.enrollments.list_entries()[0], "Benjamin")

    def delete_other_speakers(workspace):
        for entry in workspace.enrollments.list_entries():
            if entry.name != "Anna":
                workspace.enrollments.delete_entry(entry)

    return {
        "save": lambda workspace: workspace.models.save_model("new", *demo_training),
        "enroll": lambda workspace: workspace.enrollments.enroll_speaker("Ben", utterances[1:3]),
        "extend": lambda workspace: workspace.enrollments.enroll_speaker("Anna", utterances[3:5]),
        "rename": rename_newest_speaker,
        "delete": delete_other_speakers,
    }


def test_kill_at_any_step_loses_no_data(workspace, actions, check_integrity, utterances):
    for name, action in actions.items():
        for step in itertools.count():
            if name == "delete":
                workspace.enrollments.enroll_speaker("Ben", utterances[1:3])
            exit_code = run_with_faults(workspace, action, kill_at_step=step)
            check_integrity()
            if exit_code == 0:
                break
            assert exit_code == -signal.SIGKILL
        assert step >= 4
    newest_model = workspace.models.load_model(workspace.models.list_entries()[0])
    enrollments = workspace.enrollments.load_enrollments(newest_model)
    assert {name: len(embeddings) for name, embeddings in enrollments.items()} == {"Anna": 3}


@pytest.mark.parametrize("max_file_bytes", [0, 100, 5000])
def test_full_disk_raises_input_error_and_changes_nothing(
    workspace, actions, check_integrity, list_workspace_files, max_file_bytes
):
    check_integrity()
    original_contents = {path: path.read_bytes() for path in list_workspace_files()}
    action_names = ["save", "enroll", "extend"]
    if max_file_bytes < 5000:  # a metadata file is smaller than this
        action_names.append("rename")
    for name in action_names:
        assert run_with_faults(workspace, actions[name], max_file_bytes=max_file_bytes) == INPUT_ERROR_EXIT_CODE
        assert {path: path.read_bytes() for path in list_workspace_files()} == original_contents


def test_training_resumes_after_kills_and_full_disk(
    workspace, demo_directory, small_recipe, demo_system, check_integrity, monkeypatch
):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(JobRepository, "resume_job", lambda self, job: None)
    corpus_entry = workspace.corpora.add_path(str(demo_directory))
    job = workspace.jobs.start_job("new", TrainTask(corpus_entry.id, small_recipe))

    def run_training(workspace):
        run_job(workspace, job)

    run_with_faults(workspace, run_training, max_file_bytes=5000)
    assert "Cannot write" in workspace.jobs.get_status(job).error
    check_integrity()
    for step in itertools.count(6, 4):
        if run_with_faults(workspace, run_training, kill_at_step=step) == 0:
            break
        assert workspace.jobs.get_status(job).state == "interrupted"
        check_integrity()
    assert step > 14

    status = workspace.jobs.get_status(job)
    assert status.state == "done"
    assert not any("Embedding" in stage for stage in status.stages)  # earlier runs cached these stages
    assert [entry.name for entry in workspace.models.list_entries()] == ["new", "old"]
    trained_system = workspace.models.load_model(workspace.models.get_entry(job.id))
    assert compute_digest(trained_system.subsystems) == compute_digest(demo_system.subsystems)


WRITER_SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
import numpy as np
from spkcore.utils.paths import get_workspace_directory
from spkcore.workspace.workspace import Workspace

workspace = Workspace(get_workspace_directory())
system = workspace.models.load_model(workspace.models.list_entries()[0])

def write_entries(number):
    workspace.enrollments.enroll_speaker("Anna", [SimpleNamespace(samples=np.full(9, number), name="a.wav")])
    workspace.models.save_model("model", system)

print("ready", flush=True)
first_number = int(input())
with ThreadPoolExecutor(2) as pool:
    list(pool.map(write_entries, range(first_number, first_number + 10)))
"""


def test_two_processes_with_two_threads_lose_no_write(workspace, demo_system):
    workspace.models.save_model("model", demo_system)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT], **pipes) as first_writer,
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT], **pipes) as second_writer,
    ):
        assert first_writer.stdout.readline()
        assert second_writer.stdout.readline()
        first_writer.stdin.write(b"0\n")
        second_writer.stdin.write(b"10\n")
    assert first_writer.returncode == second_writer.returncode == 0
    [anna] = workspace.enrollments.list_entries()
    assert len(workspace.enrollments.list_recordings(anna)) == 20
    assert len({entry.name for entry in workspace.models.list_entries()}) == 21
