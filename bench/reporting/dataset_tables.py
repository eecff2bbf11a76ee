"""A dataset's counts and problems, for people."""

from typing import Any

from bench.data import catalogue
from bench.data.audit import SIZE_BINS, Audit
from bench.data.dataset import Dataset, Notice
from bench.data.formats.findings import FAULT
from bench.data.formats.layout import by_folder
from bench.reporting.formats import Panel, Table

FOLDERS_SHOWN, FAULTS_SHOWN = 8, 200


def summary(dataset: Dataset) -> Table:
    parts = {name: dataset.split(name) for name in dataset.splits}
    rows = [[name, f"{len(part.images):,}", f"{len(part.boxes):,}"] for name, part in parts.items()]
    caption = f"{dataset.name} is prepared. Its classes: {', '.join(dataset.classes)}."
    return Table([caption], [Panel("", ["Split", "Images", "Boxes"], rows, range(1, 3))])


def audit_table(audit: Audit) -> Table:
    report = audit.to_json()
    published, entry = report["published"] or {}, catalogue.entries().get(report["name"].lower(), {})

    def against(split: str, found: dict, key: str) -> list[str]:
        expected = published.get(split, {}).get(key)
        return [f"{found[key]:,}", *([f"{expected:,}" if expected else ""] if published else [])]

    parts = report["splits"] | ({"all": report} if "all" not in report["splits"] else {})
    header = ["Images", "published", "Boxes", "published"] if published else ["Images", "Boxes"]
    header += ["Difficult", "Ignored", "No boxes", "Most boxes"]
    splits = [
        [name, *against(name, part, "images"), *against(name, part, "boxes")]
        + [f"{count:,}" for count in (part["difficult"], sum(part["ignored"].values()))]
        + [f"{part[key]:,}" for key in ("images_without_boxes", "most_boxes_in_an_image")]
        + [part.get("fingerprint", "")]
        for name, part in parts.items()
    ]
    classes = [
        [name, *(f"{n:,}" for n in (*(part["classes"][name] for part in report["splits"].values()), *sizes.values()))]
        for name, sizes in report["sizes"].items()
    ]
    title = "Boxes by class: in each split, then by size (the root of the area, in pixels)."
    if report["boxes"]:
        small = [sum(sum(list(sizes.values())[:bins]) for sizes in report["sizes"].values()) for bins in (2, 3)]
        title += (
            f" The median is {report['median_size']:.1f} px and the mean {report['mean_size']:.1f}; "
            f"{small[0] / report['boxes']:.1%} are under 16 and {small[1] / report['boxes']:.1%} under 32."
        )
    count = sum(len(problem.places) if problem.kind == FAULT else 1 for problem in audit.problems)
    caption = [f"{report['name']}: {count or 'no'} problem{'' if count == 1 else 's'}."]
    caption += [f"{key.capitalize()}: {entry[key]}" for key in ("source", "licence", "citation") if key in entry]
    panels = [
        Panel("", ["Split", *header, "Fingerprint"], splits, range(1, 1 + len(header))),
        Panel(title, ["Class", *report["splits"], *SIZE_BINS], classes, range(1, 99)),
    ]
    if report["layout"]:
        panels.insert(0, _layout_panel(report["layout"]))
    return Table(caption, panels, [line for problem in audit.problems for line in _lines(problem)])


def _layout_panel(found: dict[str, Any]) -> Panel:
    rows: list[list[str]] = []

    def add(role: str, counts: dict[str, int]) -> None:
        shown = list(counts.items())[:FOLDERS_SHOWN]
        if rest := list(counts.values())[FOLDERS_SHOWN:]:
            shown.append((f"and {len(rest):,} more; --json has them all", sum(rest)))
        rows.extend(["" if row else role, f"{count:,}", where] for row, (where, count) in enumerate(shown))

    add("description", by_folder(filter(None, [found["description"]])))
    add("class lists", dict.fromkeys(found["class_lists"], 1))
    for split, files in found["splits"].items():
        add(f"{split} lists", dict.fromkeys(files["lists"], 1))
        add(f"{split} images", files["images"])
        add(f"{split} labels", files["labels"])
    add("passed over", by_folder(path for paths in found["passed_over"].values() for path in paths))
    return Panel(f"Read as {found['format']}, from {found['root']}:", ["Role", "Files", "Where"], rows, range(1, 2))


def _lines(problem: Notice) -> list[str]:
    """Faults must all be mended, so each has a line."""
    if problem.kind != FAULT:
        return [str(problem)]
    lines = [f"Fault: {fault}" for fault in problem.places[:FAULTS_SHOWN]]
    if rest := problem.places[FAULTS_SHOWN:]:
        lines.append(f"There are {len(rest):,} more faults; --json has them all.")
    return lines
