"""Keeps `data/prepared/NAME` up to date with a named dataset's definition and source."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.data import catalogue, manifest
from bench.data.catalogue import Entry
from bench.data.dataset import Dataset
from bench.data.formats import recognise
from bench.data.formats.description import root_of
from bench.data.locking import exclusive, out_of_git, scratch_for, sweep
from bench.data.preparation import prepared, stamps
from bench.data.preparation.definition import Definition
from bench.data.preparation.deriving import as_catalogued, derive, with_notices_of
from bench.errors import InputError
from bench.files import atomic, checksum, digest
from bench.progress import note
from bench.workspace import Workspace

DESCRIPTIVE = (
    *("about", "source", "licence", "citation", "counts", "protocol"),
    *("downloads", "base_url", "manual", "train_images"),
)


def load_named(name: str, workspace: Workspace) -> Dataset:
    """The dataset of that name, even if there is a folder of that name too."""
    ensure_prepared(name, workspace)
    folder = workspace.prepared / name
    entry = catalogue.known(workspace)[name]
    if "scenes" in entry:
        return manifest.with_verdict(recognise.read(folder, "voc"))
    dataset = prepared.read(folder, workspace.root)
    return manifest.with_verdict(replace(dataset, protocol=entry.get("protocol", dataset.protocol)))


def ensure_prepared(name: str, workspace: Workspace) -> None:
    """Make `data/prepared/NAME` if it is absent or damaged, or its source or definition has changed."""
    if instructions := catalogue.how_to_get(name, workspace):
        raise InputError(instructions)
    entry = {key: value for key, value in catalogue.known(workspace)[name].items() if key not in DESCRIPTIVE}
    definition = Definition.of(entry, f"{workspace.definitions}: {name!r}")
    folder = workspace.prepared / name
    with suppress(OSError):  # a shared copy may be read-only
        sweep(workspace.raw)
        if workspace.raw.joinpath(name).is_dir():
            out_of_git(workspace.raw / name)

    with ExitStack() as stack:
        with suppress(OSError):  # where no lock can be made, no table can be either
            stack.enter_context(exclusive(out_of_git(folder)))
            sweep(workspace.prepared)
        if definition.scenes is not None:
            _draw(folder, entry, definition)
            return
        # Reading the source is the real check. The receipt spares it while nothing has changed.
        state = _state_of_source(name, definition, workspace)
        receipt = workspace.cache / f"prepared-{name}.txt"
        with suppress(OSError):
            if state and receipt.read_bytes() == _receipt(entry, state, folder):
                return
        is_self_contained = _refresh(folder, entry, definition, workspace)
        if state and is_self_contained:
            with suppress(OSError):
                receipt.write_bytes(_receipt(entry, state, folder))


def _receipt(entry: Entry, state: str, folder: Path) -> bytes:
    return digest([entry, state, _checksums(folder), prepared.FORMAT, recognise.VERSION]).encode()


def _checksums(folder: Path) -> list[str]:
    return [checksum(path) for path in (folder / prepared.RECORD, folder / prepared.BOXES) if path.exists()]


def _state_of_source(name: str, definition: Definition, workspace: Workspace) -> str | None:
    """Something that changes whenever the source does, where that can be told without reading it."""
    if definition.source in catalogue.known(workspace):
        ensure_prepared(definition.source, workspace)
        return digest(_checksums(workspace.prepared / definition.source))
    path = workspace.root / definition.source if definition.source else workspace.raw / name
    return stamps.state(path) if path.is_dir() and not prepared.named_at(path) else None


def _refresh(folder: Path, entry: Entry, definition: Definition, workspace: Workspace) -> bool:
    """Read the source, and replace the tables if they differ. Returns whether its state covers all that was read."""
    record = prepared.open_record(folder)
    stored = prepared.read_if_whole(folder, workspace.root)
    is_old = bool(record and record["format"] < prepared.FORMAT)
    try:
        source, is_self_contained = _read_source(folder.name, definition, workspace)
    except InputError as error:
        if not (record and stored and is_old and _old_source_is_unchanged(record, folder.name, entry, workspace)):
            raise
        note(f"{folder.name} stays as an earlier release prepared it, but check it. This release refuses it: {error}")
        return False

    made_from: dict[str, Any] = dict(entry)
    if definition.source is None:
        made_from["stamp"] = stamps.stamp(workspace.raw / folder.name)
    made_from["tables"] = prepared.digest_of(source, workspace.root)
    if record and stored and record["made_from"] == made_from:
        dataset = with_notices_of(source, stored, definition)
        is_current = True
    else:
        dataset = derive(source, definition, workspace) if definition.source else source
        is_current = False
        if stored and is_old:
            is_current = prepared.digest_of(stored, workspace.root) == prepared.digest_of(dataset, workspace.root)
            if not is_current:
                note(f"{folder.name} no longer reads as an earlier release stored it, and is prepared anew.")
    # Some kinds of notice stop training, so they must not be out of date either.
    if stored and is_current and _kinds(stored) == _kinds(dataset):
        return is_self_contained
    if is_current and not os.access(workspace.prepared, os.W_OK):  # the stored tables will do, with today's notices
        for notice in dataset.notices:
            note(str(notice))
        return False
    _make(folder, lambda partial: prepared.write(partial, dataset, made_from, workspace.root))
    return is_self_contained


def _old_source_is_unchanged(record: dict[str, Any], name: str, entry: Entry, workspace: Workspace) -> bool:
    """A record in format 1 holds its definition and a stamp of its source's folder."""
    path = workspace.root / entry["from"] if "from" in entry else workspace.raw / name
    if "stamp" not in record["made_from"]:  # it was made from a named set, which has been refused in its own right
        return False
    return record["made_from"] == entry | {"stamp": stamps.stamp(path if path.is_dir() else root_of(path))}


def _kinds(dataset: Dataset) -> set[str]:
    return {notice.kind for notice in dataset.notices}


def _read_source(name: str, definition: Definition, workspace: Workspace) -> tuple[Dataset, bool]:
    """The source, and whether all of its files lie in its own folder."""
    if definition.source in catalogue.known(workspace):
        return load_named(definition.source, workspace), True
    path = workspace.root / definition.source if definition.source else workspace.raw / name
    if named := prepared.named_at(path):
        return load_named(*named), False
    is_published = bool(definition.format) and definition.source is None
    dataset = recognise.read(path, definition.format, definition.splits, is_published)
    if definition.source:
        dataset = manifest.with_verdict(dataset)
    elif definition.classes:
        dataset = as_catalogued(dataset, definition.classes)
    return dataset, not (dataset.layout and dataset.layout.outside)


def _draw(folder: Path, entry: Entry, definition: Definition) -> None:
    record = prepared.open_record(folder)
    if record and record["made_from"] == entry:
        return
    from bench.data import synthetic  # brings OpenCV, which reading and scoring do without

    def write(partial: Path) -> None:
        assert definition.scenes is not None
        synthetic.write(definition.scenes, partial)
        prepared.write_record(partial, entry)

    _make(folder, write)


def _make(folder: Path, write: Callable[[Path], None]) -> None:
    if strangers := prepared.strangers_in(folder):
        raise InputError(
            f"{folder} holds files that bench did not make, such as {strangers[0].name}. "
            "Move them away: this folder is rebuilt."
        )
    with scratch_for(folder) as old, atomic(folder) as partial:
        write(partial)
        if folder.exists():  # moved in one step, so that a kill leaves no half that could pass for the user's files
            folder.rename(old)
