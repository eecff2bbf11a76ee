"""Each block against its equations, written again in NumPy and SciPy on one map of shape (C, H, W)."""

import numpy as np
import pytest
import torch
from scipy.ndimage import zoom
from scipy.signal import correlate
from scipy.special import expit as sigmoid
from scipy.special import softmax

from bench.models.attention import CBAM
from bench.models.blocks import Focus
from reproductions.msfe_cnn import blocks as msfe
from reproductions.uav_sce import blocks as uav
from reproductions.yolov5_rs import blocks as rs
from tests.reproductions.layers import cbs, check, convolve, normalised_silu


def conv_relu(block, x, *shape, **options):
    return convolve(block[0], x, *shape, **options).clip(0)


def cam(block, x):
    first, second = block.mlp[0].weight.numpy(), block.mlp[2].weight.numpy()
    return sigmoid(sum(second @ (first @ pooled).clip(0) for pooled in (x.mean((1, 2)), x.max((1, 2)))))[:, None, None]


def sam(block, x):
    return sigmoid(convolve(block.conv, np.array([x.mean(0), x.max(0)]), 7))


def test_focus(settled, x):
    block, x = settled(Focus(16, 8, 2)), x[:, :, :8]
    check(
        block,
        x,
        cbs(block.conv, np.vstack([x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]]), 3),
    )


def test_cbam(settled, x):
    block = settled(CBAM(16))
    check(block, x, x * cam(block.channel, x) * sam(block.spatial, x * cam(block.channel, x)))


@pytest.mark.parametrize("dense", [False, True])
def test_cbam_in_parallel_and_in_series(settled, x, dense):
    parallel, series = settled(rs.CBAMP(16, dense)), settled(rs.CBAMS(16, dense))
    series.load_state_dict(parallel.state_dict())
    first, second = parallel.channel if dense else parallel.channel.layers
    pooled = x.mean((1, 2)).reshape((16, 1, 1) if dense else (1, 16, 1))
    w_c = sigmoid(convolve(second, convolve(first, pooled, 3), 1)).reshape(16, 1, 1)
    check(parallel, x, x * w_c + x * sigmoid(convolve(parallel.spatial, x, 1)))
    check(series, x, x * w_c * sigmoid(convolve(parallel.spatial, x * w_c, 1)))


@pytest.mark.parametrize("shape", [(6, 9), (2, 70)], ids=["small", "past its reach"])
def test_bottle_transformer(settled, shape):
    block, x = settled(rs.BottleTransformer(16)), np.random.default_rng(0).normal(size=(16, *shape))
    q, k, v = convolve(block.attention.qkv, cbs(block.pointwise, x), 1).reshape(3, 4, 4, *shape)
    r_h, r_w, z = block.attention.r_h.numpy(), block.attention.r_w.numpy(), np.zeros((4, 4, *shape))
    for head, y, x_ in np.ndindex(4, *shape):
        r = (
            r_h[(np.arange(shape[0]) - y).clip(-63, 63) + 63][:, None]
            + r_w[(np.arange(shape[1]) - x_).clip(-63, 63) + 63]
        )
        weights = softmax((k[head].transpose(1, 2, 0) + r) @ q[head, :, y, x_] / np.sqrt(4))
        z[head, :, y, x_] = (v[head] * weights).sum((1, 2))
    check(block, x, x + normalised_silu(block.norm, z.reshape(x.shape)))


def test_mciaffe(settled, x):
    block = settled(uav.MCIAFFE(16))
    reduced = cbs(block.reduce, x)
    context = np.vstack([cbs(conv, reduced, 3, rate) for conv, rate in zip(block.context, (2, 3, 5), strict=True)])
    y = sum(np.split(context * cam(block.cam, context), 3))
    z = reduced + y
    delta = sigmoid(z * sam(block.icbam.spatial, z * cam(block.icbam.channel, z)))
    check(block, x, cbs(block.restore, delta * reduced + (1 - delta) * y))


@pytest.mark.parametrize("kind", [uav.WeightedUpsample, uav.ConcatenatedUpsample])
def test_adaptive_upsampling(settled, x, kind):
    block = settled(kind(16, 2))
    reduced, u = cbs(block.reduce, x), np.zeros((2, 12, 18))
    for channel, plane in enumerate(cbs(block.subpixel[0], reduced, 3)):
        u[channel // 4, channel // 2 % 2 :: 2, channel % 2 :: 2] = plane
    d = cbs(block.bilinear[1], zoom(reduced, (1, 2, 2), order=1, mode="nearest", grid_mode=True), 3)
    mu = sigmoid((u - d).mean((1, 2), keepdims=True))
    check(block, x, cbs(block.restore, mu * u + (1 - mu) * d if kind is uav.WeightedUpsample else np.vstack([u, d]), 3))


@pytest.mark.parametrize(("width", "rows"), [(6, [0, 1, 2, 3, 4, 5]), (9, [0, 1, 1, 2, 3, 3, 4, 5, 5]), (3, [1, 3, 5])])
def test_sce(settled, x, width, rows):
    block, x = settled(uav.SCE(16)), x[:, :, :width]
    diagonal = np.pad(x[:, rows, range(width)], ((0, 0), (1, 1)))
    local = np.array([correlate(diagonal, own, "valid")[0] for own in block.local.weight.numpy()])
    g, k = sigmoid(x.mean((1, 2)) + x.max((1, 2))), sigmoid(local.mean(1) + block.local.bias.numpy())
    check(block, x, x * (g + 1 - abs(g - k))[:, None, None])


def test_shallow_enhancement(settled, x):
    block, branches = settled(msfe.ShallowEnhancement(16)), []
    for branch, first, second in ((block.across_first, (1, 3), (3, 1)), (block.down_first, (3, 1), (1, 3))):
        y = conv_relu(branch[2], conv_relu(branch[1], conv_relu(branch[0], x, 1), first, groups=2), second, groups=2)
        branches.append(conv_relu(branch[3], y, 3, dilation=3))
    branches.append(conv_relu(block.plain[1], conv_relu(block.plain[0], x, 1), 3, dilation=3))
    check(block, x, (np.vstack(branches) + convolve(block.shortcut, x, 1)).clip(0))


def test_deep_enhancement(settled, x):
    block = settled(msfe.DeepEnhancement(16))
    y = convolve(block.path[2], conv_relu(block.path[1], conv_relu(block.path[0], x, 1), 3, groups=2), 1)
    check(block, x, conv_relu(block.merge, np.vstack([x + y[:16], y[16:]]), 1))


def test_self_attention(settled, x):
    block = settled(msfe.SelfAttention(16))
    q, k = (convolve(layer, x, 1).reshape(2, -1) for layer in (block.q, block.k))
    v = conv_relu(block.v[2], conv_relu(block.v[1], conv_relu(block.v[0], x, 1), 3), 5).reshape(16, -1)
    check(block, x, x + block.gain.item() * (v @ softmax(q.T @ k, axis=1).T).reshape(x.shape))


def test_pyramid_attention(settled, x):
    block, levels = settled(msfe.PyramidAttention(16)), [x]
    for halve, smooth in block.down:
        even = np.pad(levels[-1], [(0, 0), *[(0, side % 2) for side in levels[-1].shape[1:]]])
        patches = even.reshape(len(even), even.shape[1] // 2, 2, -1, 2)
        halved = np.einsum("ocij,cyixj->oyx", halve[0].weight.numpy(), patches) + halve[0].bias.numpy()[:, None, None]
        levels.append(conv_relu(smooth, halved.clip(0), 3))

    def up(f, like):
        return np.kron(f, np.ones((2, 2)))[:, : like.shape[1], : like.shape[2]]

    def f_pa(i):
        own = conv_relu(block.spread[i - 1], levels[i], {1: 9, 2: 7, 3: 5, 4: 3}[i])
        return own if i == 4 else own + up(f_pa(i + 1), own)

    check(block, x, convolve(block.direct, x, 1) + convolve(block.widen, up(f_pa(1), x), 1))


def test_focal_loss():
    logits = torch.tensor([[[0.8, 0.1, 0.1], [0.3, 0.2, 0.5]]]).log()
    expected = -0.75 * 0.2**2 * np.log(0.8) - 0.25 * 0.5**2 * np.log(0.5)
    assert msfe.focal(logits, torch.tensor([[0, 2]])).item() == pytest.approx(expected)
