import numpy as np
import pytest

from bench import load_dataset
from bench.data import synthetic
from bench.data.pixels import cache
from bench.data.pixels.images import decode
from bench.data.synthetic.flight import Flight, Thing
from bench.data.synthetic.sprites import CLASSES

WHITE = np.full(3, 255.0)


def test_the_seed_decides_everything_and_splits_share_no_flight(tmp_path):
    def made(name, seed):
        synthetic.write(synthetic.Preset(96, 20, 3, density=10, seed=seed), tmp_path / name)
        return load_dataset(tmp_path / name)

    first = made("first", 0)
    assert first.fingerprint == made("again", 0).fingerprint != made("other", 1).fingerprint
    assert [len(first.split(split).images) for split in ("train", "val", "test")] == [14, 2, 4]
    assert len({image.checksum for image in first.images}) == 20
    assert np.isfinite(first.boxes.hidden).all()


def drawn(things, canopy=0):
    flight = Flight(synthetic.Preset(96, frames_per_flight=1), np.random.default_rng(0))
    flight.terrain.sun *= 0
    picture = np.zeros((96, 96, 3), np.uint8)
    return picture, flight._draw(picture, np.zeros((96, 96), np.uint8) + canopy, things, turn=0, zoom=1)


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("heading", [0, 0.5, 2])
def test_a_box_hugs_what_was_drawn(kind, heading):
    picture, boxes = drawn([Thing(kind, np.array([40.3, 50.6]), heading, 0, 20, WHITE)])
    rows, columns = np.nonzero(picture.any(axis=2))
    assert CLASSES[boxes.label[0]] == kind and boxes.hidden[0] == 0
    assert np.abs([columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1] - boxes.xywh[0]).max() < 2


def test_trees_and_planes_hide_cars_and_decoys_have_no_label():
    car, canopy = Thing("car", np.array([40.0, 50]), 0, 0, 20, WHITE), np.zeros((96, 96), np.uint8)
    canopy[:, :35] = 255
    picture, boxes = drawn([car, car._replace(kind="shed", position=np.array([70.0, 20]))], canopy)
    assert boxes.hidden == pytest.approx([0.25], abs=0.02) and not picture[:, :35].any() and picture[20, 70].all()
    plane = car._replace(kind="plane", is_flying=True)
    assert 0.3 < drawn([plane, car])[1].hidden[1] < 0.7
    assert len(drawn([car], np.uint8(255))[1]) == 0


def test_the_full_set_is_small_and_partly_hidden():
    flights = [Flight(synthetic.Preset(frames_per_flight=2), np.random.default_rng(seed)) for seed in range(6)]
    boxes = [flight.frame(step)[1] for flight in flights for step in range(2)]
    assert np.mean([size.max() < 10 for each in boxes for size in each.xywh[:, 2:]]) > 0.5
    assert 0.05 < np.mean([share > 0.1 for each in boxes for share in each.hidden]) < 0.5


def test_images_are_decoded_once(scenes, tmp_path, monkeypatch):
    dataset = load_dataset(scenes)
    cache.cached(dataset, 64, False, tmp_path)
    monkeypatch.delattr(cache, "map_pictures")
    assert (cache.cached(dataset, 64, False, tmp_path)[5] == decode(dataset.images[5])).all()
