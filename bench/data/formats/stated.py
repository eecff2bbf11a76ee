"""What users state about a dataset, once it has been read from their options or their `data.yaml`."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.data.formats.findings import Findings

HOW_TO_STATE_SPLITS = "State the splits with --train, --val and --test, or with those keys in a data.yaml"


@dataclass(frozen=True)
class Description:
    path: Path | None = None
    format: str | None = None
    names: list[str] | None = None
    splits: dict[str, list[Path]] = field(default_factory=dict)  # lists, folders and files of labels that exist
    labels: Path | None = None  # the only folder in which to look for label files
    has_keypoints: bool = False
    findings: Findings = field(default_factory=Findings, compare=False)

    @property
    def places(self) -> list[Path]:
        return [place for own in self.splits.values() for place in own]

    def overridden(self, options: "Description") -> "Description":
        return replace(self, format=options.format or self.format, splits=options.splits or self.splits)
