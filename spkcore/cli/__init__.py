"""The command line.

A command parses its options, calls the library and prints the result. It imports the library inside its function,
so that `--help` and the other commands do not pay for those imports.
"""

import atexit
import gc
import sys
from collections.abc import Callable, Iterable
from typing import Annotated

import typer

from spkcore import __version__
from spkcore.cli import calibrate, compare, corpus, dashboard, install, kaldi, metrics, score, train, vectors, verify
from spkcore.cli.file_arguments import protect_file_arguments
from spkcore.utils.errors import InputError, translate_disk_full_errors

BAD_INPUT_EXIT_STATUS = 2
# `--help` lists the commands in this order, each with the first sentence of its function's docstring.
COMMANDS: dict[str, Callable[..., None]] = {
    "app": dashboard.run_dashboard,
    "install": install.install_pretrained_model,
    "verify": verify.verify_speaker,
    "enrol": verify.enroll_speaker,
    "identify": verify.identify_speaker,
    "compare": compare.compare_systems,
    "train": train.train_model,
    "adapt": train.adapt_model,
    "embed": vectors.embed_corpus,
    "convert": vectors.convert_vectors,
    "score": score.score_trials,
    "metrics": metrics.evaluate_scores,
    "calibrate": calibrate.calibrate_scores,
    "inspect": corpus.describe_corpus,
    "download": corpus.download_corpus,
    "kaldi": kaldi.convert_kaldi_backend,
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"spkcore {__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """A speaker-recognition workbench. Start with: spkcore app"""


def build_application(command_names: Iterable[str] = COMMANDS) -> typer.Typer:
    """Build the Typer application from some of `COMMANDS`."""
    application = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    application.callback()(_parse_global_options)
    for name in command_names:
        application.command(name)(protect_file_arguments(COMMANDS[name]))
    return application


def main(arguments: list[str] | None = None) -> None:
    """Run a command. An `InputError` becomes one line on standard error and exit status 2."""
    # Imports allocate many objects. Scanning them for cycles, during the import and at exit, slows short commands.
    gc.set_threshold(250_000)
    atexit.register(gc.freeze)
    arguments = sys.argv[1:] if arguments is None else arguments
    # Typer builds a validator for each option of each registered command, so only the invoked one is registered.
    command_names = COMMANDS.keys() & arguments[:1] or COMMANDS
    try:
        with translate_disk_full_errors():
            build_application(command_names)(arguments, prog_name="spkcore")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT_EXIT_STATUS)
