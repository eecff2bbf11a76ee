"""Mosaic, warp, flip and colour for a whole batch, as tensor code on any device.

The canvas is never built: each output pixel looks up its four source pixels straight from the decoded images.
"""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from bench.data.pixels.cache import GREY
from bench.training.augmentation.mosaic import Layout

OUTSIDE = -(2**60)  # any index with this in it is negative, and so becomes that of the grey pixel


def render(pixels: Tensor, starts: Tensor, layout: Layout, size: int) -> Tensor:
    """(B, 3, S, S) in 0-1. `pixels` is laid out as in `PixelCache`, and each tile begins at its entry in `starts`."""
    steps = torch.arange(size, device=pixels.device)
    output = torch.where(layout.flip.unsqueeze(2), size - 1 - steps, steps)
    x, y = ((output - layout.centre.unsqueeze(2)) / layout.scale.unsqueeze(2) + size).unbind(1)
    column, row = x.floor().long(), y.floor().long()
    across, down = (x - column)[:, None, None, :], (y - row)[:, None, :, None]

    def sample(row: Tensor, column: Tensor) -> Tensor:
        index = _source_index(starts, layout, size, row, column)
        found = pixels.index_select(0, index.flatten()).unflatten(0, index.shape)
        return found.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)

    upper = sample(row, column).lerp_(sample(row, column + 1), across)
    lower = sample(row + 1, column).lerp_(sample(row + 1, column + 1), across)
    return scale_hsv(upper.lerp_(lower, down).div_(255), layout.hsv_gain)


def rotate(images: Tensor, angle: Tensor) -> Tensor:
    """Turn square images about their centres, clockwise as they are seen. The corners become grey."""
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    back = torch.stack([cos, sin, zero, -sin, cos, zero], dim=1).view(-1, 2, 3)
    grid = affine_grid(back, list(images.shape), align_corners=False)
    return grid_sample(images - GREY / 255, grid, align_corners=False) + GREY / 255


def _source_index(starts: Tensor, layout: Layout, size: int, row: Tensor, column: Tensor) -> Tensor:
    """(B, S, S): which pixel lies at each crossing of the canvas's rows (B, S) and columns (B, S)."""
    (left, top), (width, height) = layout.tile_origin.unsqueeze(3).unbind(2), layout.tile_size.unsqueeze(3).unbind(2)

    def within(position: Tensor, origin: Tensor, length: Tensor) -> Tensor:
        return (position >= origin.clamp(min=0)) & (position < (origin + length).clamp(max=2 * size))

    # In one tile the index is a part from the row plus a part from the column. Both are (B, 4, S).
    row, column = row.unsqueeze(1), column.unsqueeze(1)
    row_part = torch.where(within(row, top, height), starts.unsqueeze(2) + (row - top) * width, OUTSIDE).unsqueeze(3)
    column_part = torch.where(within(column, left, width), column - left, OUTSIDE).unsqueeze(2)

    is_below, is_right = (row >= top[:, 3:]).transpose(1, 2), column >= left[:, 3:]
    row_left, row_right = (torch.where(is_below, row_part[:, side + 2], row_part[:, side]) for side in (0, 1))
    column_above, column_below = (
        torch.where(is_right, column_part[:, half + 1], column_part[:, half]) for half in (0, 2)
    )
    return (
        torch.where(is_right, row_right, row_left).add_(torch.where(is_below, column_below, column_above)).clamp_(min=0)
    )


def scale_hsv(images: Tensor, gain: Tensor) -> Tensor:
    """Multiply hue, saturation and value by each image's three gains, and shift hue. Hue wraps; the others clip."""
    hue_gain, saturation_gain, value_gain, hue_shift = gain[:, :, None, None].unbind(1)
    red, green, blue = images.unbind(1)
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)

    # Hue is in sixths of a turn.
    from_others = torch.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = _wrap(torch.where(red == value, green - blue, from_others).div_(chroma.clamp(min=1e-6)))
    hue.mul_(hue_gain).add_(hue_shift, alpha=6)
    saturation = chroma.div_(value.clamp(min=1e-6)).mul_(saturation_gain).clamp_(max=1)
    value = value.mul_(value_gain).clamp_(max=1)

    # A channel is full within one sixth of its own hue, and fades out over the next.
    chroma = saturation.mul_(value)
    fades = (_wrap(hue + (3 - own_hue)).sub_(3).abs_().sub_(1).clamp_(0, 1) for own_hue in (0, 2, 4))
    return torch.stack([value - fade.mul_(chroma) for fade in fades], dim=3).permute(0, 3, 1, 2)


def _wrap(hue: Tensor) -> Tensor:
    return hue.sub_((hue / 6).floor_(), alpha=6)
