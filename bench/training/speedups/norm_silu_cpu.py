"""BatchNorm and SiLU as one step on a CPU, in channels-last. `Conv` is the reference.

torch's own kernels vectorise over the channels, of which a narrow layer has too few, and sum their statistics in
float32, which puts early gradients 2% off. Here a line of several pixels fills the vectors, and sums are float64.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from bench.training.speedups.fusing import FusedConv
from bench.training.speedups.kernels import bits, inlined, load, parallel, serial, store

F = np.float32
LINE, PARTS = 512, 16  # about how many values a line has; the shares of the work, whatever the number of threads


class CpuConv(FusedConv):
    def forward(self, x: Tensor) -> Tensor:
        x, norm = self.conv(x), self.norm
        with torch._C.DisableTorchFunction():  # the guard on precision would look at each of many trivial calls
            x = x.contiguous(memory_format=torch.channels_last)
            if norm.training and x.numel() > x.shape[1]:
                return _NormSilu.apply(x, norm.weight, norm.bias, norm)
            if not (norm.training or torch.is_grad_enabled()):
                learnt = bits(norm.weight), bits(norm.bias), bits(norm.running_mean), bits(norm.running_var)
                _activate(_flat(x), _flat(y := torch.empty_like(x)), *learnt, norm.eps)
                return y
        return nn.functional.silu(norm(x))


def _flat(x: Tensor) -> np.ndarray:
    return bits(x).transpose(0, 2, 3, 1).reshape(-1)


class _NormSilu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        y, values = torch.empty_like(x), _flat(x)
        mean, variance = _statistics(values, bits(norm.running_mean), bits(norm.running_var), norm.momentum)
        bits(norm.num_batches_tracked)[...] += 1
        ctx.settings = bits(weight), bits(bias), mean, variance, norm.eps
        ctx.save_for_backward(x)
        _activate(values, _flat(y), *ctx.settings)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (x,) = ctx.saved_tensors
        dx = torch.empty_like(x)
        if not dy.is_contiguous(memory_format=torch.channels_last):  # some channels of a concatenation's gradient
            _gather(bits(dy).transpose(0, 2, 3, 1).reshape(-1, x.shape[1]), _flat(dx))
            dy = dx
        dweight, dbias = _gradients(_flat(x), _flat(dy), _flat(dx), *ctx.settings)
        return dx, torch.from_numpy(dweight), torch.from_numpy(dbias), None


@inlined
def _sigmoid(z: np.float32) -> np.float32:
    """e⁻ᶻ = 2ⁿ eʳ, with eʳ from Taylor's series, since a call to `exp` would not be vectorised. Exact to 3e-7."""
    t = min(max(-z, F(-80)), F(80))
    n = np.rint(t * F(1 / np.log(2)))
    r = t - n * F(np.log(2))
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * (F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))))))
    return F(1) / (F(1) + series * np.int32((np.int32(n) + 127) << 23).view(np.float32))


@serial
def _width(channels: int) -> int:
    """Of a line: whole pixels, and whole vectors of 16 unless one pixel is long already."""
    return channels * 16 * max(1, LINE // (channels * 16)) if channels < LINE // 4 else channels


@serial
def _along_line(per_channel: np.ndarray) -> np.ndarray:
    line = np.empty(_width(len(per_channel)), F)
    for start in range(0, len(line), len(per_channel)):
        for channel, value in enumerate(per_channel):
            line[start + channel] = value
    return line


@serial
def _by_channel(sums: np.ndarray, channels: int) -> np.ndarray:
    total = np.zeros(channels)
    for pixel in sums.reshape(-1, channels):
        for channel in range(channels):
            total[channel] += pixel[channel]
    return total


@serial
def _lines(part: int, length: int, width: int) -> range:
    """Where each line of this share begins."""
    share = -(-length // (PARTS * width)) * width
    return range(part * share, min(length, (part + 1) * share), width)


@parallel
def _gather(rows: np.ndarray, out: np.ndarray) -> None:
    channels = rows.shape[1]
    for row in prange(len(rows)):
        own = out[row * channels :]
        for channel in range(channels):
            own[channel] = rows[row, channel]


@parallel
def _statistics(
    x: np.ndarray, running_mean: np.ndarray, running_variance: np.ndarray, momentum: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and variance. The running ones move towards them."""
    channels, width = len(running_mean), _width(len(running_mean))
    sums, squares = np.empty((PARTS, width)), np.empty((PARTS, width))
    for part in prange(PARTS):
        own_sums, own_squares = sums[part], squares[part]
        for i in range(width):
            own_sums[i] = own_squares[i] = 0
        for start in _lines(part, len(x), width):
            line = x[start : start + width]
            for i in range(len(line)):
                value = np.float64(load(line, i))
                own_sums[i] += value
                own_squares[i] += value * value

    count, mean, variance = len(x) // channels, _by_channel(sums, channels), _by_channel(squares, channels)
    for c in range(channels):
        mean[c] /= count
        variance[c] = max(variance[c] / count - mean[c] ** 2, 0)
        running_mean[c] += momentum * (mean[c] - running_mean[c])
        running_variance[c] += momentum * (variance[c] * count / (count - 1) - running_variance[c])
    return mean, variance


@serial
def _normalising(
    weight: np.ndarray, bias: np.ndarray, mean: np.ndarray, variance: np.ndarray, eps: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """z = (x − mean) · scale + bias, with the three along a line."""
    return _along_line(mean), _along_line(weight / np.sqrt(variance + eps)), _along_line(bias)


@parallel
def _activate(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    eps: float,
) -> None:
    centre, scale, shift = _normalising(weight, bias, mean, variance, eps)
    width = len(centre)
    for part in prange(PARTS):
        for start in _lines(part, len(x), width):
            line, out = x[start : start + width], y[start : start + width]
            for i in range(len(line)):
                z = (load(line, i) - centre[i]) * scale[i] + shift[i]
                store(out, i, z * _sigmoid(z))


@serial
def _through_statistics(
    dbias: np.ndarray, moment: np.ndarray, variance: np.ndarray, eps: float, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """dweight, and the terms of dx = scale · (dz − offset − (x − mean) · slope)."""
    dweight = (moment / np.sqrt(variance + eps)).astype(F)
    return dweight, _along_line(dbias / count), _along_line(moment / (variance + eps) / count)


@parallel
def _gradients(
    x: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    eps: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Fills dx, which holds dz between the two passes, and returns dweight and dbias."""
    centre, scale, shift = _normalising(weight, bias, mean, variance, eps)
    channels, width = len(weight), len(centre)
    sums, moments = np.empty((PARTS, width)), np.empty((PARTS, width))
    for part in prange(PARTS):
        own_sums, own_moments, dz = sums[part], moments[part], np.empty(width, F)
        for i in range(width):
            own_sums[i] = own_moments[i] = 0
        for start in _lines(part, len(x), width):
            line, given, out = x[start : start + width], dy[start : start + width], dx[start : start + width]
            for i in range(len(line)):
                z = (load(line, i) - centre[i]) * scale[i] + shift[i]
                s = _sigmoid(z)
                dz[i] = load(given, i) * s * (F(1) + z * (F(1) - s))
            for i in range(len(line)):
                own_sums[i] += dz[i]
                own_moments[i] += dz[i] * (load(line, i) - centre[i])
            for i in range(len(line)):
                store(out, i, dz[i])

    dbias = _by_channel(sums, channels)
    dweight, offset, slope = _through_statistics(
        dbias, _by_channel(moments, channels), variance, eps, len(x) // channels
    )
    for part in prange(PARTS):
        for start in _lines(part, len(x), width):
            line, out = x[start : start + width], dx[start : start + width]
            for i in range(len(line)):
                store(out, i, scale[i] * (load(out, i) - offset[i] - (load(line, i) - centre[i]) * slope[i]))
    return dweight, dbias.astype(F)
