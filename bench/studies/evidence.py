"""The scores on which a study's findings rest: the soundest that its results hold."""

from collections.abc import Iterable
from functools import cached_property
from statistics import fmean

import numpy as np

from bench.papers.metrics import ENOUGH_BOXES, metric_named
from bench.phrases import listed
from bench.scoring.confusion import Confusion
from bench.studies.contrasts import Sample
from bench.studies.results import Study
from bench.studies.results_format import Primary, Result
from bench.studies.values import values_of

# A curve is still rising if the last quarter of training added a point, or this share of its score.
RISE, RELATIVE_RISE = 0.01, 0.05
HISTORY_PROTOCOL = "yolov5"  # by which training scores each epoch


class Evidence:
    """In order of choice: each run's `primary`; its plain score; or, if that chose its checkpoint, its last epoch's."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.name = study.stored.primary_metric
        self.metric = metric_named(self.name)
        runs = [run for row in study.rows.values() if not row.of for run in row.runs]
        # Runs that were scored against other labels cannot share their classes and scenes.
        kinds = {run.primary and (run.primary.metric, len(run.primary.jackknife), run.labels) for run in runs}
        self._first: Primary | None = runs[0].primary if len(kinds) == 1 else None
        if self._first and self._first.metric != self.name:
            self._first = None
        self.is_of_last_epoch = bool(runs and study.data.also_in_val)
        self.is_from_history = self.is_of_last_epoch and not self._first

    def sample(self, row: str) -> Sample | None:
        runs = self.study.runs(row)
        if self._first:
            scored = [run.primary for run in runs if run.primary]
            values = [each.score for each in scored]
            jackknife = np.array([each.jackknife for each in scored]) if self.scenes else None
            return Sample(values, jackknife) if values else None
        if self.is_from_history:
            values = [run.history[-1][self.metric.key] for run in runs if self._history_has_metric(run)]
        else:
            values = values_of(self.study.rows[row], self.metric, self.study.stored.protocol)
        return Sample(values) if values else None

    @property
    def is_defined(self) -> bool:
        """Whether the scored images have any object that the metric covers."""
        return any(values_of(row, self.metric, self.study.stored.protocol) for row in self.study.rows.values())

    def _history_has_metric(self, run: Result) -> bool:
        return bool(run.history) and self.metric.key in run.history[-1]

    @property
    def scenes(self) -> float:
        """Their effective number, or 0 if they were not resampled."""
        return self.study.data.effective_scenes if self._first and self._first.jackknife else 0

    @property
    def _has_one_scene(self) -> bool:
        """With objects, so that nothing shows how the scores would vary with others."""
        return self._first is not None and not self._first.jackknife

    def by_class(self, row: str) -> dict[str, float]:
        """The row's mean in each class that the findings count, as far as the results hold it."""
        runs = self.study.runs(row)
        if self._first:
            scores = [run.primary.by_class for run in runs if run.primary]
        elif self.name == "mAP50":
            scores = [run.class_ap50.get(self.study.stored.protocol, {}) for run in runs]
        else:
            return {}
        names = [name for name in scores[0] if all(name in each for each in scores)]
        return {name: fmean(each[name] for each in scores) for name in names}

    @cached_property
    def rare(self) -> dict[str, int]:
        """The classes that have few scored boxes, with their counts."""
        if self._first:
            return self._first.rare
        classes = self.study.data.classes
        counts = Confusion.from_json(self.study.all_runs[0].confusion, len(classes)).by_true[:-1].tolist()
        return {name: count for name, count in zip(classes, counts, strict=True) if 0 < count < ENOUGH_BOXES}

    @property
    def leaves_out_rare(self) -> bool:
        return bool(self._first and self.rare.keys() - self._first.by_class.keys())

    @property
    def departs_from_tables(self) -> bool:
        return self.is_of_last_epoch or self.leaves_out_rare

    @property
    def measure(self) -> str:
        """The metric, with what sets it apart from that of the tables."""
        words = [self.name]
        if self.is_of_last_epoch:
            words.append("at the last epoch")
        if self.leaves_out_rare:
            words.append("without the rare classes")
        return " ".join(words)

    def doubts(self, rows: Iterable[str]) -> list[str]:
        """Why a finding from these rows may mislead, each as a clause."""
        study, rows = self.study, list(rows)
        doubts = []
        if study.stored.quick:
            doubts.append("this is only a smoke test")
        if any(is_rising(study.runs(row)) for row in rows):
            doubts.append("the runs had not converged")
        if study.leaks or study.data.also_in_train:
            doubts.append("the splits leak")
        if self._has_one_scene:
            doubts.append("all scored objects are in one scene")
        if stale := [row for row in rows if study.is_stale(row)]:
            doubts.append(f"the result of {listed(stale)} is stale")
        if foreign := [row for row in rows if self._may_have_chosen_here(row)]:
            doubts.append(f"the checkpoint of {listed(foreign)} may have been chosen on the scored images")
        return doubts

    def _may_have_chosen_here(self, row: str) -> bool:
        """Another framework does not tell how it chose. A function would use val, and an attached file anything."""
        run = self.study.runs(row)[0]
        return not run.history and (run.key is None or self.is_of_last_epoch)

    def notes(self) -> list[str]:
        """On how the findings were made."""
        data = self.study.data
        notes = []
        if self.is_of_last_epoch:
            how = f", as training scored it: on val, under {HISTORY_PROTOCOL}" if self.is_from_history else ""
            notes.append(
                f"Checkpoints were chosen on {data.also_in_val:,} of the scored images, which flatters them. "
                f"So findings use the last epoch{how}."
            )
        if self.rare:
            counts = listed([f"{name} ({count})" for name, count in self.rare.items()])
            fate = "Findings leave them out." if self.leaves_out_rare else "They count in the findings too."
            notes.append(f"Rare classes, with fewer than {ENOUGH_BOXES} scored boxes: {counts}. {fate}")
        return notes

    @property
    def coverage(self) -> str:
        if self.scenes:
            return f"the seeds and the choice of the {self.study.data.scenes:,} scored scenes or sequences"
        why = "all objects are in one scene" if self._has_one_scene else "these results hold no scores by scene"
        return f"the seeds, but not the choice of scored images, since {why}"


def is_rising(runs: list[Result]) -> bool:
    """Whether val mAP50, as a mean over the seeds, still rose in the last quarter of training."""
    curves = [[0.0, *(epoch["AP50"] for epoch in run.history)] for run in runs if run.history]
    if not curves:
        return False
    ends, earlier = [], []
    for curve in curves:
        quarter = max(1, round((len(curve) - 1) / 4))
        window = max(1, quarter // 2)  # a single epoch is noisy
        ends.append(fmean(curve[-window:]))
        earlier.append(fmean(curve[-window - quarter : -quarter]))
    return fmean(ends) - fmean(earlier) > min(RISE, RELATIVE_RISE * fmean(ends))
