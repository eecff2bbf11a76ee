"""Adds to a folder what its descriptions and lists name beyond its root."""

from dataclasses import replace
from pathlib import Path

from bench.data.formats import collected
from bench.data.formats.findings import Findings
from bench.data.formats.folder import Folder
from bench.data.formats.layout import LABEL_FOLDERS
from bench.data.formats.stated import Description
from bench.data.pixels.images import is_image
from bench.files import read_lines


def within(folder: Folder, stated: Description) -> Description:
    """With its paths spelled as the folder's are. Those that lie beyond the root are added to the folder."""

    def spelled(place: Path) -> Path:
        if folder.is_used and (inside := folder.inside(place)):
            return inside
        if place.is_dir():
            folder.reach(place)
        elif place.suffix.lower() in collected.SUFFIXES:
            folder.reach(place.parent.parent if place.parent.name.lower() in LABEL_FOLDERS else place.parent)
        return place

    located = {split: [spelled(place) for place in places] for split, places in stated.splits.items()}
    stated = replace(stated, splits=located, labels=stated.labels and spelled(stated.labels))
    for place in stated.places:
        if place.is_file() and place.suffix.lower() not in collected.SUFFIXES:
            reach_listed(folder, place)
    return stated


def reach_listed(folder: Folder, list_file: Path) -> None:
    """A list may name images anywhere. If it cannot be read, that is reported where it is used."""
    with Findings().collecting():
        for _, line in read_lines(list_file):
            if (image := folder.as_written(line, list_file)) and image not in folder and is_image(image):
                folder.reach(image.parent)
