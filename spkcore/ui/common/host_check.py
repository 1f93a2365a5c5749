"""The Host headers that the server accepts, however it was started."""

from streamlit import config

from spkcore.workspace.sessions import is_public_address

LOOPBACK_HOSTS = ["127.0.0.1", "localhost", "::1"]  # as in .streamlit/config.toml


def configure_allowed_hosts() -> None:
    """Accept any Host on a public server, and only loopback names on one that serves the owner's workspace.

    Otherwise another site could reach that workspace by pointing its own name at this machine. A user's own value of
    `server.allowedHosts` is kept.
    """
    if list(config.get_option("server.allowedHosts")) in ([], LOOPBACK_HOSTS):
        address = config.get_option("server.address")
        config.set_option("server.allowedHosts", ["*"] if is_public_address(address) else [*LOOPBACK_HOSTS, address])
