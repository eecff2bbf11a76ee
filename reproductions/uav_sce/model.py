"""Where the paper's blocks go in YOLOv5."""

from bench.models.design import Change
from reproductions.uav_sce import blocks

MCIAFFE = Change(top_lateral=blocks.MCIAFFE)
WEIGHTED = Change(upsample=blocks.WeightedUpsample)
CONCATENATED = Change(upsample=blocks.ConcatenatedUpsample)
SCE = Change(after_downsample=blocks.SCE)
