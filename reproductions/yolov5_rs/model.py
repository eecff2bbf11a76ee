"""Where the paper's blocks go in YOLOv5. CBAM, the P2 head and EIoU are in the core."""

from functools import partial
from typing import Literal

from torch import nn

from bench.models.blocks import Conv
from bench.models.design import Change
from reproductions.yolov5_rs import blocks

Reading = Literal["local", "dense"]


def pointwise_entry(inputs: int, outputs: int, stride: int) -> nn.Module:
    return Conv(inputs, outputs, 1, stride)


def cbam_p(reading: Reading = "local") -> Change:
    return Change(lateral=partial(blocks.CBAMP, dense=reading == "dense"))


def cbam_s(reading: Reading = "local") -> Change:
    return Change(lateral=partial(blocks.CBAMS, dense=reading == "dense"))


STRIDE_16 = Change(stage5={"stride": 1, "entry": pointwise_entry})
P2_P4 = Change(levels=(2, 3, 4))
C3BT = Change(stage5={"block": blocks.c3bt})
