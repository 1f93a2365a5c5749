import json

import onnx
import pytest

from spkcore import InputError, load_model
from spkcore.api import resolve_model
from spkcore.config import BackendConfig
from spkcore.experiment.study import Study
from spkcore.frontend.onnx_import import WESPEAKER_FILE, WESPEAKER_REPOSITORY
from spkcore.storage.archive import compute_digest
from spkcore.system.training import fit_single_backend_system
from spkcore.workspace.installation import install_model
from spkcore.workspace.jobs import InstallTask
from tests.download_server import list_librispeech_files, run_job_in_process
from tests.onnx_networks import build_fbank_network, fit_speaker_network


@pytest.fixture(scope="module")
def speaker_network(demo_corpus):
    return fit_speaker_network(demo_corpus).SerializeToString()


@pytest.fixture(autouse=True)
def fast_calibration(monkeypatch, tmp_path_factory):
    """Use one process, and one feature cache for all the tests."""
    cache_directory = tmp_path_factory.getbasetemp() / "installation-cache"
    monkeypatch.setattr("spkcore.frontend.cache.get_cache_directory", lambda: cache_directory)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def test_install_job_downloads_checks_and_selects_model(download_server, workspace, demo_corpus, speaker_network, cli):
    labels = demo_corpus.labels
    download_server.add_repository(WESPEAKER_REPOSITORY, {WESPEAKER_FILE: speaker_network})
    download_server.add_librispeech("dev-clean", list_librispeech_files("dev-clean", labels[:30]))
    assert resolve_model().name == "bundled"
    with pytest.raises(InputError, match="spkcore install wespeaker"):
        load_model("wespeaker")

    status = run_job_in_process(workspace, "wespeaker", InstallTask("wespeaker"))
    assert status.state == "failed"
    assert "dev-other.tar.gz: the server answered with status 404" in status.error
    assert workspace.models.list_entries() == []

    del download_server.files["/dev-clean.tar.gz"]  # a finished download is not repeated
    download_server.add_librispeech("dev-other", list_librispeech_files("dev-other", labels[30:]))
    status = run_job_in_process(workspace, "wespeaker", InstallTask("wespeaker"))
    assert (status.state, status.error) == ("done", "")
    assert {"Downloading dev-other (MB)", "Embedding speech", "Calibrating and checking"} <= set(status.stages)

    entry = workspace.models.find_default_entry()
    assert (entry.name, entry.metadata.installation.speaker_count) == ("wespeaker", 20)
    system = load_model("wespeaker")
    assert system.frontends["onnx"].graph.tobytes() == speaker_network
    assert load_model().fingerprint == load_model("bundled").fingerprint != system.fingerprint
    paths = labels["path"]
    same_speaker_llr = system.verify_speaker(paths[0], paths[1]).llr
    assert same_speaker_llr > 0 > system.verify_speaker(paths[0], paths[6]).llr
    result = json.loads(cli("verify", paths[0], paths[1], "--json")[1])
    assert (result["model"], result["llr"]) == ("wespeaker", same_speaker_llr)
    assert json.loads(cli("verify", paths[0], paths[1], "--json", "--model", "bundled")[1])["model"] == "bundled"

    # What the Explore page does with the stored embeddings.
    assert workspace.models.is_explorable(entry)
    vector_set = workspace.models.load_vector_sets(entry)["onnx"]
    config = BackendConfig(projection="none", scorer="cosine")
    assert Study(vector_set).compute_roc(config, "mic-mic").eer < 0.1
    assert fit_single_backend_system(system, "onnx", vector_set, config).fingerprint == system.fingerprint


def test_install_command_replaces_only_same_source(
    workspace, demo_corpus, demo_directory, speaker_network, cli, tmp_path
):
    paths = [tmp_path / "net.onnx", tmp_path / "other" / "net.onnx"]
    paths[1].parent.mkdir()
    for path in paths:
        path.write_bytes(speaker_network)
    entry_ids = set()
    for _ in range(2):
        status, stdout, _ = cli("install", paths[0], "--corpus", demo_directory, "--json")
        result = json.loads(stdout)
        assert (status, result["model"], result["speakers"]) == (0, "net", 20)
        assert 0 <= result["min_cllr"] <= result["cllr"] < 0.4
        [entry] = workspace.models.list_entries()
        entry_ids.add(entry.id)
    assert (len(entry_ids), entry.name) == (2, "net")
    for options in ([paths[1]], [paths[0], "--name", "bundled"]):
        status, _, stderr = cli("install", *options, "--corpus", demo_directory)
        assert status == 2
        assert "Another model is called" in stderr


def test_failed_check_keeps_earlier_installation(workspace, demo_corpus, speaker_network, tmp_path):
    path = tmp_path / "net.onnx"
    path.write_bytes(speaker_network)
    install_model(workspace.models, str(path), corpus=demo_corpus)
    digest = compute_digest(resolve_model().system)
    wrong_rate_network = onnx.load(path)
    onnx.helper.set_model_props(wrong_rate_network, {"sample_rate": "8000"})
    for network in (build_fbank_network(), wrong_rate_network):
        onnx.save(network, path)
        with pytest.raises(InputError, match="fails its check, with an EER of"):
            install_model(workspace.models, str(path), corpus=demo_corpus)
    assert compute_digest(resolve_model().system) == digest
