"""Attention and matrix products in each usual spelling, against MACs worked out from their formulas."""

import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from bench.models.cost import measure


class Applies(nn.Module):
    """Calls a function on parameters of the given shapes. Its result depends on the image, so that it is traced."""

    def __init__(self, function, shapes):
        super().__init__()
        self.function = function
        self.operands = nn.ParameterList(torch.ones(shape) for shape in shapes)

    def forward(self, image):
        return self.function(*(operand + image[0, 0, 0, 0] for operand in self.operands))


def macs(function, *shapes):
    cost = measure(Applies(function, shapes), 4)
    assert cost.uncounted.keys() <= {"add", "mul", "div", "mean", "softmax"}
    return cost.macs


@pytest.mark.parametrize(
    ("equation", "shapes", "expected"),
    [
        ("b c i, b c j -> b i j", [(2, 3, 5), (2, 3, 7)], 2 * 3 * 5 * 7),
        ("bhid,bhjd->bhij", [(1, 7, 101, 13), (1, 7, 103, 13)], 7 * 101 * 103 * 13),
        ("... i d, ... j d -> ... i j", [(2, 3, 5, 4), (2, 3, 7, 4)], 2 * 3 * 5 * 7 * 4),
        ("...id,...jd->...ij", [(2, 1, 5, 4), (3, 7, 4)], 2 * 3 * 5 * 7 * 4),
        ("...id,...jd->...ij", [(5, 4), (7, 4)], 5 * 7 * 4),
        ("bc...,bd...->bcd", [(2, 3, 5, 7), (2, 4, 5, 7)], 2 * 3 * 4 * 5 * 7),
        ("bid,bjd->bij", [(2, 5, 4), (1, 7, 4)], 2 * 5 * 7 * 4),
        ("ij,jK", [(3, 5), (5, 7)], 3 * 5 * 7),
        ("...ij,jk", [(2, 3, 5), (5, 7)], 2 * 3 * 5 * 7),
        ("i,j->ij", [(3,), (5,)], 3 * 5),
        ("ij,jk->k", [(3, 5), (5, 7)], 5 * 7),  # i is summed first
        ("b c i -> b i c", [(2, 3, 5)], 0),
        ("ii", [(3, 3)], 0),
        ("id,de,je->ij", [(5, 3), (3, 4), (7, 4)], 5 * 3 * 4 + 5 * 4 * 7),
        ("bd,bd,bd->b", [(2, 3)] * 3, 2 * 3 + 2 * 3),
    ],
)
def test_einsum(equation, shapes, expected):
    assert macs(lambda *operands: torch.einsum(equation, *operands), *shapes) == expected


def test_einsum_with_lists_for_its_axes():
    assert macs(lambda a, b: torch.einsum(a, [..., 0, 1], b, [1, 2], [..., 0, 2]), (2, 3, 5), (5, 7)) == 2 * 3 * 5 * 7


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda a, b: a @ b, [(2, 3, 5, 4), (2, 3, 4, 7)], 2 * 3 * 5 * 4 * 7),
        (lambda a, b: a @ b, [(5, 4), (2, 3, 4, 7)], 2 * 3 * 5 * 4 * 7),
        (torch.matmul, [(2, 1, 5, 4), (3, 4, 7)], 2 * 3 * 5 * 4 * 7),
        (torch.matmul, [(2, 5, 4), (4,)], 2 * 5 * 4),
        (torch.matmul, [(4,), (2, 4, 7)], 2 * 4 * 7),
        (torch.linalg.matmul, [(5, 4), (4, 7)], 5 * 4 * 7),
        (torch.mm, [(5, 4), (4, 7)], 5 * 4 * 7),
        (torch.mv, [(5, 4), (4,)], 5 * 4),
        (torch.dot, [(4,), (4,)], 4),
        (torch.inner, [(5, 4), (7, 4)], 5 * 4 * 7),
        (nn.functional.linear, [(2, 5, 4), (7, 4)], 2 * 5 * 4 * 7),
        (torch.bmm, [(2, 5, 4), (2, 4, 7)], 2 * 5 * 4 * 7),
        (torch.addmm, [(7,), (5, 4), (4, 7)], 5 * 4 * 7),
        (torch.baddbmm, [(1, 5, 7), (2, 5, 4), (2, 4, 7)], 2 * 5 * 4 * 7),
        (torch.Tensor.baddbmm_, [(2, 5, 7), (2, 5, 4), (2, 4, 7)], 2 * 5 * 4 * 7),
        (torch.addbmm, [(5, 7), (2, 5, 4), (2, 4, 7)], 2 * 5 * 4 * 7),
        (torch.tensordot, [(5, 3, 4), (3, 4, 7)], 5 * 3 * 4 * 7),
        (lambda a, b: torch.tensordot(a, b, ([0, -1], [2, 1])), [(3, 5, 4), (7, 4, 3)], 5 * 3 * 4 * 7),
        (lambda a, b: torch.tensordot(a, b, 0), [(3, 5), (7,)], 3 * 5 * 7),
        (scaled_dot_product_attention, [(2, 3, 5, 4), (2, 3, 7, 4), (2, 3, 7, 6)], 2 * 3 * 5 * 7 * (4 + 6)),
        (scaled_dot_product_attention, [(1, 3, 5, 4), (2, 3, 7, 4), (2, 3, 7, 6)], 2 * 3 * 5 * 7 * (4 + 6)),
        (
            lambda *qkv: scaled_dot_product_attention(*qkv, enable_gqa=True),
            [(1, 6, 5, 4), (1, 2, 7, 4), (1, 2, 7, 4)],
            6 * 5 * 7 * (4 + 4),
        ),
    ],
)
def test_products(function, shapes, expected):
    assert macs(function, *shapes) == expected


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (nn.Conv2d(3, 6, 3, stride=2, padding=1, groups=3), 4 * 4 * 6 * 9),
        (nn.Conv2d(3, 5, 3, padding="same", padding_mode="reflect"), 8 * 8 * 5 * 3 * 9),
        (nn.ConvTranspose2d(3, 5, 2, stride=2), 8 * 8 * 3 * 5 * 4),
        (nn.Sequential(nn.Flatten(2), nn.Conv1d(3, 2, 5)), 60 * 2 * 3 * 5),
        (nn.Upsample(scale_factor=2), 3 * 16 * 16),
        (nn.Upsample(scale_factor=2, mode="bilinear"), 4 * 3 * 16 * 16),
        (nn.AdaptiveAvgPool2d(1), 3 * 8 * 8),
        (nn.GroupNorm(1, 3), 5 * 3 * 8 * 8),
        (nn.InstanceNorm2d(3), 4 * 3 * 8 * 8),
        (nn.LayerNorm(8, elementwise_affine=False), 4 * 3 * 8 * 8),
    ],
)
def test_layers(layer, expected):
    cost = measure(nn.Sequential(layer, nn.PReLU()), 8)
    assert (cost.macs, cost.uncounted) == (expected, {"prelu": 1})


TOKENS, CHANNELS, HIDDEN = 6, 8, 20
ATTENTION = 4 * TOKENS * CHANNELS**2 + 2 * TOKENS**2 * CHANNELS  # four projections, Q Kᵀ, and the weights with V


class OnTokens(nn.Module):
    def __init__(self, layer, call, batch_first=True):
        super().__init__()
        self.layer, self.call = layer, call
        self.shape = (1, TOKENS, CHANNELS) if batch_first else (TOKENS, 1, CHANNELS)

    def forward(self, image):
        return self.call(self.layer, image.reshape(self.shape))


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("mask", [None, torch.zeros(TOKENS, TOKENS, dtype=torch.bool)])
def test_multihead_attention(batch_first, need_weights, mask):
    def attend(layer, x):
        return layer(x, x, x, need_weights=need_weights, attn_mask=mask)[0]

    layer = nn.MultiheadAttention(CHANNELS, 2, batch_first=batch_first)
    assert measure(OnTokens(layer, attend, batch_first), 4).macs == ATTENTION


@pytest.mark.parametrize("batch_first", [True, False])
def test_transformer_encoder(batch_first):
    layer = nn.TransformerEncoderLayer(CHANNELS, 2, HIDDEN, batch_first=batch_first)
    layer_norm = 5 * TOKENS * CHANNELS  # as fvcore counts it
    expected = ATTENTION + 2 * TOKENS * CHANNELS * HIDDEN + 2 * layer_norm
    assert measure(OnTokens(layer, nn.Module.__call__, batch_first), 4).macs == expected
    encoder = nn.TransformerEncoder(layer, 3, enable_nested_tensor=batch_first)
    assert measure(OnTokens(encoder, nn.Module.__call__, batch_first), 4).macs == 3 * expected
    assert torch.backends.mha.get_fastpath_enabled()
