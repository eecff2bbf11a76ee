"""`render` pixel by pixel, which a CPU does several times faster. The tensor code is the reference."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from bench.data.pixels.cache import GREY
from bench.training.augmentation.mosaic import Layout
from bench.training.speedups.kernels import inlined, parallel, serial

F = np.float32


def render(pixels: Tensor, starts: Tensor, layout: Layout, size: int) -> Tensor:
    images = torch.empty(len(starts), size, size, 3)
    draws = layout.tile_size, layout.tile_origin, layout.scale, layout.centre, layout.flip, layout.hsv_gain
    _render(*(each.numpy() for each in (pixels.view(-1), starts, *draws, images)))
    return images.permute(0, 3, 1, 2)


@parallel
def _render(
    pixels: np.ndarray,
    starts: np.ndarray,
    tile_size: np.ndarray,
    tile_origin: np.ndarray,
    scale: np.ndarray,
    centre: np.ndarray,
    flip: np.ndarray,
    hsv_gain: np.ndarray,
    images: np.ndarray,
) -> None:
    size = images.shape[1]
    for n in prange(len(images)):
        canvas = _canvas(pixels, starts[n], tile_size[n], tile_origin[n], size)
        columns = _sources(size, scale[n, 0], centre[n, 0], flip[n, 0])
        rows = _sources(size, scale[n, 0], centre[n, 1], flip[n, 1])
        _warp(canvas, rows, columns, hsv_gain[n], images[n])


@serial
def _canvas(pixels: np.ndarray, starts: np.ndarray, sizes: np.ndarray, origins: np.ndarray, size: int) -> np.ndarray:
    """Rows of RGB values, with a grey border of one pixel that stands for all beyond it."""
    canvas = np.full((2 * size + 2, 3 * (2 * size + 2)), GREY, np.uint8)
    for tile in range(4):
        (width, height), (left, top) = sizes[tile], origins[tile]
        first, last = max(left, 0), min(left + width, 2 * size)
        for row in range(max(top, 0), min(top + height, 2 * size)):
            source = pixels[3 * (starts[tile] + (row - top) * width + first - left) :]
            target = canvas[row + 1, 3 * (first + 1) : 3 * (last + 1)]
            for i in range(len(target)):
                target[i] = source[i]
    return canvas


@serial
def _sources(size: int, scale: F, centre: F, flip: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis: the two places on the canvas that each output blends, and the second one's share."""
    before, after, share = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, F)
    for i in range(size):
        place = (F(size - 1 - i if flip else i) - centre) / scale + F(size)
        whole = np.floor(place)
        before[i], after[i] = min(max(whole + 1, 0), 2 * size + 1), min(max(whole + 2, 0), 2 * size + 1)
        share[i] = place - whole
    return before, after, share


@serial
def _warp(canvas: np.ndarray, rows: tuple, columns: tuple, gain: np.ndarray, image: np.ndarray) -> None:
    (above, below, down), (left, right, across) = rows, columns
    blended, line = np.empty(canvas.shape[1], F), np.empty((3, len(image)), F)
    by_pixel = blended.reshape(-1, 3)
    for y in range(len(image)):
        upper, lower, share = canvas[above[y]], canvas[below[y]], down[y]
        for i in range(len(blended)):
            blended[i] = (F(upper[i]) + share * (F(lower[i]) - F(upper[i]))) / F(255)
        for x in range(len(image)):
            for c in range(3):
                line[c, x] = by_pixel[left[x], c] + across[x] * (by_pixel[right[x], c] - by_pixel[left[x], c])
        _scale_hsv(line[0], line[1], line[2], gain, image[y].reshape(-1))


@serial
def _scale_hsv(reds: np.ndarray, greens: np.ndarray, blues: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    hue_gain, saturation_gain, value_gain, hue_shift = gain[0], gain[1], gain[2], F(6) * gain[3]
    for x in range(len(reds)):
        red, green, blue = reds[x], greens[x], blues[x]
        value = max(red, green, blue)
        chroma = value - min(red, green, blue)
        from_others = blue - red + F(2) * chroma if green == value else red - green + F(4) * chroma
        hue = _wrap((green - blue if red == value else from_others) / max(chroma, F(1e-6))) * hue_gain + hue_shift
        saturation = min(chroma / max(value, F(1e-6)) * saturation_gain, F(1))
        value = min(value * value_gain, F(1))
        for c in range(3):
            fade = min(max(abs(_wrap(hue + F(3 - 2 * c)) - F(3)) - F(1), F(0)), F(1))
            out[3 * x + c] = value - fade * saturation * value


@inlined
def _wrap(hue: F) -> F:
    return hue - F(6) * np.floor(hue / F(6))
