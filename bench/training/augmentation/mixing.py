"""Copy-paste and mixup, on a batch that is already drawn. The host moves the boxes, and the device the pixels."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.boxes import areas, intersections
from bench.training.prefetch import upload
from bench.training.recipe import Augmentation

BETA = 32  # mixup's share is drawn from Beta(32, 32), which stays near a half


class Mixing(NamedTuple):
    pasted: np.ndarray  # (B, N, 4): the corners of each sample's copies, in whole pixels. Rows of zeros are padding.
    partner_share: np.ndarray  # (B,): of the sample before it in the batch


def draw(
    targets: np.ndarray, samples: int, size: int, settings: Augmentation, rng: np.random.Generator
) -> tuple[Mixing, np.ndarray]:
    """What to do to the pixels, and the targets after it."""
    copies = [_copies(targets[targets[:, 0] == n], size, settings.copy_paste, rng) for n in range(samples)]
    pasted = np.zeros((samples, max(map(len, copies)), 4), np.float32)
    for corners, own in zip(pasted, copies, strict=True):
        corners[: len(own)] = _whole_corners(own)
    targets = np.concatenate([targets, *copies])

    is_mixed = (rng.random(samples) < settings.mixup) & (samples > 1)
    partner_share = (is_mixed * rng.beta(BETA, BETA, samples)).astype(np.float32)
    passed_on = targets.copy()
    passed_on[:, 0] = (targets[:, 0] + 1) % samples
    targets = np.concatenate([targets, passed_on[is_mixed[passed_on[:, 0].astype(int)]]])
    return Mixing(pasted, partner_share), targets


def apply(images: Tensor, mixing: Mixing) -> Tensor:
    if mixing.pasted.size:
        left, top, right, bottom = upload(mixing.pasted, images.device).unsqueeze(3).unbind(2)
        steps = torch.arange(images.shape[3], device=images.device)
        in_rows = ((steps >= top) & (steps < bottom)).float()
        in_columns = ((steps >= left) & (steps < right)).float()
        is_pasted = in_rows.transpose(1, 2) @ in_columns > 0
        images = torch.where(is_pasted.unsqueeze(1), images.flip(3), images)
    if mixing.partner_share.any():
        images = images.lerp(images.roll(1, dims=0), upload(mixing.partner_share, images.device).view(-1, 1, 1, 1))
    return images


def _copies(targets: np.ndarray, size: int, chance: float, rng: np.random.Generator) -> np.ndarray:
    """Some of one sample's targets, mirrored from left to right.

    A copy covers no target, and a target that touches another is not copied, so no object is hidden or left unlabelled.
    """
    is_chosen = rng.random(len(targets)) < chance
    mirrored = targets[is_chosen]
    mirrored[:, 2] = size - mirrored[:, 2]
    stands_alone = _touches(targets[is_chosen], targets).sum(axis=1) == 1
    return mirrored[stands_alone & ~_touches(mirrored, targets).any(axis=1)]


def _touches(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return areas(intersections(_whole_corners(first)[:, None], _whole_corners(second))) > 0


def _whole_corners(targets: np.ndarray) -> np.ndarray:
    centre, half = targets[:, 2:4], targets[:, 4:] / 2
    return np.hstack([np.floor(centre - half), np.ceil(centre + half)])
