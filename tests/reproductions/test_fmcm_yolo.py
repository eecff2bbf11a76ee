import numpy as np
import torch
from scipy.signal import correlate2d
from scipy.special import expit

import bench
from reproductions.fmcm_yolo.blocks import MFFM, CASABlock


def test_where_the_blocks_go():
    blocks = [type(module) for module in bench.build_model("fmcm-yolo", 1).modules()]
    assert (blocks.count(MFFM), blocks.count(CASABlock)) == (4, 1 + 3 * 2)  # P2's C3 has one unit, the others two


def test_each_mffm_branch_reaches_what_its_dilations_allow():
    torch.manual_seed(0)
    block, impulse = MFFM(8).eval(), torch.zeros(1, 8, 31, 31)
    impulse[..., 15, 15] = 1
    response = block(impulse)[0]
    reach = [{int(column) - 15 for column in channel.abs().sum(dim=0).nonzero()} for channel in response]
    y1, y2, y3 = {-3, 0, 3}, {-7, -5, -3, -2, 0, 2, 3, 5, 7}, {-7, -4, -3, -1, 0, 1, 3, 4, 7}
    assert reach == [y1] * 4 + [y2] * 2 + [y3] * 2
    branches = torch.cat([branch(impulse) for branch in (block.y1, block.y2, block.y3)], dim=1)
    torch.testing.assert_close(response - branches[0], block.y4(impulse)[0])


@torch.no_grad()
def test_casa_follows_equations_6_to_12():
    torch.manual_seed(0)
    block, x = CASABlock(16).double().eval(), 5 * torch.randn(1, 16, 9, 12, dtype=torch.double)
    f = block.reduce(x)[0].numpy()
    w1, b1, w2, b2 = (each.numpy() for each in block.channel_attention.parameters())
    pools = f.max(axis=(1, 2)), f.mean(axis=(1, 2))
    channel_weight = sum(np.maximum(w2 @ np.maximum(w1 @ pool + b1, 0) + b2, 0) for pool in pools)
    z = expit(f * channel_weight[:, None, None])
    on_max, on_mean = block.spatial_attention.conv.weight[0].numpy()
    z = expit(z * expit(correlate2d(z.max(axis=0), on_max, "same") + correlate2d(z.mean(axis=0), on_mean, "same")))
    torch.testing.assert_close(block(x), block.restore(torch.tensor(np.concatenate([z, f]))[None]))
