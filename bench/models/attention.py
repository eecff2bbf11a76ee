"""Attention that several papers build on."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """softmax(scale · Q Kᵀ) V on (B, heads, positions, channels), without ever holding the positions² weights."""
    channels = value.shape[-1]
    # The fused kernels want widths in eights, and a CPU's wants them equal. A count of MACs turns fast paths off.
    if torch.backends.mha.get_fastpath_enabled():
        widths = [-(-each.shape[-1] // 8) * 8 for each in (query, key, value)]
        widths = [max(widths)] * 3 if query.is_cpu else widths
        query, key, value = (
            pad(each, (0, width - each.shape[-1])).contiguous()
            for each, width in zip((query, key, value), widths, strict=True)
        )
    return scaled_dot_product_attention(query, key, value, scale=scale)[..., :channels]


class ChannelWeights(nn.Module):
    """CBAM's channel attention (Woo et al., 2018): σ(MLP(avgpool X) + MLP(maxpool X)), of shape (B, C, 1, 1)."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        hidden = max(channels // reduction, 4)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self.mlp(x.mean(dim=(2, 3))) + self.mlp(x.amax(dim=(2, 3))))[:, :, None, None]


class SpatialWeights(nn.Module):
    """CBAM's spatial attention: σ(7×7([mean X; max X])) over the channels, of shape (B, 1, H, W)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self.conv(torch.cat([x.mean(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)], dim=1)))


class CBAM(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel, self.spatial = ChannelWeights(channels), SpatialWeights()

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.channel(x)
        return x * self.spatial(x)
