"""Files with one box a line. All of a dataset's lines are parsed at once, and each remembers its place."""

import re
from collections.abc import Sequence

import numpy as np

from bench.data.formats.checks import FARTHEST, number
from bench.errors import InputError
from bench.files import TextFile, read_lines, read_text

NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def with_spaces(text: str) -> str:
    """Rows as spreadsheets save them, with spaces between the cells. Beside semicolons, a comma is a decimal mark."""
    if ";" in text:
        text = text.replace(",", ".").replace(";", " ")
    return text.replace('"', "").replace(",", " ")


def numbers_of(line: str) -> list[float]:
    """Its cells if all of them are numbers, and otherwise none."""
    cells = with_spaces(line).split()
    return [float(cell) for cell in cells] if all(map(NUMBER.fullmatch, cells)) else []


class Lines:
    def __init__(
        self,
        paths: Sequence[TextFile | None],
        headers: tuple[str, ...] = (),
        commas: bool = True,
        faults: list[str] | None = None,
    ) -> None:
        """`commas` part the columns, as spaces do. A bad line is an error, or else is added to `faults` and `bad`."""
        self.paths = paths
        self.headers = headers
        self.commas = commas
        self.faults = faults
        per_file = [self._in_file(path) if path else [] for path in self.paths]
        self.texts = [line for lines in per_file for line in lines]
        self.image = np.repeat(np.arange(len(paths)), [len(lines) for lines in per_file])
        self.bad = np.zeros(len(self.texts), dtype=bool)
        self._numbered: tuple[int, list[tuple[int, str]]] = (-1, [])

    def _in_file(self, path: TextFile) -> list[str]:
        try:
            return self._box_lines(read_text(path))
        except InputError as error:
            self._fail(str(error))
            return []

    def _box_lines(self, text: str) -> list[str]:
        if self.commas:
            text = with_spaces(text)
        lines = list(filter(str.strip, text.split("\n")))
        if self.headers:
            lines = [line for line in lines if not line.lstrip().lower().startswith(self.headers)]
        return lines

    def _fail(self, message: str) -> None:
        if self.faults is None:
            raise InputError(message) from None
        self.faults.append(message)

    def place(self, row: int) -> str:
        return f"{self.paths[self.image[row]]}, line {self.original(row)[0]}"

    def original(self, row: int) -> tuple[int, str]:
        """The line's number, and its text as it is in the file."""
        image = self.image[row]
        path = self.paths[image]
        if path and self._numbered[0] != image:
            self._numbered = image, [(count, line) for count, line in read_lines(path) if self._box_lines(line)]
        return self._numbered[1][row - np.searchsorted(self.image, image)]

    def refuse(self, rows: np.ndarray, cause: str) -> None:
        """A line is reported for its first fault only."""
        if not len(rows):
            return
        for row in np.flatnonzero(rows & ~self.bad).tolist():
            self.bad[row] = True
            self._fail(f"{self.place(row)}: {cause}. The line is {self.original(row)[1][:200]!r}.")

    def numbers(
        self,
        columns: Sequence[str],
        hints: dict[int, str],
        texts: list[str] | None = None,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """The lines, or `texts` in their stead, as a table, with zeros for a bad one. `rows` picks some of them.

        `hints` say what another count of columns may mean.
        """
        texts = self.texts if texts is None else texts
        if rows is not None:
            texts = [texts[row] for row in rows.tolist()]
        if not texts:
            return np.zeros((0, len(columns)))
        try:
            table = np.loadtxt(texts, comments=None, ndmin=2)
            if table.shape == (len(texts), len(columns)) and (np.abs(table) < FARTHEST).all():
                return table
        except ValueError:
            pass  # its message names no file, so go through the lines again to find which
        positions = range(len(texts)) if rows is None else rows.tolist()
        return np.array([self._row(row, text, columns, hints) for row, text in zip(positions, texts, strict=True)])

    def _row(self, row: int, text: str, columns: Sequence[str], hints: dict[int, str]) -> list[float]:
        cells = text.split()
        if len(cells) != len(columns):
            hint = hints.get(len(cells), "")
            cause = f": {len(cells)} columns, expected {len(columns)} ({', '.join(columns)}). {hint}"
        else:
            try:
                return [number(cell, "", meaning) for cell, meaning in zip(cells, columns, strict=True)]
            except InputError as error:
                cause = str(error)
        if not self.bad[row]:
            self.bad[row] = True
            self._fail(self.place(row) + cause.rstrip())
        return [0.0] * len(columns)
