"""YOLOv5's anchor-based head, and the decoding of its outputs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

ANCHORS_PER_LEVEL = 3
COCO_ANCHORS = {
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}


def decode_box(logits: Tensor, anchor: Tensor) -> Tensor:
    """Centre and size from (..., 4) logits, in cells, with the centre measured from the cell's corner."""
    doubled = 2 * logits.sigmoid()
    return torch.cat([doubled[..., :2] - 0.5, doubled[..., 2:] ** 2 * anchor], dim=-1)


class YoloHead(nn.Module):
    anchors: Tensor  # (level, anchor, 2), in pixels

    def __init__(self, channels: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.outputs = nn.ModuleList(self._output(c, s, classes) for c, s in zip(channels, strides, strict=True))
        # Other levels have no anchors of their own. Those of stride 8, scaled, stand in until some are fitted.
        self.has_default_anchors = self.strides == tuple(COCO_ANCHORS)
        stand_ins = [[(w * stride / 8, h * stride / 8) for w, h in COCO_ANCHORS[8]] for stride in strides]
        anchors = list(COCO_ANCHORS.values()) if self.has_default_anchors else stand_ins
        self.register_buffer("anchors", torch.tensor(anchors, dtype=torch.float32))

    @staticmethod
    def _output(channels: int, stride: int, classes: int) -> nn.Conv2d:
        conv = nn.Conv2d(channels, ANCHORS_PER_LEVEL * (5 + classes), 1)
        assert conv.bias is not None
        bias = conv.bias.detach().view(ANCHORS_PER_LEVEL, -1)
        bias[:, 4] += math.log(8 / (640 / stride) ** 2)  # about 8 objects in a 640 px image
        bias[:, 5:] += math.log(0.6 / (classes - 0.99999))
        return conv

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Per level, logits of shape (B, H, W, anchor, 5 + classes): x, y, w, h, objectness, classes."""
        outputs = (conv(x) for conv, x in zip(self.outputs, maps, strict=True))
        return [output.permute(0, 2, 3, 1).unflatten(3, (ANCHORS_PER_LEVEL, -1)) for output in outputs]

    def predict(self, outputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Corner boxes (B, N, 4) in pixels and their scores (B, N, classes), in float32."""
        boxes, scores = [], []
        for output, anchors, stride in zip(outputs, self.anchors, self.strides, strict=True):
            logits = output.float()
            rows, columns = (torch.arange(length, device=logits.device) for length in logits.shape[1:3])
            cell = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1).unsqueeze(2)
            box = decode_box(logits[..., :4], anchors / stride)
            centre, half = box[..., :2] + cell, box[..., 2:] / 2
            boxes.append((torch.cat([centre - half, centre + half], dim=-1) * stride).flatten(1, 3))
            scores.append((logits[..., 4:5].sigmoid() * logits[..., 5:].sigmoid()).flatten(1, 3))
        return torch.cat(boxes, dim=1), torch.cat(scores, dim=1)
