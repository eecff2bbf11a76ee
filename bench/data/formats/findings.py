"""Gathers what is odd or wrong in a dataset, so that reading goes on to the end and the audit can list it all."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from bench.data.dataset import Dataset, Notice
from bench.errors import InputError

FAULT = "fault"  # the kind of the notice that lists what stops a dataset from being used


class Faults(InputError):
    """Several faults at once. The first is the message."""

    def __init__(self, messages: Sequence[str]) -> None:
        more = f" There are {len(messages):,} faults in all; 'bench data audit' lists them." if messages[1:] else ""
        super().__init__(messages[0] + more)
        self.messages = messages

    def __reduce__(self) -> tuple[type, tuple[Sequence[str]]]:
        return Faults, (self.messages,)


class Findings:
    def __init__(self) -> None:
        self.faults: list[str] = []
        self._places: dict[tuple[str, str], list[str]] = {}

    def notice(self, kind: str, message: str, places: Iterable[object]) -> None:
        """Nothing is noted if there are no places."""
        if listed := [str(place) for place in places]:
            self._places.setdefault((kind, message), []).extend(listed)

    def remark(self, kind: str, message: str) -> None:
        """A notice without places."""
        self._places.setdefault((kind, message), [])

    def include(self, other: "Findings") -> None:
        self.faults += other.faults
        for (kind, message), places in other._places.items():
            self.notice(kind, message, places)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """An `InputError` ends the block, and becomes a fault."""
        try:
            yield
        except Faults as error:
            self.faults += error.messages
        except InputError as error:
            self.faults.append(str(error))

    @property
    def notices(self) -> tuple[Notice, ...]:
        found = [Notice(kind, message, places) for (kind, message), places in self._places.items()]
        return (_notice_of(self.faults), *found) if self.faults else tuple(found)


def faults_of(dataset: Dataset) -> list[str]:
    notice = dataset.notice(FAULT)
    return list(notice.places) if notice else []


def with_fault(dataset: Dataset, fault: str) -> Dataset:
    others = (notice for notice in dataset.notices if notice.kind != FAULT)
    return replace(dataset, notices=(_notice_of([fault, *faults_of(dataset)]), *others))


def _notice_of(faults: list[str]) -> Notice:
    return Notice(FAULT, "Faults to mend before the dataset can be used", list(dict.fromkeys(faults)))
