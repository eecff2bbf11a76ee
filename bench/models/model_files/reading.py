"""From a model file's text to its layers. This needs no torch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta

from bench import yaml_files
from bench.errors import InputError, unknown
from bench.models.model_files.arguments import ANCHORS, CLASSES, LARGEST, Activation, argument
from bench.models.model_files.source import Source

COCO_CLASSES = 80
IMAGE = -1  # as a layer's source
MOST_LAYERS, MOST_REPEATS, MOST_ANCHORS = 500, 100, 16
# Any of these gives the head its depthwise form. So does a fork's variant of one, such as C3k2_Faster.
OF_YOLO11 = re.compile("C3k2|A2C2f|C2fCIB")

Multiple = Annotated[float, Meta(gt=0, le=4)]
Width = Annotated[int, Meta(ge=1, le=LARGEST)]
Side = Annotated[float, Meta(gt=0, le=LARGEST)]
AnchorCount = Annotated[int, Meta(ge=1, le=MOST_ANCHORS)]
Anchors = AnchorCount | list[list[Side]]
Row = tuple[int | list[int], Annotated[int, Meta(ge=1, le=MOST_REPEATS)], str, list[Any]]

_MULTIPLE = (Multiple, "a number above 0 and at most 4")
_LAYERS = (list[Any], "a list of layers")
_RGB = (Literal[3], "3, since bench gives every model RGB images")
# The type of each key, and that type in words.
KEYS: dict[str, tuple[Any, str]] = {
    "nc": (Annotated[int, Meta(ge=1, le=10_000)], "a whole number from 1 to 10,000"),
    "backbone": _LAYERS,
    "head": _LAYERS,
    "depth_multiple": _MULTIPLE,
    "width_multiple": _MULTIPLE,
    "scales": (dict[str, tuple[Multiple, Multiple, Width]], "lines such as 'n: [0.33, 0.25, 1024]'"),
    "scale": (str, "a letter"),
    "anchors": (Anchors, f"a count up to {MOST_ANCHORS} or, for each level, a list of widths and heights"),
    "activation": (str, "a call such as nn.LeakyReLU(0.1)"),
    "ch": _RGB,
    "channels": _RGB,
    "end2end": (Literal[False], "false, since bench does not have YOLO26's head"),
    "reg_max": (Literal[16], "16, since bench does not have YOLO26's head"),
    "yaml_file": (str, "text"),  # these two come with a file that was taken out of a checkpoint
    "inplace": (bool, "true or false"),
}


@dataclass(frozen=True)
class Layer:
    source: int | list[int]  # counted from the first layer, never backwards
    repeats: int
    module: str
    arguments: list[Any]

    @property
    def sources(self) -> list[int]:
        return self.source if isinstance(self.source, list) else [self.source]


@dataclass(frozen=True)
class Architecture:
    """All in a file that decides the model. Its last layer is the head."""

    layers: list[Layer]
    backbone_length: int  # how many of them are listed under `backbone`
    depth: float
    width: float
    max_width: int  # before scaling
    always_c3k: bool
    anchors: int | list[list[float]] | None  # a count for each level, or their sizes; None for an anchor-free head
    activation: Activation | None

    @property
    def is_yolo11(self) -> bool:
        return self.anchors is None and any(OF_YOLO11.search(layer.module) for layer in self.layers)

    @property
    def anchors_per_level(self) -> int:
        return len(self.anchors[0]) // 2 if isinstance(self.anchors, list) else self.anchors or 0


@dataclass(frozen=True)
class ModelFile:
    source: Source
    architecture: Architecture
    classes: int  # that it states. A dataset overrides them.
    lines: dict[str | int, int]  # of each key, and of each layer by its index
    assumed_scale: str  # the first of several, where its name asks for none

    def place(self, key: str | int) -> str:
        return _place(self.source, self.lines, key)


def parse(source: Source) -> ModelFile:
    content = yaml_files.parse(source.text, source.path)
    if not isinstance(content, dict) or not {"backbone", "head"} <= content.keys():
        raise InputError(f"{source.path}: not a model file, which has the keys 'backbone' and 'head'.")
    lines = _lines(source.text)

    @contextmanager
    def at(key: str | int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{_place(source, lines, key)}: {error}") from None

    values = {}
    for key, value in content.items():
        with at(str(key)):
            values[key] = _value_of(key, value)

    rows = values["backbone"] + values["head"]
    if not 2 <= len(rows) <= MOST_LAYERS:
        raise InputError(f"{source.path}: a model has from 2 to {MOST_LAYERS} layers, and not {len(rows):,}.")
    layers = []
    for index, row in enumerate(rows):
        with at(index):
            layers.append(_layer(index, row))
    with at(len(layers) - 1):
        anchors = _anchors_of(layers[-1], values.get("anchors"))

    if anchors is None:
        for index, layer in enumerate(layers):
            with at(index):
                _refuse_activations(layer)

    scales = values.get("scales", {})
    with at("scales"):
        letter = _scale_letter(source, list(scales), values.get("scale", ""))
    multiples = (values.get("depth_multiple", 1.0), values.get("width_multiple", 1.0), LARGEST)
    depth, width, max_width = scales.get(letter, multiples)

    with at("activation"):
        activation = _activation(values.get("activation"))
    always_c3k = letter in ("m", "l", "x") and any(layer.module == "C3k2" for layer in layers)
    architecture = Architecture(
        layers, len(values["backbone"]), depth, width, max_width, always_c3k, anchors, activation
    )
    assumed = letter if len(scales) > 1 and not source.scale else ""
    return ModelFile(source, architecture, values.get("nc", COCO_CLASSES), lines, assumed)


def _lines(text: str) -> dict[str | int, int]:
    root = yaml.compose(text, yaml_files.LOADER)
    assert root is not None
    top = root.value
    lines = {key.value: key.start_mark.line + 1 for key, _ in top}
    lists = {key.value: node.value for key, node in top if isinstance(node, yaml.SequenceNode)}
    rows = lists.get("backbone", []) + lists.get("head", [])
    return lines | {index: row.start_mark.line + 1 for index, row in enumerate(rows)}


def _place(source: Source, lines: dict[str | int, int], key: str | int) -> str:
    line = f", line {lines[key]}" if key in lines else ""
    layer = f", layer {key}" if isinstance(key, int) else ""
    return f"{source.path}{line}{layer}"


def _value_of(key: Any, value: Any) -> Any:
    if key not in KEYS:
        raise unknown("key", key, KEYS)
    kind, in_words = KEYS[key]
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise InputError(f"{key} must be {in_words}.") from None


def _layer(index: int, row: Any) -> Layer:
    try:
        source, repeats, module, arguments = msgspec.convert(row, Row)
    except msgspec.ValidationError:
        raise InputError(
            f"A layer is [from, repeats, module, arguments], as in [-1, 1, Conv, [64, 3, 2]], "
            f"with 1 to {MOST_REPEATS} repeats."
        ) from None
    if source == []:
        raise InputError("Name at least one layer that it takes its input from.")
    source = [_earlier(index, each) for each in source] if isinstance(source, list) else _earlier(index, source)
    return Layer(source, repeats, module.removeprefix("torch."), argument(arguments))


def _earlier(index: int, source: int) -> int:
    counted = source if source >= 0 else index + source
    if not (0 <= counted < index or (index, counted) == (0, IMAGE)):
        raise InputError(f"It takes its input from {source}, which is not an earlier layer.")
    return counted


def _anchors_of(head: Layer, stated: int | list[list[float]] | None) -> int | list[list[float]] | None:
    """YOLOv5's head is told from that of ultralytics by its second argument."""
    if not isinstance(head.source, list) or head.repeats != 1:
        raise InputError("The last layer must be the head, as in [[15, 18, 21], 1, Detect, [nc]].")
    if head.arguments[1:2] != [ANCHORS]:
        return None
    if stated is None:
        raise InputError(f"This head takes [{CLASSES}, {ANCHORS}], and the file has no key 'anchors'.")
    if isinstance(stated, list):
        lengths = [len(level) for level in stated]
        if len(stated) != len(head.source):
            raise InputError(f"The head has {len(head.source)} levels, and 'anchors' has {len(stated)}.")
        if len(set(lengths)) > 1 or lengths[0] not in range(2, 2 * MOST_ANCHORS + 1, 2):
            raise InputError(
                f"Each level of 'anchors' needs the same number of widths and heights, up to {MOST_ANCHORS} pairs. "
                f"They have {', '.join(map(str, lengths))} numbers."
            )
        if _total_area(stated[0]) > _total_area(stated[-1]):  # YOLOv5 turns such a list around too
            return stated[::-1]
    return stated


def _total_area(anchors: list[float]) -> float:
    return sum(width * height for width, height in zip(anchors[::2], anchors[1::2], strict=True))


def _scale_letter(source: Source, letters: list[str], stated: str) -> str:
    """As in ultralytics, the name decides. `stated` is the key `scale`, which ultralytics passes over."""
    letter = source.scale or next(iter(letters), "")
    if (letters or source.is_stand_in) and letter not in letters:
        raise InputError(f"The name asks for the scale {letter!r}, and the file has {', '.join(letters) or 'none'}.")
    if letters and stated not in ("", letter):
        raise InputError(
            f"The key 'scale' says {stated!r}, but the file's name decides, and gives {letter!r}. "
            f"Put the letter into the name, as in yolov8{stated}-mine.yaml."
        )
    return letter


def _refuse_activations(layer: Layer) -> None:
    if any(isinstance(each, Activation) for each in layer.arguments):
        raise InputError(
            "ultralytics takes an activation among the arguments for text, and a Conv then has none. "
            "Write False for none, or use the key 'activation'."
        )


def _activation(text: str | None) -> Activation | None:
    if text is None:
        return None
    activation = argument(text)
    if not isinstance(activation, Activation):
        raise InputError(f"activation must be {KEYS['activation'][1]}.")
    return activation
