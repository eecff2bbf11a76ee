"""What the training loop asks of any detector."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from bench.errors import InputError, TrainingError
from bench.models.design import Augment
from bench.models.settings import PredictionSettings


class NanPrediction(TrainingError):
    """NaN passes no threshold, so such a model would merely seem to find nothing."""


class MissingPackage(InputError):
    """The model needs an optional package."""


def require_numbers(*outputs: Tensor) -> None:
    if any(output.isnan().any() for output in outputs):
        raise NanPrediction(
            "The model's predictions are NaN. If its loss is finite, look for a block that acts otherwise in eval mode."
        )


class Loss(NamedTuple):
    total: Tensor
    terms: dict[str, Tensor]  # detached, for the history


class Detector(nn.Module, ABC):
    """Images are (B, 3, H, W) RGB in 0-1, and boxes are in their pixels. `forward` is the network alone."""

    loss_is_mean = False  # YOLO's is a sum over the batch. Either way, a rate keeps its meaning as batches are summed.
    needs_its_square = False  # it must predict on a square as large as in training, and not on a tighter frame
    loss_keys: tuple[str, ...] | None = None  # those of `LossSettings` that it reads, if that is known
    augment: Augment | None = None  # its design's

    @abstractmethod
    def loss(self, images: Tensor, targets: Tensor) -> Loss:
        """`targets` is (T, 6): image, class, centre x, centre y, width, height. Rows of zeros are padding."""

    @abstractmethod
    def predict(self, images: Tensor, settings: PredictionSettings | None = None) -> Tensor:
        """(B, K, 6): left, top, right, bottom, score, class, best first. Rows of zeros are padding."""

    def fit_anchors(self, sizes: np.ndarray, image: np.ndarray, rng: np.random.Generator) -> str | None:
        """Adapt to the (N, 2) sizes of the training boxes, each in image `image[n]`, and say what was done."""
        return None

    def start_epoch(self, progress: float) -> None:
        """`progress` is the share of the run's epochs that are done. Keep it in a buffer, for CUDA graphs."""

    def compilable(self) -> list[nn.Module]:
        """The parts with static shapes, each of which compiles to one graph. Without any, a step is never replayed."""
        return []

    def rename_backbone_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Starting weights, with those of a public backbone under this model's names."""
        return dict(tensors)

    def feature_maps_and_scores(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """For Grad-CAM: the maps that the heads read, and the scores (B, N, classes) that come of them."""
        raise InputError(f"{type(self).__name__} has no Grad-CAM.")
