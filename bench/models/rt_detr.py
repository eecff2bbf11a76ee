"""RT-DETR (Zhao et al., 2024) on ResNet-18, from `transformers`, behind the methods of any detector."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from bench.errors import TrainingError
from bench.models.design import Design
from bench.models.detector import Detector, Loss, MissingPackage, require_numbers
from bench.models.imagenet import Standardise, scaled
from bench.models.nms import candidates
from bench.models.settings import LossSettings, PredictionSettings

STRIDES = (8, 16, 32)
BACKBONE = "network.model.backbone.model"
# The layers of timm's ResNet-D, with their names in `transformers`.
TIMM_STEM = {
    "conv1.0": "0.convolution",
    "conv1.1": "0.normalization",
    "conv1.3": "1.convolution",
    "conv1.4": "1.normalization",
    "conv1.6": "2.convolution",
    "bn1": "2.normalization",
}
TIMM_BLOCK = {
    "conv1": "layer.0.convolution",
    "bn1": "layer.0.normalization",
    "conv2": "layer.1.convolution",
    "bn2": "layer.1.normalization",
    "downsample.1": "shortcut.1.convolution",
    "downsample.2": "shortcut.1.normalization",
}


@dataclass(frozen=True)
class RtDetrDesign(Design):
    queries: int = 300  # and so the most objects that it can find in an image
    decoder_layers: int = 3

    @property
    def detector(self) -> str:
        return "bench.models.rt_detr:RtDetr"


def network_of(design: RtDetrDesign, classes: int) -> Any:
    if find_spec("transformers") is None:
        raise MissingPackage("rt-detr needs the package transformers. Install it with: pip install transformers")
    from transformers import RTDetrConfig, RTDetrForObjectDetection, RTDetrResNetConfig

    stages = [scaled(64 * 2**stage, design.width) for stage in range(4)]
    hidden = 4 * scaled(64, design.width)
    backbone = RTDetrResNetConfig.from_dict(
        {
            "embedding_size": stages[0],
            "hidden_sizes": stages,
            "depths": [max(1, round(2 * design.depth))] * 4,
            "layer_type": "basic",
            "out_indices": [2, 3, 4],
        }
    )
    config = {
        "num_labels": classes,
        "backbone_config": backbone,
        "freeze_backbone_batch_norms": False,
        "encoder_in_channels": stages[1:],
        "encoder_hidden_dim": hidden,
        "encoder_ffn_dim": 4 * hidden,
        "hidden_expansion": 0.5,
        "d_model": hidden,
        "decoder_in_channels": [hidden] * 3,
        "decoder_ffn_dim": 4 * hidden,
        "decoder_layers": design.decoder_layers,
    }
    return RTDetrForObjectDetection(RTDetrConfig.from_dict(config))


class RtDetr(Detector):
    loss_is_mean = True
    needs_its_square = True  # its boxes are shares of the frame

    def __init__(self, design: RtDetrDesign, classes: int, loss: LossSettings, size: int) -> None:
        super().__init__()
        self.standardise = Standardise()
        self.network = network_of(design, classes)
        self.queries = design.queries
        # timm's ResNet has no convolution in this shortcut, so it starts as none.
        nn.init.dirac_(self.get_parameter(f"{BACKBONE}.encoder.stages.0.layers.0.shortcut.convolution.weight"))

    def _run(self, images: Tensor, labels: list[dict[str, Tensor]] | None = None) -> Any:
        cells = sum(images.shape[2] * images.shape[3] // stride**2 for stride in STRIDES)
        self.network.config.num_queries = min(self.queries, cells)
        # Its boxes take the type of its maps, and bfloat16 would round them by up to a pixel in 512.
        with torch.autocast(images.device.type, enabled=False):
            return self.network(self.standardise(images), labels=labels)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Each query's class logits, and its box's centre and size as shares of the frame."""
        outputs = self._run(images)
        return [outputs.logits, outputs.pred_boxes]

    def loss(self, images: Tensor, targets: Tensor) -> Loss:
        targets = targets[(targets[:, 4:] > 0).all(dim=1)]
        labels = []
        for index in range(len(images)):
            own = targets[targets[:, 0] == index]
            labels.append({"class_labels": own[:, 1].long(), "boxes": own[:, 2:] / _frame(images)})
        try:
            outputs = self._run(images, labels)
        except ValueError as error:
            if "(corner) format" not in str(error):  # which is how its matcher refuses NaN
                raise
            raise TrainingError("RT-DETR's boxes became NaN. Try a lower --set lr.") from None
        # The last layer's terms. The total has those of the other layers and of the denoising queries too.
        names = {"box": "loss_giou", "l1": "loss_bbox", "class": "loss_vfl"}
        return Loss(outputs.loss, {ours: outputs.loss_dict[theirs].detach() for ours, theirs in names.items()})

    def predict(self, images: Tensor, settings: PredictionSettings | None = None) -> Tensor:
        """The best pairs of a query and a class, as many as there are queries. It needs no NMS."""
        settings = settings or PredictionSettings()
        logits, boxes = self(images)
        require_numbers(logits, boxes)
        corners = box_convert(boxes * _frame(images), "cxcywh", "xyxy")
        return candidates(corners, logits.sigmoid(), settings.confidence)[
            :, : min(self.queries, settings.max_detections)
        ]

    def rename_backbone_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        renamed = dict(tensors)
        for name, tensor in tensors.items():
            layer, _, kind = name.rpartition(".")
            in_block = re.fullmatch(r"layer(\d)\.(\d+)\.(.+)", layer)
            if layer in TIMM_STEM:
                renamed[f"{BACKBONE}.embedder.embedder.{TIMM_STEM[layer]}.{kind}"] = tensor
            elif in_block and in_block[3] in TIMM_BLOCK:
                stage, block, part = int(in_block[1]) - 1, in_block[2], TIMM_BLOCK[in_block[3]]
                renamed[f"{BACKBONE}.encoder.stages.{stage}.layers.{block}.{part}.{kind}"] = tensor
        return renamed


def _frame(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    return torch.tensor([width, height, width, height], device=images.device)


RT_DETR = RtDetrDesign(depth=1.0, width=1.0)
