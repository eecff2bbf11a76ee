"""Draws detections on their images, or on the frames of a video."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from bench.boxes import xywh_to_xyxy
from bench.data.dataset import Detections, Image
from bench.data.export import unique_names
from bench.data.pixels import video
from bench.data.pixels.images import map_pictures, save_picture
from bench.progress import track

HUE_STEP = 0.618  # the golden ratio keeps neighbouring classes apart, however many there are
LINE_PER_SIDE = 1500  # pixels of the image's longer side for each pixel of a line's width
SHADOW = (0, 0, 0)  # behind text, so that it shows on any ground


def draw_on_images(folder: Path, images: Sequence[Image], detections: Detections, classes: Sequence[str]) -> None:
    """A JPEG for each image, under its name."""
    rows = detections.rows_by_image(len(images))
    names = unique_names(images)
    position = {id(image): index for index, image in enumerate(images)}

    def save(image: Image, picture: np.ndarray) -> None:
        index = position[id(image)]
        save_picture(with_boxes(picture, detections[rows[index]], classes), folder / f"{names[index]}.jpg")

    for _ in track(map_pictures(images, save), "Drawing", len(images)):
        pass


def draw_on_video(
    folder: Path, source: Path, frames: Sequence[Image], detections: Detections, classes: Sequence[str]
) -> None:
    """An MP4 under the video's name."""
    pairs = zip(video.read_frames(source), detections.rows_by_image(len(frames)), strict=False)
    drawn = (with_boxes(picture, detections[rows], classes) for picture, rows in pairs)
    size = (frames[0].width, frames[0].height)
    video.write_mp4(folder / f"{source.stem}.mp4", track(drawn, "Drawing", len(frames)), size, video.frame_rate(source))


def with_boxes(picture: np.ndarray, detections: Detections, classes: Sequence[str]) -> np.ndarray:
    """A copy of the picture. Lines lie just outside their boxes, so that they hide no small object."""
    canvas = picture.copy()
    line = 1 + max(picture.shape[:2]) // LINE_PER_SIDE
    corners = xywh_to_xyxy(detections.xywh).round().astype(int)
    for row in np.argsort(detections.score, kind="stable"):  # the most confident are drawn last, on top
        left, top, right, bottom = corners[row].tolist()
        label = int(detections.label[row])
        colour = colour_of(label)
        cv2.rectangle(canvas, (left - line, top - line), (right + line - 1, bottom + line - 1), colour, line)

        text = f"{classes[label]} {detections.score[row]:.2f}"
        scale = 0.35 * line
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
        x = max(0, min(left, canvas.shape[1] - width))
        y = top - 3 * line if top - 3 * line >= height else bottom + 2 * line + height
        cv2.putText(canvas, text, (x + line, y + line), cv2.FONT_HERSHEY_SIMPLEX, scale, SHADOW)
        cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, colour)
    return canvas


def colour_of(label: int) -> list[int]:
    hue = (0.3 + label * HUE_STEP) % 1
    return [round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.65, 1)]
