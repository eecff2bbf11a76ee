"""Reads what users state about a dataset: in options, or in a `data.yaml`, which serves for every format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Any, TypedDict

import msgspec
import yaml

from bench.data.formats.findings import Findings
from bench.data.formats.layout import SPLIT_WORDS, SPLITS
from bench.data.formats.registry import FORMATS
from bench.data.formats.stated import Description
from bench.data.formats.stated_paths import Entries, absolute, as_path, in_a_copy, located
from bench.errors import InputError, unknown
from bench.files import files_below, read_head, read_yaml, write_text
from bench.workspace import Location

type StatedSplits = Mapping[str, Location | Sequence[Location]]

SAVED = "bench.yaml"  # holds the options with which a dataset was imported
NOTHING = ("", "~", "null", "Null", "NULL", "None")
SWITCHES = ("true", "false", "True", "False")


class SavedOptions(TypedDict, total=False):
    format: str
    splits: dict[str, list[str]]


def from_options(root: Path, format: str | None, splits: StatedSplits | None, *other_bases: Path) -> Description:
    """A path is from the dataset's folder, or else from the current one."""
    if format and format.lower() not in (*FORMATS, "aitod"):
        raise unknown("format", format, FORMATS)
    found: dict[str, list[Path]] = {}
    for split, entry in _entries(splits or {}):
        tried = (absolute(base, entry) for base in (root, *other_bases, Path()))
        places = list({place.resolve(): place for place in tried if place.exists()}.values())
        if not places:
            raise InputError(f"The {split} split is given as {entry!r}, which is neither in {root} nor here.")
        if len(places) > 1:
            raise InputError(f"The {split} split {entry!r} could be {places[0]} or {places[1]}. Give its whole path.")
        found.setdefault(split, []).append(places[0])
    return Description(format=format and format.lower(), splits=found)


def save(folder: Path, format: str | None, splits: StatedSplits | None) -> None:
    """Keep the options beside an imported copy. Each path is looked up in the copy by its ending."""
    if not format and not splits:
        return
    content = saved(folder)
    if checked := from_options(folder, format, None).format:
        content["format"] = checked
    if splits:
        files = [path.relative_to(folder) for path in files_below(folder)]
        everything = {each for path in files for each in (path, *path.parents[:-1])}
        content["splits"] = {}
        for split, entry in _entries(splits):
            content["splits"].setdefault(split, []).append(_by_ending(entry, everything, folder))
    write_text(folder / SAVED, yaml.safe_dump(content, allow_unicode=True))


def saved(folder: Path) -> SavedOptions:
    """The `format` and the `splits` that were kept, with paths from the folder."""
    path = folder / SAVED
    content = read_yaml(path, ("format", "splits")) if path.is_file() else {}
    try:
        return msgspec.convert(content, SavedOptions)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: it should hold a format, and a list of paths for each split ({error}).") from None


def _by_ending(entry: str, paths: set[Path], folder: Path) -> str:
    parts = PureWindowsPath(entry).parts
    for start in range(len(parts)):
        matches = sorted(path for path in paths if path.parts[start - len(parts) :] == parts[start:])
        if len(matches) > 1:
            raise InputError(f"{entry!r} could be {folder / matches[0]} or {folder / matches[1]}.")
        if matches:
            return matches[0].as_posix()
    raise InputError(f"{entry!r} is not among the files that were imported into {folder}.")


def _entries(splits: StatedSplits) -> Entries:
    entries = []
    for word, value in splits.items():
        if (split := SPLIT_WORDS.get(str(word).lower())) is None:
            raise unknown("split", word, SPLITS)
        entries += [(split, str(each)) for each in (value if isinstance(value, list | tuple) else [value]) if each]
    return entries


def is_description(path: Path) -> bool:
    """Other YAML files, such as `mkdocs.yml`, need not even be valid."""
    if not path.name.lower().endswith((".yaml", ".yml")) or path.name == SAVED:
        return False
    try:
        content = _content(path)
    except InputError:
        has_keys = re.search(r"(?im)^(?:names\s*:|(?:train|val)\s*: *[\w./])", read_head(path, None))
        return bool(has_keys) or path.stem.lower() in ("data", "dataset")
    splits = (content.get(word) for word in SPLIT_WORDS)
    return "names" in content or any(isinstance(each, str | list) and each not in SWITCHES for each in splits)


def root_of(path: Path) -> Path:
    """The folder that a `data.yaml` describes: its `path` if that exists here, or else its own."""
    stated = path.parent / as_path(str(_content(path).get("path", ".")))
    return stated if stated.is_dir() else path.parent


def read(path: Path, is_named: bool, with_splits: bool = True) -> Description:
    """A file that `is_named` by the user is followed wherever it leads. One found in a folder describes that folder."""
    content = _content(path)
    findings = Findings()
    root = root_of(path)
    format = content.get("format")
    if format is not None and str(format).lower() not in FORMATS:
        findings.notice("layout", f"'format' is none of {', '.join(FORMATS)}, and is passed over in", [path])
        format = None
    entries = _split_entries(content, path) if with_splits else []
    if not is_named and (own := in_a_copy(entries, root, path, findings)):
        entries = own
        root = path.parent
    labels = absolute(root, content["labels"]) if isinstance(content.get("labels"), str) else None
    if labels and not labels.exists():
        findings.faults.append(f"{path}: 'labels' is {content['labels']!r}, which is not below {root}.")
    findings.notice("layout", "Keys that are passed over", _misspelt_keys(content, path))
    return Description(
        path=path,
        format=format and str(format).lower(),
        names=_names(content, path),
        splits=located(entries, root, path, "roboflow" in content, findings),
        labels=labels if labels and labels.is_dir() else None,
        has_keypoints="kpt_shape" in content,
        findings=findings,
    )


def _content(path: Path) -> dict[str, Any]:
    text_keys = ("names", "path", "labels", *SPLIT_WORDS)
    content: dict[str, Any] = {}
    for key, value in read_yaml(path, [*text_keys, *map(str.title, text_keys)]).items():
        if value is None or value in NOTHING:
            continue
        first = content.setdefault(str(key).lower(), value)
        if first != value:
            raise InputError(f"{path}: {key!r} is given twice, in different case. Keep one.")
    return content


def _misspelt_keys(content: dict[str, Any], path: Path) -> Iterator[str]:
    stated = {SPLIT_WORDS.get(key, key) for key in content}
    absent = [key for key in (*SPLITS, "names") if key not in stated]
    for key in content:
        if key not in SPLIT_WORDS and (meant := get_close_matches(key, absent, 1, cutoff=0.6)):
            yield f"{path}: {key!r}, where {meant[0]!r} may be meant"


def _names(content: dict[str, Any], path: Path) -> list[str] | None:
    names = content.get("names")
    if names is None:
        return None
    if isinstance(names, dict):
        by_number = {int(key): name for key, name in names.items() if re.fullmatch("[0-9]{1,9}", str(key))}
        names = [by_number.get(label) for label in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise InputError(f"{path}: 'names' should be a list of classes, or number them from 0 without a gap.")
    if str(content.get("nc", len(names))) != str(len(names)):
        raise InputError(f"{path}: 'nc' is {content['nc']}, but there are {len(names)} names.")
    return names


def _split_entries(content: dict[str, Any], path: Path) -> Entries:
    stated = {word: content[word] for word in SPLIT_WORDS if word in content}
    for word, value in stated.items():
        if not all(isinstance(each, str) for each in (value if isinstance(value, list) else [value])):
            raise InputError(f"{path}: {word!r} should be a path or a list of paths.")
    return _entries(stated)
