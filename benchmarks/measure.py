"""Wall time and peak memory of a process that is pinned to a number of cores. Linux only."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import psutil

SPKCORE_COMMAND = [sys.executable, "-m", "spkcore"]
MEMORY_SAMPLE_SECONDS = 0.02
SAMPLES_PER_LISTING = 10  # Listing the children reads all of /proc, which takes time from the command.


class Measurement(NamedTuple):
    seconds: float
    peak_memory_gb: float  # summed over the process and its children
    stdout: str = ""
    details: dict[str, Any] = {}  # noqa: RUF012 (never mutated)


def _format_measurement(measurement: Measurement) -> str:
    text = f"{measurement.seconds:.3g} s, {measurement.peak_memory_gb:.2f} GB"
    if "eer" in measurement.details:
        text += f", EER {measurement.details['eer']:.2%}"
    return text


def print_measurement(job: str, measurement: Measurement, peer: Measurement | None = None, peer_name: str = "") -> None:
    """Print one line for a job, with the speedup over `peer` if there is one."""
    line = f"{job}: {_format_measurement(measurement)}"
    if peer:
        line += f" | {peer_name} {_format_measurement(peer)} | {peer.seconds / measurement.seconds:.1f}x"
    print(line, *measurement.details.get("stage_seconds", {}).items(), flush=True)


@contextmanager
def _pin_to_cores(core_count: int) -> Iterator[None]:
    allowed_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed_cores)[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed_cores)


def _sample_memory_until_exit(process: psutil.Process) -> int:
    """Return the peak of the summed resident bytes of `process` and its children, as soon as it exits."""
    peak_bytes = 0
    children = []
    with os.fdopen(os.pidfd_open(process.pid), "rb") as exit_signal:
        for sample_index in count(1):
            if select.select([exit_signal], [], [], MEMORY_SAMPLE_SECONDS)[0]:
                return peak_bytes
            with suppress(psutil.Error):  # A process may exit between the listing and the query.
                if sample_index % SAMPLES_PER_LISTING == 0:
                    children = process.children(recursive=True)
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in [process, *children]))


def measure_command(
    command: Sequence[object], core_count: int, working_directory: Path | None = None, workspace: Path | None = None
) -> Measurement:
    """Measure a whole command. Without a `workspace` directory, it runs with an empty one."""
    with (
        tempfile.TemporaryDirectory() as empty_workspace,
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
    ):
        environment = os.environ | {
            "SPKCORE_HOME": str(workspace or empty_workspace),
            "PYTHONPATH": str(Path(__file__).parent),
        }
        with _pin_to_cores(core_count):  # The child inherits them. A `preexec_fn` would add the time of a fork.
            start_time = time.perf_counter()
            process = psutil.Popen(
                list(map(str, command)), cwd=working_directory, env=environment, stdout=stdout, stderr=stderr
            )
        peak_bytes = _sample_memory_until_exit(process)
        seconds = time.perf_counter() - start_time
        if process.wait():
            stderr.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{stderr.read()}")
        stdout.seek(0)
        return Measurement(seconds, peak_bytes / 1e9, stdout.read())


def measure_workload(workload: Callable[..., dict[str, Any]], core_count: int, *arguments: object) -> Measurement:
    """Run a function of `workloads` in a new process. It times itself, and returns a dict that includes "seconds"."""
    code = f"import json, sys, workloads; print(json.dumps(workloads.{workload.__name__}(*sys.argv[1:])))"
    measurement = measure_command([sys.executable, "-c", code, *arguments], core_count)
    details = json.loads(measurement.stdout.splitlines()[-1])
    return measurement._replace(seconds=details["seconds"], details=details)


def select_median_run(measure: Callable[[], Measurement], repeat_count: int = 5) -> Measurement:
    """Call `measure` repeatedly, and return the measurement with the median time."""
    measurements = [measure() for _ in range(repeat_count)]
    return sorted(measurements, key=lambda measurement: measurement.seconds)[repeat_count // 2]


def measure_median_seconds(function: Callable[[int], object], repeat_count: int = 5) -> float:
    """Return the median time of `function(1)` to `function(repeat_count)`, after the warm-up call `function(0)`."""
    function(0)
    durations = []
    for repetition in range(1, repeat_count + 1):
        start_time = time.perf_counter()
        function(repetition)
        durations.append(time.perf_counter() - start_time)
    return sorted(durations)[repeat_count // 2]
