import numpy as np

from bench import load_dataset
from bench.data import cache, catalogue, synthetic


def test_the_seed_decides_everything(tmp_path):
    def made(name, seed):
        synthetic.write(synthetic.Preset(64, {"train": 3, "val": 3}, (9, 12), (2, 4), 1.0, seed), tmp_path / name)
        return load_dataset(tmp_path / name)

    first = made("first", 0)
    assert first.fingerprint == made("again", 0).fingerprint != made("other", 1).fingerprint
    assert len({image.checksum for image in first.images}) == 6


def test_a_box_hugs_what_was_drawn():
    scene = synthetic.Scene(synthetic.Preset(96, {}, (11, 15), (0, 0), 0.0), np.random.default_rng(0))
    scene.sun *= 0
    for _ in range(20):
        scene.canvas[:], scene.taken = 0, []
        scene._target()
        rows, columns = np.nonzero(scene.canvas.any(axis=2))
        drawn = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / synthetic.DETAIL
        assert np.abs(drawn - scene.objects[-1][1]).max() < 0.5
    assert {name for name, _ in scene.objects} == {"car", "truck", "plane"}


def test_most_targets_of_the_full_set_are_under_ten_pixels():
    preset = synthetic.Preset(**catalogue.entries()["synthetic"]["scenes"])
    scenes = (synthetic.Scene(preset, np.random.default_rng(seed)) for seed in range(12))
    corners = np.array([box for scene in scenes for _, box in scene.objects])
    assert ((corners[:, 2:] - corners[:, :2]).max(axis=1) < 10).mean() > 0.5


def test_images_are_decoded_once(scenes, tmp_path, monkeypatch):
    dataset = load_dataset(scenes)
    expected = cache.decode(dataset.images[5].path)
    cache.cached(dataset, 64, False, tmp_path)
    monkeypatch.delattr(cache, "decode")
    assert (cache.cached(dataset, 64, False, tmp_path)[5] == expected).all()
