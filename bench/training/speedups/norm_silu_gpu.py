"""BatchNorm and SiLU as one step on a GPU, in channels-last, where a map is a table with a row for each pixel.

torch passes over a map 13 times for the two, forward and back, and this 8 times. No sum is atomic, so results repeat.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from bench.training.speedups.fusing import FusedConv

TILE = tl.constexpr(2048)  # how many values a program holds at once
PARTS = tl.constexpr(512)  # into how many shares the rows are split for a sum, at most
NARROWEST, WIDEST = 8, 64  # a program's channels. Eight fill one load of 16 bytes.
PROGRAMS = 1024  # that sum one map: a few for each multiprocessor of a large card

kernel = triton.jit(do_not_specialize=["rows", "parts", "groups"])  # or each size of map could compile anew


class GpuConv(FusedConv):
    def forward(self, x: Tensor) -> Tensor:
        x, norm = self.conv(x), self.norm
        if not torch.compiler.is_compiling() and x.shape[1] % NARROWEST == 0:
            if norm.training and x.numel() > x.shape[1]:
                return _NormSilu.apply(x, norm.weight, norm.bias, norm)
            if not (norm.training or torch.is_grad_enabled()):
                return _activated(_dense(x), norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.eps)
        return nn.functional.silu(norm(x))


class _NormSilu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        x = _dense(x)
        rows, width, groups, parts = _shares(x)
        sums = weight.new_empty(2, parts, len(weight))
        _sum_moments[groups, parts](x, sums, rows, width)

        mean, variance = weight.new_empty(2, len(weight))
        running = norm.running_mean, norm.running_var, norm.num_batches_tracked
        _statistics[(len(weight) // NARROWEST,)](
            x, sums, mean, variance, *running, norm.momentum, rows, parts, NARROWEST
        )

        ctx.eps = norm.eps
        ctx.save_for_backward(x, weight, bias, mean, variance)
        return _activated(x, weight, bias, mean, variance, norm.eps)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, weight, *others = ctx.saved_tensors
        settings = weight, *others, ctx.eps
        rows, width, groups, parts = _shares(x)
        dy = dy.permute(0, 2, 3, 1).reshape(rows, -1)  # some channels of a concatenation's gradient need no copy
        dy = dy if dy.stride(1) == 1 else dy.contiguous()

        sums = weight.new_empty(2, parts, len(weight))
        _sum_gradients[groups, parts](x, dy, dy.stride(0), sums, *settings, rows, width)
        dbias, dweight = sums.sum(dim=1)

        dx = torch.empty_like(x)
        _input_gradient[_tiles(x)](x, dy, dy.stride(0), dx, dweight, dbias, *settings, rows, groups, width)
        return dx, dweight, dbias, None


def _dense(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _shares(x: Tensor) -> tuple[int, int, int, int]:
    """The rows; the width and number of the groups of channels; and into how many parts a sum is split."""
    channels = x.shape[1]
    rows, width = x.numel() // channels, math.gcd(channels, WIDEST)
    groups = channels // width
    parts = min(PARTS.value, math.ceil(PROGRAMS / groups), math.ceil(rows * width / TILE.value))
    return rows, width, groups, parts


def _tiles(x: Tensor) -> tuple[int]:
    rows, width, groups, _ = _shares(x)
    return (groups * math.ceil(rows * width / TILE.value),)


def _activated(x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, eps: float) -> Tensor:
    rows, width, groups, _ = _shares(x)
    y = torch.empty_like(x)
    _activate[_tiles(x)](x, y, weight, bias, mean, variance, eps, rows, groups, width)
    return y


@triton.jit
def _tile(index, group, WIDTH: tl.constexpr):
    """A column of rows and a row of channels."""
    row = tl.cast(index, tl.int64) * (TILE // WIDTH) + tl.arange(0, TILE // WIDTH)
    return row[:, None], (group * WIDTH + tl.arange(0, WIDTH))[None, :]


@triton.jit
def _normalised(x, channel, weight, bias, mean, variance, eps):
    """x̂ = (x − μ) / √(σ² + ε), z = γ x̂ + β, and dz/dx at fixed statistics."""
    gain, inverse = tl.load(weight + channel), tl.rsqrt(tl.load(variance + channel) + eps)
    standard = (x.to(tl.float32) - tl.load(mean + channel)) * inverse
    return standard, gain * standard + tl.load(bias + channel), gain * inverse


@triton.jit
def _through_silu(dy, z):
    sigmoid = tl.sigmoid(z)
    return dy.to(tl.float32) * sigmoid * (1 + z * (1 - sigmoid))


@triton.jit
def _store_sums(sums, first, second, WIDTH: tl.constexpr):
    """Into this program's place in (2, parts, channels)."""
    channels = tl.num_programs(0) * WIDTH
    place = sums + tl.program_id(1) * channels + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(place, tl.sum(first, 0))
    tl.store(place + tl.num_programs(1) * channels, tl.sum(second, 0))


@kernel
def _sum_moments(x, sums, rows, WIDTH: tl.constexpr):
    """Measured from the middle row, so that a large mean does not swallow the variance in float32."""
    channels = tl.num_programs(0) * WIDTH
    channel = _tile(0, tl.program_id(0), WIDTH)[1]
    origin = tl.load(x + tl.cast(rows // 2, tl.int64) * channels + channel).to(tl.float32)
    first = tl.zeros((TILE // WIDTH, WIDTH), tl.float32)
    second = tl.zeros((TILE // WIDTH, WIDTH), tl.float32)
    for index in range(tl.program_id(1), tl.cdiv(rows, TILE // WIDTH), tl.num_programs(1)):
        row = _tile(index, tl.program_id(0), WIDTH)[0]
        value = tl.load(x + row * channels + channel, row < rows).to(tl.float32)
        apart = tl.where(row < rows, value - origin, 0.0)
        first += apart
        second += apart * apart
    _store_sums(sums, first, second, WIDTH)


@kernel
def _statistics(
    x, sums, mean, variance, running_mean, running_variance, steps, momentum, rows, parts, WIDTH: tl.constexpr
):
    """Each channel's mean and variance. The running ones move towards them."""
    channels = tl.num_programs(0) * WIDTH
    channel = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    part = tl.arange(0, PARTS)[:, None]
    place = sums + part * channels + channel[None, :]
    first = tl.sum(tl.load(place, part < parts, 0.0), 0) / rows
    second = tl.sum(tl.load(place + parts * channels, part < parts, 0.0), 0) / rows

    own_mean = tl.load(x + tl.cast(rows // 2, tl.int64) * channels + channel).to(tl.float32) + first
    own_variance = tl.maximum(second - first * first, 0.0, tl.PropagateNan.ALL)
    tl.store(mean + channel, own_mean)
    tl.store(variance + channel, own_variance)

    old_mean, old_variance = tl.load(running_mean + channel), tl.load(running_variance + channel)
    unbiased = own_variance * rows / (rows - 1)
    tl.store(running_mean + channel, old_mean + momentum * (own_mean - old_mean))
    tl.store(running_variance + channel, old_variance + momentum * (unbiased - old_variance))
    if tl.program_id(0) == 0:
        tl.store(steps, tl.load(steps) + 1)


@kernel
def _activate(x, y, weight, bias, mean, variance, eps, rows, groups, WIDTH: tl.constexpr):
    row, channel = _tile(tl.program_id(0) // groups, tl.program_id(0) % groups, WIDTH)
    place = row * groups * WIDTH + channel
    _, z, _ = _normalised(tl.load(x + place, row < rows), channel, weight, bias, mean, variance, eps)
    tl.store(y + place, z * tl.sigmoid(z), row < rows)


@kernel
def _sum_gradients(x, dy, dy_stride, sums, weight, bias, mean, variance, eps, rows, WIDTH: tl.constexpr):
    """dβ = Σ dz and dγ = Σ dz · x̂."""
    channels = tl.num_programs(0) * WIDTH
    dbias = tl.zeros((TILE // WIDTH, WIDTH), tl.float32)
    dweight = tl.zeros((TILE // WIDTH, WIDTH), tl.float32)
    for index in range(tl.program_id(1), tl.cdiv(rows, TILE // WIDTH), tl.num_programs(1)):
        row, channel = _tile(index, tl.program_id(0), WIDTH)
        value = tl.load(x + row * channels + channel, row < rows, 0.0)
        standard, z, _ = _normalised(value, channel, weight, bias, mean, variance, eps)
        dz = _through_silu(tl.load(dy + row * dy_stride + channel, row < rows, 0.0), z)
        dbias += dz
        dweight += dz * standard
    _store_sums(sums, dbias, dweight, WIDTH)


@kernel
def _input_gradient(
    x, dy, dy_stride, dx, dweight, dbias, weight, bias, mean, variance, eps, rows, groups, WIDTH: tl.constexpr
):
    """dx = γ / √(σ² + ε) · (dz − (dβ + x̂ · dγ) / rows)."""
    row, channel = _tile(tl.program_id(0) // groups, tl.program_id(0) % groups, WIDTH)
    place = row * groups * WIDTH + channel
    standard, z, scale = _normalised(tl.load(x + place, row < rows), channel, weight, bias, mean, variance, eps)
    dz = _through_silu(tl.load(dy + row * dy_stride + channel, row < rows), z)
    through_statistics = (tl.load(dbias + channel) + standard * tl.load(dweight + channel)) * (1.0 / rows)
    tl.store(dx + place, scale * (dz - through_statistics), row < rows)
