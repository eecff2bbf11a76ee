"""Lets a model with a BatchNorm after global pooling train on a batch of one image."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.nn.functional import batch_norm
from torch.overrides import TorchFunctionMode


class BatchOfOne(TorchFunctionMode):
    """One value has no variance, so a BatchNorm that gets only one for each channel uses its running statistics."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func is batch_norm and args[0].numel() == args[0].shape[1]:
            kwargs["training"] = False
        return func(*args, **kwargs)
