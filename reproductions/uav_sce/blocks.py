"""MCIAFFE, adaptive upsampling and SCE. The paper's formulas are lost; `paper.yaml` lists what we had to guess."""

import torch
from torch import Tensor, nn

from bench.models.attention import ChannelWeights, SpatialWeights
from bench.models.blocks import Conv


class ICBAM(nn.Module):
    """CBAM's spatial weights, applied to the input itself and not to its channel-attended copy."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel, self.spatial = ChannelWeights(channels), SpatialWeights()

    def forward(self, z: Tensor) -> Tensor:
        return torch.sigmoid(z * self.spatial(z * self.channel(z)))


class MCIAFFE(nn.Module):
    """Context from three dilations, weighted by channel, and blended with the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.reduce = Conv(channels, half)
        self.context = nn.ModuleList(Conv(half, half, 3, dilation=rate) for rate in (2, 3, 5))
        self.cam, self.icbam = ChannelWeights(3 * half), ICBAM(half)
        self.restore = Conv(half, channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        x1, x2, x3 = (conv(x) for conv in self.context)
        alpha, beta, gamma = self.cam(torch.cat([x1, x2, x3], dim=1)).chunk(3, dim=1)
        y = alpha * x1 + beta * x2 + gamma * x3
        delta = self.icbam(x + y)
        return self.restore(delta * x + (1 - delta) * y)


class WeightedUpsample(nn.Module):
    """Sub-pixel and bilinear upsampling, mixed channel by channel."""

    FUSED = 1  # how many of the two maps' widths reach the last convolution

    def __init__(self, channels: int, factor: int) -> None:
        super().__init__()
        half, narrow = channels // 2, channels // 8
        self.reduce = Conv(channels, half)
        self.subpixel = nn.Sequential(Conv(half, narrow * factor**2, 3), nn.PixelShuffle(factor))
        self.bilinear = nn.Sequential(nn.Upsample(scale_factor=factor, mode="bilinear"), Conv(half, narrow, 3))
        self.restore = Conv(self.FUSED * narrow, channels, 3)

    def fuse(self, u: Tensor, d: Tensor) -> Tensor:
        mu, lambda_ = torch.stack([each.mean(dim=(2, 3), keepdim=True) for each in (u, d)]).softmax(dim=0).to(u.dtype)
        return mu * u + lambda_ * d

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        return self.restore(self.fuse(self.subpixel(x), self.bilinear(x)))


class ConcatenatedUpsample(WeightedUpsample):
    FUSED = 2

    def fuse(self, u: Tensor, d: Tensor) -> Tensor:
        return torch.cat([u, d], dim=1)


class SCE(nn.Module):
    """Raises the channels in which the map's diagonal looks like the whole map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local = nn.Conv1d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        column = torch.arange(width, device=x.device)
        row = (2 * column + 1) * height // (2 * width)  # where the diagonal crosses the middle of each column
        diagonal = x.flatten(2).index_select(2, row * width + column)
        g = torch.sigmoid(x.mean(dim=(2, 3)) + x.amax(dim=(2, 3)))
        k = torch.sigmoid(self.local(diagonal).mean(dim=2))
        p = 1 - (g - k).abs()
        return x * (g + p)[:, :, None, None]
