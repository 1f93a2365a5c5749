"""Per-browser workspaces on a public server. A secret in the session cookie selects the workspace."""

import hashlib
import ipaddress
import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from spkcore.workspace.workspace import Workspace

SESSIONS_DIRECTORY = "visitors"
SESSION_LIFETIME_SECONDS = 30 * 24 * 3600


def is_public_address(address: str | None) -> bool:
    """Return whether other machines can reach a server bound to `address`. None means all interfaces.

    `SPKCORE_PUBLIC=1` declares a server public although it is bound to loopback, as it is behind a proxy.
    """
    if os.environ.get("SPKCORE_PUBLIC", "") not in ("", "0"):
        return True
    try:
        return not ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return address != "localhost"


def resolve_session_secret(cookie_value: object) -> str:
    """Return `cookie_value` if it is a well-formed secret, and otherwise a new secret."""
    if isinstance(cookie_value, str) and re.fullmatch("[0-9a-f]{64}", cookie_value):
        return cookie_value
    return secrets.token_hex(32)


def get_session_directory(workspace_directory: Path, secret: str) -> Path:
    """Return the session's workspace. Its name is a hash, so a page can show the path without leaking the secret."""
    return workspace_directory / SESSIONS_DIRECTORY / hashlib.sha256(secret.encode()).hexdigest()[:32]


def touch_session(workspace_directory: Path, secret: str) -> None:
    """Restart the session's lifetime, if it has a workspace."""
    with suppress(OSError):
        os.utime(get_session_directory(workspace_directory, secret))


def expire_sessions(workspace_directory: Path) -> None:
    """Stop the jobs and delete the workspace of each session that was idle for `SESSION_LIFETIME_SECONDS`."""
    for session_directory in (workspace_directory / SESSIONS_DIRECTORY).glob("*/"):
        with suppress(OSError):
            if session_directory.stat().st_mtime < time.time() - SESSION_LIFETIME_SECONDS:
                jobs = Workspace(session_directory).jobs
                for job in jobs.list_entries():
                    jobs.delete_entry(job)
                shutil.rmtree(session_directory)
