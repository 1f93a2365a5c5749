import subprocess
import sys

import pytest

import spkcore
from spkcore.cli import COMMANDS


def test_version_option_prints_the_package_version(cli):
    assert cli("--version") == (0, f"spkcore {spkcore.__version__}\n", "")


@pytest.mark.parametrize("command", COMMANDS)
def test_command_has_help_and_a_json_option(cli, command):
    status, stdout, _ = cli(command, "--help")
    assert status == 0
    assert "--json" in stdout


def test_building_the_application_imports_no_numerical_library():
    code = "import sys, spkcore.cli; spkcore.cli.build_application(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in modules
    assert not {"numpy", "pandas", "scipy", "plotly", "streamlit"} & set(modules)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["compare", "--task", "identification", "--sweep", "n"], "--sweep does not apply to identification"),
        (["compare", "--transformer", "sklearn.decomposition:PCA"], "KEY=MODULE:NAME"),
        (["compare", "--transformer", "mine=absent_module:Mine"], "Cannot import"),
        (["compare", "digits-rooms"], "only a stored result"),
        (["compare", "--best"], "--best needs --sweep"),
        (["verify", "a", "b", "c", "--channel", "1", "--channel", "2"], "once for each of the 3 files"),
        (["score", "trials", "-o", "scores"], "either --root"),
    ],
)
def test_invalid_options_give_one_line_and_status_2(cli, arguments, expected_message):
    status, stdout, stderr = cli(*arguments)
    assert (status, stdout) == (2, "")
    assert stderr.count("\n") == 1
    assert expected_message in stderr
