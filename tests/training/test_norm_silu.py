"""The CPU's fused BatchNorm and SiLU, against torch's own in float64."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from bench.models.blocks import Conv
from bench.training.speedups import kernels
from bench.training.speedups.norm_silu import FusedConv, fuse_activations

LAYOUTS = {
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "planes": lambda x: x,
    "part of a concatenation": lambda x: x.repeat(1, 2, 1, 1).to(memory_format=torch.channels_last)[:, : x.shape[1]],
}
shapes = st.tuples(st.integers(2, 5), st.sampled_from([1, 5, 8, 43, 128, 600]), st.integers(2, 9), st.integers(1, 23))


@pytest.fixture(autouse=True, scope="module")
def threads():
    before = torch.get_num_threads()
    kernels.share_threads()
    assert torch.get_num_threads() == before


def blocks(channels):
    """Fused and in float64, without their convolution."""
    fused = Conv(channels, channels)
    fused.conv = nn.Identity()
    for parameter in fused.norm.parameters():
        nn.init.normal_(parameter, std=2)
    plain = copy.deepcopy(fused).double()
    fuse_activations(fused)
    assert type(fused) is FusedConv
    return fused, plain


def outcome(block, x, gradient):
    x = x.clone().requires_grad_()
    (y := block(x)).backward(gradient)
    with torch.no_grad():
        return [y, x.grad, block.norm.weight.grad, block.norm.bias.grad, *block.norm.buffers(), block.eval()(x)]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 1e-2)])
@given(shapes, st.sampled_from(list(LAYOUTS)), st.sampled_from([0, 10]))
def test_outputs_gradients_and_statistics_agree(dtype, tolerance, shape, layout, offset):
    torch.manual_seed(0)
    fused, plain = blocks(shape[1])
    x, gradient = (3 * torch.randn(shape) + offset).to(dtype), torch.randn(shape).to(dtype)
    ours, theirs = outcome(fused, x, LAYOUTS[layout](gradient)), outcome(plain, x.double(), gradient.double())
    for one, other in zip(ours, theirs, strict=True):
        assert (one.double() - other).norm() <= tolerance * (1 + other.double().norm())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_extreme_values_stay_finite_and_nan_is_passed_on(dtype):
    fused = Conv(1, 1).eval()
    fused.conv = nn.Identity()
    fuse_activations(fused)
    x = torch.tensor([-1e6, -90, 0, 90, 1e6, torch.nan], dtype=dtype).view(1, 1, 1, -1)
    with torch.no_grad():
        torch.testing.assert_close(fused(x), Conv.forward(fused, x), equal_nan=True)
    assert fused.train()(x).isnan().all()


def test_a_block_of_the_users_own_is_left_alone():
    class Own(Conv):
        pass

    model = nn.Sequential(Own(4, 4), Conv(4, 4), Conv(4, 4))
    model[1].norm, model[2].norm = nn.GroupNorm(2, 4), nn.BatchNorm2d(4, affine=False)
    fuse_activations(model)
    assert [type(block) for block in model] == [Own, Conv, Conv]
