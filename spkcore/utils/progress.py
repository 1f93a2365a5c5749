"""Progress reporting for long computations."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
STEP_SEPARATOR = " · "

ProgressCallback = Callable[[str, int, int], None]
"""Called with the stage name, the completed step count and the total. It may raise to cancel the computation."""


def ignore_progress(stage: str, completed: int, total: int) -> None:
    """Discard a progress report. This is the default callback."""


def prefix_progress(progress: ProgressCallback, step_number: int, step_count: int, title: str) -> ProgressCallback:
    """Return a callback that reports each stage to `progress` as part of one step, such as "Step 2 of 5, ivector"."""
    prefix = f"Step {step_number} of {step_count}, {title}{STEP_SEPARATOR}"
    return lambda stage, completed, total: progress(prefix + stage, completed, total)


def track_progress(items: Iterable[T], total: int, stage: str, progress: ProgressCallback) -> Iterator[T]:
    """Yield `items`, and report each to `progress` as one of the `total` steps of `stage`."""
    progress(stage, 0, total)
    for completed, item in enumerate(items, 1):
        yield item
        progress(stage, completed, total)
