"""What a study keeps of one run, or of one attached file: enough for every table and figure."""

import hashlib
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import torch

import bench.boxes
import bench.scoring
from bench.data import grouping
from bench.data.dataset import Dataset, Detections
from bench.data.pixels.cache import resized
from bench.files import checksum, digest
from bench.papers.metrics import AREA_SHARES, CONFIDENCE, HIDDEN, SMALL
from bench.prediction.latency import time_model
from bench.prediction.predict import detections_key, detections_on, model_of, stored_detections
from bench.scoring.diagnosis import confusions_of, outcomes_at, precision_curves
from bench.scoring.evaluation import Evaluation
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import Protocol, all_protocols, protocol_for
from bench.studies import examples, primary
from bench.studies.primary import PrimaryScorer
from bench.studies.results_format import Primary, Result, Timing
from bench.training import weights
from bench.training.external.job import ExternalJob
from bench.training.inference import letterboxed_input
from bench.training.job import LAST_WEIGHTS, Job
from bench.training.runs import Run
from bench.training.speedups.predictor import Predictor


class Scorer:
    """Scores detections on one set of images."""

    def __init__(
        self, truth: Dataset, protocol: str, device: torch.device, primary_metric: str = "mAP50", is_val: bool = False
    ) -> None:
        """With `is_val`, the runs' checkpoints were chosen on some of these images."""
        self.truth, self.protocol, self.device = truth, protocol_for(truth, protocol), device
        self.shown = examples.choose(truth)
        self.primary = PrimaryScorer(truth, self.protocol, primary_metric)
        self.is_val = is_val
        self.session = datetime.now(UTC).isoformat()

    @cached_property
    def labels(self) -> str:
        """Unlike the data's fingerprint, this covers flags and ignored regions, which training does not see."""
        columns = [column for table in (self.truth.boxes, self.truth.ignored) for column in vars(table).values()]
        return hashlib.sha256(b"".join(column.tobytes() for column in columns)).hexdigest()[:16]

    @cached_property
    def basis(self) -> str:
        """Changes whenever the same detections might be scored differently."""
        code = [Path(__file__), Path(examples.__file__), Path(primary.__file__), Path(grouping.__file__)]
        for package in (bench.boxes, bench.scoring):
            code += sorted(Path(str(package.__file__)).parent.glob("*.py"))
        return digest([self.labels, self.protocol.name, self.primary.name, [checksum(path) for path in code]])

    def stamp(self, job: Job | ExternalJob, run: Run, iou: float | None) -> str:
        """Changes whenever the run might be scored differently, and when it is trained again."""
        detections = detections_key(job, self.truth) if isinstance(job, Job) else job.key
        return digest([self.basis, detections, iou, run.facts.started])

    def of_run(self, job: Job | ExternalJob, run: Run, iou: float | None) -> Result:
        found = stored_detections(job, run, self.truth, self.device) if isinstance(job, Job) else job.detections()
        outcome = run.outcome
        result = self.of_detections(found, iou)
        if self.is_val and result.primary and isinstance(job, Job) and outcome.best_epoch != len(outcome.history):
            result.primary = self._of_last_epoch(job, run)
        return msgspec.structs.replace(
            result,
            key=job.key,
            stamp=self.stamp(job, run, iou),
            seed=outcome.seed,
            history=outcome.history,
            environment=outcome.environment,
            best_epoch=outcome.best_epoch,
            model=outcome.model,
            identity=outcome.identity,
            code=outcome.code,
        )

    def _of_last_epoch(self, job: Job, run: Run) -> Primary | None:
        """None for a run that kept only its best weights."""
        if not (run.folder / LAST_WEIGHTS).exists():
            return None
        model = model_of(job.blueprint, run)
        weights.read_into(run.folder / LAST_WEIGHTS, model.state_dict())
        found = detections_on(self.truth, model.eval(), run, job.recipe, self.device, job.workspace)
        return self.primary.of(found[found.by_confidence])

    def of_detections(self, found: Detections, iou: float | None = None) -> Result:
        def adjusted(protocol: Protocol) -> Protocol:
            return protocol if iou is None else replace(protocol.at_50(), thresholds=(iou,))

        truth = self.truth
        found = found[found.by_confidence]
        scores = {each.name: scores_of(adjusted(each), truth, found) for each in all_protocols(truth)}
        evaluation = Evaluation(adjusted(self.protocol.at_50()), truth, found)
        outcomes = outcomes_at(evaluation, CONFIDENCE)
        confusion = confusions_of(self.protocol, outcomes, len(truth.classes))
        hits, objects, predicted = confusion.hits[:-1], confusion.by_true[:-1], confusion.by_predicted[:-1]
        extras = {
            "precision": _mean((hits / np.maximum(predicted, 1))[objects > 0]),
            "recall": _mean(hits[objects > 0] / objects[objects > 0]),
        }
        bins = np.searchsorted(list(HIDDEN.values()), outcomes.truth.hidden)  # past the last where it is not known
        extras |= {name: _mean(outcomes.is_found[bins == index]) for index, name in enumerate(HIDDEN)}
        curves = precision_curves(evaluation)
        return Result(
            key=None,
            seed=0,
            history=[],
            labels=self.labels,
            stamp=self.basis,
            scores={name: each.figures for name, each in scores.items()},
            class_ap50={name: each.class_ap50 for name, each in scores.items()},
            over_cap={name: each.over_cap for name, each in scores.items()},
            extras=extras,
            precision={truth.classes[label]: curve.round(4).tolist() for label, curve in curves.items()},
            confusion=confusion.cells.tolist(),
            shown=examples.boxes_on(outcomes, self.shown),
            primary=self.primary.of(found) if iou is None else None,
        )

    def latency(self, job: Job, run: Run) -> Timing:
        """One image at a time, with NMS, on an image with a typical number of objects."""
        (picture,) = resized([self.truth.images[self.shown["detections"][0]]], job.recipe.plan.size, smooth=True)
        predictor = Predictor(model_of(job.blueprint, run), self.device, job.recipe, run.given_up)
        latency = time_model(predictor, letterboxed_input(predictor.model, picture), nms=True)
        return Timing(**asdict(latency), session=self.session)


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def images_also_in(truth: Dataset, other: Dataset) -> int:
    checksums = {image.checksum for image in other.images}
    return sum(image.checksum in checksums for image in truth.images)


def statistics(dataset: Dataset) -> dict[str, float]:
    area = dataset.boxes.xywh[:, 2:].prod(axis=1)
    share = area / dataset.image_sizes.prod(axis=1)[dataset.boxes.image]
    bins = np.searchsorted(list(AREA_SHARES.values()), share, side="right")
    return {
        **{"images": len(dataset.images), "boxes": len(area), "mean size": float(np.sqrt(area).mean())},
        **{f"under {side}": float((area < side**2).mean()) for side in SMALL},
        **{name: float((bins == index).mean()) for index, name in enumerate(AREA_SHARES)},
    }
