"""Layers written again in NumPy and SciPy, on one map of shape (C, H, W)."""

import numpy as np
import torch
from scipy.signal import correlate
from scipy.special import expit as sigmoid
from torch.nn.attention import SDPBackend, sdpa_kernel


def check(block, x, expected):
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):  # fails if attention is not one that the fused kernel can take
        np.testing.assert_allclose(block(torch.tensor(x)[None])[0], expected, atol=1e-9)


def convolve(layer, x, kernel, dilation=1, groups=1):
    """The size is kept. The kernel's shape, dilation and groups are stated here, and not read from the layer."""
    weight, (height, width) = layer.weight.numpy(), (kernel, kernel) if isinstance(kernel, int) else kernel
    assert weight.shape[1:] == (len(x) // groups, height, width)
    spread = np.zeros((*weight.shape[:2], (height - 1) * dilation + 1, (width - 1) * dilation + 1))
    spread[:, :, ::dilation, ::dilation] = weight
    parts = np.split(np.pad(x, [(0, 0), *[(side // 2,) * 2 for side in spread.shape[2:]]]), groups)
    y = np.array([correlate(parts[n * groups // len(spread)], own, "valid")[0] for n, own in enumerate(spread)])
    return y if layer.bias is None else y + layer.bias.numpy()[:, None, None]


def normalised(norm, y):
    mean, variance, gain, bias = (
        each.numpy()[:, None, None] for each in (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    )
    return (y - mean) / np.sqrt(variance + 0.001) * gain + bias


def normalised_silu(norm, y):
    y = normalised(norm, y)
    return y * sigmoid(y)


def cbs(block, x, kernel=1, dilation=1):
    return normalised_silu(block.norm, convolve(block.conv, x, kernel, dilation))
