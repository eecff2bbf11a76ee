"""For formats with a label file an image: which file is for which image, and in which split they are."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bench.data.formats import splits
from bench.data.formats.folder import Folder, Folders, Place, narrowed
from bench.data.formats.layout import Sample
from bench.data.formats.reading import Reading
from bench.errors import InputError
from bench.files import read_head

type Preference = Callable[[Path, Folder], tuple[bool, ...]]  # among several label files of an image, the highest wins


class Claim(NamedTuple):
    rank: tuple[bool, ...]
    labels: Path


def find_samples(reading: Reading, preference: Preference | None = None, backgrounds: bool = True) -> list[Sample]:
    """By split, and then by path. An image without a label file is background or, without `backgrounds`, left out."""
    folder = reading.folder
    labels_of = _paired(reading, preference)
    labelled_folders = {folder.place(path) for path in labels_of}
    images = [path for path in folder.images if folder.is_photograph(path) or folder.place(path) in labelled_folders]
    orphans = [path for path, labels in labels_of.items() if path is labels]
    blank = {path: None for path in orphans if not folder.place(path).is_for_labels and not read_head(path).strip()}
    reading.pass_over("Empty files without an image are left out", blank)
    orphans = [path for path in orphans if path not in blank]

    samples = []
    for split, paths in splits.assign(reading, images, orphans, labels_of).items():
        paths = sorted(paths, key=lambda path: path.parts)
        bare = [path for path in paths if path not in labels_of]
        if len(bare) == len(paths):
            splits.leave_out(reading, split, paths)
            continue
        if backgrounds:
            reading.notice("background", "Images without a label file are background", bare)
        else:
            reading.pass_over("Images without a label file are left out", bare)
        for path in paths:
            labels = labels_of.get(path)
            if labels or backgrounds:
                samples.append(Sample(split, None if path == labels else path, labels))
    used = {sample.labels for sample in samples}
    lost = (path for path in orphans if path not in used)
    reading.pass_over("Label files without an image are in no split, and are left out", lost)
    return samples


def _paired(reading: Reading, preference: Preference | None) -> dict[Path, Path]:
    """The label file of each image. One whose image is absent stands for itself."""
    folder = reading.folder
    finder = _ImageFinder(reading)
    claims: dict[Path | tuple[str, str], list[Claim]] = defaultdict(list)
    # A second set of labels goes as a whole, so that no image takes its boxes from there while the others do not.
    rivals: dict[Path, Path] = {}  # for a folder of labels, the one that is read in its place
    for labels in reading.label_files:
        place = folder.place(labels)
        try:
            image = finder.image_for(labels)
        except InputError as error:
            reading.faults.append(str(error))
            continue
        is_parallel = image is not None and folder.place(image).shared == place.shared
        if image and not is_parallel and not preference and (own := finder.own_labels(image)):
            rivals[labels.parent] = own
        rank = (*preference(labels, folder), is_parallel) if preference else (is_parallel,)
        absent = (place.split, labels.stem) if preference else labels
        claims[image or absent].append(Claim(rank, labels))

    for rivalling in (each for each in claims.values() if len(each) > 1):
        best = max(rivalling, key=lambda claim: claim.rank)
        rivals |= {claim.labels.parent: best.labels.parent for claim in rivalling if claim.rank < best.rank}
    beaten = defaultdict(list)
    if rivals:  # `parent` is slow
        for path in reading.label_files:
            beaten[path.parent].append(path)
    for rival, winner in rivals.items():
        reason = f"The labels in {winner} are read, and not those for the same images in {rival}"
        reading.pass_over(reason, beaten[rival])

    labels_of = {}
    for key, rivalling in claims.items():
        paths = [claim.labels for claim in rivalling if not rivals or claim.labels.parent not in rivals]
        if len(paths) > 1:
            reading.faults.append(
                f"{paths[0]} and {paths[1]} label the same image. "
                "Keep one, or name the folder to read with the key 'labels' of a data.yaml."
            )
        if paths:
            labels_of[key if isinstance(key, Path) else paths[0]] = paths[0]
    return labels_of


class _ImageFinder:
    """Finds a label file's image: beside it or in the parallel folder or, if there is no such folder, in any."""

    def __init__(self, reading: Reading) -> None:
        folder = self.folder = reading.folder
        self.stated = folder.files_in(reading.description.places)
        places = {folder.place(path) for path in folder.images if folder.is_photograph(path)}
        self.parallel = {place.shared for place in places}
        self.places_with: dict[str, list[Place]] = defaultdict(list)  # by the name of any of their folders
        for place in places:
            for name in set(place.shared):
                self.places_with[name].append(place)
        self.label_folders: dict[Folders, Path] = {}
        for path in reading.label_files:
            shared = folder.place(path).shared
            if shared not in self.label_folders and folder.named(path.stem, shared):
                self.label_folders[shared] = path.parent
        # Every sequence may have a frame of one name, so no search is made twice.
        self._elsewhere = cache(self._search_elsewhere)
        self._anywhere = cache(self._search_anywhere)
        self._nearest = cache(self._search_nearest)

    def own_labels(self, image: Path) -> Path | None:
        """The folder of labels that is parallel to the image's."""
        return self.label_folders.get(self.folder.place(image).shared)

    def image_for(self, labels: Path) -> Path | None:
        place = self.folder.place(labels)
        named = self._best(self.folder.named(labels.stem, place.shared), labels.stem, place)
        if not named and place.shared not in self.parallel:
            telling = tuple(name for name in place.shared if name in self.places_with)
            named = self._elsewhere(labels.stem, place._replace(folders=(), shared=telling))
        if len(named) > 1:
            raise InputError(
                f"{named[0]} and {named[1]} would share one label file, {labels}. "
                "Keep one, or state the folders to read with --train, --val and --test."
            )
        return named[0] if named else None

    def _search_elsewhere(self, stem: str, place: Place) -> list[Path]:
        folder = self.folder
        named = [path for shared in self._nearest(place) for path in folder.named(stem, shared)]
        if named:
            named = self._best(named, stem, place)
        elif sequence := self._sequence_without(stem, place):
            others = tuple(name for name in place.shared if name != sequence)
            named = self._anywhere(stem, place._replace(shared=others))
            return named if len(named) == 1 else []  # several are the frames of other sequences
        else:
            named = self._anywhere(stem, place)
        are_taken = len(named) > 1 and all(map(self.own_labels, named))  # so these labels are for an absent image
        return [] if are_taken else named

    def _sequence_without(self, stem: str, place: Place) -> str | None:
        """The rarest name among the labels' folders, if no image folder of that name has the frame."""
        rarest = min(place.shared, key=lambda name: len(self.places_with[name]), default=None)
        if rarest and not any(self.folder.named(stem, other.shared) for other in self.places_with[rarest]):
            return rarest
        return None

    def _search_anywhere(self, stem: str, place: Place) -> list[Path]:
        named = [path for path in self.folder.named(stem) if _may_pair(place, self.folder.place(path))]
        return self._best(named, stem, place)

    def _search_nearest(self, place: Place) -> set[Folders]:
        sharing = min((self.places_with[name] for name in place.shared), key=len, default=[])
        others = [other for other in sharing if _may_pair(place, other)]
        return {other.shared for other in narrowed(others, lambda other: _likeness(place, other))}

    def _best(self, named: list[Path], stem: str, place: Place) -> list[Path]:
        if len(named) < 2:
            return named
        named = narrowed(sorted(named), lambda path: path.stem == stem)
        named = narrowed(named, lambda path: path in self.stated)
        named = narrowed(named, self.folder.is_photograph)
        return narrowed(named, lambda path: _likeness(place, self.folder.place(path)))


def _may_pair(labels: Place, images: Place) -> bool:
    return not images.is_for_masks and (images.split == labels.split or "all" in (images.split, labels.split))


def _likeness(labels: Place, images: Place) -> int:
    common_folders = set(images.shared) & set(labels.shared)
    return len(common_folders) + int(images.split == labels.split)
