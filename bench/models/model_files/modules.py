"""The modules that any model file may name, with their arguments in the order that the two packages have."""

from collections.abc import Callable, Sequence
from functools import partial
from math import gcd
from typing import Annotated, Any, Literal, NamedTuple

import torch
from msgspec import Meta
from torch import Tensor, nn

from bench.errors import InputError, unknown
from bench.models.blocks import C3, SPPF, Bottleneck, Conv, Focus
from bench.models.model_files.arguments import Activation
from bench.models.model_files.finder import Given
from bench.models.model_files.reading import Architecture
from bench.models.yolo.v8_blocks import C2PSA, Bottleneck3x3, C2f, C3k2

Count = Annotated[int, Meta(ge=1)]
Expansion = Annotated[float, Meta(gt=0)]

ACTIVATIONS = ("SiLU", "ReLU", "ReLU6", "LeakyReLU", "Hardswish", "Mish", "GELU", "ELU", "SELU", "CELU", "Identity")


class Rule(NamedTuple):
    make: Callable[..., Any]
    takes: Sequence[Given]  # before the arguments that the file writes
    is_built_in: bool = True


AS_CONV: list[Given] = ["inputs", "outputs"]
AS_C3: list[Given] = ["inputs", "outputs", "repeats"]


class C2(nn.Module):
    """One half of the channels passes through a chain of units, and the other goes around it."""

    def __init__(
        self, inputs: int, outputs: int, repeats: int, unit: Callable[[int], nn.Module], expansion: float
    ) -> None:
        super().__init__()
        hidden = int(outputs * expansion)
        self.enter = Conv(inputs, 2 * hidden)
        self.units = nn.Sequential(*(unit(hidden) for _ in range(repeats)))
        self.merge = Conv(2 * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        chained, bypass = self.enter(x).chunk(2, dim=1)
        return self.merge(torch.cat([self.units(chained), bypass], dim=1))


class SPP(nn.Module):
    """Max-pools of several sizes, side by side."""

    def __init__(self, inputs: int, outputs: int, pools: Sequence[Count] = (5, 9, 13)) -> None:
        super().__init__()
        self.reduce = Conv(inputs, inputs // 2)
        self.pools = nn.ModuleList(nn.MaxPool2d(side, stride=1, padding=side // 2) for side in pools)
        self.merge = Conv((1 + len(pools)) * (inputs // 2), outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        return self.merge(torch.cat([x, *(pool(x) for pool in self.pools)], dim=1))


class Concat(nn.Module):
    def __init__(self, inputs: list[int], axis: Literal[1] = 1) -> None:
        super().__init__()

    def forward(self, maps: list[Tensor]) -> Tensor:
        return torch.cat(maps, dim=1)


def activation_module(activation: Activation) -> nn.Module:
    if activation.name not in ACTIVATIONS:
        raise unknown("activation", activation.name, ACTIVATIONS)
    try:
        module = getattr(nn, activation.name)(*activation.arguments, **activation.keywords)
        module(torch.zeros(1, device="cpu"))
    except (TypeError, RuntimeError):
        raise InputError(f"nn.{activation.name} does not take these arguments.") from None
    return module


def conv(
    inputs: int,
    outputs: int,
    kernel: int | tuple[int, int] = 1,  # msgspec 0.23 crashes on a limited int beside a tuple
    stride: Count = 1,
    padding: int | tuple[int, int] | None = None,
    groups: Count = 1,
    dilation: Count = 1,
    activation: bool | Activation = True,
) -> nn.Module:
    if padding is None:  # for an even kernel, one more than `Conv` would take
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (dilation * (height - 1) + 1) // 2, (dilation * (width - 1) + 1) // 2
    block = Conv(inputs, outputs, kernel, stride, dilation, groups, padding)
    if activation is not True:
        block.activation = activation_module(activation) if activation else None
    return block


def depthwise(inputs: int, outputs: int, kernel: Count = 1, stride: Count = 1) -> nn.Module:
    return conv(inputs, outputs, kernel, stride, groups=gcd(inputs, outputs))


def focus(inputs: int, outputs: int, kernel: Count = 1, stride: Count = 1) -> nn.Module:
    return Focus(inputs, outputs, 2 * stride, kernel)


def bottleneck(
    kind: Callable[..., nn.Module], inputs: int, outputs: int, shortcut: bool = True, groups: Count = 1
) -> nn.Module:
    return kind(outputs, shortcut, expansion=0.5, groups=groups, inputs=inputs)


def c3(
    inputs: int, outputs: int, repeats: int, shortcut: bool = True, groups: Count = 1, expansion: Expansion = 0.5
) -> nn.Module:
    return C3(inputs, outputs, repeats, partial(Bottleneck, shortcut=shortcut, groups=groups), expansion)


def c2(
    inputs: int, outputs: int, repeats: int, shortcut: bool = True, groups: Count = 1, expansion: Expansion = 0.5
) -> nn.Module:
    return C2(inputs, outputs, repeats, partial(Bottleneck3x3, shortcut=shortcut, groups=groups), expansion)


def c2f(
    inputs: int, outputs: int, repeats: int, shortcut: bool = False, groups: Count = 1, expansion: Expansion = 0.5
) -> nn.Module:
    return C2f(inputs, outputs, repeats, partial(Bottleneck3x3, shortcut=shortcut, groups=groups), expansion)


def c3k2(
    always_c3k: bool, inputs: int, outputs: int, repeats: int, use_c3k: bool = False, expansion: Expansion = 0.5
) -> nn.Module:
    return C3k2(inputs, outputs, repeats, use_c3k or always_c3k, expansion)


def sppf(inputs: int, outputs: int, pool: Count = 5) -> nn.Module:
    return SPPF(inputs, outputs, pool)


def built_in_rules(architecture: Architecture) -> dict[str, Rule]:
    """Besides `Detect`, and those of `torch.nn` that take only what the file writes."""
    is_yolov5 = architecture.anchors is not None
    return {
        "Conv": Rule(conv, AS_CONV),
        "DWConv": Rule(depthwise, AS_CONV),
        "Focus": Rule(focus, AS_CONV),
        "Bottleneck": Rule(partial(bottleneck, Bottleneck if is_yolov5 else Bottleneck3x3), AS_CONV),
        "C3": Rule(c3, AS_C3),
        "C2": Rule(c2, AS_C3),
        "C2f": Rule(c2f, AS_C3),
        "C3k2": Rule(partial(c3k2, architecture.always_c3k), AS_C3),
        "C2PSA": Rule(C2PSA, AS_C3),
        "SPPF": Rule(sppf, AS_CONV),
        "SPP": Rule(SPP, AS_CONV),
        "Concat": Rule(Concat, ["inputs"]),
        "nn.BatchNorm2d": Rule(nn.BatchNorm2d, ["inputs"]),
        "nn.ConvTranspose2d": Rule(nn.ConvTranspose2d, AS_CONV),
    }


def torch_rule(name: str) -> Rule | None:
    """For a name such as `nn.Upsample`."""
    kind = vars(nn).get(name.removeprefix("nn.")) if name.startswith("nn.") else None
    return Rule(kind, []) if isinstance(kind, type) and issubclass(kind, nn.Module) else None
