"""Each device's fused BatchNorm and SiLU, against torch's own in float64."""

import copy
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from bench.models.blocks import Conv
from bench.training.speedups import kernels
from bench.training.speedups.fusing import fuse_activations
from bench.training.speedups.norm_silu_cpu import CpuConv

LAYOUTS = {
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "planes": lambda x: x,
    "part of a concatenation": lambda x: x.repeat(1, 2, 1, 1).to(memory_format=torch.channels_last)[:, : x.shape[1]],
}
shapes = st.tuples(st.integers(2, 5), st.sampled_from([1, 5, 8, 43, 128, 600]), st.integers(2, 9), st.integers(1, 23))
narrow_shapes = st.tuples(st.integers(2, 3), st.sampled_from([8, 24, 43, 128]), st.integers(2, 9), st.integers(1, 23))
TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 1e-2}


@pytest.fixture(autouse=True, scope="module")
def threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)  # or a race could not show
    kernels.share_threads()
    assert torch.get_num_threads() == 2
    yield
    torch.set_num_threads(before)
    kernels.share_threads()


def blocks(channels, kind):
    """Fused and in float64, without their convolution."""
    fused = Conv(channels, channels)
    fused.conv = nn.Identity()
    for parameter in fused.norm.parameters():
        nn.init.normal_(parameter, std=2)
    plain = copy.deepcopy(fused).double()
    fuse_activations(fused, kind)
    assert type(fused) is kind
    return fused, plain


def outcome(block, x, gradient):
    x = x.clone().requires_grad_()
    (y := block(x)).backward(gradient)
    with torch.no_grad():
        return [y, x.grad, block.norm.weight.grad, block.norm.bias.grad, *block.norm.buffers(), block.eval()(x)]


def assert_agree(kind, device, dtype, shape, layout, offset):
    torch.manual_seed(0)
    fused, plain = (block.to(device) for block in blocks(shape[1], kind))
    x, gradient = (3 * torch.randn(shape) + offset).to(device, dtype), torch.randn(shape).to(device, dtype)
    ours, theirs = outcome(fused, x, LAYOUTS[layout](gradient)), outcome(plain, x.double(), gradient.double())
    for one, other in zip(ours, theirs, strict=True):
        assert (one.double() - other).norm() <= TOLERANCES[dtype] * (1 + other.double().norm())


def assert_extremes_are_kept(kind, device, dtype):
    fused = Conv(8, 8).eval().to(device)
    fused.conv = nn.Identity()
    fuse_activations(fused, kind)
    x = torch.tensor([-1e6, -90, 0, 90, 1e6, torch.nan], dtype=dtype, device=device).repeat(1, 8, 1, 1)
    with torch.no_grad():
        torch.testing.assert_close(fused(x), Conv.forward(fused, x), equal_nan=True)
    assert fused.train()(x).isnan().all()


@pytest.mark.parametrize("dtype", list(TOLERANCES))
@given(shapes, st.sampled_from(list(LAYOUTS)), st.sampled_from([0, 10]))
def test_outputs_gradients_and_statistics_agree(dtype, shape, layout, offset):
    assert_agree(CpuConv, "cpu", dtype, shape, layout, offset)


@pytest.mark.parametrize("dtype", list(TOLERANCES))
def test_extreme_values_stay_finite_and_nan_is_passed_on(dtype):
    assert_extremes_are_kept(CpuConv, "cpu", dtype)


@pytest.fixture(scope="module")
def gpu_conv():
    return pytest.importorskip("bench.training.speedups.norm_silu_gpu").GpuConv


@pytest.mark.gpu
@pytest.mark.triton
@settings(max_examples=6)
@given(narrow_shapes, st.sampled_from(list(LAYOUTS)), st.sampled_from([0, 10]))
def test_the_gpus_kernels_agree(gpu_conv, triton_device, shape, layout, offset):
    assert_agree(gpu_conv, triton_device, torch.float32, shape, layout, offset)


@pytest.mark.gpu
@pytest.mark.triton
def test_the_gpus_kernels_agree_where_each_program_sums_many_tiles(gpu_conv, triton_device, monkeypatch):
    monkeypatch.setattr("bench.training.speedups.norm_silu_gpu.PROGRAMS", 4)
    assert_agree(gpu_conv, triton_device, torch.float32, (3, 128, 11, 13), "part of a concatenation", 10)


@pytest.mark.gpu
@pytest.mark.triton
def test_the_gpus_kernels_pass_nan_on(gpu_conv, triton_device):
    assert_extremes_are_kept(gpu_conv, triton_device, torch.float32)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", list(TOLERANCES))
@pytest.mark.parametrize("shape", [(16, 32, 320, 320), (3, 48, 77, 51), (16, 512, 20, 20)])
def test_the_gpus_kernels_agree_on_maps_of_real_size(gpu_conv, dtype, shape):
    assert_agree(gpu_conv, "cuda", dtype, shape, "part of a concatenation", 10)


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_the_gpus_kernels_pass_in_tritons_interpreter():
    here = Path(__file__)
    command = [sys.executable, "-m", "pytest", "-qn0", "-m", "triton", here, here.with_name("test_batches.py")]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


def test_a_block_of_the_users_own_is_left_alone():
    class Own(Conv):
        pass

    model = nn.Sequential(Own(4, 4), Conv(4, 4), Conv(4, 4))
    model[1].norm, model[2].norm = nn.GroupNorm(2, 4), nn.BatchNorm2d(4, affine=False)
    fuse_activations(model, CpuConv)
    assert [type(block) for block in model] == [Own, Conv, Conv]
