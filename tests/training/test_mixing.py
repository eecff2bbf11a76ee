"""Objects are bright rectangles on black, so the pixels say where the boxes must be."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.training.augmentation import mixing
from bench.training.recipe import Augmentation

SIZE, CPU = 48, torch.device("cpu")


def drawn(targets, samples):
    images = torch.zeros(samples, 3, SIZE, SIZE)
    for sample, _, x, y, width, height in targets:
        images[int(sample), :, int(y - height / 2) : int(y + height / 2), int(x - width / 2) : int(x + width / 2)] = 1
    return images


def scene(rng, samples, count):
    corner, sides = rng.integers(0, SIZE - 9, (count, 2)), rng.integers(3, 9, (count, 2))
    columns = [rng.integers(samples, size=count), np.arange(count), corner + sides / 2, sides]
    return np.column_stack(columns).astype(np.float32)


@given(st.integers(0, 9999), st.integers(1, 4), st.integers(0, 20), *[st.sampled_from([0, 0.5, 1])] * 2)
def test_every_object_has_a_box_and_every_box_an_object(seed, samples, count, mixup, copy_paste):
    rng = np.random.default_rng(seed)
    targets = scene(rng, samples, count)
    mix, mixed = mixing.draw(targets.copy(), samples, SIZE, Augmentation(mixup=mixup, copy_paste=copy_paste), rng)
    assert torch.equal(mixing.apply(drawn(targets, samples), mix) > 0, drawn(mixed, samples) > 0)
    assert np.array_equal(mixed[:count], targets) and (mixed[:, 4:] == targets[mixed[:, 1].astype(int), 4:]).all()


def test_the_chances_are_those_of_the_recipe():
    rng, samples = np.random.default_rng(0), 2000
    targets = np.column_stack([np.arange(samples), np.tile([0, 8, 8, 4, 4], (samples, 1))]).astype(np.float32)
    assert len(mixing.draw(targets, samples, SIZE, Augmentation(copy_paste=0.3), rng)[1]) == pytest.approx(2600, abs=80)
    shares = mixing.draw(targets, samples, SIZE, Augmentation(mixup=0.2), rng)[0].partner_share
    assert [(shares > 0).mean(), shares[shares > 0].mean()] == pytest.approx([0.2, 0.5], abs=0.03)


def test_the_last_epochs_have_neither_mosaic_nor_mixing(make_job):
    def first_batches(**values):
        batches = make_job(epochs=3, **values).trainer(CPU)[0].batches
        return [next(batches.epoch(epoch)).images for epoch in range(3)]

    mixed = {"mixup": 1, "copy_paste": 1}
    closed, always, never = first_batches(close_mosaic=1, **mixed), first_batches(**mixed), first_batches(mosaic=0)
    assert list(map(torch.equal, closed, always)) == [True, True, False] and torch.equal(closed[2], never[2])
    assert not torch.equal(always[0], first_batches()[0])
