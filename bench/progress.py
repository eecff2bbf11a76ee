"""Progress and notices. Both go to standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

_console = Console(stderr=True, markup=False, emoji=False, highlight=False)
_logs: list[Path] = []
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeRemainingColumn(),
    TextColumn("left"),
    console=_console,
    transient=True,
    redirect_stdout=False,
    refresh_per_second=2,
    speed_estimate_period=3600,
)


def note(message: str) -> None:
    _console.print(message, soft_wrap=True)
    for path in _logs:
        with path.open("a", encoding="utf-8") as log:
            print(message, file=log)


@contextmanager
def logged(path: Path) -> Iterator[None]:
    """Add the notices to a file as well."""
    _logs.append(path)
    try:
        yield
    finally:
        _logs.remove(path)


@contextmanager
def bar(description: str, total: int | None, done: int = 0) -> Iterator[Callable[[], None]]:
    """Show a bar with the time left, below any that are open. Call the result after each unit of work."""
    task = _bars.add_task(description, total=total, completed=done)
    if _console.is_terminal:
        _bars.start()
    try:
        yield lambda: _bars.advance(task)
    finally:
        _bars.remove_task(task)
        if _console.is_terminal and not _bars.tasks:
            _bars.stop()


def track(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    with bar(description, total) as advance:
        for item in items:
            yield item
            advance()


def duration(seconds: float) -> str:
    for limit, unit, length in ((90, "s", 1), (5400, "min", 60), (172800, "h", 3600)):
        if seconds < limit:
            return f"{seconds / length:.{1 if unit == 'h' else 0}f} {unit}"
    return f"{seconds / 86400:.1f} days"
