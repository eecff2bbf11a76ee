"""Keeps single operations in float32, in a network that otherwise runs in bfloat16 or float16."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

REDUCED = (torch.bfloat16, torch.float16)
ABOUT_PRECISION = re.compile(r"bfloat16|float16|half|dtype|scalar ?type", re.IGNORECASE)

# With the place of `dilation` among each one's arguments.
CONVOLUTIONS: dict[Callable[..., Tensor], int] = {
    **dict.fromkeys((torch.conv1d, torch.conv2d, torch.conv3d, torch.convolution), 5),
    **dict.fromkeys((torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d), 7),
}


class Float32Guard(TorchFunctionMode):
    """It sees every call of torch's, so it covers a subclass or a function as well as torch's own layers."""

    def __init__(self, device: torch.device, dtype: torch.dtype, lacking: set[str]) -> None:
        """The names of the operations that turn out to lack `dtype` are added to `lacking`."""
        super().__init__()
        self.device_type, self.dtype, self.lacking = device.type, dtype, lacking

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in CONVOLUTIONS and self.device_type == "cpu" and _trains_on_small_map(func, args, kwargs):
            return self._in_float32(func, args, kwargs).to(self.dtype)
        try:
            return func(*args, **kwargs)
        except (RuntimeError, TypeError) as error:
            if not (ABOUT_PRECISION.search(str(error)) and _can_repeat(func, args, kwargs)):
                raise
        result = self._in_float32(func, args, kwargs)
        self.lacking.add(func.__name__)
        return result

    def _in_float32(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        args, kwargs = tree_map_only(Tensor, _widened, (args, kwargs))
        with torch.autocast(self.device_type, enabled=False):
            return func(*args, **kwargs)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in REDUCED else tensor


def _can_repeat(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """An operation in place would write to the float32 copy, and its result would be lost."""
    name = func.__name__
    is_in_place = name.endswith("_") or "out" in kwargs or kwargs.get("inplace", False)
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
    return not is_in_place and any(tensor.dtype in REDUCED for tensor in tensors)


def _trains_on_small_map(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """In bfloat16, oneDNN can leave stray values in the gradient of the taps that meet only padding."""
    if not torch.is_grad_enabled():
        return False
    x = args[0] if args else kwargs["input"]
    weight = args[1] if len(args) > 1 else kwargs["weight"]
    place = CONVOLUTIONS[func]
    dilation = args[place] if len(args) > place else kwargs.get("dilation", 1)
    widest = dilation if isinstance(dilation, int) else max(dilation)
    kernel = weight.shape[2:]
    return any(side <= widest * (taps - 1) for side, taps in zip(x.shape[-len(kernel) :], kernel, strict=True))
