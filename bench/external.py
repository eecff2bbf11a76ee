"""What a function that trains in another framework is given, and what it returns. See docs/other-frameworks.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    data: Path  # the dataset, exported in the row's format. Only train and val have labels
    split: str  # on which predictions are wanted
    images: Sequence[Path]  # of that split
    classes: Sequence[str]
    seed: int
    recipe: Mapping[str, Any]  # the row's values, by the keys that --set takes
    folder: Path  # to work in. It is kept, so a run that was stopped can resume from it
    device: str  # `cpu`, or such as `cuda:0`


@dataclass(frozen=True)
class Boxes:
    """The detections on one image, as lists, arrays, or tensors on any device."""

    xyxy: Any  # (N, 4), in pixels of the image's file
    scores: Any
    labels: Any  # positions in `Job.classes`


@dataclass(frozen=True)
class Cost:
    """That of a model which bench did not build, as far as it is known."""

    params: int | None = None
    gflops: float | None = None  # 2 × multiply-accumulates on one square image
    megabytes: float | None = None  # of its tensors in half precision
    size: int | None = None  # the side of that image; by default the recipe's


@dataclass(frozen=True)
class Result:
    predictions: Sequence[Boxes] | Path | str  # one for each of `Job.images`, or a file or folder that bench can score
    cost: Cost = Cost()
