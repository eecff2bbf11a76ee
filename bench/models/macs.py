"""The multiply-accumulates (MACs) of a forward pass. A rule takes the arguments and the result of one operation."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

type Arguments = Sequence[Any]
type Axes = dict[str, int]  # the length of each axis of an einsum's operand, by its label


def count(model: nn.Module, image: Tensor) -> tuple[int, dict[str, int]]:
    """The MACs, and how often each operation without a rule is called."""
    counter = _Counter()
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # on which a whole transformer layer is one operation
    try:
        # Below autograd, an operation arrives as it was written, and not as the parts that torch makes of it.
        with torch.no_grad(), torch._C._AutoDispatchBelowAutograd(), counter:
            model(image)
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)
    return counter.macs, dict(sorted(counter.uncounted.items()))


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.macs = 0
        self.uncounted: Counter[str] = Counter()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Arguments = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if rule := RULES.get(name.removesuffix("_")):
            self.macs += rule(args, result)
        elif not (func.is_view or name.removesuffix("_") in FREE):
            self.uncounted[name] += 1
        return result


def _convolution(args: Arguments, result: Tensor, is_transposed: bool = False) -> int:
    """One filter for each element of the result or, if it is transposed, of the input."""
    x, weight = args[:2]
    return (x if is_transposed else result).numel() * math.prod(weight.shape[1:])


def _any_convolution(args: Arguments, result: Tensor) -> int:
    return _convolution(args, result, is_transposed=args[6])


def _normalisation(args: Arguments, result: Tensor, weight: int) -> int:
    is_affine = len(args) > weight and args[weight] is not None
    return result.numel() * (5 if is_affine else 4)


def _matmul(args: Arguments, result: Tensor, left: int = 0) -> int:
    """Each element of the result sums over the last axis of the left factor, which is `args[left]`."""
    summed = args[left].shape[-1:]
    return result.numel() * math.prod(summed)


def _addbmm(args: Arguments, result: Tensor) -> int:
    """As baddbmm, but the products of the batch are summed into one."""
    return len(args[1]) * _matmul(args, result, left=1)


def _tensordot(args: Arguments, result: Tensor) -> int:
    left, right, left_axes, right_axes = args
    # Against an axis of length 1, torch sums the other factor first.
    summed = [min(left.shape[i], right.shape[j]) for i, j in zip(left_axes, right_axes, strict=True)]
    return result.numel() * math.prod(summed)


def _attention(args: Arguments, result: Tensor) -> int:
    """Queries with keys, then weights with values. The result's shape has any broadcast batch and grouped heads."""
    *queries, value_channels = result.shape
    keys, key_channels = args[1].shape[-2:]
    return math.prod(queries) * keys * (key_channels + value_channels)


def _einsum(args: Arguments, _: Tensor) -> int:
    """Two operands at a time, from left to right, as torch multiplies them unless opt_einsum is installed."""
    left_side, arrow, result = args[0].replace(" ", "").partition("->")
    operands = [_axes(term, operand.shape) for term, operand in zip(left_side.split(","), args[1], strict=True)]

    kept = set(result) if arrow else {letter for letter, uses in Counter(left_side).items() if uses == 1}
    if "..." in result or not arrow:
        kept |= {label for operand in operands for label in operand if label.startswith("...")}

    macs = 0
    product, *rest = operands
    while rest:
        factor = rest.pop(0)
        needed_later = kept.union(*rest)
        shared = product.keys() & factor.keys()
        # Any other axis is summed away before the multiplication, and sums are not counted.
        axes = {label: n for label, n in (product | factor).items() if label in shared or label in needed_later}
        macs += math.prod(axes.values())
        product = {label: n for label, n in axes.items() if label in needed_later}
    return macs


def _axes(term: str, shape: Sequence[int]) -> Axes:
    """Those under an ellipsis are numbered from the right, as they broadcast. Those of length 1 are left out."""
    before, _, after = term.partition("...")
    unnamed = len(shape) - len(before) - len(after)
    labels = [*before, *(f"...{index}" for index in reversed(range(unnamed))), *after]
    return {label: length for label, length in zip(labels, shape, strict=True) if length != 1}


RULES: dict[str, Callable[[Arguments, Tensor], int]] = {
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), _convolution),
    **{f"conv_transpose{n}d": partial(_convolution, is_transposed=True) for n in (1, 2, 3)},
    "convolution": _any_convolution,
    **dict.fromkeys(("matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "inner", "linear"), _matmul),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), partial(_matmul, left=1)),
    "addbmm": _addbmm,
    "tensordot": _tensordot,
    "einsum": _einsum,
    "scaled_dot_product_attention": _attention,
    # These are conventions. They follow fvcore, so that counts compare with those that papers print.
    **dict.fromkeys(("layer_norm", "group_norm"), partial(_normalisation, weight=2)),
    "instance_norm": partial(_normalisation, weight=1),
    "upsample_nearest2d": lambda _, result: result.numel(),
    **dict.fromkeys(("upsample_bilinear2d", "grid_sampler"), lambda _, result: 4 * result.numel()),
    "adaptive_avg_pool2d": lambda args, _: args[0].numel(),
}

_NEW = "arange empty empty_like full full_like new_empty new_full new_ones new_zeros ones ones_like zeros zeros_like"
_MOVES = "cat clone constant_pad_nd copy expand_as gather index index_put masked_fill pad roll stack type_as unsqueeze"
_CHOICES = "bitwise_not clamp eq floor floor_divide ge gt max nonzero relu remainder"
_GONE_IN_PREDICTION = "batch_norm dropout feature_dropout"
FREE = frozenset(f"{_NEW} {_MOVES} {_CHOICES} {_GONE_IN_PREDICTION}".split())
