"""The workspace of a browser session: the owner's, or on a public address a separate one for each browser."""

from functools import lru_cache
from pathlib import Path

import streamlit as st

from spkcore.utils.paths import get_workspace_directory
from spkcore.workspace import sessions
from spkcore.workspace.workspace import Workspace

COOKIE_NAME = "spkcore"
COOKIE_SCRIPT_PATH = Path(__file__).with_name("session_cookie.js")
_SECRET_STATE_KEY = "session-secret"
_open_workspace = lru_cache(64)(Workspace)


def is_public_server() -> bool:
    """Return whether other machines can reach the server. If so, no page may accept a file system path."""
    return sessions.is_public_address(st.get_option("server.address"))


def _get_session_secret() -> str:
    if _SECRET_STATE_KEY not in st.session_state:
        secret = sessions.resolve_session_secret(st.context.cookies.get(COOKIE_NAME))
        st.session_state[_SECRET_STATE_KEY] = secret
        sessions.touch_session(get_workspace_directory(), secret)
        sessions.expire_sessions(get_workspace_directory())
    return st.session_state[_SECRET_STATE_KEY]


def get_workspace() -> Workspace:
    """Return the workspace of the current browser session."""
    directory = get_workspace_directory()
    if is_public_server():
        directory = sessions.get_session_directory(directory, _get_session_secret())
    return _open_workspace(directory)


def set_session_cookie() -> None:
    """On a public server, store the session secret in the browser, so that a reload opens the same workspace."""
    if not is_public_server():
        return
    call = f"storeSessionSecret('{COOKIE_NAME}', '{_get_session_secret()}', {sessions.SESSION_LIFETIME_SECONDS})"
    st.html(f"<script>{COOKIE_SCRIPT_PATH.read_text()}{call}</script>", unsafe_allow_javascript=True)
