"""Files with one box a line. All of a dataset's lines are parsed at once, and each remembers its place."""

from collections.abc import Sequence

import numpy as np

from bench.data.formats.checks import FARTHEST, number
from bench.errors import InputError
from bench.files import TextFile, read_lines, read_text


class Lines:
    def __init__(self, paths: Sequence[TextFile | None], headers: tuple[str, ...] = (), commas: bool = True) -> None:
        """`commas` part the columns, as spaces do."""
        self.paths, self.headers, self.commas = paths, headers, commas
        per_file = [self._of(read_text(path)) if path else [] for path in self.paths]
        self.texts = [line for lines in per_file for line in lines]
        self.image = np.repeat(np.arange(len(paths)), [len(lines) for lines in per_file])
        self._numbered: tuple[int, list[tuple[int, str]]] = (-1, [])

    def _of(self, text: str) -> list[str]:
        lines = list(filter(str.strip, (text.replace(",", " ") if self.commas else text).split("\n")))
        return [line for line in lines if not line.lstrip().lower().startswith(self.headers)] if self.headers else lines

    def place(self, row: int) -> str:
        return f"{self.paths[self.image[row]]}, line {self._original(row)[0]}"

    def _original(self, row: int) -> tuple[int, str]:
        image = self.image[row]
        path = self.paths[image]
        if path and self._numbered[0] != image:
            self._numbered = image, [(count, line) for count, line in read_lines(path) if self._of(line)]
        return self._numbered[1][row - np.searchsorted(self.image, image)]

    def refuse(self, rows: np.ndarray, cause: str) -> None:
        for row in np.flatnonzero(rows)[:1]:
            raise InputError(f"{self.place(row)}: {cause}. The line is {self._original(row)[1][:200]!r}.")

    def numbers(self, columns: Sequence[str], hints: dict[int, str], texts: list[str] | None = None) -> np.ndarray:
        """The lines, or `texts` in their stead, as a table. `hints` say what another count of columns may mean."""
        texts = self.texts if texts is None else texts
        if not texts:
            return np.zeros((0, len(columns)))
        try:
            table = np.loadtxt(texts, comments=None, ndmin=2)
            if table.shape[1] == len(columns) and (np.abs(table) < FARTHEST).all():
                return table
        except ValueError:
            pass  # its message names no file, so go through the lines again to find the one
        return np.array([self._row(row, text.split(), columns, hints) for row, text in enumerate(texts)])

    def _row(self, row: int, cells: list[str], columns: Sequence[str], hints: dict[int, str]) -> list[float]:
        place = self.place(row)
        if len(cells) != len(columns):
            hint = hints.get(len(cells), "")
            raise InputError(
                f"{place}: {len(cells)} columns, expected {len(columns)} ({', '.join(columns)}). {hint}".strip()
            )
        return [number(cell, place, meaning) for cell, meaning in zip(cells, columns, strict=True)]
