"""How to train, in small groups of values. The defaults are YOLOv5 v7.0's."""

import math
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import msgspec
from msgspec import Meta

from bench.errors import InputError, unknown
from bench.models.settings import MOST, Amount, Count, LossSettings, PredictionSettings, Share

Factor = Annotated[float, Meta(ge=0.01, le=4)]
Momentum = Annotated[float, Meta(ge=0.01, le=0.999)]
Period = Annotated[float, Meta(ge=0.01, le=1)]  # as a share of the run
BatchSize = Annotated[int, Meta(ge=1, le=4096)]
Epochs = Annotated[int, Meta(ge=1, le=MOST)]
SHORT_RUN = 10_000  # updates


@dataclass(frozen=True)
class Scale:
    width: Factor | None = None  # None keeps the model's own
    depth: Factor | None = None


@dataclass(frozen=True)
class Start:
    weights: str = "none"


@dataclass(frozen=True)
class Plan:
    epochs: Epochs = 100
    batch: BatchSize = 16
    size: Annotated[int, Meta(ge=64, le=8192, multiple_of=32)] = 640
    patience: Epochs = 100
    fitness: Literal["mixed", "map"] = "mixed"
    auto_anchor: bool = True
    precision: Literal["mixed", "full"] = "mixed"


@dataclass(frozen=True)
class Optimisation:
    optimiser: Literal["sgd", "adam", "adamw", "musgd", "auto"] = "sgd"
    lr: Amount = 0.01
    final_lr_factor: Amount = 0.01
    backbone_lr_factor: Amount = 1.0
    schedule: Literal["linear", "cosine", "steps"] = "linear"
    decay_every: Period = 0.3
    frozen: Annotated[float, Meta(ge=0, le=0.99)] = 0.0
    frozen_lr: Amount = 0.001
    frozen_decay_every: Period = 0.1
    momentum: Momentum = 0.937
    weight_decay: Amount = 0.0005
    nominal_batch: BatchSize = 64
    clip_norm: Annotated[float, Meta(ge=0.001, le=MOST)] = 10.0
    warmup_epochs: Amount = 3.0
    warmup_batches: Count = 100
    warmup_momentum: Momentum = 0.8
    warmup_bias_lr: Amount = 0.1
    ema_decay: Share = 0.9999
    ema_ramp: Annotated[float, Meta(ge=1, le=MOST)] = 2000.0


@dataclass(frozen=True)
class Augmentation:
    mosaic: Share = 1.0
    scale: Annotated[float, Meta(ge=0, le=0.95)] = 0.5
    translate: Annotated[float, Meta(ge=0, le=0.5)] = 0.1
    hue: Share = 0.015
    hue_mode: Literal["scale", "shift"] = "scale"
    saturation: Share = 0.7
    value: Share = 0.4
    flip: Share = 0.5
    flip_vertical: Share = 0.0
    rotate: Annotated[float, Meta(ge=0, le=180)] = 0.0
    mixup: Share = 0.0
    copy_paste: Share = 0.0
    close_mosaic: Count = 0


@dataclass(frozen=True)
class Speed:
    compile: Literal["auto", "on", "off"] = "auto"


class Setting(msgspec.Struct, omit_defaults=True):
    """A value and where it comes from: `paper`, `baseline`, `guess`, `fitted`, `quick` or `user`."""

    value: Any
    source: str
    reason: str = ""


class Origin(NamedTuple):
    source: str
    reason: str = ""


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

    def keys_deciding_weights(self) -> list[str]:
        """Those on which a run's weights depend, besides its model and its start."""
        groups = self.plan, self.optimisation, self.augmentation, self.loss
        return [key for group in groups for key in vars(group)]

    def departures(self, keys: Container[str] | None = None) -> dict[str, Any]:
        """The values that are not defaults, of these keys or of those deciding the weights."""
        if keys is None:
            keys = self.keys_deciding_weights()
        return {key: value for key, value in self.values().items() if key in keys and value != DEFAULTS.get(key)}

    def with_values(self, values: Mapping[str, Any], source: str = "user", reason: str = "") -> "Recipe":
        """A copy with some keys changed. Values may be text, as they come from a command line."""
        recipe = self
        for key, value in values.items():
            if "." in key:  # its change checks it, when that is imported
                origins = {**recipe.origins, key: Origin(source, reason)}
                recipe = replace(recipe, options={**recipe.options, key: value}, origins=origins)
                continue
            if key not in GROUP_OF:
                raise unknown("recipe key", key, GROUP_OF)
            group = replace(getattr(recipe, GROUP_OF[key]), **{key: _parsed(key, value, DEFAULTS[key])})
            recipe = replace(recipe, **{GROUP_OF[key]: group}, origins={**recipe.origins, key: Origin(source, reason)})
        return recipe

    def for_data(self, images: int, classes: int) -> "Recipe":
        """With those defaults settled that depend on other keys, or on the training set."""
        recipe = self
        given = {key for key, origin in self.origins.items() if origin.source != "baseline"}
        if (
            self.start.weights == "none"
            and self.optimisation.backbone_lr_factor != 1
            and "backbone_lr_factor" not in given
        ):
            recipe = recipe.with_values({"backbone_lr_factor": 1}, "baseline", "the backbone starts from scratch too")
        if self.optimisation.optimiser == "auto":
            recipe = recipe._with_chosen_optimiser(images, classes, given)
        return recipe

    def _with_chosen_optimiser(self, images: int, classes: int, given: Container[str]) -> "Recipe":
        """By the rule of ultralytics 8.4, except that no given value is replaced."""
        source = self.settings()["optimiser"].source  # whoever asked for `auto`
        if "lr" in given:
            return self.with_values({"optimiser": "sgd"}, source, "auto, with a given lr")

        plan = self.plan
        updates = math.ceil(images / max(plan.batch, self.optimisation.nominal_batch)) * plan.epochs
        chosen: dict[str, Any] = {"optimiser": "musgd"}
        if updates <= SHORT_RUN:
            chosen = {"optimiser": "adamw", "lr": round(0.01 / (4 + classes), 6), "momentum": 0.9}
        chosen["warmup_bias_lr"] = 0
        chosen["warmup_epochs"] = min(self.optimisation.warmup_epochs, plan.epochs - 1)
        chosen = {key: value for key, value in chosen.items() if key == "optimiser" or key not in given}
        return self.with_values(chosen, source, f"auto, for {updates:,} updates")

    def as_asked(self, key: str) -> Any:
        """Its value, but `auto` for an optimiser that was chosen by that rule."""
        is_chosen = key == "optimiser" and self.settings()[key].reason.startswith("auto, ")
        return "auto" if is_chosen else self.values().get(key)

    def with_settings(self, settings: Mapping[str, Setting]) -> "Recipe":
        recipe = self
        for key, setting in settings.items():
            recipe = recipe.with_values({key: setting.value}, setting.source, setting.reason)
        return recipe

    def settings(self) -> dict[str, Setting]:
        return {key: Setting(value, *self.origins.get(key, Origin("baseline"))) for key, value in self.values().items()}

    def to_json(self) -> dict[str, Any]:
        return msgspec.to_builtins(self.settings())

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Recipe":
        return cls().with_settings(msgspec.convert(content, dict[str, Setting]))


DEFAULTS = Recipe().values()
GROUP_OF = {key: name for name, group in Recipe().groups().items() for key in group}
TYPES = {each.name: each.type for name in Recipe().groups() for each in fields(getattr(Recipe(), name))}
CHOICES = {key: get_args(kind) for key, kind in TYPES.items() if get_origin(kind) is Literal}


def _parsed(key: str, value: Any, default: Any) -> Any:
    text = str(value).strip().lower()
    if key == "weights":
        return default if text in ("", default) else str(value)
    if isinstance(default, bool | str):
        choices = CHOICES.get(key, ("true", "false"))
        if text not in choices:
            raise unknown(f"value of {key}:", value, choices)
        return text == "true" if isinstance(default, bool) else text
    try:
        return msgspec.convert(None if value is None else float(text), TYPES[key], strict=False)
    except ValueError:  # as msgspec's is
        raise InputError(f"{key} must be {_range_of(TYPES[key])}, not {value!r}.") from None


def _range_of(kind: Any) -> str:
    number, limits = get_args(kind if get_origin(kind) is Annotated else get_args(kind)[0])
    if limits.multiple_of:
        return f"a multiple of {limits.multiple_of} from {limits.ge:,} to {limits.le:,}"
    return f"a {'whole number' if number is int else 'number'} from {limits.ge:,} to {limits.le:,}"
