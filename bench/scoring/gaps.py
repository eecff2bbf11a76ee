"""Why two protocols give one file different scores: change one rule at a time, and see what AP50 does."""

from collections.abc import Callable
from dataclasses import replace

from bench.data.dataset import Dataset, Detections
from bench.scoring.evaluation import Evaluation
from bench.scoring.metrics import Step
from bench.scoring.protocols import Protocol


def _measuring(protocol: Protocol) -> str:
    pixel = "a pixel added to each box's width and height" if protocol.iou_rule.extra_pixel else "boxes as they are"
    return f"{pixel}, and the ground truth's corners truncated" if protocol.whole_pixels else pixel


def _matching(protocol: Protocol) -> str:
    box = "the ground-truth box" if protocol.matching.best_only else "the unmatched ground-truth box"
    return f"{box} of highest IoU, {'above' if protocol.matching.strict else 'from'} 0.5"


# In the order in which a scorer applies them: the fields of a protocol, and how to say what they hold.
CAUSES: dict[str, tuple[tuple[str, ...], Callable[[Protocol], str]]] = {
    "ignored regions": (("regions",), lambda p: "boxes in ignored regions " + ("deleted" if p.regions else "scored")),
    "cap": (("cap",), lambda p: f"a cap of {p.cap}" if p.cap else "no cap"),
    "marked boxes": (("crowds", "difficult"), lambda p: f"crowds {p.crowds}, difficult boxes {p.difficult}"),
    "box size": (("iou_rule", "whole_pixels"), _measuring),
    "matching": (("matching",), _matching),
    "interpolation": (("interpolation",), lambda p: str(p.interpolation)),
    "class mean": (("mean",), lambda p: f"a mean over {p.mean}"),
}


def explain(start: Protocol, ends: list[Protocol], truth: Dataset, detections: Detections) -> dict[str, list[Step]]:
    """For each end, the steps from `start`. They add up to the whole gap."""
    matched: dict[Protocol, Evaluation] = {}

    def ap50(protocol: Protocol) -> float:
        key = replace(protocol, interpolation=start.interpolation, mean=start.mean)  # neither changes the matching
        if key not in matched:
            matched.clear()
            matched[key] = Evaluation(key, truth, detections)
        matched[key].protocol = protocol
        measured = matched[key].measure()
        return float(measured.mean(measured.ap)[0, 0, 0])

    known: dict[Protocol, float] = {}
    steps: dict[str, list[Step]] = {end.name: [] for end in ends}
    for end in ends:
        before = start.at_50()
        for cause, (names, describe) in CAUSES.items():
            after = replace(before, **{name: getattr(end, name) for name in names})
            if after != before:
                known |= {each: ap50(each) for each in (before, after) if each not in known}
                steps[end.name].append(Step(cause, known[after] - known[before], describe(end)))
            before = after
    return steps
