"""Models by name. A name is a baseline, a paper or a paper's row, followed by any changes: `yolov5s+p2+casa`.

Names map to import paths, which load on use, so listing models needs no torch.
"""

from bench import papers
from bench.errors import InputError, unknown

_YOLO = "bench.models.yolo_design"
BASELINES = {name: f"{_YOLO}:{name.upper()}" for name in ("yolov5n", "yolov5s", "yolov5m")}
_CHANGES = {name: f"{_YOLO}:{name.upper()}" for name in ("p2", "iou", "giou", "diou", "ciou", "eiou", "siou", "mpdiou")}


def changes() -> dict[str, str]:
    """The import path of every change. A paper's own changes carry its name: `fmcm-yolo.casa`."""
    own = {
        f"{name}.{change}": path
        for name, paper in papers.installed().items()
        for change, path in paper.get("changes", {}).items()
    }
    return _CHANGES | own


def models() -> dict[str, list[str]]:
    """Every named model, as its baseline followed by its changes."""
    named = {name: [name] for name in BASELINES} | {f"{name}-p2": [name, "p2"] for name in BASELINES}
    for name, paper in papers.installed().items():
        rows = {
            row: [
                paper["base"],
                *(f"{name}.{each}" if each in paper.get("changes", {}) else each for each in row_changes),
            ]
            for row, row_changes in paper["rows"].items()
        }
        named[name] = rows[paper["full_model"]]
        named |= {f"{name}:{row}": parts for row, parts in rows.items()}
    return named


def spell_out(name: str) -> str:
    """The one full spelling of a model's name: its baseline, then its changes in alphabetical order."""
    model, *extra = name.split("+")
    known = models()
    if model not in known:
        raise unknown("model", model, known)
    base, *own = known[model]
    return "+".join([base, *sorted({_full_name(change) for change in own + extra})])


def _full_name(change: str) -> str:
    known = changes()
    matches = [change] if change in known else [name for name in known if name.endswith(f".{change}")]
    if not matches:
        raise unknown("change", change, known)
    if len(matches) > 1:
        raise InputError(f"Several papers have a change named {change!r}. Say which: {', '.join(matches)}.")
    return matches[0]
