"""`spkcore app`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Option

from spkcore.cli.options import JsonOption
from spkcore.cli.output import print_result

LOOPBACK_ADDRESS = "127.0.0.1"
DEFAULT_PORT = 8501


def run_dashboard(
    port: Annotated[int | None, Option(min=1, max=65535, help="Default: the first free port from 8501.")] = None,
    address: Annotated[
        str, Option(help="The address to listen on. Any but a loopback address accepts remote visitors.")
    ] = LOOPBACK_ADDRESS,
    as_json: JsonOption = False,
) -> None:
    """Open the dashboard."""
    from streamlit.web.cli import main as run_streamlit

    from spkcore.ui import DASHBOARD_DIRECTORY

    if as_json:  # The URL is printed before the server starts, so Streamlit must not search for a port.
        port = port or DEFAULT_PORT
        host = f"[{address}]" if ":" in address else address
        print_result({"url": f"http://{host}:{port}"}, "", as_json)
        sys.stdout.flush()
    # Streamlit reads its other options from the .streamlit directory beside the script.
    options = [f"--server.address={address}", "--browser.gatherUsageStats=false"]
    if port:
        options.append(f"--server.port={port}")
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        run_streamlit(["run", str(DASHBOARD_DIRECTORY / "app.py"), *options], prog_name="streamlit")
