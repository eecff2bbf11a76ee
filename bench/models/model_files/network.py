"""Builds a model file's layers one by one. A trial pass through each tells the next its channels and stride."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec
import torch
from torch import Tensor, nn

from bench.errors import InputError
from bench.models.model_files.arguments import ANCHORS, CLASSES, Activation
from bench.models.model_files.modules import Rule, activation_module
from bench.models.model_files.reading import IMAGE, Layer

if TYPE_CHECKING:
    from bench.models.model_files.design import FileDesign

TRIAL_SIDE = 256
MOST_PARAMETERS = 500_000_000
GREY = 114 / 255


class LayerError(InputError):
    """Whoever has the file adds its path and the layer's line."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


class Layers(nn.Module):
    """A file's layers before its head. It returns the maps that the head reads, and has their channels and strides."""

    def __init__(self, design: "FileDesign", classes: int) -> None:
        super().__init__()
        *body, head = design.architecture.layers
        self.layers = nn.ModuleList()
        self.sources = [layer.source for layer in body]
        self.outputs = head.sources
        self.backbone_length = design.architecture.backbone_length
        last_use = {source: index for index, layer in enumerate([*body, head]) for source in layer.sources}
        self.spent = [[each for each, last in last_use.items() if last == index] for index in range(len(body))]

        maps = {IMAGE: torch.zeros(1, 3, TRIAL_SIDE, TRIAL_SIDE)}
        parameters = 0
        for index, layer in enumerate(body):
            rule = design.rules[layer.module]
            inputs = _taken(maps, layer.source)
            with blamed_on(index, layer, rule):
                parameters += _parameters_to_come(layer, design, inputs, classes)
                if parameters > MOST_PARAMETERS:
                    raise InputError(f"With this layer, the model has more than {MOST_PARAMETERS:,} parameters.")
                self.layers.append(_stacked(layer, design, inputs, classes))
                maps[index] = _trial(self.layers[index], inputs)

        self.channels = [maps[source].shape[1] for source in self.outputs]
        with blamed_on(len(body), head, None):
            self.strides = _head_strides([maps[source] for source in self.outputs])
        # A map of one cell comes of global pooling, and fits any image.
        sides = [x.shape[2] for x in maps.values() if x.shape[2] > 1 and TRIAL_SIDE % x.shape[2] == 0]
        self.coarsest_stride = max(TRIAL_SIDE // min(sides), *self.strides)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = {IMAGE: self._padded(images)}
        for index, (layer, source, spent) in enumerate(zip(self.layers, self.sources, self.spent, strict=True)):
            maps[index] = layer(_taken(maps, source))
            for each in spent:
                del maps[each]
        return [maps[source] for source in self.outputs]

    def without_neck(self) -> nn.Module:
        return self.layers[: self.backbone_length]

    def _padded(self, images: Tensor) -> Tensor:
        """Sides are multiples of 32, which is too little for P6 and P7. Padding these two sides moves no box."""
        below, right = (-side % self.coarsest_stride for side in images.shape[2:])
        return nn.functional.pad(images, (0, right, 0, below), value=GREY) if below or right else images


@contextmanager
def blamed_on(index: int, layer: Layer, rule: Rule | None) -> Iterator[None]:
    """An error in a paper's own module keeps its traceback."""
    try:
        yield
    except InputError as error:
        raise LayerError(index, str(error)) from None
    except Exception as error:
        if rule and not rule.is_built_in:
            error.add_note(f"This is layer {index} of the model file, {layer.module}, which takes {list(rule.takes)}.")
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise LayerError(index, f"{layer.module} does not fit its input or its arguments ({cause}).") from None


def made(name: str, rule: Rule, given: Mapping[str, Any], written: list[Any]) -> Any:
    """The module, from what its rule takes and then from the file's arguments."""
    arguments = [*(given[each] for each in rule.takes), *written]
    signature = inspect.signature(rule.make)
    try:
        bound = signature.bind(*arguments).arguments
    except TypeError as error:
        raise InputError(
            f"{name} takes ({', '.join(signature.parameters)}), and is given {tuple(arguments)}: {error}."
        ) from None
    if rule.is_built_in and not name.startswith("nn."):
        return rule.make(*(_typed(name, signature.parameters[key], value) for key, value in bound.items()))
    return rule.make(*(activation_module(each) if isinstance(each, Activation) else each for each in arguments))


def _typed(name: str, parameter: inspect.Parameter, value: Any) -> Any:
    try:
        return msgspec.convert(value, parameter.annotation, strict=False)
    except msgspec.ValidationError as error:
        if parameter.name == "inputs":
            wanted = "one layer" if isinstance(value, list) else "a list of layers"
            raise InputError(f"{name} takes its input from {wanted}.") from None
        raise InputError(f"The {parameter.name} of {name} cannot be {value!r}. {error}.") from None


def _taken(maps: Mapping[int, Tensor], source: int | list[int]) -> Tensor | list[Tensor]:
    return [maps[each] for each in source] if isinstance(source, list) else maps[source]


def _stacked(layer: Layer, design: "FileDesign", inputs: Tensor | list[Tensor], classes: int) -> nn.Module:
    """A module that does not take the repeats is repeated as a whole."""
    rule = design.rules[layer.module]
    repeats = design.scaled_repeats(layer.repeats)
    given: dict[str, Any] = {"repeats": repeats, "classes": classes}
    if isinstance(inputs, list):
        given |= {"inputs": [x.shape[1] for x in inputs], "strides": [_stride(x) for x in inputs]}
    else:
        given |= {"inputs": inputs.shape[1], "strides": _stride(inputs)}

    words: dict[str, Any] = {CLASSES: classes, ANCHORS: design.architecture.anchors}
    written = [words.get(each, each) if isinstance(each, str) else each for each in layer.arguments]
    if "outputs" in rule.takes:
        if not written or type(written[0]) is not int or written[0] < 1:
            raise InputError(f"The first argument of {layer.module} is its output's channels, a whole number.")
        given["outputs"] = design.scaled_width(written.pop(0), classes)

    copies = [made(layer.module, rule, given, written) for _ in range(1 if "repeats" in rule.takes else repeats)]
    if not isinstance(copies[0], nn.Module):
        raise InputError(f"{layer.module} must make an nn.Module, and not a {type(copies[0]).__name__}.")
    return nn.Sequential(*copies) if len(copies) > 1 else copies[0]


def _parameters_to_come(layer: Layer, design: "FileDesign", inputs: Tensor | list[Tensor], classes: int) -> int:
    """Without taking their memory. A paper's own module need not work that way, and is left out."""
    if not design.rules[layer.module].is_built_in:
        return 0
    with torch.device("meta"):
        return sum(each.numel() for each in _stacked(layer, design, inputs, classes).parameters())


@torch.no_grad()
def _trial(module: nn.Module, inputs: Tensor | list[Tensor]) -> Tensor:
    modes = {each: each.training for each in module.modules()}
    output = module.eval()(inputs)
    for each, mode in modes.items():
        each.training = mode
    if not isinstance(output, Tensor) or output.dim() != 4:
        raise InputError("A layer must return one map, of shape (images, channels, height, width).")
    if max(output.shape[2:]) > 2 * TRIAL_SIDE:
        raise InputError("This layer's map is more than twice as wide as the image.")
    return output


def _stride(feature_map: Tensor) -> int:
    return TRIAL_SIDE // feature_map.shape[2]


def _head_strides(maps: list[Tensor]) -> list[int]:
    for height, width in (x.shape[2:] for x in maps):
        if height != width or TRIAL_SIDE % height:
            raise InputError(
                f"An image of {TRIAL_SIDE}×{TRIAL_SIDE} gives the head a map of {height}×{width}, which has no whole "
                "stride. Check the strides and paddings before it."
            )
    strides = [_stride(x) for x in maps]
    if strides != sorted(strides):
        raise InputError(f"The head's inputs have the strides {strides}. List them finest first.")
    return strides
