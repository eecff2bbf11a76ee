"""Finds the model file that a name stands for, and the modules that its paper supplies. This needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from bench.errors import InputError
from bench.files import digest
from bench.models.model_files.reading import ModelFile, parse
from bench.models.model_files.source import Source, find_file, read_source

Given = Literal["inputs", "outputs", "repeats", "strides", "classes"]


class PaperModule(msgspec.Struct):
    code: str  # its import path
    takes: list[Given]  # before the arguments that the file writes


class PaperFolder(NamedTuple):
    path: Path
    modules: Mapping[str, PaperModule]
    bases: list[str]  # with the paper's name in front, as in `my-paper.ours.yaml`


@dataclass(frozen=True)
class FileFinder:
    papers: Mapping[str, PaperFolder] = field(default_factory=dict)
    # A file is read once, so that a command keeps to one model even if the file is edited while it trains.
    _read: dict[str, ModelFile] = field(default_factory=dict)

    def read(self, name: str) -> ModelFile:
        if name not in self._read:
            self._read[name] = parse(read_source(*self._path_and_paper(name)))
        return self._read[name]

    def with_source(self, name: str, source: Source) -> "FileFinder":
        """In which the name stands for this text, whatever has become of the file."""
        return replace(self, _read={name: parse(source)})

    def modules_of(self, file: ModelFile) -> dict[str, PaperModule]:
        """Those of its paper's modules that it uses."""
        paper = self.papers.get(file.source.paper)
        used = {layer.module for layer in file.architecture.layers}
        return {name: module for name, module in paper.modules.items() if name in used} if paper else {}

    def digest_of(self, file: ModelFile) -> str:
        """Blind to the file's path, comments and layout, and to where its paper's folder lies."""
        modules = {each: [own.code.rpartition(".")[2], own.takes] for each, own in self.modules_of(file).items()}
        return digest([msgspec.to_builtins(file.architecture), modules])

    def exists(self, name: str) -> bool:
        return find_file(self._path_and_paper(name)[0]) is not None

    def has_digest(self, name: str, known: str) -> bool:
        try:
            return self.digest_of(self.read(name)) == known
        except InputError:
            return False

    def has_changed(self, name: str, known: str) -> bool:
        """A file that is gone has not been seen to change."""
        return self.exists(name) and not self.has_digest(name, known)

    def _path_and_paper(self, name: str) -> tuple[Path, str]:
        """A file is a paper's if that paper has it as a base, or holds it in its folder."""
        for paper, folder in self.papers.items():
            if name in folder.bases and name.startswith(f"{paper}."):
                return folder.path / name.removeprefix(f"{paper}."), paper
        path = Path(name).expanduser()
        holders = [paper for paper, folder in self.papers.items() if path.resolve().is_relative_to(folder.path)]
        return path, holders[0] if holders else ""
