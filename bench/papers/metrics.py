"""What a table can show."""

from typing import Literal, NamedTuple

from bench.errors import unknown

CONFIDENCE = 0.25  # from which `precision`, `recall` and the recall of hidden objects count detections
HIDDEN = {"in the open": 0.0, "to 25% hidden": 0.25, "to 50% hidden": 0.5, "over 50% hidden": 1.0}
SMALL = (8, 16, 32, 64)
ENOUGH_BOXES = 30  # a class with fewer scored boxes is rare: its AP is mostly chance
AREA_SHARES = {"under 0.01%": 1e-4, "0.01% to 0.1%": 1e-3, "0.1% to 1%": 1e-2, "1% to 10%": 1e-1, "10% or more": 1e9}


class Metric(NamedTuple):
    heading: str
    key: str
    source: Literal["scores", "class", "lead", "extras", "history", "latency", "cost", "data"] = "scores"
    unit: float = 0.01  # what 1 in print stands for
    digits: int = 1
    is_lower_better: bool = False
    protocol: str | None = None  # the only one that defines it

    @property
    def is_count(self) -> bool:
        return self.source in ("cost", "data")

    @property
    def is_score(self) -> bool:
        """Whether it varies with the seed."""
        return not self.is_count and self.source != "latency"


METRICS = {
    **{name: Metric(name, name) for name in ("P", "R")},
    "mAP50": Metric("mAP50", "AP50"),
    "mAP": Metric("mAP", "AP"),
    "mean AP": Metric("Mean AP", "AP50"),  # for rows that set the IoU themselves
    **{name: Metric(name, name, protocol="aitod") for name in ("APvt", "APt", "APs")},
    **{name: Metric(name.capitalize(), name, "extras") for name in ("precision", "recall", *HIDDEN)},
    "box loss": Metric("Box loss", "box", "history", 1, 4, is_lower_better=True),
    "1-iou": Metric("1 - IoU", "1-iou", "history", 1, 4, is_lower_better=True),
    "fps": Metric("FPS", "fps", "latency", 1),
    "ms": Metric("Time (ms)", "median_ms", "latency", 1, is_lower_better=True),
    "params": Metric("Params (M)", "params", "cost", 1e6, 2, is_lower_better=True),
    "fused params": Metric("Fused params (M)", "params_fused", "cost", 1e6, 2, is_lower_better=True),
    "gflops": Metric("GFLOPs", "gflops", "cost", 1, 2, is_lower_better=True),
    "megabytes": Metric("Size (MB)", "megabytes", "cost", 1, 2, is_lower_better=True),
    "every class": Metric("Every class", "", "class"),
}
COSTS = [name for name, metric in METRICS.items() if metric.source == "cost"]
PRIMARY_METRICS = ("mAP50", "mAP", "APvt", "APt", "APs")  # the means over classes, on which a finding can rest
OF_DATA = {
    **{name: Metric(name.capitalize(), name, "data", 1, 0) for name in ("images", "boxes")},
    "mean size": Metric("Mean size (px)", "mean size", "data", 1),
    **{f"under {side}": Metric(f"Boxes under {side}×{side} px (%)", f"under {side}", "data") for side in SMALL},
    **{name: Metric(f"Boxes with {name} of their image's area (%)", name, "data") for name in AREA_SHARES},
}


def metric_named(name: str) -> Metric:
    """`class:car` is a class's AP50, and `lead:car,bus` is by how much theirs exceeds that of the other classes."""
    kind, _, key = name.partition(":")
    if kind == "class":
        return Metric(key, key, "class")
    if kind == "lead":
        return Metric(f"Lead of {key.replace(',', ', ')}", key, "lead")
    if name not in (known := METRICS | OF_DATA):
        raise unknown("metric", name, known)
    return known[name]
