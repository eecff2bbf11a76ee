"""Drawn air-to-ground frames: fields, roads, buildings and trees, with cars, trucks and planes to find.

Every frame is a scene of its own, decided by the seed, its split and its number.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from bench.data import voc
from bench.data.dataset import Image
from bench.files import atomic
from bench.progress import track

DETAIL = 3  # scenes are drawn this much larger and then shrunk, so that a 5 px car has soft, true edges
FIELDS = np.array([(86, 104, 62), (108, 118, 72), (132, 122, 88), (118, 102, 76), (74, 94, 60), (140, 134, 104)])
ROOFS = np.array([(134, 92, 76), (118, 116, 114), (96, 100, 108), (150, 142, 128)])
PAINTS = np.array([(205, 45, 40), (40, 80, 200), (235, 205, 50), (238, 238, 238), (22, 22, 28)])
SHADOW = (44, 50, 44)

Colour = np.ndarray | tuple[int, int, int]


def _rectangle(back: float, front: float, half_width: float) -> np.ndarray:
    return np.array([(back, -half_width), (front, -half_width), (front, half_width), (back, half_width)])


_HALF_PLANE = [(0.5, 0), (0.4, 0.07), (0.14, 0.07), (-0.1, 0.5), (-0.2, 0.5), (-0.1, 0.07), (-0.35, 0.06), (-0.5, 0.2)]
# Each kind's share of the targets, its length in cars, and its parts in units of that length, nose towards +x.
# A part without a colour takes the vehicle's paint.
KINDS: dict[str, tuple[float, float, list[tuple[np.ndarray, Colour | None]]]] = {
    "car": (0.5, 1.0, [(_rectangle(-0.5, 0.5, 0.25), None), (_rectangle(0.1, 0.25, 0.2), (40, 52, 66))]),
    "truck": (0.25, 1.6, [(_rectangle(-0.5, 0.22, 0.19), (226, 150, 60)), (_rectangle(0.27, 0.5, 0.17), None)]),
    "plane": (0.25, 1.8, [(np.array(_HALF_PLANE + [(x, -y) for x, y in reversed(_HALF_PLANE)]), (225, 232, 240))]),
}


@dataclass(frozen=True)
class Preset:
    size: int
    frames: dict[str, int]
    car_length: tuple[float, float]  # in pixels
    targets: tuple[int, int]  # in a frame, where there is room
    clutter: float  # 0 to 1: haze, blur, noise, and trees that grow over targets
    seed: int = 0


class Scene:
    def __init__(self, preset: Preset, rng: np.random.Generator) -> None:
        self.preset, self.rng, self.size = preset, rng, preset.size
        self.car = rng.uniform(*preset.car_length)
        self.sun = rng.normal(0, 0.08, 2) * self.car
        self.roads: list[tuple[np.ndarray, float]] = []
        self.taken: list[tuple[np.ndarray, float]] = []  # circles that hold a building or a target
        self.objects: list[tuple[str, tuple[float, ...]]] = []
        self.canvas = self._fields()

        cells = (self.size / self.car) ** 2
        for _ in range(1 + int(cells**0.5 / 15)):
            self._road()
        for _ in range(rng.poisson(cells / 130)):
            self._building()
        self._trees(rng.poisson(cells / 14))
        for _ in range(rng.integers(*preset.targets, endpoint=True)):
            self._target()
        self._trees(rng.poisson(cells / 50 * preset.clutter))

    def photograph(self) -> np.ndarray:
        rng, clutter = self.rng, self.preset.clutter
        picture: np.ndarray = cv2.resize(self.canvas, (self.size, self.size), interpolation=cv2.INTER_AREA)
        picture = picture.astype(np.float32)
        picture *= (rng.uniform(0.85, 1.1) + 0.04 * self._noise(self.size // 3) + 0.04 * self._noise(self.size // 16))[
            ..., None
        ]
        picture += (190 - picture) * rng.uniform(0, 0.3) * clutter
        picture = cv2.GaussianBlur(picture, (0, 0), 0.3 + rng.uniform(0, 0.4) * clutter)
        return (picture + rng.normal(0, 1.5 + 2 * clutter, picture.shape)).clip(0, 255).astype(np.uint8)

    def _noise(self, cells: int) -> np.ndarray:
        return cv2.resize(
            self.rng.standard_normal((cells, cells)), (self.size, self.size), interpolation=cv2.INTER_CUBIC
        )

    def _fields(self) -> np.ndarray:
        count = 2 + int(self.size / self.car / 9)
        plots = FIELDS[self.rng.integers(len(FIELDS), size=(count, count))] + self.rng.normal(0, 3, (count, count, 3))
        side = self.size * DETAIL
        turn = cv2.getRotationMatrix2D((0, 0), self.rng.uniform(0, 90), 1.4 * side / count)
        return cv2.warpAffine(
            plots.astype(np.uint8), turn, (side, side), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP
        )

    def _fill(self, outline: np.ndarray, colour: Colour) -> None:
        # OpenCV counts from the first pixel's centre, and here in sixteenths.
        points = np.round((outline * DETAIL - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(self.canvas, [points], np.clip(colour, 0, 255).tolist(), shift=4)

    def _is_free(self, centre: np.ndarray, radius: float) -> bool:
        return all(np.hypot(*(centre - other)) > radius + reach for other, reach in self.taken)

    def _is_off_road(self, centre: np.ndarray, radius: float) -> bool:
        gaps = (abs((centre - point) @ (-np.sin(heading), np.cos(heading))) for point, heading in self.roads)
        return all(gap > radius + 0.6 * self.car for gap in gaps)

    def _road(self) -> None:
        point, heading = self.rng.uniform(0.15, 0.85, 2) * self.size, self.rng.uniform(0, np.pi)
        self.roads.append((point, heading))
        for half_width, colour in ((0.9, (138, 130, 112)), (0.75, (98, 98, 102)), (0.01, (140, 140, 134))):
            self._fill(
                _placed(_rectangle(-2 * self.size, 2 * self.size, half_width * self.car), point, heading), colour
            )

    def _building(self) -> None:
        centre, (length, width) = self.rng.uniform(0, self.size, 2), self.rng.uniform(0.8, 2, 2) * self.car
        radius = float(np.hypot(length, width))
        if self._is_free(centre, radius) and self._is_off_road(centre, radius):
            self.taken.append((centre, radius))
            roof, heading = self.rng.choice(ROOFS), self.roads[0][1]
            self._fill(_placed(_rectangle(-length, length, width), centre + 3 * self.sun, heading), SHADOW)
            self._fill(_placed(_rectangle(-length, length, width), centre, heading), roof)
            self._fill(_placed(_rectangle(-length, 0, width), centre, heading), roof - 16)

    def _trees(self, count: int) -> None:
        around = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        circle = np.column_stack([np.cos(around), np.sin(around)])
        groves = self.rng.uniform(0, self.size, (1 + count // 12, 2))
        for centre in self.rng.choice(groves, count) + self.rng.normal(0, 2.5 * self.car, (count, 2)):
            # A crown's middle keeps clear of targets, so that it hides a part of one and never all of it.
            if self._is_off_road(centre, 0) and self._is_free(centre, 0):
                crown = circle * self.rng.uniform(0.75, 1, (12, 1)) * self.rng.uniform(0.35, 0.7) * self.car
                green = np.array((50, 78, 44)) + self.rng.normal(0, 4, 3)
                self._fill(centre + crown + 2 * self.sun, SHADOW)
                self._fill(centre + crown, green)
                self._fill(centre + crown / 2 - self.sun, green + 12)

    def _target(self) -> None:
        rng = self.rng
        name = str(rng.choice(list(KINDS), p=[share for share, _, _ in KINDS.values()]))
        _, cars, parts = KINDS[name]
        length = cars * self.car * rng.uniform(0.9, 1.1)
        for _ in range(20):
            centre, heading = rng.uniform(0, self.size, 2), rng.uniform(0, 2 * np.pi)
            if name != "plane" and rng.random() < 0.7:
                point, heading = self.roads[rng.integers(len(self.roads))]
                heading += np.pi * rng.integers(2)
                centre = _placed(np.array([rng.uniform(-0.7, 0.7) * self.size, 0.38 * self.car]), point, heading)
            outlines = [_placed(outline * length, centre, heading) for outline, _ in parts]
            start, end = np.vstack(outlines).min(axis=0), np.vstack(outlines).max(axis=0)
            if start.min() >= 0 and end.max() <= self.size and self._is_free(centre, 0.55 * length):
                break
        else:
            return
        self.taken.append((centre, 0.55 * length))
        self.objects.append((name, (*start, *end)))
        paint = rng.choice(PAINTS)
        for outline in outlines:
            self._fill(outline + self.sun, SHADOW)
        for outline, (_, colour) in zip(outlines, parts, strict=True):
            self._fill(outline, paint if colour is None else colour)


def _placed(outline: np.ndarray, centre: np.ndarray, heading: float) -> np.ndarray:
    cos, sin = np.cos(heading), np.sin(heading)
    return outline @ np.array([(cos, sin), (-sin, cos)]) + centre


def write(preset: Preset, folder: Path) -> None:
    """Make the preset's frames as a VOC folder."""
    with atomic(folder) as root:
        for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
            (root / name).mkdir(parents=True)
        for stream, (split, count) in enumerate(preset.frames.items()):
            names = [f"{split}_{number:05d}" for number in range(count)]
            for number, name in enumerate(track(names, f"Drawing {split} frames", count)):
                scene = Scene(preset, np.random.default_rng([preset.seed, stream, number]))
                image = Image(name, root / "JPEGImages" / f"{name}.jpg", preset.size, preset.size)
                PIL.Image.fromarray(scene.photograph()).save(image.path, quality=95, subsampling=0)
                voc.write(root / "Annotations" / f"{name}.xml", image, scene.objects)
            (root / "ImageSets/Main" / f"{split}.txt").write_text("\n".join(names) + "\n")
