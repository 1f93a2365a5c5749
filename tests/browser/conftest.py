"""One server and one Chromium for all the browser tests of a pytest process."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

sys.path.append(str(Path(__file__).parent))
from driver import CHROMIUM_PATH, BrowserTab, launch_chromium, run_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The dashboard's `url`, `workspace_directory` and `log_path`."""
    directory = tmp_path_factory.mktemp("server")
    workspace_directory = directory / "workspace"
    log_path = directory / "log"
    with run_server(workspace_directory, log_path) as (url, _):
        yield SimpleNamespace(url=url, workspace_directory=workspace_directory, log_path=log_path)


@pytest.fixture
def server_workspace(server):
    """The server's workspace. The entries that the test adds are deleted afterwards, so no test depends on another."""
    from spkcore.workspace.workspace import Workspace

    workspace = Workspace(server.workspace_directory)
    repositories = [workspace.jobs, workspace.corpora, workspace.models, workspace.comparisons, workspace.enrollments]
    repositories.append(workspace.trial_lists)
    initial_ids = {entry.id for repository in repositories for entry in repository.list_entries()}
    yield workspace
    for repository in repositories:
        for entry in repository.list_entries():
            if entry.id not in initial_ids:
                repository.delete_entry(entry)


@pytest.fixture(scope="session")
def microphone_path(tmp_path_factory):
    """The WAV file that the browser's fake microphone plays. Write it before recording."""
    return tmp_path_factory.mktemp("microphone") / "input.wav"


@pytest.fixture(scope="session")
def browser(require, microphone_path):
    require(CHROMIUM_PATH, "needs chromium on PATH")
    with launch_chromium(
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone_path}",
    ) as browser:
        yield browser


@pytest.fixture
def open_tab(browser, server):
    """A function that opens a path in a new tab. A logged exception or a request to another host fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    request_urls = []
    context.on("request", lambda request: request_urls.append(request.url))
    log_offset = len(server.log_path.read_text())
    yield lambda path="": BrowserTab(context, f"{server.url}/{path}").wait_until_idle()
    context.close()
    log_text = server.log_path.read_text()[log_offset:]
    assert "Traceback" not in log_text, log_text
    assert "deprecat" not in log_text.lower(), log_text
    assert [url for url in request_urls if url.startswith("http") and not url.startswith(server.url)] == []
