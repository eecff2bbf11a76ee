"""What the backbones that start from ImageNet weights have in common."""

import math

import torch
from torch import Tensor, nn


def scaled(channels: int, width: float) -> int:
    return 8 * math.ceil(channels * width / 8)


class Standardise(nn.Module):
    """From RGB in 0-1 to the input that torchvision's and timm's weights expect."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation
