import colorsys

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from bench.data.dataset import Boxes, Dataset, Image
from bench.data.pixels.cache import GREY
from bench.training import batches
from bench.training.augmentation import mosaic
from bench.training.augmentation.render import render, scale_hsv
from bench.training.batches import padded
from bench.training.recipe import Augmentation
from bench.training.speedups import kernels, render_cpu

SIZE, SIZES = 64, np.array([(64, 64), (64, 36), (41, 64), (64, 9)])
NO_COLOUR = {"hue": 0, "saturation": 0, "value": 0}
CPU = torch.device("cpu")


def rendered(pictures, layout, render=render, device=CPU):
    pixels = np.concatenate([[[GREY] * 3], *(picture.reshape(-1, 3) for picture in pictures)]).astype(np.uint8)
    starts = np.cumsum([1, *SIZES.prod(axis=1)])
    pixels, starts, *draws = (torch.from_numpy(each).to(device) for each in (pixels, starts[layout.tiles], *layout))
    return render(pixels, starts, mosaic.Layout(*draws), SIZE).permute(0, 2, 3, 1).cpu().numpy() * 255


@given(st.integers(0, 9999))
def test_pixels_equal_a_pasted_canvas_warped_by_opencv(seed):
    rng = np.random.default_rng(seed)
    pictures = [rng.integers(256, size=(height, width, 3)) for width, height in SIZES]
    layout = mosaic.draw(np.arange(4), SIZES, SIZE, Augmentation(mosaic=0.7, flip_vertical=0.5, **NO_COLOUR), rng)
    for ours, tiles, sizes, origins, (scale,), centre, flip, *_ in zip(
        rendered(pictures, layout), *layout, strict=True
    ):
        margin = np.full((4 * SIZE, 4 * SIZE, 3), GREY, np.float32)
        for tile, (width, height), (left, top) in zip(tiles, sizes, origins + SIZE, strict=True):
            margin[top : top + height, left : left + width] = pictures[tile][:height, :width]
        matrix = np.column_stack([np.eye(2) * scale, centre - scale * SIZE])
        warped = cv2.warpAffine(margin[SIZE:-SIZE, SIZE:-SIZE], matrix, (SIZE, SIZE), borderValue=(GREY,) * 3)
        # OpenCV 4 places its samples to 1/32 of a pixel.
        assert np.abs(ours - warped[:: -1 if flip[1] else 1, :: -1 if flip[0] else 1]).max() < 8


def assert_draws_what_the_tensor_code_does(kernel, device, seed, colours):
    rng = np.random.default_rng(seed)
    pictures = [rng.integers(256, size=(h, w, colours)).repeat(3 // colours, axis=2) for w, h in SIZES]
    layout = mosaic.draw(np.arange(4), SIZES, SIZE, Augmentation(mosaic=0.7, flip_vertical=0.5, scale=0.9), rng)
    apart = np.abs(rendered(pictures, layout, kernel, device) - rendered(pictures, layout))
    # Hue is multiplied, so it jumps at pure red, and a pixel within rounding of that may fall on either side.
    assert (apart > 0.05).mean() < 1e-3


@given(st.integers(0, 9999), st.sampled_from([1, 3]))
def test_the_cpus_kernel_draws_what_the_tensor_code_does(seed, colours):
    kernels.share_threads()
    assert_draws_what_the_tensor_code_does(render_cpu.render, CPU, seed, colours)


@pytest.mark.gpu
@pytest.mark.triton
@hypothesis_settings(max_examples=4)
@given(st.integers(0, 9999), st.sampled_from([3, 1]))
def test_the_gpus_kernel_draws_what_the_tensor_code_does(triton_device, seed, colours):
    from bench.training.speedups import render_gpu

    assert_draws_what_the_tensor_code_does(render_gpu.render, triton_device, seed, colours)


@given(st.integers(0, 9999))
def test_boxes_follow_their_objects(seed):
    corners = np.array([(20, 24, 40, 36), (4, 4, 16, 20), (25, 44, 39, 60), (30, 0, 50, 9)], float)
    pictures = [np.zeros((height, width, 3)) for width, height in SIZES]
    for picture, (left, top, right, bottom) in zip(pictures, corners.astype(int), strict=True):
        picture[top:bottom, left:right] = 255
    settings = Augmentation(mosaic=0.7, flip_vertical=0.5, **NO_COLOUR)
    layout = mosaic.draw(np.arange(4), SIZES, SIZE, settings, np.random.default_rng(seed))
    targets = mosaic.place_boxes(layout, mosaic.Labels(np.arange(4), np.zeros(4), corners), SIZE)
    bright = rendered(pictures, layout)[..., 0] > 200
    for sample, _, x, y, width, height in targets:
        rows, columns = (
            slice(round(at - side / 2 + 1), round(at + side / 2 - 1)) for at, side in ((y, height), (x, width))
        )
        assert bright[int(sample), rows, columns].all()
    # Only slivers, which the filter drops, may be without a box.
    assert bright.sum() - targets[:, 4:].prod(axis=1).sum() < 150


def test_the_candidate_filter():
    corners = np.array([(30, 30, 34, 34), (30, 30, 35, 35)], float)
    layout = mosaic.draw(
        np.array([0]), SIZES, SIZE, Augmentation(mosaic=0, translate=0, flip=0), np.random.default_rng(0)
    )
    labels = mosaic.Labels(np.zeros(2, int), np.arange(2), corners)
    halved = layout._replace(scale=np.array([[0.5]]))
    assert mosaic.place_boxes(halved, labels, SIZE).tolist() == [[0, 1, 32.25, 32.25, 2.5, 2.5]]

    wide = mosaic.Labels(np.zeros(2, int), np.arange(2), np.array([(0, 0, 35, 9), (0, 0, 36, 9)], float))
    cut = layout._replace(scale=np.array([[1.0]]), centre=np.array([[0.0, 32]]))
    assert mosaic.place_boxes(cut, wide, SIZE)[:, 1].tolist() == [1]  # 3/35 of a box is too little, and 4/36 enough


def test_empty_repeated_and_outside_boxes_are_not_trained_on():
    rows = [(1, 4, 0, 16), (2, 2, 8, 8), (2, 2, 8, 8), (90, 40, 20, 20), (200, 0, 5, 5)]
    dataset = Dataset("d", ("a",), (Image("i", None, 100, 50),), Boxes.of([0] * 5, [0] * 5, rows))
    assert mosaic.Labels.of(dataset, np.array([[50, 25]])).corners.tolist() == [[1, 1, 5, 5], [45, 20, 50, 25]]


@given(st.tuples(*[st.integers(0, 255)] * 3), st.tuples(st.floats(0.9, 1.1), st.floats(0.3, 1.7), st.floats(0.6, 1.4)))
@pytest.mark.parametrize("shift", [0.0, -0.3])
def test_hsv_agrees_with_colorsys(shift, colour, gain):
    rgb = [channel / 255 for channel in colour]
    hue, saturation, value = np.multiply(colorsys.rgb_to_hsv(*rgb), gain)
    ours = scale_hsv(torch.tensor(rgb).view(1, 3, 1, 1), torch.tensor([[*gain, shift]])).flatten().tolist()
    assert ours == pytest.approx(colorsys.hsv_to_rgb((hue + shift) % 1, min(saturation, 1), min(value, 1)), abs=1e-4)


def test_padding_drops_no_target():
    assert [len(padded(np.ones((count, 6)))) for count in (0, 128, 129, 48_000)] == [128, 128, 512, 131_072]
    assert padded(np.ones((48_000, 6))).sum() == 6 * 48_000


@given(st.integers(0, 9999), st.sampled_from([render, render_cpu.render]))
def test_cutting_tiles_to_their_visible_rows_changes_no_pixel(seed, render):
    rng = np.random.default_rng(seed)
    pixels = torch.from_numpy(rng.integers(256, size=(1 + SIZES.prod(axis=1).sum(), 3), dtype=np.uint8))
    settings = Augmentation(mosaic=0.7, flip_vertical=0.5, scale=0.9, translate=0.5)
    layout = mosaic.draw(np.arange(16) % 4, SIZES, SIZE, settings, rng)
    starts = np.cumsum([1, *SIZES.prod(axis=1)])[layout.tiles]
    cut, skipped = mosaic.cropped(layout, SIZE)
    whole, visible = (
        render(pixels, *mosaic.unpacked(torch.from_numpy(mosaic.packed(*each))), SIZE)
        for each in ((starts, layout), (starts + skipped * cut.tile_size[..., 0], cut))
    )
    assert torch.equal(whole, visible) and cut.tile_size.prod(axis=2).sum() < layout.tile_size.prod(axis=2).sum()


@pytest.mark.parametrize("mosaics", [1, 0])
def test_streamed_and_resident_batches_are_equal(make_job, monkeypatch, mosaics):
    monkeypatch.setattr(batches, "PIXELS_AT_ONCE", 10_000)
    own = make_job(mosaic=mosaics).trainer(CPU)[0].batches
    streamed = list(own.epoch(0))
    own.keep_on_device()
    torch.testing.assert_close(resident := list(own.epoch(0)), streamed, rtol=0, atol=0)
    assert [len(batch.images) for batch in resident] == [4, 4, 4, 4, 2]


def test_a_run_outlives_its_cache_and_refuses_one_cut_short(make_job):
    job = make_job()
    own = job.trainer(CPU)[0].batches
    (path,) = job.workspace.cache.glob("*.rgb")
    before = next(own.epoch(0))
    with path.open("r+b") as file:
        path.unlink()
        torch.testing.assert_close(next(own.epoch(0)), before)
        file.truncate(1000)
    with pytest.raises(OSError, match="cut short"):
        list(own.epoch(0))


def test_batches_depend_on_seed_and_epoch_and_not_on_the_model(make_job):
    def first(epoch=0, **job):
        return next(make_job(**job).trainer(CPU)[0].batches.epoch(epoch)).images

    assert torch.equal(first(), first(model="fmcm-yolo"))
    assert not torch.equal(first(), first(seed=1)) and not torch.equal(first(), first(epoch=1))


@pytest.mark.parametrize("seed", range(3))
def test_a_turned_box_is_the_hull_of_its_turned_pixels(make_job, tmp_path, seed):
    (tmp_path / "data").mkdir()
    for index in range(10):
        picture = np.zeros((96, 128, 3), np.uint8)
        picture[24:36, 72:104] = 255
        cv2.imwrite(str(tmp_path / f"data/{index}.png"), picture)
        (tmp_path / f"data/{index}.txt").write_text(f"0 {88 / 128} {30 / 96} {32 / 128} {12 / 96}")
    plain = dict.fromkeys(("mosaic", "scale", "translate", "value"), 0)
    job = make_job(data=tmp_path / "data", seed=seed, size=128, batch=8, rotate=20, **plain)
    images, targets = next(job.trainer(torch.device("cpu"))[0].batches.epoch(0))
    for image, (_, _, x, y, width, height) in zip(images, targets.tolist(), strict=False):
        rows, columns = np.nonzero(image[0].numpy() > 0.5)
        drawn = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert drawn == pytest.approx([x - width / 2, y - height / 2, x + width / 2, y + height / 2], abs=1.1)
    assert (targets[:8, 4].round() != 32).any()
