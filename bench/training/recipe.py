"""How to train, in small groups of values. The defaults are YOLOv5 v7.0's."""

import math
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

from bench.errors import InputError, unknown
from bench.models import registry
from bench.models.settings import LossSettings, PredictionSettings


@dataclass(frozen=True)
class Scale:
    width: float | None = None  # None keeps the model's own
    depth: float | None = None


@dataclass(frozen=True)
class Start:
    weights: str = "none"


@dataclass(frozen=True)
class Plan:
    epochs: int = 100
    batch: int = 16
    size: int = 640
    patience: int = 100
    auto_anchor: bool = True
    precision: str = "mixed"


@dataclass(frozen=True)
class Optimisation:
    optimiser: str = "sgd"
    lr: float = 0.01
    final_lr_factor: float = 0.01
    schedule: str = "linear"
    decay_every: float = 0.3
    frozen: float = 0.0
    frozen_lr: float = 0.001
    frozen_decay_every: float = 0.1
    momentum: float = 0.937
    weight_decay: float = 0.0005
    nominal_batch: int = 64
    clip_norm: float = 10.0
    warmup_epochs: float = 3.0
    warmup_batches: int = 100
    warmup_momentum: float = 0.8
    warmup_bias_lr: float = 0.1
    ema_decay: float = 0.9999
    ema_ramp: float = 2000.0


@dataclass(frozen=True)
class Augmentation:
    mosaic: float = 1.0
    scale: float = 0.5
    translate: float = 0.1
    hue: float = 0.015
    saturation: float = 0.7
    value: float = 0.4
    flip: float = 0.5
    flip_vertical: float = 0.0
    rotate: float = 0.0
    mixup: float = 0.0
    copy_paste: float = 0.0
    close_mosaic: int = 0


@dataclass(frozen=True)
class Speed:
    compile: str = "auto"


class Origin(NamedTuple):
    """Where a value comes from: `paper`, `baseline`, `guess`, `fitted`, `quick` or `user`."""

    source: str
    reason: str = ""


CHOICES = {
    "precision": ("mixed", "full"),
    "optimiser": ("sgd", "adam", "adamw"),
    "schedule": ("linear", "cosine", "steps"),
    "compile": ("auto", "on", "off"),
}
# Inclusive. Any other number may be from 0 to a million.
LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("mosaic", "hue", "saturation", "value", "flip", "flip_vertical"), (0, 1)),
    **dict.fromkeys(("mixup", "copy_paste", "confidence", "nms_iou", "ema_decay"), (0, 1)),
    **dict.fromkeys(("epochs", "patience", "ema_ramp"), (1, 1_000_000)),
    **dict.fromkeys(("batch", "nominal_batch"), (1, 4096)),
    **dict.fromkeys(("momentum", "warmup_momentum"), (0.01, 0.999)),
    **dict.fromkeys(("width", "depth"), (0.01, 4)),
    **dict.fromkeys(("decay_every", "frozen_decay_every"), (0.01, 1)),
    "frozen": (0, 0.99),
    "rotate": (0, 180),
    "size": (64, 8192),
    "scale": (0, 0.95),
    "translate": (0, 0.5),
    "anchor_ratio": (1.1, 100),
    "clip_norm": (0.001, 1_000_000),
    "max_detections": (1, 30_000),
}


@dataclass(frozen=True)
class Recipe:
    model: Scale = field(default_factory=Scale)
    start: Start = field(default_factory=Start)
    plan: Plan = field(default_factory=Plan)
    optimisation: Optimisation = field(default_factory=Optimisation)
    augmentation: Augmentation = field(default_factory=Augmentation)
    loss: LossSettings = field(default_factory=LossSettings)
    prediction: PredictionSettings = field(default_factory=PredictionSettings)
    speed: Speed = field(default_factory=Speed)
    options: Mapping[str, Any] = field(default_factory=dict)  # of changes, under keys such as `nwd.constant`
    origins: Mapping[str, Origin] = field(default_factory=dict, compare=False)

    def groups(self) -> dict[str, dict[str, Any]]:
        return {name: asdict(group) for name, group in vars(self).items() if name not in ("options", "origins")}

    def values(self) -> dict[str, Any]:
        """Every key with its value. No two groups share a key."""
        return {key: value for group in self.groups().values() for key, value in group.items()} | dict(self.options)

    def deciding_weights(self) -> dict[str, dict[str, Any]]:
        """The groups on which a run's weights depend, besides its model and its start."""
        return {name: self.groups()[name] for name in ("plan", "optimisation", "augmentation", "loss")}

    def departures(self, keys: Container[str] | None = None) -> dict[str, Any]:
        """The values that are not defaults, of these keys or of those deciding the weights."""
        if keys is None:
            keys = {key for group in self.deciding_weights().values() for key in group}
        defaults = Recipe().values()
        return {key: value for key, value in self.values().items() if key in keys and value != defaults.get(key)}

    def with_values(self, values: Mapping[str, Any], source: str = "user", reason: str = "") -> "Recipe":
        """A copy with some keys changed. Values may be text, as they come from a command line."""
        recipe, defaults = self, Recipe().values()
        group_of = {key: name for name, group in self.groups().items() for key in group}
        for key, value in values.items():
            if "." in key:  # its change checks it, when that is imported
                key = registry.option_key(key)
                origins = {**recipe.origins, key: Origin(source, reason)}
                recipe = replace(recipe, options={**recipe.options, key: value}, origins=origins)
                continue
            if key not in group_of:
                raise unknown("recipe key", key, group_of)
            group = replace(getattr(recipe, group_of[key]), **{key: _parsed(key, value, defaults[key])})
            recipe = replace(recipe, **{group_of[key]: group}, origins={**recipe.origins, key: Origin(source, reason)})
        return recipe

    def with_entries(self, entries: Mapping[str, Mapping[str, Any]]) -> "Recipe":
        """A copy with some keys changed, each entry having its `value`, its `source` and perhaps a `reason`."""
        recipe = self
        for key, entry in entries.items():
            recipe = recipe.with_values({key: entry["value"]}, entry["source"], entry.get("reason", ""))
        return recipe

    def to_json(self) -> dict[str, dict[str, Any]]:
        origins = {key: self.origins.get(key, Origin("baseline")) for key in self.values()}
        return {
            key: {"value": self.values()[key], "source": source} | ({"reason": reason} if reason else {})
            for key, (source, reason) in origins.items()
        }

    @classmethod
    def from_json(cls, entries: Mapping[str, Mapping[str, Any]]) -> "Recipe":
        return cls().with_entries(entries)

    @classmethod
    def of(cls, model: str, *layers: Mapping[str, Mapping[str, Any]]) -> "Recipe":
        """The recipe of the model's baseline, under any layers of entries."""
        recipe = cls().with_values(registry.baselines()[registry.baseline_of(model)].recipe, "baseline")
        return reduce(cls.with_entries, layers, recipe)


def _parsed(key: str, value: Any, default: Any) -> Any:
    if value is None and default is None:
        return None
    text = str(value).strip().lower()
    if key == "weights":
        return default if text in ("", default) else str(value)
    if isinstance(default, bool | str):
        choices = CHOICES.get(key, ("true", "false"))
        if text not in choices:
            raise unknown(f"value of {key}:", value, choices)
        return text == "true" if isinstance(default, bool) else text

    try:
        number = float(text)
    except ValueError:
        number = math.nan
    low, high = LIMITS.get(key, (0, 1_000_000))
    step = 32 if key == "size" else 1 if isinstance(default, int) else None
    if not low <= number <= high or (step and number % step):
        kind = {32: "a multiple of 32", 1: "a whole number", None: "a number"}[step]
        raise InputError(f"{key} must be {kind} from {low:,} to {high:,}, not {value!r}.")
    return int(number) if step else number
