"""Starts a paper of the user's own."""

import shutil
from pathlib import Path

from bench.errors import InputError
from bench.files import atomic
from bench.papers.library import STUDY, Library
from bench.papers.reading import check_name
from bench.workspace import PAPER_FILE, Location, Workspace


def new_paper(name: str, workspace: Location = ".") -> Path:
    """Make `papers/NAME/`, with a `paper.yaml` and one example block."""
    check_name(name, "paper")
    library = Library.open(workspace)
    folder = Workspace(workspace).papers / name.replace("-", "_")
    if folder.exists() or name in (*library.registry.models, STUDY):
        raise InputError(f"The name {name!r} is taken. Choose another.")
    with atomic(folder) as partial:
        partial.mkdir()
        for file in (PAPER_FILE, "blocks.py"):
            shutil.copyfile(Path(__file__).with_name("template") / file, partial / file)
    return folder
