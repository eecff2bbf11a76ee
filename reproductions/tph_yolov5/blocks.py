"""The transformer prediction head: a C3 around two Swin layers (Liu et al., 2021), and four anchors a level."""

from functools import partial

from torch import Tensor, nn
from torchvision.models.swin_transformer import ShiftedWindowAttention, SwinTransformerBlock

from bench.models.blocks import C3
from bench.models.yolo.heads import YoloHead

WINDOW = 8
CHANNELS_PER_HEAD = 32


class SwinPair(nn.Module):
    """Attention within windows, and then within windows that are shifted by half their side."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        heads = max(channels // CHANNELS_PER_HEAD, 1)
        while channels % heads:  # only at widths that are not the paper's
            heads -= 1
        layer = partial(
            SwinTransformerBlock,
            channels,
            heads,
            window_size=[WINDOW, WINDOW],
            stochastic_depth_prob=0.1 if heads > 10 else 0.0,
            attn_layer=partial(ShiftedWindowAttention, qkv_bias=False),
        )
        self.layers = nn.Sequential(layer(shift_size=[0, 0]), layer(shift_size=[WINDOW // 2, WINDOW // 2]))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def swin_c3(inputs: int, outputs: int, repeats: int) -> nn.Module:
    """It has one pair at any depth."""
    return C3(inputs, outputs, 1, unit=SwinPair)


class FourAnchorHead(YoloHead):
    anchors_per_level = 4
