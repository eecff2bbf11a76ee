"""What a reader of predictions returns."""

from typing import NamedTuple

from bench.data.dataset import Detections


class Alternative(NamedTuple):
    """Another reading that the format leaves open. Only the ground truth's boxes can tell which was meant."""

    about: str  # completes "The boxes show that …"
    detections: Detections


class Reading(NamedTuple):
    detections: Detections  # in the order of their files
    format: str
    alternatives: tuple[Alternative, ...] = ()
