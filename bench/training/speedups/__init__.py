"""The device, and everything that makes a step faster without changing the recipe. All of it wraps a plain model."""

import ctypes
import gc
import platform
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from bench.models.detector import Detector
from bench.training.batches import Batches
from bench.training.recipe import Recipe
from bench.training.speedups import kernels, norm_silu, render_cpu, small_maps
from bench.training.speedups.replay import Replay, Step

STEPS_THAT_REPAY_COMPILING = 3000


@dataclass(frozen=True)
class Speedups:
    """With only a device, this is the plain path, against which the tuned one is tested."""

    device: torch.device
    dtype: torch.dtype = torch.float32  # of the network alone
    channels_last: bool = False
    fused: bool = False
    compiled: bool = False
    replayed: bool = False
    kernels: bool = False  # our own, for a CPU

    @classmethod
    def tuned(cls, device: torch.device, recipe: Recipe, steps: int = 0) -> "Speedups":
        """For so many steps of training or, with none, for prediction."""
        is_mixed, compile_ = recipe.plan.precision == "mixed", recipe.speed.compile
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = steps > 0
            is_recent = torch.cuda.get_device_capability(device)[0] >= 8
            dtype = (torch.bfloat16 if is_recent else torch.float16) if is_mixed else torch.float32
            pays = steps >= STEPS_THAT_REPAY_COMPILING and is_recent and find_spec("triton") is not None
            compiled = compile_ == "on" or (compile_ == "auto" and pays)
            return cls(device, dtype, channels_last=True, fused=True, compiled=compiled, replayed=compile_ != "off")

        _keep_freed_memory()
        # Only on Linux do Numba and torch use one OpenMP. Without our kernels, BatchNorm is inexact in channels-last.
        own = sys.platform == "linux" and compile_ == "auto"
        channels_last = own or not steps
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
        dtype = torch.bfloat16 if is_mixed and has_bfloat16 else torch.float32
        return cls(device, dtype, channels_last, fused=True, compiled=compile_ == "on", kernels=own)

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def place(self, model: nn.Module) -> None:
        model.to(self.device, memory_format=self.memory_format)  # type: ignore[call-overload]
        if self.device.type == "cpu" and self.dtype == torch.bfloat16:
            small_maps.guard(model)
        if self.kernels:
            kernels.share_threads()
            norm_silu.fuse_activations(model)

    def arrange(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=self.memory_format)

    def autocast(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.dtype == torch.float32 else torch.autocast(self.device.type, self.dtype)

    def compile(self, model: Detector, batches: Batches) -> None:
        """What is compiled stays, so a row's later seeds in this process start at once."""
        if self.kernels:
            batches.render = render_cpu.render
        if self.compiled:
            limits: Any = import_module("torch._dynamo.config")
            limits.recompile_limit = limits.accumulated_recompile_limit = 10_000  # every row and shape counts as one
            for part in model.compilable():
                part.compile(fullgraph=True, dynamic=False)
            batches.render = torch.compile(batches.render, fullgraph=True, dynamic=False)

    def replay(self, step: Step, model: Detector) -> Step:
        return Replay(step) if self.replayed and model.compilable() else step

    def begin_step(self, is_full_batch: bool) -> AbstractContextManager[Any]:
        """An epoch's last batch may be short. It runs uncompiled, so that it is neither dropped nor compiled anew."""
        if not self.compiled:
            return nullcontext()
        return torch.compiler.set_stance("default" if is_full_batch else "force_eager")

    def settle(self, batches: Batches) -> None:
        """After an epoch has shown what the model needs, move the images to the device if they fit beside it."""
        if self.device.type != "cuda" or batches.resident is not None:
            return
        if 3 * batches.cache.starts[-1] < 0.7 * torch.cuda.mem_get_info(self.device)[0]:
            batches.keep_on_device()


def release(device: torch.device) -> None:
    """Free an earlier run's memory. Compiled models and their graphs lie in cycles, which Python is slow to collect."""
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and every step then pays to fault its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
