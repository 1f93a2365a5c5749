"""Speed jobs for corpora that exceed memory or one machine. docs/speed.md and docs/cluster.md have the results."""

import json
import os
import pickle
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import workloads
from measure import measure_workload, print_measurement
from msgspec.structs import replace

from spkcore.corpus.read import read_recordings
from spkcore.frontend.speech_data import SpeechData
from spkcore.system.recipes import RECIPES
from spkcore.utils.parallel import connect_cluster, map_tasks

SCALE_FACTOR = 10
RECORDINGS_PER_TASK = 200
CLUSTER_RECORDING_COUNT = 1000  # enough for a full-size model, whose size determines the traffic
CLUSTER_WORKER_COUNT = 2
CLUSTER_TIMEOUT_SECONDS = 60


def export_wav_files(recordings: pd.DataFrame, output_directory: Path, *channels: str) -> None:
    """Write ID-CHANNEL.wav for each recording and channel, in parallel."""
    tasks = [
        (recordings[start : start + RECORDINGS_PER_TASK], output_directory, channels)
        for start in range(0, len(recordings), RECORDINGS_PER_TASK)
    ]
    list(map_tasks(workloads.write_wav_files, tasks))


def benchmark_scale(data_directory: Path, work_directory: Path) -> None:
    """Train the ivector recipe on the corpus, then on `SCALE_FACTOR` replicas: hard links with new ids and speakers."""
    recordings = read_recordings(data_directory / "speech").labels
    export_wav_files(recordings, work_directory, "mic")
    replicas = []
    for replica_index in range(SCALE_FACTOR):
        replica = recordings[["id", "speaker", "session"]].add(f"-{replica_index}")
        replica = replica.join(recordings[["sex", "seconds", "split"]])
        replica["path"] = replica["id"] + ".wav"
        for recording_id, link_name in zip(recordings["id"], replica["path"], strict=True):
            (work_directory / link_name).hardlink_to(work_directory / f"{recording_id}-mic.wav")
        replicas.append(replica)
    manifest_path = work_directory / "manifest.csv"
    seconds = {}
    for replica_count in (1, SCALE_FACTOR):
        manifest = pd.concat(replicas[:replica_count])
        manifest.to_csv(manifest_path, index=False)
        measurement = measure_workload(workloads.time_training, 2, manifest_path)
        hours = manifest["seconds"].sum() / 3600
        print_measurement(f"The ivector recipe on {hours:.0f} hours of WAV files, two cores", measurement)
        seconds[replica_count] = measurement.seconds
    print(f"{SCALE_FACTOR} times the speech takes {seconds[SCALE_FACTOR] / seconds[1]:.1f} times as long.")


@contextmanager
def run_dask_cluster(work_directory: Path, worker_count: int) -> Iterator[str]:
    """Run a scheduler and single-threaded workers as processes on loopback, and yield the scheduler's address."""
    from distributed import Client

    scheduler_file = work_directory / "scheduler.json"
    dask_executable = Path(sys.executable).with_name("dask")
    common_options = ["--scheduler-file", scheduler_file, "--host", "127.0.0.1"]
    common_options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    subcommands = [["scheduler", "--port", "0"]]
    subcommands += [["worker", "--nthreads", "1", "--no-nanny"] for _ in range(worker_count)]
    processes = [
        subprocess.Popen(
            [dask_executable, *subcommand, *common_options],
            stderr=subprocess.DEVNULL,
            cwd=work_directory,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        for subcommand in subcommands
    ]
    try:
        deadline = time.monotonic() + CLUSTER_TIMEOUT_SECONDS
        while not (scheduler_file.exists() and scheduler_file.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.1)
        address = json.loads(scheduler_file.read_text())["address"]
        with Client(address) as client:
            client.wait_for_workers(worker_count, timeout=CLUSTER_TIMEOUT_SECONDS)
        yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()


def benchmark_cluster(data_directory: Path, work_directory: Path) -> None:
    """Measure the traffic of each step of the ivector recipe. The loopback counter includes every hop."""
    corpus = read_recordings(data_directory / "speech")
    recordings = corpus.labels.query("split == 'train'").sample(CLUSTER_RECORDING_COUNT, random_state=0).sort_index()
    corpus = replace(corpus, labels=recordings.reset_index(drop=True))
    recipe = RECIPES["ivector"]
    frontend_config = recipe.frontends["ivector"]
    sent_megabytes = defaultdict(list)  # the counter at each progress report, by stage

    def record_traffic(stage: str, completed: int, total: int) -> None:
        sent_megabytes[stage].append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent / 1e6)

    with (
        patch.dict(os.environ, SPKCORE_HOME=str(work_directory)),
        run_dask_cluster(work_directory, CLUSTER_WORKER_COUNT) as address,
        connect_cluster(address),
    ):
        speech_data = SpeechData(corpus, recipe.augmentation, [frontend_config.fbank_config], 0, record_traffic)
        frontend_config.train_frontend(speech_data)
    hours = recordings["seconds"].sum() / 3600
    print(
        f"MB moved by {CLUSTER_WORKER_COUNT} Dask workers, their scheduler and the client, "
        f"for {hours:.1f} hours in {len(recordings)} files:"
    )
    for stage, readings in sent_megabytes.items():
        line = f"  {stage}: {readings[-1] - readings[0]:.1f}"
        if len(readings) > 1:
            line += ", by step " + " ".join(f"{step:.1f}" for step in np.diff(readings))
        print(line)
    print(f"  In all: {np.ptp(np.concatenate(list(sent_megabytes.values()))):.0f}")
    label_megabytes = len(pickle.dumps(speech_data.group_shards(speech_data.training_mask))) / 1e6
    cache_megabytes = sum(path.stat().st_size for path in Path(speech_data.cache.directory).iterdir()) / 1e6
    print(
        f"For each hour, a pass sends {label_megabytes / hours:.3f} MB of labels, "
        f"and the cache is {cache_megabytes / hours:.0f} MB."
    )
