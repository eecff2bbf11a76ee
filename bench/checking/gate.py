"""Holds fresh measurements against `reports/check/baseline.json`."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from scipy.special import stdtrit

from bench.checking import probes
from bench.checking.probes import Values
from bench.data.dataset import Dataset
from bench.errors import InputError, TrainingError
from bench.files import read_versioned, write_json
from bench.models.detector import MissingPackage
from bench.papers.library import Library
from bench.progress import note, track
from bench.workspace import Location, Workspace

FORMAT = 1
CALIBRATION_SEEDS = range(1000, 1010)
ATTEMPTS = 3
FALSE_ALARMS = 0.0005  # for each of the short training's figures, if it is normal over seeds
# As a share of the baseline's value. Other processors and thread counts round differently.
TOLERANCES = {"counts": 0.0, "fixed batch": 1e-3, "gradient norm": 2e-2, "scores": 1e-9}
TRAINED = "yolov5n"

type Measured = dict[str, dict[str, Values]]  # by layer, subject and figure


class Finding(NamedTuple):
    layer: str
    subject: str
    figure: str
    baseline: float | None
    now: float | None
    fails: bool
    why: str


@dataclass(frozen=True)
class Check:
    compared: int  # figures
    findings: list[Finding]  # those that moved, are missing or are new; and always the short training's
    folder: Path

    @property
    def passed(self) -> bool:
        return not any(each.fails for each in self.findings)


def run_check(update: bool, seed: int, workspace: Location) -> Check:
    library = Library.open(workspace)
    folder = Workspace(workspace).reports / "check"
    if not update and not (folder / "baseline.json").exists():
        raise InputError(f"There is no baseline in {folder}. Make one with 'bench check --update', and commit it.")
    before = read_versioned(folder / "baseline.json", FORMAT) if (folder / "baseline.json").exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        data, place = probes.rectangles(Path(scratch, "rectangles")), Workspace(scratch)
        now, trainings = _measured(data, place, library), []
        # Now and then a seed of sound code scores far below the rest. A fault lowers them all.
        for each in CALIBRATION_SEEDS if update else (seed + 10_000 * attempt for attempt in range(ATTEMPTS)):
            trainings.append(_trained(data, each, place))
            judged = _compared_training(before.get("short training", {}), trainings[-1])
            is_nan = not all(map(math.isfinite, trainings[-1].values()))
            if is_nan or not (update or any(finding.fails for finding in judged)):
                break
    findings = _compared(before, now) + judged
    compared = sum(len(values) for layer in now.values() for values in layer.values()) + len(trainings[0])
    if update:
        findings = [each._replace(fails=each.now is not None and not math.isfinite(each.now)) for each in findings]
        if not any(each.fails for each in findings):
            spread = {name: [each[name] for each in trainings] for name in trainings[0]}
            write_json(folder / "baseline.json", {"format": FORMAT, **now, "short training": spread})
    return Check(compared, findings, folder)


def _measured(data: Dataset, workspace: Workspace, library: Library) -> Measured:
    """A model with several names is measured once."""
    spelled = {name: library.registry.spell_out(name) for name in library.registry.models}
    distinct = sorted(set(spelled.values()))
    counts, fixed_batch = {}, {}
    for model in track(distinct, "Models", len(distinct)):
        try:
            counts[model] = probes.counts(model, library)
        except MissingPackage as error:
            note(f"{model} is not checked. {error}")
            continue
        fixed_batch[model] = probes.fixed_batch(model, data, workspace, library)
    return {
        "counts": {name: counts[model] for name, model in spelled.items() if model in counts},
        "fixed batch": {name: fixed_batch[model] for name, model in spelled.items() if model in counts},
        "scores": {"fixed detections": probes.scores(data)},
    }


def _trained(data: Dataset, seed: int, workspace: Workspace) -> Values:
    try:
        return probes.short_training(data, seed, workspace)
    except TrainingError as error:
        note(str(error))
        return {"box loss": math.nan}


def _compared(before: dict[str, Any], now: Measured) -> list[Finding]:
    findings = []
    for layer, subjects in now.items():
        stored = before.get(layer, {})
        findings += [
            Finding(layer, name, "", None, None, True, "is missing") for name in stored if name not in subjects
        ]
        for name, values in subjects.items():
            if before and name not in stored:
                findings.append(Finding(layer, name, "", None, None, False, "is new"))
            for figure in stored.get(name, {}) | values:
                old, new = stored.get(name, {}).get(figure), values.get(figure)
                if new is None or not math.isfinite(new):
                    findings.append(
                        Finding(layer, name, figure, old, new, True, "is missing" if new is None else "is not a number")
                    )
                elif old is not None and abs(new - old) > TOLERANCES.get(figure, TOLERANCES[layer]) * abs(old):
                    findings.append(Finding(layer, name, figure, old, new, True, "moved"))
    return findings


def _compared_training(stored: dict[str, list[float]], now: Values) -> list[Finding]:
    """Against a one-sided prediction interval for one more seed. A better result passes."""
    findings = []
    for figure, new in now.items():
        if not math.isfinite(new):
            findings.append(Finding("short training", TRAINED, figure, None, new, True, "is not a number"))
        elif sample := stored.get(figure):
            room = stdtrit(len(sample) - 1, 1 - FALSE_ALARMS) * stdev(sample) * math.sqrt(1 + 1 / len(sample))
            worse = 1 if figure.endswith("loss") else -1
            limit = fmean(sample) + worse * room
            why = f"must be at {'most' if worse > 0 else 'least'} {limit:.4g}"
            findings.append(
                Finding("short training", TRAINED, figure, fmean(sample), new, bool(worse * (new - limit) > 0), why)
            )
    return findings
