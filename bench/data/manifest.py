"""Compares a copy of a dataset with its publisher's counts."""

from collections import Counter

from bench.data import catalogue
from bench.data.dataset import Dataset, Notice

OTHER_VERSION = "other version"


def differences(dataset: Dataset, entry: catalogue.Entry) -> list[str]:
    lines = []
    for split, expected in entry.get("counts", {}).items():
        part = None
        if split == "all":
            part = dataset
        elif split in dataset.splits:
            part = dataset.split(split)
        by_class = Counter(dataset.classes[label] for label in part.boxes.label.tolist()) if part else Counter()
        found = {"images": len(part.images) if part else 0, "boxes": by_class.total()}
        pairs = [(what, found[what], expected[what]) for what in found if what in expected]
        if part:
            by_name = zip(entry.get("classes", ()), expected.get("classes", ()), strict=False)
            pairs += [(name, by_class[name], wanted) for name, wanted in by_name]
        if wrong := [f"{what} {count:,} (expected {wanted:,})" for what, count, wanted in pairs if count != wanted]:
            caveat = ", by unverified counts" if expected.get("unverified") else ""
            lines.append(f"{'in all' if split == 'all' else split}: {', '.join(wrong)}{caveat}")
    return lines


def with_verdict(dataset: Dataset) -> Dataset:
    """A dataset that bears a catalogued name, and not its counts, says so wherever it is used."""
    if lines := differences(dataset, catalogue.entries().get(dataset.name.lower(), {})):
        return dataset.with_notices(
            Notice(OTHER_VERSION, f"This is another version of {dataset.name} than the published one", lines)
        )
    return dataset
