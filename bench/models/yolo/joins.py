"""Ways to merge maps of one size. A join is made from its inputs' channels, and has the `channels` of its result."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.models.blocks import Conv


class Concat(nn.Module):
    def __init__(self, inputs: Sequence[int]) -> None:
        super().__init__()
        self.channels = sum(inputs)

    def forward(self, *maps: Tensor) -> Tensor:
        return torch.cat(maps, dim=1)


class WeightedSum(nn.Module):
    """Fast normalised fusion (Tan et al., 2020): Σ wᵢ xᵢ / (ε + Σ wⱼ), with w = ReLU(w).

    A map that is not as wide as the first goes through a 1×1 convolution.
    """

    def __init__(self, inputs: Sequence[int]) -> None:
        super().__init__()
        self.channels = inputs[0]
        self.project = nn.ModuleList(nn.Identity() if each == inputs[0] else Conv(each, inputs[0]) for each in inputs)
        self.weights = nn.Parameter(torch.ones(len(inputs)))

    def forward(self, *maps: Tensor) -> Tensor:
        w = self.weights.relu()
        shares = w / (1e-4 + w.sum())
        first, *others = (share * project(x) for share, project, x in zip(shares, self.project, maps, strict=True))
        return sum(others, first)
