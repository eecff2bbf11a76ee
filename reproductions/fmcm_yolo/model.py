"""Where the paper's blocks go in YOLOv5. Its other two changes, P2 and MPDIoU, are in the core."""

from bench.models.design import Change
from reproductions.fmcm_yolo import blocks

MFFM = Change(lateral=blocks.MFFM, top_lateral=blocks.MFFM)
CASA = Change(head_block=blocks.casa)
