"""Progress and notices. Both go to standard error, which leaves standard output to results."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

type Event = dict[str, Any]  # a notice, or a change to a bar, as plain values
type Send = Callable[[Event], None]

SECONDS_BETWEEN_UPDATES = 0.25  # of a bar that another process shows

_console = Console(stderr=True, markup=False, emoji=False, highlight=False)
_logs: list[Path] = []
_redirections: list[Send] = []
_bar_ids = itertools.count()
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
    if _redirections:
        _redirections[-1]({"kind": "note", "message": message})
    else:
        _console.print(message, soft_wrap=True)
    for path in _logs:
        with path.open("a", encoding="utf-8") as log:
            print(message, file=log)


class NoteOnce:
    """Prints notices under a title, each only the first time that it is given."""

    def __init__(self, title: str, already_noted: Iterable[str] = ()) -> None:
        self.title = title
        self._noted = set(already_noted)

    def __call__(self, *messages: str) -> None:
        for message in messages:
            if message not in self._noted:
                self._noted.add(message)
                note(f"{self.title}: {message}")


@contextmanager
def logged(path: Path) -> Iterator[None]:
    """Add the notices to a file as well."""
    _logs.append(path)
    try:
        yield
    finally:
        _logs.remove(path)


@contextmanager
def redirected(send: Send) -> Iterator[None]:
    """Give notices and bars to `send`, and show none. In another process, a `Display` can show them."""
    _redirections.append(send)
    try:
        yield
    finally:
        _redirections.pop()


@contextmanager
def bar(description: str, total: int | None, done: int = 0) -> Iterator[Callable[[], None]]:
    """Show a bar with the time left, below any that are open. Call the result after each unit of work."""
    with (_sent_bar if _redirections else _shown_bar)(description, total, done) as advance:
        yield advance


@contextmanager
def _shown_bar(description: str, total: int | None, done: int) -> Iterator[Callable[..., None]]:
    task = _bars.add_task(description, total=total, completed=done)
    if _console.is_terminal:
        _bars.start()
    try:
        yield lambda units=1: _bars.advance(task, units)
    finally:
        _bars.remove_task(task)
        if _console.is_terminal and not _bars.tasks:
            _bars.stop()


@contextmanager
def _sent_bar(description: str, total: int | None, done: int) -> Iterator[Callable[[], None]]:
    send = _redirections[-1]
    bar_id = next(_bar_ids)
    unsent = 0
    sent_at = time.monotonic()

    def advance() -> None:
        nonlocal unsent, sent_at
        unsent += 1
        if time.monotonic() - sent_at >= SECONDS_BETWEEN_UPDATES:
            send({"kind": "advance", "bar": bar_id, "units": unsent})
            unsent = 0
            sent_at = time.monotonic()

    send({"kind": "open", "bar": bar_id, "description": description, "total": total, "done": done})
    try:
        yield advance
    finally:
        send({"kind": "close", "bar": bar_id})


class Display:
    """Shows the notices and bars that one other process has `redirected`."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[ExitStack, Callable[..., None]]] = {}

    def show(self, event: Event) -> None:
        match event["kind"]:
            case "note":
                note(event["message"])
            case "open":
                stack = ExitStack()
                advance = stack.enter_context(_shown_bar(event["description"], event["total"], event["done"]))
                self._open[event["bar"]] = stack, advance
            case "advance":
                _, advance = self._open[event["bar"]]
                advance(event["units"])
            case "close":
                stack, _ = self._open.pop(event["bar"])
                stack.close()

    def clear(self) -> None:
        """Remove the bars that a process left open when it died."""
        for bar_id in list(self._open):
            self.show({"kind": "close", "bar": bar_id})


def track[Item](items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    with bar(description, total) as advance:
        for item in items:
            yield item
            advance()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 86400:.1f} days"
