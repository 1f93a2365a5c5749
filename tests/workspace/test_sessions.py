import os

import pytest

from spkcore.workspace.sessions import (
    expire_sessions,
    get_session_directory,
    is_public_address,
    resolve_session_secret,
    touch_session,
)
from spkcore.workspace.workspace import Workspace


@pytest.mark.parametrize("address", ["127.0.0.1", "localhost", "::1"])
def test_loopback_is_private_unless_proxy_is_declared(address, monkeypatch):
    assert not is_public_address(address)
    monkeypatch.setenv("SPKCORE_PUBLIC", "1")
    assert is_public_address(address)


@pytest.mark.parametrize("address", [None, "", "0.0.0.0", "::", "192.0.2.1", "localhost.example", "unix://a.sock"])
def test_every_other_address_is_public(address):
    assert is_public_address(address)


@pytest.mark.parametrize("cookie_value", [None, "", "..", "a", "'</script>", "0" * 64 + "\n"])
def test_malformed_secret_is_replaced(cookie_value):
    secret = resolve_session_secret(cookie_value)
    assert secret not in (cookie_value, resolve_session_secret(cookie_value))
    assert resolve_session_secret(secret) == secret


def test_expire_sessions_deletes_only_idle_workspaces(tmp_path, demo_system):
    secrets = [resolve_session_secret(None) for _ in range(3)]
    touched, idle, recent = (get_session_directory(tmp_path, secret) for secret in secrets)
    for directory in (touched, idle, recent):
        Workspace(directory).models.save_model("model", demo_system)
    for directory in (touched, idle):
        os.utime(directory, (0, 0))
    touch_session(tmp_path, secrets[0])
    expire_sessions(tmp_path)
    assert set((tmp_path / "visitors").iterdir()) == {touched, recent}
