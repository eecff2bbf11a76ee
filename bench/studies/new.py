"""Starts a paper of the user's own."""

import shutil
from pathlib import Path

from bench import papers
from bench.errors import InputError
from bench.files import atomic
from bench.models import registry
from bench.workspace import Location, Workspace


def new_paper(name: str, workspace: Location = ".") -> Path:
    """Make `papers/NAME/`, with a `paper.yaml` and one example block."""
    papers.check_name(name, "paper")
    papers.look_in(workspace)
    folder = Workspace(workspace).papers / name.replace("-", "_")
    if folder.exists() or name in (*registry.models(), "study"):
        raise InputError(f"The name {name!r} is taken. Choose another.")
    with atomic(folder) as partial:
        partial.mkdir()
        for file in (papers.FILE, "blocks.py"):
            shutil.copyfile(Path(__file__).with_name("template") / file, partial / file)
    return folder
