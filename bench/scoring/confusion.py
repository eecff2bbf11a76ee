"""A confusion matrix as its cells that are not zero, so that it grows with the boxes and not with the classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Confusion:
    cells: np.ndarray  # rows of true label, predicted label and count
    background: int  # the label after the last class

    @classmethod
    def of_pairs(cls, true: np.ndarray, predicted: np.ndarray, background: int) -> "Confusion":
        codes, counts = np.unique(true * (background + 1) + predicted, return_counts=True)
        return cls(np.column_stack([*np.divmod(codes, background + 1), counts]), background)

    @classmethod
    def from_json(cls, cells: list[list[int]], background: int) -> "Confusion":
        return cls(np.array(cells, dtype=int).reshape(-1, 3), background)

    @property
    def by_true(self) -> np.ndarray:
        """The sum of each row, the background's last."""
        return self._sums(self.cells, 0)

    @property
    def by_predicted(self) -> np.ndarray:
        return self._sums(self.cells, 1)

    @property
    def hits(self) -> np.ndarray:
        return self._sums(self.cells[self.cells[:, 0] == self.cells[:, 1]], 0)

    def _sums(self, cells: np.ndarray, column: int) -> np.ndarray:
        return np.bincount(cells[:, column], cells[:, 2], self.background + 1).astype(int)

    def matrix(self, labels: Sequence[int]) -> np.ndarray:
        """The rows and columns of these classes, and last those of the background."""
        position = np.full(self.background + 1, -1)
        position[[*labels, self.background]] = np.arange(len(labels) + 1)
        row, column = position[self.cells[:, :2]].T
        is_shown = (row >= 0) & (column >= 0)
        matrix = np.zeros((len(labels) + 1, len(labels) + 1), dtype=int)
        matrix[row[is_shown], column[is_shown]] = self.cells[is_shown, 2]
        return matrix
