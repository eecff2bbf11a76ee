"""Which speed-ups a device gets, and what is left when one is given up."""

import ctypes
import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from bench.models.blocks import Conv
from bench.models.detector import Detector, Loss, NanPrediction
from bench.training.augmentation.render import render
from bench.training.batch_of_one import BatchOfOne
from bench.training.batches import Render
from bench.training.recipe import Recipe
from bench.training.speedups import kernels, norm_silu_cpu, render_cpu
from bench.training.speedups.fusing import fuse_activations
from bench.training.speedups.precision import ABOUT_PRECISION, Float32Guard
from bench.training.speedups.trials import summary

# As users read them, by the name under which a run records each.
NAMES = {
    "precision": "mixed precision",
    "channels_last": "channels-last",
    "kernels": "bench's kernels",
    "fused": "a fused optimiser",
    "replayed": "CUDA graphs",
    "compiled": "torch.compile",
    "resident": "the images on the GPU",
}
ABOUT_LAYOUT = re.compile(r"view size|contiguous|channels.?last|stride", re.IGNORECASE)


@dataclass(frozen=True)
class Speedups:
    """With only a device, this is the plain path, against which the tuned one is verified."""

    device: torch.device
    dtype: torch.dtype = torch.float32  # of the network alone
    channels_last: bool = False
    fused: bool = False  # the optimiser
    compiled: bool = False  # with torch.compile
    replayed: bool = False  # as CUDA graphs
    kernels: bool = False  # our own: Numba's on a CPU, and Triton's on a GPU
    guarded: bool = False  # operations that lack `dtype` run in float32. A CPU's always do.
    may_compile: bool = False  # once the measured step shows that it pays
    may_reside: bool = False  # the images may move to the device
    given_up: Mapping[str, str] = field(default_factory=dict)  # with the reason for each
    in_float32: set[str] = field(default_factory=set, compare=False)  # the operations that the guard has met

    @classmethod
    def tuned(cls, device: torch.device, recipe: Recipe, training: bool = False) -> "Speedups":
        """All that the device has to offer, none of it verified yet."""
        is_mixed = recipe.plan.precision == "mixed"
        compile_ = recipe.speed.compile
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = training
            is_ampere = torch.cuda.get_device_capability(device)[0] >= 8
            has_triton = is_ampere and find_spec("triton") is not None
            os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # its default, of which Triton 3.9 warns if unset
            reduced = torch.bfloat16 if is_ampere else torch.float16
            return cls(
                device,
                reduced if is_mixed else torch.float32,
                channels_last=True,
                fused=True,
                compiled=compile_ == "on",
                replayed=compile_ != "off",
                kernels=compile_ != "off" and has_triton,
                may_compile=compile_ == "auto" and has_triton,
                may_reside=True,
            )

        _keep_freed_memory()
        # Only on Linux do Numba and torch use one OpenMP. Without our kernels, BatchNorm is inexact in channels-last.
        has_kernels = sys.platform == "linux" and compile_ == "auto"
        return cls(
            device,
            torch.bfloat16 if is_mixed and torch.cpu._is_avx512_bf16_supported() else torch.float32,
            channels_last=has_kernels or not training,
            fused=True,
            compiled=compile_ == "on",
            kernels=has_kernels,
        )

    def without(self, speedup: str, reason: str) -> "Speedups":
        changes: dict[str, dict[str, Any]] = {
            "precision": {"dtype": torch.float32, "guarded": False, "in_float32": set()},
            "kernels": {"kernels": False, "channels_last": self.channels_last and self.device.type != "cpu"},
            "compiled": {"compiled": False, "may_compile": False},
            "resident": {"may_reside": False},
        }
        change = changes.get(speedup, {speedup: False})
        return replace(self, **change, given_up={**self.given_up, speedup: reason})

    def after(self, error: Exception) -> "Speedups | None":
        """The fallback after an error about mixed precision or channels-last. None for any other error."""
        if isinstance(error, NanPrediction):
            return self.without("precision", "the predictions became NaN") if self.is_reduced else None
        if self.is_reduced and ABOUT_PRECISION.search(str(error)):
            return self.without("precision", summary(error)) if self.is_guarded else replace(self, guarded=True)
        if self.channels_last and ABOUT_LAYOUT.search(str(error)):
            return self.without("channels_last", summary(error))
        return None

    def notices(self) -> list[str]:
        """A line for each thing that runs more slowly than it might."""
        lines = [f"going on without {NAMES[speedup]} ({reason})" for speedup, reason in self.given_up.items()]
        return lines + [f"{name} has no {self.precision} here, and runs in float32" for name in sorted(self.in_float32)]

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def is_reduced(self) -> bool:
        return self.dtype != torch.float32

    @property
    def is_guarded(self) -> bool:
        return self.is_reduced and (self.guarded or self.device.type == "cpu")

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def place(self, model: nn.Module) -> None:
        model.to(self.device)
        for parameter in model.parameters():
            if parameter.dim() == 4:  # `Module.to` would refuse the weight of a Conv3d
                parameter.data = parameter.data.to(memory_format=self.memory_format)
        fuse_activations(model, self._conv() if self.kernels and self.channels_last else Conv)

    def _conv(self) -> type[Conv]:
        if self.device.type == "cpu":
            kernels.share_threads()
            return norm_silu_cpu.CpuConv
        from bench.training.speedups.norm_silu_gpu import GpuConv  # only some builds of torch come with Triton

        return GpuConv if self.replayed else Conv  # launched one by one from Python, ours would be the slower

    def renderer(self) -> Render:
        if not self.kernels:
            return render
        if self.device.type == "cpu":
            kernels.share_threads()
            return render_cpu.render
        from bench.training.speedups import render_gpu

        return render_gpu.render

    def arrange(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=self.memory_format)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        guard = Float32Guard(self.device, self.dtype, self.in_float32) if self.is_guarded else nullcontext()
        mixed_precision = torch.autocast(self.device.type, self.dtype) if self.is_reduced else nullcontext()
        with mixed_precision, guard:
            yield

    def loss(self, model: Detector, images: Tensor, targets: Tensor) -> Loss:
        batch_of_one = BatchOfOne() if len(images) == 1 else nullcontext()
        with self.autocast(), batch_of_one:
            return model.loss(self.arrange(images), targets)


@contextmanager
def cudnn_untuned() -> Iterator[None]:
    """Turns `cudnn.benchmark` off, for shapes that are too rare to be worth its search."""
    is_tuning = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = is_tuning


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and every step then pays to fault its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
