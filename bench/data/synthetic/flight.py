"""One flight: its traffic, and the frames that its camera takes."""

from typing import NamedTuple

import cv2
import numpy as np

from bench.boxes import areas, xyxy_to_xywh
from bench.data.dataset import Boxes
from bench.data.preparation.preset import Preset
from bench.data.synthetic.sprites import CLASSES, KINDS, PAINTS, Sprite, paint, placed, rasterise
from bench.data.synthetic.terrain import SHADOW, Terrain

ADVANCE = 0.4  # of a frame, from one to the next
UNSEEN = 0.9  # a vehicle hidden more than this has no label


class Thing(NamedTuple):
    kind: str
    position: np.ndarray
    heading: float
    speed: float  # in pixels from one frame to the next
    length: float
    paint: np.ndarray
    is_flying: bool = False


class Flight:
    def __init__(self, preset: Preset, rng: np.random.Generator) -> None:
        self.preset = preset
        self.rng = rng
        self.size = preset.size
        self.car = rng.uniform(*preset.car_length)
        width = int(1.3 * preset.size)  # room to sway and turn
        length = width + int(ADVANCE * preset.size * (preset.frames_per_flight - 1))
        self.terrain = Terrain(length, width, self.car, preset.clutter, rng)
        self.things = self._traffic()
        self.positions = np.array([thing.position for thing in self.things]).reshape(-1, 2)
        velocities = [placed(np.array([thing.speed, 0]), np.zeros(2), thing.heading) for thing in self.things]
        self.velocities = np.array(velocities).reshape(-1, 2)

        self.haze = rng.uniform(0, 0.35) * preset.clutter
        self.exposure = rng.uniform(0.8, 1.15)
        self.blur = 0.35 + rng.uniform(0, 0.45) * preset.clutter
        # Drawing noise anew would take longer than the rest of a frame, so each frame cuts its own from this.
        noise = rng.standard_normal((self.size + 64, self.size + 64, 3), dtype=np.float32)
        self.noise = (128.5 + noise * (1.5 + 3 * rng.random() * preset.clutter)).astype(np.uint8)

    def _traffic(self) -> list[Thing]:
        rng, terrain, clutter = self.rng, self.terrain, self.preset.clutter
        targets = rng.poisson(terrain.area / 40**2 * 5 * self.preset.density)
        kinds = [*rng.choice(CLASSES, targets, p=(0.6, 0.22, 0.18))]
        decoys = rng.poisson(0.7 * targets * clutter)
        kinds.extend(rng.choice(("shed", "container", "cross"), decoys, p=(0.6, 0.25, 0.15)))
        in_lane, along = terrain.beside_roads(len(kinds), np.full(len(kinds), 0.38 * self.car))
        anywhere = terrain.anywhere(len(kinds))
        taken = np.zeros((0, 3))  # x, y and length of each thing on the ground
        things: list[Thing] = []
        for n, kind in enumerate(map(str, kinds)):
            length = KINDS[kind].length * self.car * rng.uniform(0.9, 1.1)
            luck = rng.random()
            is_driving = kind in ("car", "truck") and luck < 0.65
            is_flying = kind == "plane" and luck < 0.6 * clutter
            if is_driving:
                position, heading = in_lane[n], along[n]
                speed = 2.5 * self.car
            else:
                position, heading = anywhere[n], rng.uniform(0, 2 * np.pi)
                speed = 0.0
            colour = rng.choice(PAINTS) + rng.normal(0, 6, 3)
            if is_flying:
                # A low plane shadows some vehicle from above, so that it comes to hide it.
                below = things[rng.integers(len(things))] if things else Thing(kind, position, heading, 0, 0, colour)
                position = below.position + rng.normal(0, 0.6 * length, 2)
                heading, speed = below.heading, below.speed
            else:
                is_crowded = (np.hypot(*(taken[:, :2] - position).T) < 0.55 * (taken[:, 2] + length)).any()
                in_trees = terrain.at(terrain.canopy, position[None])[0] and (kind == "plane" or not clutter)
                if is_crowded or in_trees or terrain.at(terrain.built, position[None])[0] == 2:
                    continue
                taken = np.vstack([taken, [*position, length]])
            things.append(Thing(kind, position, heading, speed, length, colour.clip(0, 255), is_flying))
        return sorted(things, key=lambda thing: not thing.is_flying)

    def frame(self, step: int) -> tuple[np.ndarray, Boxes]:
        """An RGB picture and its labels. A box is around the whole vehicle, even where that is hidden."""
        size, terrain = self.size, self.terrain
        centre = terrain.extent[1] / 2 + np.array([ADVANCE * size * step, self.rng.uniform(-0.03, 0.03) * size])
        turn = self.rng.uniform(-0.1, 0.1)
        zoom = self.rng.uniform(0.95, 1.05)
        linear = placed(np.eye(2) * zoom, np.zeros(2), turn)
        # OpenCV maps pixel centres, which lie half a pixel in.
        matrix = np.column_stack([linear.T, (0.5 - centre) @ linear + size / 2 - 0.5])
        picture, canopy = (cv2.warpAffine(layer, matrix, (size, size)) for layer in (terrain.ground, terrain.canopy))

        at = (self.positions + step * self.velocities - centre) @ linear + size / 2
        in_view = np.flatnonzero(((at > 0) & (at < size)).all(axis=1))
        boxes = self._draw(picture, canopy, [self.things[n]._replace(position=at[n]) for n in in_view], turn, zoom)
        return self._photograph(picture), boxes

    def _draw(self, picture: np.ndarray, canopy: np.ndarray, things: list[Thing], turn: float, zoom: float) -> Boxes:
        """Flying things come first. They and the trees hide what is on the ground."""
        size = self.size
        in_the_air = []
        rows = []
        open_sky = 1 - canopy * np.float32(self.preset.clutter > 0) / 255
        for thing in things:
            parts = KINDS[thing.kind].parts
            outlines = [
                placed(outline * thing.length * zoom, thing.position, thing.heading + turn) for outline, _ in parts
            ]
            colours = [thing.paint if colour is None else np.array(colour) for _, colour in parts]
            offset = self.terrain.sun * (12 if thing.is_flying else 1)
            shadow = rasterise([outline + offset for outline in outlines], [np.array(SHADOW)] * len(parts), size)
            sprite = rasterise(outlines, colours, size)
            assert isinstance(sprite, Sprite)  # its middle is in view
            if shadow:
                paint(picture, shadow, 0.6 * open_sky[shadow.region])
            if thing.is_flying:
                in_the_air.append(sprite)
                open_sky[sprite.region] *= 1 - sprite.cover
                hidden = 0.0
            else:
                paint(picture, sprite, open_sky[sprite.region])
                hidden = 1 - (sprite.cover * open_sky[sprite.region]).sum() / sprite.cover.sum()
            if thing.kind in CLASSES and hidden <= UNSEEN:
                points = np.vstack(outlines)
                rows.append((CLASSES.index(thing.kind), *points.min(axis=0), *points.max(axis=0), hidden))
        for sprite in in_the_air:
            paint(picture, sprite)
        table = np.array(rows).reshape(-1, 6)
        corners = table[:, 1:5].clip(0, size).round(2)
        boxes = Boxes.of(np.zeros(len(table)), table[:, 0], xyxy_to_xywh(corners), hidden=table[:, 5])
        return boxes[areas(corners) > 0]

    def _photograph(self, picture: np.ndarray) -> np.ndarray:
        top, left = self.rng.integers(64, size=2)
        noise = self.noise[top : top + self.size, left : left + self.size]
        blurred = cv2.GaussianBlur(picture, (5, 5), self.blur)
        return cv2.addWeighted(blurred, self.exposure * (1 - self.haze), noise, 1, 190 * self.haze - 128)
