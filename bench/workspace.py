"""Where data, runs, reports and the user's own papers live."""

from functools import cached_property
from pathlib import Path

Location = str | Path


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

    @cached_property
    def cache(self) -> Path:
        """For what can be made again. It grows to gigabytes, so it keeps itself out of git."""
        folder = self.root / "data" / "cache"
        if not (folder / ".gitignore").exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        return folder
