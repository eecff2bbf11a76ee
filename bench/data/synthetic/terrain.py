"""The ground below one flight: fields, roads, buildings, trees and their shadows."""

from typing import NamedTuple

import cv2
import numpy as np

from bench.data.synthetic.sprites import placed, rectangle

FIELDS = np.array([(86, 100, 66), (106, 114, 76), (130, 122, 92), (116, 104, 82), (76, 92, 64), (140, 134, 108)])
ROOFS = np.array([(134, 96, 80), (118, 116, 114), (92, 96, 104), (156, 148, 134), (184, 184, 180)])
SHADOW = (46, 52, 50)
ROAD = 0.75  # half of its width, in cars


class Road(NamedTuple):
    point: np.ndarray
    heading: float


class Terrain:
    """Lengths are in pixels of `ground`. `canopy` says how much of each pixel is under a tree."""

    def __init__(self, width: int, height: int, car: float, clutter: float, rng: np.random.Generator) -> None:
        self.extent = np.array([width, height])
        self.car = car
        self.rng = rng
        self.sun = placed(np.array([rng.uniform(0.05, 0.2) * car, 0]), np.zeros(2), rng.uniform(0, 2 * np.pi))
        self.grain = rng.uniform(0, np.pi / 2)  # fields and most roads line up with it
        self.ground = self._fields()
        self.canopy = np.zeros((height, width), np.uint8)
        self.built = np.zeros((height, width), np.uint8)  # 1 on a road, 2 on a building

        self.area = width * height / car**2  # in squares of one car
        self.roads = [self._road() for _ in range(1 + int((width + height) / car / 55))]
        self._buildings(rng.poisson(self.area / 110))
        self._trees(rng.poisson(self.area / 16), clutter)
        self._weather()

    def at(self, layer: np.ndarray, points: np.ndarray) -> np.ndarray:
        x, y = points.clip(0, self.extent - 1).astype(int).T
        return layer[y, x]

    def beside_roads(self, count: int, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points at some distances to the right of the roads' middles, and the direction of travel there."""
        chosen = self.rng.integers(len(self.roads), size=count)
        heading = np.array([road.heading for road in self.roads])[chosen] + np.pi * self.rng.integers(2, size=count)
        forward = np.column_stack([np.cos(heading), np.sin(heading)])
        start = np.array([road.point for road in self.roads])[chosen]
        anywhere = self.anywhere(count)
        along = ((anywhere - start) * forward).sum(axis=1, keepdims=True)
        return start + along * forward + offset[:, None] * forward[:, ::-1] * (-1, 1), heading

    def anywhere(self, count: int) -> np.ndarray:
        return self.rng.uniform(0, self.extent, (count, 2))

    def _fill(self, outline: np.ndarray, colour: np.ndarray | tuple[int, ...], built: int = 0) -> None:
        points = ((outline - 0.5) * 16).astype(np.int32)
        cv2.fillConvexPoly(self.ground, points, np.asarray(colour).tolist(), cv2.LINE_AA, shift=4)
        if built:
            cv2.fillConvexPoly(self.built, points, [built], shift=4)

    def _fields(self) -> np.ndarray:
        """Strips of uneven width, each cut into plots of uneven length, some of them ploughed."""
        rng = self.rng
        cells = 320
        cell = 0.45 * self.car
        plan = np.zeros((cells, cells, 3))
        row = 0
        while row < cells:
            plot = (rng.random(cells) < 0.025).cumsum()
            colours = FIELDS[rng.integers(len(FIELDS), size=plot[-1] + 1)] + rng.normal(0, 5, (plot[-1] + 1, 1))
            strip = plan[row : row + rng.integers(14, 50)]
            furrows = np.arange(len(strip))[:, None] % 2 * rng.choice([0, 0, 7], plot[-1] + 1)[plot]
            strip[:] = colours[plot] + furrows[..., None]
            strip[0] -= 12
            row += len(strip)
        turn = cv2.getRotationMatrix2D((0, 0), -np.degrees(self.grain), cell)
        return cv2.warpAffine(plan.astype(np.uint8), turn, self.extent.tolist(), borderMode=cv2.BORDER_WRAP)

    def _road(self) -> Road:
        rng = self.rng
        reach = self.extent.sum()
        heading = self.grain + np.pi / 2 * rng.integers(2) if rng.random() < 0.7 else rng.uniform(0, np.pi)
        road = Road(rng.uniform(0.25, 0.75, 2) * self.extent, heading)
        grey = rng.uniform(88, 124)
        for half_width, colour in ((ROAD + 0.15, (134, 128, 112)), (ROAD, (grey, grey, grey + 3))):
            self._fill(placed(rectangle(-reach, reach, half_width * self.car), *road), np.array(colour), built=1)
        return road

    def _buildings(self, count: int) -> None:
        rng = self.rng
        centres, headings = self.beside_roads(count, rng.uniform(3, 8, count) * self.car)
        sides = rng.uniform((0.9, 0.7), (2.2, 1.3), (count, 2)) * self.car
        roofs = rng.choice(ROOFS, count)
        for centre, heading, (length, width), roof in zip(centres, headings, sides, roofs, strict=True):
            outline = placed(rectangle(-length, length, width), centre, heading)
            if not self.at(self.built, np.vstack([outline, centre, (outline + centre) / 2])).any():
                self._fill(outline + 2.5 * self.sun, SHADOW)
                self._fill(outline, roof, built=2)
                self._fill(np.vstack([outline[:2], (outline[:2] + outline[:1:-1])[::-1] / 2]), roof - 18)  # one slope

    def _trees(self, count: int, clutter: float) -> None:
        """In groves, and in rows along the roads, where they hang over passing cars."""
        rng = self.rng
        in_rows = int(count * 0.25 * clutter)
        groves = rng.choice(self.anywhere(1 + count // 40), count) + rng.normal(0, 2.6 * self.car, (count, 2))
        rows = self.beside_roads(in_rows, rng.uniform(0.95, 1.4, in_rows) * self.car)[0]
        centres = np.vstack([groves, rows])
        centres = centres[(self.at(self.built, centres) == 0) & ((centres > 0) & (centres < self.extent)).all(axis=1)]
        radii = (rng.uniform(0.4, 0.9, len(centres)) * self.car * 16).astype(int).tolist()
        greens = np.array([52, 74, 46]) + rng.normal(0, 5, (len(centres), 1)) + rng.normal(0, 2, (len(centres), 3))

        def discs(layer: np.ndarray, shift: np.ndarray, scale: float, colours: np.ndarray) -> None:
            points = ((centres + shift) * 16).astype(int).tolist()
            for point, radius, colour in zip(points, radii, colours.tolist(), strict=True):
                cv2.circle(layer, point, int(radius * scale), colour, cv2.FILLED, shift=4)

        discs(self.ground, 2.5 * self.sun, 1, np.tile(SHADOW, (len(centres), 1)))
        discs(self.ground, 0 * self.sun, 1, greens)
        discs(self.ground, -self.sun, 0.55, greens + 13)
        discs(self.canopy, 0 * self.sun, 1, np.full((len(centres), 1), 255))

    def _weather(self) -> None:
        """Mottle everything at several scales, and leaves the most."""

        def noise(cell: float, depth: int) -> np.ndarray:
            columns, rows = np.maximum(self.extent // cell, 2).astype(int)
            coarse = self.rng.integers(128 - depth, 129 + depth, (rows, columns), dtype=np.uint8)
            return cv2.resize(coarse, self.extent.tolist())

        light = cv2.addWeighted(noise(9 * self.car, 12), 1, noise(1.6 * self.car, 6), 1, -128)
        fine = cv2.copyTo(noise(0.3 * self.car, 36), self.canopy, noise(0.25 * self.car, 7))
        light = cv2.cvtColor(cv2.addWeighted(light, 1, fine, 1, -128), cv2.COLOR_GRAY2RGB)
        self.ground = cv2.multiply(self.ground, light, scale=1 / 128)
