import pytest
import torch
from torch import nn


@pytest.fixture
def settled():
    def settled(block):
        """In float64, with statistics and biases that are not the trivial ones that it starts with."""
        torch.manual_seed(0)
        for layer in block.modules():
            if isinstance(layer, nn.BatchNorm2d):
                for tensor in (layer.running_mean, layer.running_var, layer.weight.data, layer.bias.data):
                    tensor.uniform_(0.5, 1.5)
        return block.double().eval().requires_grad_(False)

    return settled


@pytest.fixture
def x():
    """One map of 16 channels that is not square."""
    return torch.randn(16, 6, 9, dtype=torch.float64, generator=torch.Generator().manual_seed(1)).numpy()
