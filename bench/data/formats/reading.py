"""One reading of a folder, in one format, with its account of every file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bench.data.dataset import Dataset, Image
from bench.data.formats.findings import Findings
from bench.data.formats.folder import Claims, Folder, folded
from bench.data.formats.layout import Layout, Sample
from bench.data.formats.records import Id
from bench.data.formats.stated import Description
from bench.data.pixels import images

OTHER_FILES = "Other files"
OTHER_IMAGES = (".avif", ".dng", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".mpo", ".pgm", ".ppm")


class Reading(Findings):
    def __init__(self, folder: Folder, format: str, label_files: list[Path], description: Description) -> None:
        super().__init__()
        self.folder = folder
        self.format = format
        self.label_files = label_files
        self.description = description
        self.class_lists: list[Path] = []
        self.split_lists: dict[str, list[Path]] = {}
        self.claims = Claims(folder)
        self._reasons: dict[Path, str] = {}
        self.include(description.findings)

    def pass_over(self, reason: str, paths: Iterable[Path], quietly: bool = False) -> None:
        """A file keeps the first reason that it is given."""
        new = [path for path in dict.fromkeys(paths) if path not in self._reasons]
        self._reasons |= dict.fromkeys(new, reason)
        if not quietly:
            self.notice("unused", reason, new)

    def finished(self, dataset: Dataset, samples: Sequence[Sample]) -> Dataset:
        """The dataset with its layout. Whatever no step has claimed is passed over here, so nothing goes unreported."""
        folder = self.folder
        used = {path for sample in samples for path in sample[1:]}
        used.update(self.class_lists, *self.split_lists.values(), [self.description.path])
        unused_images = [path for path in folder.images if path not in used]
        self.pass_over("Images that are in no split are left out", filter(folder.is_photograph, unused_images))
        self.pass_over("Masks, and other images outside the folders of images, are left out", unused_images)
        self.pass_over("Label files that are in no split are left out", (p for p in self.label_files if p not in used))
        unreadable = (path for path in folder.files if path.name.lower().endswith(OTHER_IMAGES))
        self.pass_over("Images that are no JPEG, PNG, TIFF, BMP or WebP by their suffix are left out", unreadable)
        self.pass_over("Links to files that are read, and copies of them", folder.duplicates, quietly=True)
        self.pass_over(OTHER_FILES, (path for path in folder.files if path not in used), quietly=True)

        passed_over: dict[str, list[Path]] = {}
        for path, reason in self._reasons.items():
            if path not in used:
                passed_over.setdefault(reason, []).append(path)
        layout = Layout(
            folder.root,
            self.format,
            tuple(samples),
            self.description.path,
            tuple(self.class_lists),
            {split: tuple(paths) for split, paths in self.split_lists.items()},
            {reason: tuple(paths) for reason, paths in passed_over.items()},
            tuple(folder.outside),
        )
        return replace(dataset, notices=self.notices, layout=layout)


def image_of(sample: Sample, suffix: str = ".jpg") -> Image:
    """`suffix` is for the name of an image that is absent."""
    if sample.image:
        return images.describe(sample.image, sample.split)
    assert sample.labels
    return missing(sample.labels.with_suffix(suffix), sample.labels, sample.split)


def unlocated(name: str, width: float, height: float, labels: Path, split: str = "all", id: Id | None = None) -> Image:
    """An image as a file of labels names it, before it is looked for."""
    path = Path(name.replace("\\", "/"))
    fault = f"{labels}: to use its images, name the folder that holds both them and this file."
    return Image(path.stem, path, int(width), int(height), split, id=id, fault=fault)


def check_file_name(stated: str | None, sample: Sample, reading: Reading) -> None:
    """Labels often keep an image's old name. It matters only if another image has that name now."""
    if not stated or not sample.image or stated == sample.image.name:
        return
    name = stated.strip().replace("\\", "/").rpartition("/")[2]
    is_own = folded(sample.image.stem) in (folded(name), folded(name.rpartition(".")[0]))
    if not is_own and reading.folder.has_image(name):
        message = "Label files that name another image are used for the image of their own name"
        reading.notice("other image", message, [f"{sample.labels} names {stated}"])


def missing(path: Path, labels: Path, split: str) -> Image:
    fault = f"{labels}: there is no image named {path.stem!r} for these labels."
    return Image(path.stem, path, 0, 0, split, fault=fault)
