"""The multiply-accumulates (MACs) of matrix products and attention, in each of torch's spellings.

fvcore leaves most of them out, ignores broadcasting in `matmul`, and rounds an `einsum` to four digits.
A handle takes the inputs and the outputs of one node of a traced graph.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

Values = list[Any]  # of torch.Value
Axes = dict[str, int]  # the length of each axis of an einsum's operand, by its label


def _shape(value: Any) -> list[int]:
    return value.type().sizes()


def _matmul(inputs: Values, outputs: Values, left: int = 0) -> int:
    """Each element of the result sums over the last axis of the left factor, which is `inputs[left]`."""
    summed = _shape(inputs[left])[-1:]
    return math.prod(_shape(outputs[0])) * math.prod(summed)


def _addbmm(inputs: Values, outputs: Values) -> int:
    """As baddbmm, but the products of the batch are summed into one."""
    batch = _shape(inputs[1])[0]
    return batch * _matmul(inputs, outputs, left=1)


def _tensordot(inputs: Values, outputs: Values) -> int:
    left, right = _shape(inputs[0]), _shape(inputs[1])
    left_axes, right_axes = _integers(inputs[2]), _integers(inputs[3])
    # Against an axis of length 1, torch sums the other factor first.
    summed = [min(left[i], right[j]) for i, j in zip(left_axes, right_axes, strict=True)]
    return math.prod(_shape(outputs[0])) * math.prod(summed)


def _integers(value: Any) -> list[int]:
    if value.node().kind() == "prim::ListConstruct":
        return [each.toIValue() for each in value.node().inputs()]
    return value.toIValue()


def _attention(inputs: Values, outputs: Values) -> int:
    """Queries with keys, then weights with values. The result's shape has any broadcast batch and grouped heads."""
    *queries, value_channels = _shape(outputs[0])
    keys, key_channels = _shape(inputs[1])[-2:]
    return math.prod(queries) * keys * (key_channels + value_channels)


def _einsum(inputs: Values, outputs: Values) -> int:
    """Two operands at a time, from left to right, as torch multiplies them unless opt_einsum is installed."""
    equation = inputs[0].toIValue().replace(" ", "")
    left_side, arrow, result = equation.partition("->")
    shapes = [_shape(operand) for operand in inputs[1].node().inputs()]
    operands = [_axes(term, shape) for term, shape in zip(left_side.split(","), shapes, strict=True)]

    kept = set(result) if arrow else {letter for letter, count in Counter(left_side).items() if count == 1}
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


def _axes(term: str, shape: list[int]) -> Axes:
    """Those under an ellipsis are numbered from the right, as they broadcast. Those of length 1 are left out."""
    before, _, after = term.partition("...")
    unnamed = len(shape) - len(before) - len(after)
    labels = [*before, *(f"...{index}" for index in reversed(range(unnamed))), *after]
    return {label: length for label, length in zip(labels, shape, strict=True) if length != 1}


_PRODUCTS = ("matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "inner", "linear")
_ADDED_PRODUCTS = ("addmm", "addmm_", "baddbmm", "baddbmm_", "addmv", "addmv_")

HANDLES: dict[str, Callable[[Values, Values], int]] = {
    **{f"aten::{name}": _matmul for name in _PRODUCTS},
    **{f"aten::{name}": partial(_matmul, left=1) for name in _ADDED_PRODUCTS},
    "aten::addbmm": _addbmm,
    "aten::addbmm_": _addbmm,
    "aten::tensordot": _tensordot,
    "aten::einsum": _einsum,
    "aten::scaled_dot_product_attention": _attention,
}
