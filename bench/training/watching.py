"""A run's history as it grows, for watching it: a CSV file, and TensorBoard's events if that is installed."""

import csv
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

HISTORY = "history.csv"
EVENTS = "tensorboard"

type History = Sequence[Mapping[str, float]]


class HistoryFiles:
    """They start anew with each trainer, so an epoch that is trained again after a stop is never listed twice."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / HISTORY
        self.rows_written = 0
        self.events: Any = None
        self.events_written = 0
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            shutil.rmtree(folder / EVENTS, ignore_errors=True)
            self.events = SummaryWriter(folder / EVENTS)

    def update(self, history: History) -> None:
        # On Windows, a spreadsheet locks the file that it shows. The rows are then added after a later epoch.
        with suppress(PermissionError):
            self._add_rows(history)
        if self.events:
            self._add_events(history)

    def close(self) -> None:
        if self.events:
            self.events.close()

    def _add_rows(self, history: History) -> None:
        with self.path.open("a" if self.rows_written else "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(history[0]))
            if not self.rows_written:
                writer.writeheader()
            writer.writerows(history[self.rows_written :])
        self.rows_written = len(history)

    def _add_events(self, history: History) -> None:
        for epoch in history[self.events_written :]:
            for name in epoch.keys() - {"epoch"}:
                self.events.add_scalar(name, epoch[name], epoch["epoch"])
        self.events.flush()
        self.events_written = len(history)
