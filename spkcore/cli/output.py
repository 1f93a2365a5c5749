"""Terminal output. Results go to standard output; warnings and progress go to standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from spkcore.utils.progress import ProgressCallback

if TYPE_CHECKING:
    import pandas as pd
    from rich.progress import Progress, TaskID


def print_warnings(notices: Iterable[str]) -> None:
    """Print each notice on standard error."""
    for notice in notices:
        print(f"Note: {notice}", file=sys.stderr)


def _convert_to_builtin(value: Any) -> Any:
    """Convert what msgspec cannot encode: `str` subclasses such as `Notice`, and NumPy arrays and scalars."""
    return str(value) if isinstance(value, str) else value.tolist()


def print_result(result: dict[str, Any], text: str, as_json: bool) -> None:
    """Print `result` as one JSON object if `as_json`, and otherwise `text`."""
    if as_json:
        import msgspec

        text = msgspec.json.encode(result, enc_hook=_convert_to_builtin).decode()
    print(text)


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format rows of text as left-aligned columns. Cells are not parsed as numbers, so "007" is kept."""
    from tabulate import tabulate

    return tabulate(rows, header, disable_numparse=True)


def format_dataframe(table: "pd.DataFrame") -> str:
    """Format a DataFrame, without its index, like `format_table`."""
    return format_table(list(table.columns), table.map(str).to_numpy().tolist())


def _start_progress_display() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
    display.start()
    return display


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a progress callback that draws one bar per stage. A command that reports no stage prints nothing."""
    get_display = cache(_start_progress_display)
    task_ids: dict[str, TaskID] = {}

    def update_progress(stage: str, completed: int, total: int) -> None:
        display = get_display()
        if stage not in task_ids:
            for task in display.tasks:  # A stage that counted no steps is only a caption while it runs.
                display.update(task.id, visible=task.completed > 0)
            task_ids[stage] = display.add_task(stage)
        display.update(task_ids[stage], completed=completed, total=total, visible=True)

    try:
        yield update_progress
    finally:
        if task_ids:
            get_display().stop()
