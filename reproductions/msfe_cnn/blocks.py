"""The four modules and the focal loss. Numbers in brackets are the paper's equations."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate, pad, relu

from bench.models.attention import attend
from bench.models.ssd import conv_relu

K, GROUPS = 3, 2


class ShallowEnhancement(nn.Module):
    """Three branches that each end in a dilated 3×3, concatenated and added to a 1×1 shortcut."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        quarter = channels // 4

        def factorised(first: tuple[int, int]) -> nn.Module:
            grouped = (conv_relu(quarter, quarter, kernel, groups=GROUPS) for kernel in (first, first[::-1]))
            return nn.Sequential(conv_relu(channels, quarter), *grouped, conv_relu(quarter, quarter, 3, dilation=3))

        self.across_first, self.down_first = factorised((1, K)), factorised((K, 1))
        self.plain = nn.Sequential(conv_relu(channels, quarter), conv_relu(quarter, 2 * quarter, 3, dilation=3))
        self.shortcut = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return relu(
            torch.cat([self.across_first(x), self.down_first(x), self.plain(x)], dim=1) + self.shortcut(x)
        )  # (3)


class DeepEnhancement(nn.Module):
    """A dual-path block: part of its output is added to the input, as in ResNet, and part appended, as in DenseNet."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half, self.parts = channels // 2, [channels, channels // 4]
        self.path = nn.Sequential(
            conv_relu(channels, half), conv_relu(half, half, K, groups=GROUPS), nn.Conv2d(half, sum(self.parts), 1)
        )
        self.merge = conv_relu(sum(self.parts), channels)

    def forward(self, x: Tensor) -> Tensor:
        residual, dense = self.path(x).split(self.parts, dim=1)
        return self.merge(torch.cat([x + residual, dense], dim=1))  # (3), (6)


class SelfAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        # A bias on the keys would shift all of a query's logits alike, and never get a gradient.
        self.q, self.k = nn.Conv2d(channels, channels // 8, 1), nn.Conv2d(channels, channels // 8, 1, bias=False)
        self.v = nn.Sequential(*(conv_relu(channels, channels, kernel) for kernel in (1, 3, 5)))
        self.gain = nn.Parameter(torch.tensor([0.1]))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (branch(x).flatten(2).transpose(1, 2).unsqueeze(1) for branch in (self.q, self.k, self.v))
        attended = attend(q, k, v, scale=1.0)  # (7)
        return x + self.gain * attended.squeeze(1).transpose(1, 2).reshape(x.shape)


class PyramidAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        quarter, inputs = channels // 4, (channels, *[channels // 4] * 3)
        self.down = nn.ModuleList(
            nn.Sequential(conv_relu(c, quarter, 2, 2), conv_relu(quarter, quarter, 3)) for c in inputs
        )
        self.spread = nn.ModuleList(conv_relu(quarter, quarter, kernel) for kernel in (9, 7, 5, 3))
        self.widen, self.direct = nn.Conv2d(quarter, channels, 1), nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = [x]
        for down in self.down:
            height, width = levels[-1].shape[2:]
            levels.append(down(pad(levels[-1], (0, width % 2, 0, height % 2))))  # (10)
        f = torch.zeros_like(levels[-1])
        for level in reversed(range(len(self.spread))):
            f = self._doubled(self.spread[level](levels[level + 1]) + f, like=levels[level])  # (9)
        return self.direct(x) + self.widen(f)  # (8)

    @staticmethod
    def _doubled(f: Tensor, like: Tensor) -> Tensor:
        return interpolate(f, scale_factor=2)[:, :, : like.shape[2], : like.shape[3]]


def focal(logits: Tensor, labels: Tensor) -> Tensor:
    """(16), as in Lin et al., 2017: −α (1 − p)^γ log p over all default boxes, with α = 0.25 for objects and γ = 2."""
    minus_log_p = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
    alpha = torch.where(labels.flatten() > 0, 0.25, 0.75)
    return (alpha * (1 - torch.exp(-minus_log_p)) ** 2 * minus_log_p).sum()
