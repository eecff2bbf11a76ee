"""`render` as one kernel, which keeps no index and no corner in memory. The tensor code is the reference."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from bench.training.augmentation.mosaic import Layout

PIXELS = tl.constexpr(256)  # of one program


def render(pixels: Tensor, starts: Tensor, layout: Layout, size: int) -> Tensor:
    images = torch.empty(len(starts), size, size, 3, device=pixels.device)
    draws = starts, layout.tile_size, layout.tile_origin, layout.scale, layout.centre, layout.flip, layout.hsv_gain
    _render[triton.cdiv(size**2, PIXELS.value), len(starts)](pixels, *map(Tensor.contiguous, draws), images, size)
    return images.permute(0, 3, 1, 2)


@triton.jit
def _render(pixels, starts, tile_size, tile_origin, scale, centre, flip, hsv_gain, images, size):
    n = tl.program_id(1)
    output = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    column, across = _source(output % size, tl.load(scale + n), centre + 2 * n, flip + 2 * n, size)
    row, down = _source(output // size, tl.load(scale + n), centre + 2 * n + 1, flip + 2 * n + 1, size)

    starts, tile_size, tile_origin = starts + 4 * n, tile_size + 8 * n, tile_origin + 8 * n
    upper_left = pixels + 3 * _index(starts, tile_size, tile_origin, size, row, column)
    upper_right = pixels + 3 * _index(starts, tile_size, tile_origin, size, row, column + 1)
    lower_left = pixels + 3 * _index(starts, tile_size, tile_origin, size, row + 1, column)
    lower_right = pixels + 3 * _index(starts, tile_size, tile_origin, size, row + 1, column + 1)
    red = _blend(upper_left, upper_right, lower_left, lower_right, across, down)
    green = _blend(upper_left + 1, upper_right + 1, lower_left + 1, lower_right + 1, across, down)
    blue = _blend(upper_left + 2, upper_right + 2, lower_left + 2, lower_right + 2, across, down)

    value = tl.maximum(tl.maximum(red, green), blue)
    chroma = value - tl.minimum(tl.minimum(red, green), blue)
    from_others = tl.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = _wrap(tl.where(red == value, green - blue, from_others) / tl.maximum(chroma, 1e-6))
    hue = hue * tl.load(hsv_gain + 4 * n) + 6 * tl.load(hsv_gain + 4 * n + 3)
    saturation = tl.minimum(chroma / tl.maximum(value, 1e-6) * tl.load(hsv_gain + 4 * n + 1), 1.0)
    value = tl.minimum(value * tl.load(hsv_gain + 4 * n + 2), 1.0)

    place = images + 3 * (n.to(tl.int64) * size * size + output)
    for c in tl.static_range(3):
        fade = tl.clamp(tl.abs(_wrap(hue + (3 - 2 * c)) - 3) - 1, 0.0, 1.0)
        tl.store(place + c, value - fade * saturation * value, output < size * size)


@triton.jit
def _source(output, scale, centre, flip, size):
    """Along one axis: the first of the two places on the canvas that an output blends, and the second one's share."""
    place = (tl.where(tl.load(flip), size - 1 - output, output) - tl.load(centre)) / scale + size
    whole = tl.floor(place)
    return whole.to(tl.int32), place - whole


@triton.jit
def _index(starts, sizes, origins, size, row, column):
    """Of the pixel at this place on the canvas. The grey one comes first."""
    tile = 2 * (row >= tl.load(origins + 7)).to(tl.int32) + (column >= tl.load(origins + 6)).to(tl.int32)
    width, height = tl.load(sizes + 2 * tile), tl.load(sizes + 2 * tile + 1)
    x, y = column - tl.load(origins + 2 * tile), row - tl.load(origins + 2 * tile + 1)
    is_on_canvas = (tl.minimum(row, column) >= 0) & (tl.maximum(row, column) < 2 * size)
    is_in_tile = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return tl.where(is_on_canvas & is_in_tile, tl.load(starts + tile) + y * width + x, 0)


@triton.jit
def _blend(upper_left, upper_right, lower_left, lower_right, across, down):
    upper = _lerp(tl.load(upper_left).to(tl.float32), tl.load(upper_right).to(tl.float32), across)
    lower = _lerp(tl.load(lower_left).to(tl.float32), tl.load(lower_right).to(tl.float32), across)
    return _lerp(upper, lower, down) / 255


@triton.jit
def _lerp(start, end, share):
    return start + share * (end - start)


@triton.jit
def _wrap(hue):
    return hue - 6 * tl.floor(hue / 6)
