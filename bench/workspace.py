"""Where data, runs, reports and the user's own papers live."""

from contextlib import suppress
from pathlib import Path

Location = str | Path

PAPER_FILE = "paper.yaml"


def keep_out_of_git(folder: Path, *patterns: str) -> Path:
    """Make `folder`, and have git ignore the patterns in it, or by default all of it. Call it before writing there.

    Lines that its `.gitignore` has are kept. A user who wants the files in git turns `PATTERN` into `!PATTERN`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ".gitignore"
    content = path.read_bytes() if path.exists() else b""
    listed = {line.strip().removeprefix(b"!") for line in content.splitlines()}
    missing = [pattern.encode() for pattern in patterns or ("*",) if pattern.encode() not in listed]
    if missing:
        with path.open("ab") as file:
            if content and not content.endswith(b"\n"):
                file.write(b"\n")
            file.write(b"\n".join(missing) + b"\n")
    return folder


class Workspace:
    def __init__(self, root: Location = ".") -> None:
        self.root = Path(root)
        self.raw = self.root / "data" / "raw"
        self.prepared = self.root / "data" / "prepared"
        self.definitions = self.root / "data" / "datasets.yaml"
        self.papers = self.root / "papers"
        self.runs = self.root / "runs"
        self.predictions = self.root / "predictions"
        self.reports = self.root / "reports"

    @property
    def cache(self) -> Path:
        """For what can be made again. Users may delete it at any time, so ask for it anew before each use."""
        folder = self.root / "data" / "cache"
        with suppress(OSError):  # a workspace that we may only read
            keep_out_of_git(folder)
        return folder
