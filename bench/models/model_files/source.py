"""Finds a model file, and takes from its name the scale that is wanted."""

import re
from pathlib import Path

from msgspec import Struct

from bench.errors import InputError
from bench.files import read_text

MOST_BYTES = 200_000
SUFFIX = r"\.(?i:ya?ml)"
SCALED_NAME = re.compile(r"(yolov?\d+)([nslmx])")


class Source(Struct, frozen=True):
    """All that is needed to read a model file again. A run's record keeps it."""

    path: str  # for messages
    text: str
    scale: str = ""  # the letter in the name that was asked for
    paper: str = ""  # whose modules it may use

    @property
    def is_stand_in(self) -> bool:
        """The name that was asked for has a letter, and this file's own has none."""
        return bool(self.scale) and not SCALED_NAME.search(Path(self.path).name)


def is_model_file(base: str) -> bool:
    return re.search(f"{SUFFIX}$", base) is not None


def find_file(path: Path) -> Path | None:
    """As ultralytics does: yolov8s-p2.yaml is that file, or else yolov8-p2.yaml."""
    unscaled = path.with_name(SCALED_NAME.sub(r"\1", path.name, count=1))
    return next((each for each in (path, unscaled) if each.is_file()), None)


def read_source(path: Path, paper: str = "") -> Source:
    found = find_file(path)
    if found is None:
        raise InputError(f"{path}: there is no such model file.")
    if found.stat().st_size > MOST_BYTES:
        raise InputError(f"{found}: a model file has at most {MOST_BYTES:,} bytes.")
    scaled = SCALED_NAME.search(path.name)
    return Source(str(found), read_text(found), scaled[2] if scaled else "", paper)
