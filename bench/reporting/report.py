"""One self-contained page with every paper's claims, tables and figures, and where each number came from."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from bench import papers
from bench.errors import InputError
from bench.files import write_json, write_text
from bench.progress import note
from bench.reporting import panels
from bench.reporting.plots import plot_of, why_not
from bench.reporting.tables import table_of
from bench.stored import DamagedFile
from bench.studies import caveats
from bench.studies.metrics import METRICS, values_of
from bench.studies.results import Study, studies_in
from bench.studies.verdicts import cells
from bench.workspace import Location, Workspace, keep_out_of_git

VERDICTS = ("matches", "differs", "inconclusive", "not comparable", "not run")
TITLE = b"<title>Which claims hold</title>"


def report(workspace: Location = ".") -> Path:
    """Write `reports/index.html`. A paper's smoke test or bare counts are shown only where it has nothing better."""
    papers.look_in(workspace)
    everything, sections = studies_in(workspace), []
    path = Workspace(workspace).reports / "index.html"
    if path.exists() and TITLE not in path.read_bytes():
        raise InputError(f"{path} exists, and is not bench's report. Move it away, or give another --workspace.")
    for name in dict.fromkeys([*papers.installed(), *(study.results["paper"] for study in everything)]):
        own = sorted(
            (each for each in everything if each.results["paper"] == name), key=lambda s: s.fitness(None), reverse=True
        )
        shown = [each for each in own if each.trained_rows and not each.results["quick"]] or own[:1]
        title = papers.installed().get(name, {}).get("title", "")
        sections.append({"name": name, "title": title, "claims": _claims(shown), "studies": list(map(_study, shown))})

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    keep_out_of_git(path.parent, f"/{path.name}")  # it shows some of the data's images
    write_text(path, template.render(papers=sections, verdicts=VERDICTS))
    return path


def _claims(studies: list[Study]) -> dict[str, list[list[str]]]:
    """By verdict, each from the study that fits its table best."""
    found: dict[str, list[list[str]]] = {verdict: [] for verdict in VERDICTS}
    for name in studies[0].results["tables"] if studies else ():
        study = max(studies, key=lambda each: each.fitness(name))
        layout = study.results["tables"][name]
        claims = [cell for cell in cells(study, layout, study.results["protocol"]) if cell.claim]
        for cell, row in zip(claims, panels.claims("", layout, claims).rows, strict=True):
            found[str(cell.verdict)].append([layout["title"], *row[:4], cell.reason])
    return found


def _study(study: Study) -> dict[str, Any]:
    results = study.results
    runs = [
        [label, str(run["seed"]), run["key"] or f"attached: {run['file']}", *_machine(run.get("environment"))]
        for label, row in results["rows"].items()
        for run in row["runs"]
        if not row["of"]
    ]
    tables = {name: table_of(study, name) for name in results["tables"]}
    return {
        "name": study.name,
        "caption": study.caption(),
        "leak_check": caveats.leak_check(study),
        "leaks": study.leaks,
        "results": results,
        "tables": tables,
        "figures": _figures(study),
        "runs": runs,
    }


def _figures(study: Study) -> list[dict[str, str]]:
    figures, damage = [], None
    for name, layout in study.results["plots"].items():
        path = study.folder / f"{name}.png"
        try:
            if why_not(study, name):
                continue
            content = (path if path.exists() else plot_of(study, name)[0]).read_bytes()
        except DamagedFile as error:
            damage = error
            continue
        figures.append({"title": layout["title"], "png": base64.b64encode(content).decode()})
    if damage:
        note(f"The report lacks some figures. {damage}")
    return figures


def _machine(environment: dict[str, Any] | None) -> list[str]:
    if environment is None:
        return ["", ""]
    return [
        environment["hardware"],
        ", ".join(f"{name} {environment['packages'][name]}" for name in ("bench", "torch")),
    ]


def write_metrics(study: Study) -> None:
    """Each row's means, in a file that `dvc metrics show` and `dvc metrics diff` read."""
    means = {
        label: {
            name: sum(values) / len(values)
            for name in ("mAP50", "mAP")
            if (values := values_of(row, METRICS[name], study.results["protocol"]))
        }
        for label, row in study.results["rows"].items()
        if row["runs"] and not study.is_stale(label)
    }
    write_json(study.folder / "metrics.json", means)
