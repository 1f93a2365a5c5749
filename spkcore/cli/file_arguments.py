"""The protection of the files that a command line names, which applies to every command."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from functools import wraps
from pathlib import Path
from typing import Any

from spkcore.cli.options import OUTPUT
from spkcore.storage.atomic import is_standard_output, is_stream, resolve_links, translate_write_errors
from spkcore.storage.outputs import protect_inputs, register_input
from spkcore.utils.errors import InputError


def protect_file_arguments(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that no output replaces another output, or a file that any other argument names."""
    annotations = command.__annotations__
    output_names = {name for name in annotations if OUTPUT in getattr(annotations[name], "__metadata__", ())}

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        output_paths = list(_iterate_paths({name: arguments[name] for name in output_names}))
        _check_distinct_outputs(output_paths)
        # With `-o /dev/stdout`, the command's own messages would become part of the output.
        message_stream = sys.stderr if any(map(is_standard_output, output_paths)) else sys.stdout
        with protect_inputs(), redirect_stdout(message_stream):
            for path in _iterate_paths({name: arguments[name] for name in arguments.keys() - output_names}):
                register_input(path)
            command(**arguments)

    return run_command


def _iterate_paths(arguments: Mapping[str, Any]) -> Iterator[Path]:
    """Yield each value that may be a path. Some options, such as `--model`, take a path as a string."""
    for argument in arguments.values():
        values = argument if isinstance(argument, list | tuple) else [argument]
        yield from (Path(value) for value in values if isinstance(value, str | Path))


def _check_distinct_outputs(paths: list[Path]) -> None:
    real_paths = [resolve_links(path) for path in paths]
    for path, real_path in zip(paths, real_paths, strict=True):
        with translate_write_errors(path):
            if real_paths.count(real_path) > 1 and not is_stream(path):
                raise InputError(f"Cannot write two outputs to {path}: give each its own name.")
