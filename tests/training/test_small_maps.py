import itertools

import torch
from torch import nn

from bench.training.speedups import Speedups


def test_gradients_in_bfloat16_are_right_on_maps_of_any_size():
    torch.manual_seed(0)
    speedups = Speedups(torch.device("cpu"), torch.bfloat16, channels_last=True)
    for side, kernel, stride, dilation, batch in itertools.product((1, 2, 4, 8), (3, 9), (1, 2), (1, 5), (2, 16)):
        conv, x = (
            nn.Conv2d(16, 32, kernel, stride, dilation * (kernel // 2), dilation),
            torch.randn(batch, 16, side, side),
        )
        (expected,) = torch.autograd.grad(conv(x).square().sum(), conv.weight)
        speedups.place(conv)
        for _ in range(3):
            torch.full((2**20,), torch.nan)  # so that memory which is left unwritten shows
            with speedups.autocast():
                y = conv(speedups.arrange(x))
            (found,) = torch.autograd.grad(y.float().square().sum(), conv.weight)
            assert (found - expected).norm() < 0.05 * expected.norm(), (side, kernel, stride, dilation, batch)
