"""Where the paper's blocks go in YOLOv5. Its other two changes, P2 and MPDIoU, are in the core."""

from typing import Literal

from bench.models.design import Change
from reproductions.fmcm_yolo import blocks

MFFM = Change(lateral=blocks.MFFM, top_lateral=blocks.MFFM)


def casa(reading: Literal["wide", "narrow"] = "wide") -> Change:
    return Change(head_block=blocks.wide_casa if reading == "wide" else blocks.narrow_casa)
