"""Brings datasets into a workspace. Each function ends with the dataset prepared and recorded by DVC."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from bench.data import catalogue
from bench.data.dataset import Dataset
from bench.data.formats import description
from bench.data.formats.description import StatedSplits
from bench.data.formats.layout import split_in
from bench.data.locking import exclusive, out_of_git, scratch_for, sweep
from bench.data.obtaining import archives, pipeline
from bench.data.obtaining.download import download
from bench.data.preparation.preparing import load_named
from bench.errors import InputError, unknown
from bench.files import checksum, files_below
from bench.progress import note
from bench.workspace import Location, Workspace


def prepare_data(name: str | None = None, use_dvc: bool = True, workspace: Location = ".") -> list[Dataset]:
    """Prepare one dataset or, by default, every one that the workspace holds."""
    place = Workspace(workspace)
    known = catalogue.known(place)
    if name is not None and name not in known:
        raise unknown("dataset", name, known)
    names = [name] if name else [n for n in known if (place.raw / n).is_dir() or (place.prepared / n).is_dir()]
    datasets = [load_named(each, place) for each in names]
    for dataset in datasets:
        for notice in dataset.notices:
            note(str(notice))
    if use_dvc and names:
        for each in names:  # and on through the parents, as they are added
            if (parent := known[each].get("from", "")) in known and parent not in names:
                names.append(parent)
        pipeline.record(names[::-1], place)
    return datasets


def fetch_data(name: str, mirror: str | None = None, workspace: Location = ".") -> Dataset:
    """Download a catalogued dataset. `mirror` is the address of a folder that holds the same archives."""
    place = Workspace(workspace)
    if name not in catalogue.entries():
        raise unknown("dataset", name, catalogue.entries())
    if mirror and urlsplit(mirror).scheme not in ("http", "https"):
        raise InputError(f"A mirror's address starts with http or https, unlike {mirror!r}. For a folder, use import.")
    source = catalogue.source_of(name, place)
    entry = catalogue.entries()[source.name] if source else {}
    if "manual" in entry and (instructions := catalogue.how_to_get(name, place)):
        raise InputError(f"{instructions} bench cannot download it for you.")
    if source and "downloads" in entry:
        note(f"{source.name}: {entry['source']}\nLicence: {entry['licence']}\nCite: {entry['citation']}")
        _download_all(entry, mirror, source, place.cache / "downloads" / source.name)
    return prepare_data(name, workspace=workspace)[0]


def _download_all(entry: catalogue.Entry, mirror: str | None, raw: Path, downloads: Path) -> None:
    parts = {file: raw / archives.stem(Path(file)) for file in entry["downloads"]}
    if other := next((path for path in raw.glob("[!.]*") if path not in parts.values()), None):
        raise InputError(f"{other} holds an imported copy. To download the dataset instead, move that folder away.")
    for file, facts in entry["downloads"].items():
        if parts[file].exists():
            continue
        if not (downloads / file).exists():
            url = f"{mirror.rstrip('/')}/{file}" if mirror else facts.get("url") or f"{entry['base_url']}/{file}"
            download(url, downloads / file, [facts[key] for key in ("sha256", "other_sha256") if key in facts])
        _bring(downloads / file, parts[file], entry.get("only"))
        (downloads / file).unlink()


def import_data(
    name: str,
    sources: Location | Sequence[Location],
    workspace: Location = ".",
    *,
    format: str | None = None,
    splits: StatedSplits | None = None,
) -> Dataset:
    """Copy archives or folders into `data/raw/NAME`, beside any that are there. The name may be a new one.

    `format` and `splits` are as for `load_dataset`, and are kept with the copy.
    """
    place = Workspace(workspace)
    entry = catalogue.known(place).get(name, {})
    raw = place.raw / name
    if name not in catalogue.entries():
        catalogue.check_name(name)
    if "from" in entry or "scenes" in entry:
        raise InputError(f"{name!r} is made by bench, from {entry.get('from', 'nothing')}. Import under another name.")
    description.from_options(raw, format, None)  # refuses an unknown format before anything is copied
    for source in [sources] if isinstance(sources, str | Path) else sources:
        path = Path(source).expanduser().resolve()
        if not path.exists():
            raise InputError(f"{source}: no such file or folder.")
        if raw.resolve().is_relative_to(path) or path.is_relative_to(raw.resolve()):
            raise InputError(f"{source} and {raw} lie within one another. Choose a workspace outside the dataset.")
        part = archives.stem(path).lstrip(".")
        if re.fullmatch(r"part\d+", part):  # DOTA has a part1.zip in the folder of each split
            part = f"{part}-{split_in(path.parts[-3:-1])}"
        _bring(path, raw / part, entry.get("only"))
    description.save(raw, format, splits)
    dataset = prepare_data(name, workspace=workspace)[0]
    if outside := [image.path for image in dataset.images if ".." in image.path.parts[len(place.root.parts) :]]:
        note(
            f"{len(outside):,} images, such as {outside[0].resolve()}, lie outside the copy, so DVC does not keep them."
        )
    return dataset


def _bring(source: Path, target: Path, only: str | None) -> None:
    def content(folder: Path) -> dict[Path, str]:
        return {path.relative_to(folder): checksum(path) for path in files_below(folder)}

    raw = target.parent
    sweep(raw.parent)
    _name_old_imports(raw.parent)
    # Beside the dataset's folder and not in it, so that a killed import leaves nothing that looks like data.
    with exclusive(out_of_git(raw)), scratch_for(raw) as partial:
        archives.unpack(source, partial, only)
        if target.exists() and content(target) != content(partial):
            raise InputError(f"{target} holds other files than {source}. To replace them, move that folder away first.")
        if not target.exists():
            raw.mkdir(exist_ok=True)
            partial.rename(target)


def _name_old_imports(folder: Path) -> None:
    """Release 0.1 left `.RANDOM/files` behind when it was killed. A user's `.original/files` looks just the same."""
    for files in folder.glob(f".{'[a-z0-9_]' * 8}/files"):
        note(f"{files.parent} looks like the remains of an import that was killed. Delete it, unless it is yours.")
