"""Where the paper's blocks go in YOLOv5. The head at stride 4 is in the core."""

from bench.models.design import Change
from reproductions.cross_pan import CrossPan
from reproductions.tph_yolov5 import blocks

SWIN = Change(head_block=blocks.swin_c3)
CROSS_EDGES = Change(neck=CrossPan)
FOUR_ANCHORS = Change(head=blocks.FourAnchorHead)
