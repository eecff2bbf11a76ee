"""FEM, the weighted joins of FFM, SCAM, and the lighter model's block."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, silu
from torchvision.ops import StochasticDepth

from bench.models.blocks import Conv


class FEM(nn.Module):
    """Three branches, two of which see far through a dilated 3×3. A tenth of their result is added to a shortcut."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        m = max(channels // 8, 2)
        self.near = nn.Sequential(Conv(channels, 2 * m, activation=relu), Conv(2 * m, 2 * m, 3, activation=None))
        self.across_first = self._far_branch(channels, m, first=(1, 3), second=(3, 1))
        self.down_first = self._far_branch(channels, m, first=(3, 1), second=(1, 3))
        self.merge = Conv(6 * m, channels, activation=None)
        self.shortcut = Conv(channels, channels, activation=None)

    @staticmethod
    def _far_branch(channels: int, m: int, first: tuple[int, int], second: tuple[int, int]) -> nn.Module:
        between = 3 * (m // 2)
        return nn.Sequential(
            Conv(channels, m, activation=relu),
            Conv(m, between, first, activation=relu),
            Conv(between, 2 * m, second, activation=relu),
            Conv(2 * m, 2 * m, 3, dilation=5, activation=None),
        )

    def forward(self, x: Tensor) -> Tensor:
        branches = torch.cat([self.near(x), self.across_first(x), self.down_first(x)], dim=1)
        return relu(0.1 * self.merge(branches) + self.shortcut(x))


class WeightedConcat(nn.Module):
    """A learnt weight for each channel of each input. They are scaled to sum to 1, and may be negative."""

    def __init__(self, inputs: Sequence[int]) -> None:
        super().__init__()
        self.inputs = list(inputs)
        self.channels = sum(inputs)
        self.weights = nn.Parameter(torch.ones(self.channels))

    def weighted(self, x: Tensor, shares: Tensor) -> Tensor:
        return x * shares[:, None, None]

    def forward(self, *maps: Tensor) -> Tensor:
        shares = self.weights / (self.weights.sum() + 1e-4)
        pairs = zip(maps, shares.split(self.inputs), strict=True)
        return torch.cat([self.weighted(x, own.to(x.dtype)) for x, own in pairs], dim=1)


class StripedConcat(WeightedConcat):
    """As the authors' code computes it: a map is read as channels-last without being transposed.

    Element (c, y, x) therefore meets weight number (c·H·W + y·W + x) mod C, which draws stripes over each channel.
    """

    def weighted(self, x: Tensor, shares: Tensor) -> Tensor:
        return (x.reshape(len(x), -1, len(shares)) * shares).reshape(x.shape)


class SCAM(nn.Module):
    """Adds a context vector for the whole map, gated at each pixel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.value = Conv(channels, channels)
        self.key = Conv(channels, 1)
        self.mix = nn.Linear(channels, channels, bias=False)
        self.gate = Conv(2, 1)

    def forward(self, x: Tensor) -> Tensor:
        value = self.value(x).flatten(2)  # (B, C, pixels)
        key = self.key(x).flatten(2).softmax(dim=2)
        context = silu(self.mix((value @ key.mT).squeeze(2)))

        pooled = torch.stack([x.mean(dim=(2, 3)), x.amax(dim=(2, 3))], dim=1).softmax(dim=2)  # (B, 2, C)
        gate = self.gate((pooled @ value).unflatten(2, x.shape[2:])).sigmoid()
        return x + context[:, :, None, None] * gate


class FasterBlock(nn.Module):
    """FasterNet's (Chen et al., 2023): a 3×3 convolution on a quarter of the channels, then two 1×1s on all."""

    def __init__(self, channels: int, expansion: float = 2.0) -> None:
        super().__init__()
        quarter = channels // 4
        hidden = max(int(channels * expansion), 1)
        self.parts = [quarter, channels - quarter]
        self.partial = nn.Conv2d(quarter, quarter, 3, padding=1, bias=False)
        self.expand = Conv(channels, hidden)
        self.project = nn.Conv2d(hidden, channels, 1, bias=False)
        self.drop = StochasticDepth(0.1, mode="row")

    def forward(self, x: Tensor) -> Tensor:
        first, rest = x.split(self.parts, dim=1)
        mixed = torch.cat([self.partial(first), rest], dim=1)
        return x + self.drop(self.project(self.expand(mixed)))
