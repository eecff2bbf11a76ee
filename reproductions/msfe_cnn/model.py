"""Where the paper's blocks go in SSD."""

from bench.models.design import Change
from reproductions.msfe_cnn import blocks

SHALLOW = Change(shallow=blocks.ShallowEnhancement)
DEEP = Change(deep=blocks.DeepEnhancement)
SELF_ATTENTION = Change(backbone_top=blocks.SelfAttention)
PYRAMID_ATTENTION = Change(finest=blocks.PyramidAttention)
FOCAL = Change(class_loss=blocks.focal, object_prior=0.01)
