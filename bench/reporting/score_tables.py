"""Scores, comparisons and diagnoses as tables."""

from collections.abc import Iterable, Mapping

from bench.reporting.formats import Panel, Table
from bench.scoring.compare import Comparison, Difference
from bench.scoring.diagnosis import KINDS, NEAR, Diagnosis, size_names
from bench.scoring.metrics import Scores
from bench.scoring.protocols import PROTOCOLS
from bench.scoring.score import lowered_means

NUMBERS = range(1, 99)
PERCENT = "Scores are in percent. A dash means that there is no truth to measure on."


def percent(figure: float | None, sign: str = "", digits: int = 1) -> str:
    return "-" if figure is None else f"{100 * figure:{sign}z.{digits}f}"


def _grid(title: str, corner: str, rows: Mapping[str, Mapping[str, float | None]], columns: Iterable[str]) -> Panel:
    """A cell is empty where its row has no such figure."""
    names = list(columns)
    cells = [[row, *(percent(own[name]) if name in own else "" for name in names)] for row, own in rows.items()]
    return Panel(title, [corner, *names], cells, NUMBERS)


def scores_table(by_protocol: dict[str, Scores]) -> Table:
    panels, notes = _one(*next(iter(by_protocol.items()))) if len(by_protocol) == 1 else _several(by_protocol)
    for name, each in by_protocol.items():
        if each.reference:
            rows = [
                [figure, percent(ours, digits=4), percent(each.reference[figure], digits=4)]
                for figure, ours in each.figures.items()
            ]
            title = f"The {name} protocol beside pycocotools. The largest difference is {each.off_reference:.1g}."
            panels.append(Panel(title, ["Figure", "bench", "pycocotools"], rows, NUMBERS))
    return Table([], panels, [PERCENT, *notes, *lowered_means(by_protocol)])


def _has_own_sizes(name: str) -> bool:
    return "APm" in PROTOCOLS[name].metrics


def _one(name: str, scores: Scores) -> tuple[list[Panel], list[str]]:
    sizes = dict(zip(size_names(PROTOCOLS[name]), scores.by_size.values(), strict=True))
    panels = [
        _grid("", "Protocol", {name: scores.figures}, scores.figures),
        _grid(f"By class, under {name}", "Class", scores.by_class, scores.figures),
        _grid(f"By size, under {name}", "Size", sizes, next(iter(sizes.values()))),
    ]
    return panels, [] if _has_own_sizes(name) else [f"{name}'s own toolkit has no sizes. These are AI-TOD's."]


def _several(by_protocol: dict[str, Scores]) -> tuple[list[Panel], list[str]]:
    figures = {name: each.figures for name, each in by_protocol.items()}
    overall = _grid(
        "", "Protocol", figures, (c for c in ("AP50", "AP", "AP75", "P", "R") if any(c in f for f in figures.values()))
    )
    rows = [
        [*row, each.cap, f"{each.over_cap:,}"] for row, each in zip(overall.rows, by_protocol.values(), strict=True)
    ]
    panels = [Panel("", [*overall.header, "Cap", "Lost to it"], rows, NUMBERS)]

    classes: dict[str, dict[str, float | None]] = {}
    sizes: dict[str, dict[str, float | None]] = {}
    for name, each in by_protocol.items():
        for label, ap50 in each.class_ap50.items():
            classes.setdefault(label, {})[name] = ap50
        for size, own in zip(size_names(PROTOCOLS[name]), each.by_size.values(), strict=True):
            sizes.setdefault(size, {})[name] = own["AP50"]
    by_start = dict(sorted(sizes.items(), key=lambda each: set(each[1]) == {"coco"}))
    panels += [
        _grid("AP50 by class", "Class", classes, by_protocol),
        _grid("AP50 by size", "Size", by_start, by_protocol),
    ]
    notes = ["Only coco and aitod have sizes of their own. The others are given AI-TOD's."]
    if any(each.gaps for each in by_protocol.values()):
        panels.append(_gaps(by_protocol))
        notes.append(
            "The rules change one at a time, in the order shown. One that moves AP50 by under 0.05 is left out."
        )
    return panels, notes


def _gaps(by_protocol: dict[str, Scores]) -> Panel:
    start = next(name for name, each in by_protocol.items() if not each.gaps)
    rows = []
    for name, each in by_protocol.items():
        if name == start:
            continue
        rows.append([name, percent(sum(step.change for step in each.gaps), "+"), "in all", ""])
        for cause, change, about in each.gaps:
            lost = {"cap": each.over_cap, "ignored regions": each.in_regions}.get(cause)
            if abs(change) >= 0.0005:
                rows.append(["", percent(change, "+"), cause, about + (f": {lost:,} detections" if lost else "")])
    title = f"Why AP50 differs from {percent(by_protocol[start].figures['AP50'])} under {start}, in points"
    return Panel(title, ["Protocol", "Change", "Cause", "Its rule"], rows, range(1, 2))


def comparison_table(comparison: Comparison, first: str, second: str) -> Table:
    def panel(corner: str, differences: dict[str, Difference]) -> Panel:
        rows = []
        for name, (one, two, change, low, high) in differences.items():
            if low is None or high is None:
                interval, verdict = "-", "too few scenes"
            else:
                interval = f"{percent(low, '+', 2)} to {percent(high, '+', 2)}"
                verdict = "B is better" if low > 0 else "A is better" if high < 0 else "no clear difference"
            rows.append([name, percent(one, "", 2), percent(two, "", 2), percent(change, "+", 2), interval, verdict])
        return Panel("", [corner, "A", "B", "B - A", "95% interval", "Verdict"], rows, range(1, 5))

    protocol = comparison.protocol
    panels = [panel(f"Under {protocol}", comparison.figures), panel(f"{protocol} AP50", comparison.class_ap50)]
    notes = [
        f"Scores are in percent. Intervals: {comparison.resamples:,} resamples of {comparison.scenes:,} scenes.",
        "A scene is an image, its tiles, or a video's frames. Intervals cover their choice, not the noise of training.",
        "Each row stands alone: of twenty in which nothing differs, one is expected to show a difference.",
    ]
    sizes = zip(PROTOCOLS[protocol].sizes, size_names(PROTOCOLS[protocol]), strict=True)
    notes.append(f"Sizes: {', '.join(f'{short} is {long}' for (short, *_), long in sizes)}.")
    return Table([f"A: {first}", f"B: {second}"], panels, notes)


def diagnosis_table(diagnosis: Diagnosis) -> Table:
    def counted(corner: str, names: Iterable[str], rows: Iterable[Iterable[int]]) -> Panel:
        cells = [[name, *(f"{count:,}" for count in row)] for name, row in zip(names, rows, strict=True)]
        return Panel("", [corner, *(kind.capitalize() for kind in KINDS)], cells, NUMBERS)

    by_class, matching = diagnosis.counts.sum(axis=1), diagnosis.matching_sweep
    labels = diagnosis.listed_labels
    nms = [
        [f"{threshold:.1f}", *(f"{value:,}" if name == "detections" else percent(value) for name, value in row.items())]
        for threshold, row in diagnosis.nms_sweep.items()
    ]
    panels = [
        counted(
            "Class", [*(diagnosis.classes[label] for label in labels), "all"], [*by_class[labels], by_class.sum(axis=0)]
        ),
        counted("Size", diagnosis.sizes, diagnosis.counts.sum(axis=0)),
        _grid(
            "AP by the IoU that a hit needs, at any confidence",
            "IoU",
            {f"{threshold:.2f}": row for threshold, row in list(matching.items())[::2]},
            ("all", *diagnosis.sizes),
        ),
        Panel("After NMS at each IoU, at any confidence", ["IoU", *diagnosis.nms_sweep[1.0]], nms, NUMBERS),
    ]
    notes = [
        "An object is found or missed. A false alarm is counted under its own class and size, as the first that fits:",
        "a duplicate has an IoU of 0.5 with an object of its class; a confused one, with one of another class;",
        f"a mislocated one has at least {NEAR} with any object; the rest are background.",
    ]
    return Table(
        [
            diagnosis.caption,
            f"Errors at IoU 0.5, among the detections with a score of {diagnosis.confidence:g} or more.",
        ],
        panels,
        [
            " ".join(notes),
            "NMS can only remove more: a threshold above the one that made the file changes nothing.",
            PERCENT,
        ],
    )
