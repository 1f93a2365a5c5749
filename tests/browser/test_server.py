import http.client
import tomllib
from contextlib import closing

import psutil
import pytest
from driver import BrowserTab, run_server
from playwright.sync_api import expect

from spkcore.ui import DASHBOARD_DIRECTORY
from spkcore.ui.common.host_check import LOOPBACK_HOSTS
from spkcore.utils.limits import MAX_UPLOAD_MB
from spkcore.workspace.sessions import get_session_directory
from spkcore.workspace.workspace import Workspace

STREAMLIT_COMMAND = ("streamlit", "run", str(DASHBOARD_DIRECTORY / "app.py"), "--server.port")


def is_host_accepted(url, host):
    """Return whether the server at `url` opens a session for a page that was loaded from `host`."""
    headers = {
        "Host": host,
        "Origin": f"http://{host}",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("GET", "/_stcore/stream", headers=headers)
        return {101: True, 403: False}[connection.getresponse().status]


def has_ipv6_loopback():
    return any(address.address == "::1" for addresses in psutil.net_if_addrs().values() for address in addresses)


@pytest.mark.parametrize("command", [("spkcore", "app", "--port"), STREAMLIT_COMMAND])
def test_server_listens_on_loopback_only(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with run_server(tmp_path, tmp_path / "log", command) as (url, process):
        assert not is_host_accepted(url, "other.example")
        connections = psutil.Process(process.pid).net_connections()
    addresses = {connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN}
    assert addresses == {"127.0.0.1"}


@pytest.mark.parametrize("address", ["localhost", "::1" if has_ipv6_loopback() else "127.0.0.2"])
def test_loopback_server_accepts_only_loopback_hosts(address, tmp_path):
    command = ("spkcore", "app", "--address", address, "--port")
    with run_server(tmp_path, tmp_path / "log", command, address) as (url, _):
        assert is_host_accepted(url, url.removeprefix("http://"))
        assert not is_host_accepted(url, "other.example")


def test_public_server_gives_each_browser_one_workspace(browser, tmp_path, monkeypatch, demo_system):
    monkeypatch.setenv("SPKCORE_PUBLIC", "1")
    Workspace(tmp_path).models.save_model("the owner's model", demo_system)
    with run_server(tmp_path, tmp_path / "log") as (url, _), browser.new_context() as context:
        assert is_host_accepted(url, "proxy.example")
        tabs = [BrowserTab(context, f"{url}/corpora") for _ in range(2)]
        for tab in tabs:
            tab.wait_until_idle().page.wait_for_timeout(1500)  # the cookie is checked again after 1 s
        [secret] = [cookie["value"] for cookie in context.cookies() if cookie["name"] == "spkcore"]
        Workspace(get_session_directory(tmp_path, secret)).models.save_model("the visitor's model", demo_system)
        for tab in tabs:
            tab.wait_until_idle().open_page("Train")
            expect(tab.get_by_text("the visitor's model")).to_be_visible()
        expect(tabs[0].reload().get_by_text("the visitor's model")).to_be_visible()
        with browser.new_context() as other_context:
            expect(BrowserTab(other_context, f"{url}/train").get_by_text("None yet")).to_be_visible()


def test_streamlit_config_disables_statistics_and_sets_the_upload_limit():
    settings = tomllib.loads((DASHBOARD_DIRECTORY / ".streamlit" / "config.toml").read_text())
    assert settings["browser"]["gatherUsageStats"] is False
    assert settings["server"]["allowedHosts"] == LOOPBACK_HOSTS
    assert settings["server"]["maxUploadSize"] == MAX_UPLOAD_MB
