"""A killed parent process, and a full disk."""

import errno
import os
import subprocess
import sys

import psutil

from spkcore.cli import COMMANDS

MAP_SCRIPT = """
import joblib, time
from spkcore.utils.parallel import map_tasks

joblib.cpu_count = joblib._parallel_backends.cpu_count = lambda: 2
for _ in map_tasks(time.sleep, [(0,), (600,), (600,)]):
    print("started", flush=True)
"""
KERNEL_SCRIPT = """
import resource
from spkcore.utils.compiled import compile_kernel

@compile_kernel
def increment(value):
    return value + 1

resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # every write to a file now fails
print(increment(1))
"""


def test_workers_exit_when_their_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", MAP_SCRIPT], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        children = psutil.Process(process.pid).children()
        process.kill()
        try:
            process.communicate(timeout=60)  # the children inherited the pipe, so it closes when the last one exits
        except subprocess.TimeoutExpired:
            for child in children:
                child.kill()
            raise
    assert len(children) >= 2


def test_kernel_runs_when_its_cache_cannot_be_written(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL_SCRIPT)
    result = subprocess.run([sys.executable, tmp_path / "kernel.py"], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("2\n", "")


def test_full_disk_is_reported_in_one_sentence(cli, monkeypatch):
    def fill_disk():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "cache.bin")

    monkeypatch.setitem(COMMANDS, "fill", fill_disk)
    assert cli("fill") == (2, "", "Error: Cannot write cache.bin: No space left on device.\n")
