"""Fixtures that several test packages share. Imports are lazy, so that a test pays only for what it uses."""

import os
from pathlib import Path

import pytest

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def require():
    """A function that skips the test if an optional resource is absent, and fails it in CI."""

    def check_available(is_available, reason):
        if is_available:
            return
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)

    return check_available


@pytest.fixture(scope="session")
def shared(require):
    require(SHARED_DIRECTORY.is_dir(), "needs the reference data in ../shared")
    return SHARED_DIRECTORY


@pytest.fixture(autouse=True)
def private_workspace(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SPKCORE_HOME", str(tmp_path_factory.mktemp("workspace")))


@pytest.fixture
def cli(capsys):
    """A function that runs a command in this process, and returns its exit status, stdout and stderr."""
    from spkcore.cli import main

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture
def workspace(private_workspace):
    from spkcore.utils.paths import get_workspace_directory
    from spkcore.workspace.workspace import Workspace

    return Workspace(get_workspace_directory())


@pytest.fixture
def list_workspace_files(workspace):
    """A function that returns the set of files in the workspace, without the empty lock files."""

    def list_files():
        paths = workspace.directory.rglob("*")
        return {path for path in paths if path.is_file() and path.name not in ("lock", "turn")}

    return list_files


@pytest.fixture(scope="session")
def corpus_directory(tmp_path_factory):
    """A corpus of 12 synthetic speakers, with more recordings of each than `demo_corpus` has."""
    from spkcore.corpus.demo import write_demo

    directory = tmp_path_factory.mktemp("corpus")
    write_demo(directory, speakers=12)
    return directory


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="session")
def demo_corpus(demo_directory):
    from spkcore.corpus.demo import write_demo

    return write_demo(demo_directory, speakers=20, recordings=3)


@pytest.fixture(scope="session")
def small_recipe():
    """A recipe with two front ends, so that an interrupted training has a finished stage to resume from."""
    from spkcore.audio.mfcc import MfccConfig
    from spkcore.config import BackendConfig
    from spkcore.frontend.pooled import CovarianceConfig
    from spkcore.system.recipes import Recipe

    frontends = {
        name: CovarianceConfig(MfccConfig(n_mfcc=n_mfcc, delta_order=0, normalization="level"))
        for name, n_mfcc in {"first": 12, "second": 8}.items()
    }
    return Recipe(frontends=frontends, backends=dict.fromkeys(frontends, BackendConfig(shrinkage=0.5, scorer="cosine")))


@pytest.fixture(scope="session")
def demo_training(demo_corpus, small_recipe, tmp_path_factory):
    """The result of training `small_recipe` on `demo_corpus`, with the system saved and loaded again."""
    from msgspec.structs import replace

    from spkcore.corpus.splits import ensure_train_eval_split
    from spkcore.storage.archive import save_record
    from spkcore.system.model import read_model
    from spkcore.system.training import train

    directory = tmp_path_factory.mktemp("trained")
    labels, _ = ensure_train_eval_split(demo_corpus.labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPKCORE_HOME", str(directory))
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        result = train(replace(demo_corpus, labels=labels), small_recipe)
    save_record(directory / "model.spk", result.system)
    return result._replace(system=read_model(directory / "model.spk"))


@pytest.fixture
def demo_system(demo_training):
    return demo_training.system


@pytest.fixture
def download_server(monkeypatch, tmp_path_factory):
    from tests.download_server import serve_downloads

    with serve_downloads(monkeypatch, tmp_path_factory.mktemp("hub")) as server:
        yield server
