"""Every format of labels. Detection, the choice of a reader and `--format` all read this table."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.data.dataset import Dataset
from bench.data.formats import coco, cvat, dota, labelme, pairing, visdrone, voc, yolo
from bench.data.formats.collected import FileReader
from bench.data.formats.layout import Sample
from bench.data.formats.reading import Reading

type Signature = Callable[[str], bool]


@dataclass(frozen=True)
class FilePerImage:
    title: str
    suffix: str
    fits: Signature  # is given a line of a `.txt`, the root's tag of an `.xml`, or the start of a `.json`
    read: Callable[[Reading, list[Sample]], Dataset]
    find_samples: Callable[[Reading], list[Sample]] = pairing.find_samples
    fits_whole: Signature | None = None  # is given all of a `.json` whose start fits no format


@dataclass(frozen=True)
class FilePerSplit:
    title: str
    suffix: str
    fits: Signature
    read: FileReader
    fits_whole: Signature | None = None


# Of two readings that are equally full, the earlier format's is taken. A damaged file goes to the first of its kind.
FORMATS: dict[str, FilePerImage | FilePerSplit] = {
    "voc": FilePerImage("VOC", ".xml", voc.fits, voc.read),
    "yolo": FilePerImage("YOLO", ".txt", yolo.fits, yolo.read),
    "visdrone": FilePerImage("VisDrone", ".txt", visdrone.fits, visdrone.read),
    "dota": FilePerImage("DOTA", ".txt", dota.fits, dota.read, dota.find_samples),
    "coco": FilePerSplit("COCO", ".json", coco.fits, coco.read_file, fits_whole=coco.fits_whole),
    "labelme": FilePerImage("labelme", ".json", labelme.fits, labelme.read, fits_whole=labelme.fits_whole),
    "cvat": FilePerSplit("CVAT", ".xml", cvat.fits, cvat.read_file),
}


def with_suffix(suffix: str, kind: type = object) -> list[str]:
    """The names of the formats, optionally of one kind, whose files have this suffix."""
    return [name for name, format in FORMATS.items() if format.suffix == suffix and isinstance(format, kind)]
