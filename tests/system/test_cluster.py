import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pandas as pd
import pytest
from distributed import Client

from spkcore import InputError
from spkcore.frontend.onnx_network import Onnx
from spkcore.system.model import read_model
from spkcore.system.training import train
from spkcore.utils.parallel import connect_cluster, map_tasks
from tests.onnx_networks import build_residual_network


class Cluster(NamedTuple):
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real Dask scheduler and two workers on the loopback interface."""
    directory = tmp_path_factory.mktemp("dask")
    scheduler_file = directory / "scheduler.json"
    executable = Path(sys.executable).with_name("dask")
    options = ["--scheduler-file", scheduler_file, "--host", "127.0.0.1"]
    options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker_arguments = ["worker", "--nthreads", "1", "--no-nanny"]
    processes = [
        subprocess.Popen([executable, *arguments, *options], stderr=subprocess.DEVNULL, cwd=directory)
        for arguments in (["scheduler", "--port", "0"], worker_arguments, worker_arguments)
    ]
    try:
        for _ in range(600):
            if scheduler_file.exists() and scheduler_file.stat().st_size:
                break
            time.sleep(0.1)
        address = json.loads(scheduler_file.read_text())["address"]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=60)
        yield Cluster(address, scheduler=processes[0], workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


def count_executed_tasks(address):
    with Client(address) as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_cluster_comparison_and_sweep_match_local_results(cluster, cli):
    command = ["compare", "synthetic", "--system", "wlda,dimension=10", "--system", "lda,dimension=10", "--json"]
    for options, min_task_count in ([["--sweep", "n=0,2,4"], 5], [["--sweep", "n=0,4", "--best"], 10]):
        initial_task_count = count_executed_tasks(cluster.address)
        local = json.loads(cli(*command, *options)[1])
        remote = json.loads(cli(*command, *options, "--scheduler", cluster.address)[1])
        assert count_executed_tasks(cluster.address) >= initial_task_count + min_task_count
        assert remote["best"] == local["best"]
        assert remote["notes"] == local["notes"]
        for table in ("results", "sweep"):
            pd.testing.assert_frame_equal(pd.json_normalize(remote[table]), pd.json_normalize(local[table]), atol=1e-4)


def test_cluster_onnx_embeddings_match_local_results(cluster, cli, demo_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr("spkcore.frontend.shard_planning.SHARD_SECONDS", 20)
    manifest_path = tmp_path / "manifest.csv"
    demo_corpus.labels[["path", "speaker", "session"]][:24].to_csv(manifest_path, index=False)
    onnx.save(build_residual_network(), tmp_path / "network.onnx")
    model_path = tmp_path / "model.spk"
    recipe_options = ["--recipe", "wespeaker", "--weights", tmp_path / "network.onnx"]
    assert cli("train", manifest_path, "-o", model_path, *recipe_options, "--scheduler", cluster.address)[0] == 0
    assert b"QuantizeLinear" in read_model(model_path).frontends["onnx"].graph.tobytes()

    command = ["embed", manifest_path, "--model", model_path, "-o"]
    assert cli(*command, tmp_path / "local.npy")[0] == 0
    monkeypatch.setattr(Onnx, "extract_embedding", lambda *_: pytest.fail("the client ran the network"))
    assert cli(*command, tmp_path / "remote.npy", "--scheduler", cluster.address)[0] == 0
    np.testing.assert_array_equal(np.load(tmp_path / "remote.npy"), np.load(tmp_path / "local.npy"))


def test_cluster_training_matches_local_result_after_worker_failure(cluster, demo, recipe, training_result):
    def kill_worker(stage, completed_steps, total_steps):
        if "Training the UBM" in stage and completed_steps == 1:  # it holds frames that the next step needs
            cluster.workers[0].kill()

    with connect_cluster(cluster.address):
        system, vector_sets = train(demo, recipe, kill_worker)
    assert cluster.workers[0].poll() is not None
    assert count_executed_tasks(cluster.address) > 10
    for name, vector_set in vector_sets.items():
        np.testing.assert_allclose(vector_set.vectors, training_result.vector_sets[name].vectors, atol=5e-3)
    expected_llrs = training_result.system.calibration.reference_llrs
    np.testing.assert_allclose(system.calibration.reference_llrs, expected_llrs, atol=0.05)


def test_cluster_logs_missing_workers_and_raises_on_lost_scheduler(cluster, caplog):
    with pytest.raises(ZeroDivisionError), connect_cluster(cluster.address):
        list(map_tasks(divmod, [(1, 0)]))
    for worker in cluster.workers:
        worker.kill()
        worker.wait()
    threading.Timer(3, cluster.scheduler.kill).start()
    with pytest.raises(InputError, match="was lost"), connect_cluster(cluster.address):
        list(map_tasks(divmod, [(1, 1)]))
    assert "Waiting for a worker" in caplog.text


@pytest.mark.parametrize("scheme", ["nonsense", "tls"])
def test_train_rejects_invalid_scheduler_address(cli, corpus_directory, tmp_path, scheme):
    status, _, error = cli(
        "train", corpus_directory, "-o", tmp_path / "model", "--scheduler", f"{scheme}://127.0.0.1:1"
    )
    assert status == 2
    assert "No Dask scheduler" in error
