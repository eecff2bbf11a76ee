"""Which scored images must be resampled together, because they show the same ground."""

from collections.abc import Sequence

import numpy as np

from bench.data.dataset import Image
from bench.data.grouping import group_images

STRETCHES = 30  # into which a single long sequence is cut


def scenes_of(images: Sequence[Image]) -> np.ndarray:
    """For each image, the number of its scene or sequence.

    Images that are all numbered alike may be one video, so each stretch of consecutive ones counts as a scene.
    """
    grouping = group_images(images)
    # Sorting by length first puts frame 9 before frame 10.
    names = sorted(set(grouping.groups), key=lambda name: (len(name), name))
    number_of = {name: number for number, name in enumerate(names)}
    scene = np.array([number_of[name] for name in grouping.groups])
    return merged(scene, STRETCHES) if grouping.divided else scene


def merged(scene: np.ndarray, most: int) -> np.ndarray:
    """Neighbouring scenes are joined until there are no more than `most`."""
    count = int(scene.max()) + 1
    return scene * min(most, count) // count


def effective_count(scene: np.ndarray) -> float:
    """To how many scenes of equal size these amount (Kish). One large scene and nine small ones are few."""
    shares = np.bincount(scene) / len(scene)
    return float(1 / np.square(shares).sum())
