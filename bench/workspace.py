"""Where data, runs and reports live."""

from pathlib import Path

Location = str | Path


class Workspace:
    def __init__(self, root: Location = ".") -> None:
        self.root = Path(root)
        self.raw = self.root / "data" / "raw"
        self.prepared = self.root / "data" / "prepared"
        self.cache = self.root / "data" / "cache"
        self.runs = self.root / "runs"
        self.predictions = self.root / "predictions"
        self.reports = self.root / "reports"
