"""CBAM-P and C3BT. Numbers in brackets are the paper's equations; `paper.yaml` lists what we had to guess."""

import torch
from torch import Tensor, nn

from bench.models.attention import attend
from bench.models.blocks import C3, Conv


class AlongChannels(nn.Module):
    """A 3×3 and a 1×1 convolution that slide along the pooled channels, as in ECA (Wang et al., 2020)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 1, 3, padding=1, bias=False), nn.Conv2d(1, 1, 1))

    def forward(self, pooled: Tensor) -> Tensor:
        return self.layers(pooled.reshape(len(pooled), 1, -1, 1)).reshape(pooled.shape)


class CBAMP(nn.Module):
    """Channel and spatial attention side by side. If `dense`, the convolutions on the pooled map mix all channels."""

    def __init__(self, channels: int, dense: bool = False) -> None:
        super().__init__()
        self.channel: nn.Module
        if dense:
            self.channel = nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1), nn.Conv2d(channels, channels, 1))
        else:
            self.channel = AlongChannels()
        self.spatial = nn.Conv2d(channels, 1, 1)

    def w_c(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self.channel(x.mean(dim=(2, 3), keepdim=True)))  # (1)

    def w_s(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self.spatial(x))  # (2)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.w_c(x) + x * self.w_s(x)  # (3)


class CBAMS(CBAMP):
    """The same two in series."""

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.w_c(x)
        return x * self.w_s(x)


class MHSA(nn.Module):
    """BoTNet's self-attention: softmax(q (k + r)ᵀ / √d) v, where r depends on how far the key is from the query."""

    HEADS = 4
    REACH = 63  # cells; any greater distance counts as this, so the map may have any size

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.qkv = nn.Conv2d(channels, 3 * channels, 1, bias=False)  # (5)
        depth = channels // self.HEADS
        self.r_h, self.r_w = (nn.Parameter(torch.randn(2 * self.REACH + 1, depth) * depth**-0.5) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        q, k, v = self.qkv(x).reshape(batch, 3, self.HEADS, -1, height, width).permute(1, 0, 2, 4, 5, 3).unbind(0)

        # q·r is a term for the key's row plus one for its column. Giving each query those terms for every row and
        # column, and each key a 1 at its own, makes the whole logit one dot product, which the fused kernel can take.
        by_row = torch.einsum("bnyxd,yjd->bnyxj", q, self._relative(self.r_h, height))
        by_column = torch.einsum("bnyxd,xjd->bnyxj", q, self._relative(self.r_w, width))
        row, column = (torch.eye(length, device=x.device, dtype=k.dtype) for length in (height, width))
        query = torch.cat([q, by_row, by_column], dim=-1)
        key = torch.cat([k, row.unsqueeze(1).expand_as(by_row), column.expand_as(by_column)], dim=-1)

        z = attend(query.flatten(2, 3), key.flatten(2, 3), v.flatten(2, 3), self.r_h.shape[1] ** -0.5)  # (4)
        return z.transpose(2, 3).reshape(batch, channels, height, width)

    def _relative(self, table: Tensor, length: int) -> Tensor:
        """(query, key, depth) along one axis."""
        position = torch.arange(length, device=table.device)
        return table[(position - position.unsqueeze(1)).clamp(-self.REACH, self.REACH) + self.REACH]


class BottleTransformer(nn.Module):
    """YOLOv5's bottleneck, with attention in place of its 3×3 convolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.pointwise, self.attention = Conv(channels, channels), MHSA(channels)
        self.norm = nn.BatchNorm2d(channels, eps=0.001, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        return x + nn.functional.silu(self.norm(self.attention(self.pointwise(x))))


def c3bt(inputs: int, outputs: int, repeats: int) -> nn.Module:
    return C3(inputs, outputs, repeats, unit=BottleTransformer)
