"""Keeps `data.dvc` and `dvc.yaml`, through DVC's own command line."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import yaml

from bench.data import catalogue
from bench.errors import InputError
from bench.files import read_text, write_text
from bench.workspace import Workspace, keep_out_of_git

FILES = ("data.dvc", "dvc.yaml", "dvc.lock")
ABANDONED_AFTER = 3600  # seconds without a write


def record(names: list[str], workspace: Workspace) -> None:
    """Give each prepared dataset its stage, and pin the raw files that it came from."""
    root = workspace.root
    if not any((folder / ".dvc" / "config").is_file() for folder in (root.resolve(), *root.resolve().parents)):
        _initialise(root)
    if (root / ".dvc").is_dir():  # without git DVC ignores nothing, and the folder may become a repository later
        keep_out_of_git(root / ".dvc", "/config.local", "/tmp", "/cache")
    for unfinished in root.glob(".dvc/cache/files/md5/*/.*.tmp"):  # DVC never deletes those of a killed command
        if time.time() - unfinished.stat().st_ctime > ABANDONED_AFTER:
            unfinished.unlink()
    sources = {name: catalogue.source_of(name, workspace) for name in names}
    raw = sorted({source.name for source in sources.values() if source and source.parent == workspace.raw})
    pins = [_pin(f"data/raw/{name}", root) for name in raw]
    stages = [_add_stage(name, source, workspace) for name, source in sources.items()]
    if json.loads(_dvc(root, "status", "--json", *pins, *stages)):
        # Only these paths, since other datasets may not have been pulled. Without relinking, no file is rewritten.
        if pins:
            _dvc(root, "add", "--no-relink", *pins)
        _dvc(root, "commit", "--force", "--no-relink", *stages)


def _initialise(root: Path) -> None:
    def git(*arguments: str) -> bool:
        if not shutil.which("git"):
            return False
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True).returncode == 0

    if (root / ".git").exists():
        _dvc(root, "init")
    else:
        is_tracked = git("rev-parse", "--git-dir") and not git("check-ignore", "-q", ".dvc")
        _dvc(root, "init", "--subdir" if is_tracked else "--no-scm")
    # In the project's own settings, so that they also hold when the user runs DVC.
    _dvc(root, "config", "core.analytics", "false")
    _dvc(root, "config", "core.check_update", "false")


def _pin(path: str, root: Path) -> str:
    """`dvc add` cannot name the file that it writes, so we write the entry, and it fills in the hash."""
    pins = _content(root / "data.dvc")
    outs = pins.get("outs") or []
    if path not in (out["path"] for out in outs):
        pins["outs"] = [*outs, {"hash": "md5", "path": path}]
        write_text(root / "data.dvc", yaml.safe_dump(pins, sort_keys=False))
    return path


def _add_stage(name: str, raw: Path | None, workspace: Workspace) -> str:
    stage = f"prepare-{name.replace('.', '_')}"
    command = f"bench data prepare {name} --no-dvc"
    known = catalogue.known(workspace)
    parent = workspace.prepared / known[name]["from"] if known[name].get("from") in known else None
    deps = sorted({Path(os.path.relpath(path, workspace.root)).as_posix() for path in (parent, raw) if path})
    existing = (_content(workspace.root / "dvc.yaml").get("stages") or {}).get(stage)
    if existing and existing.get("cmd") != command:
        raise InputError(f"{workspace.root / 'dvc.yaml'}: the stage {stage!r} is not bench's. Rename it.")
    if not existing or sorted(existing.get("deps", [])) != deps:
        options = [f"--deps={path}" for path in deps] + [f"--outs=data/prepared/{name}"]
        if name in catalogue.defined(workspace):
            options.append(f"--params=data/{workspace.definitions.name}:{name}")
        _dvc(workspace.root, "stage", "add", "--force", "--name", stage, *options, command)
    return stage


def _content(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        return yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None


def _dvc(root: Path, *arguments: str) -> str:
    # DVC has no variable for its check for updates, but it makes none where CI is set.
    quiet = os.environ | {"DVC_NO_ANALYTICS": "1", "CI": "1"}
    before = {path: path.read_bytes() for name in FILES if (path := root / name).exists()}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "dvc", *arguments], cwd=root, env=quiet, capture_output=True, text=True
    )
    if not done.returncode:
        return done.stdout
    for path, content in before.items():  # DVC writes them in place, and they hold the user's own entries too
        if path.read_bytes() != content:
            path.write_bytes(content)
    cause = done.stderr.strip()
    if os.strerror(errno.ENOSPC) in cause:
        cause = "the disk has no room for DVC's copy. Free some space, and run 'bench data prepare'."
    raise InputError(f"The data is ready to use, but 'dvc {' '.join(arguments)}' failed: {cause}")
