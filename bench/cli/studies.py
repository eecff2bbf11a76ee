"""The commands on papers and their results."""

from typing import Annotated

from typer import Argument, Exit, Option

import bench
from bench.cli import options
from bench.cli.options import HERE
from bench.papers.figures import FIGURES
from bench.papers.metrics import PRIMARY_METRICS


def reproduce(
    paper: Annotated[str, Argument(help="A name from 'bench list papers'.")],
    quick: Annotated[bool, Option("--quick", help="A smoke test: narrow models on easy synthetic frames.")] = False,
    data: Annotated[str | None, Option(help=f"{options.DATA_HELP} By default, the paper's.")] = None,
    rows: Annotated[str | None, Option(metavar="A,J", help="Train only these rows.")] = None,
    seeds: Annotated[int | None, Option(help="Runs for each row: 3, which a finding needs, or 1 with --quick.")] = None,
    settings: options.Settings = None,
    attach: Annotated[
        list[str] | None,
        Option(metavar="ROW=FILE", help="A competitor's predictions. Repeat it for more rows or seeds."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        Option(metavar="ROW.KEY=VALUE", help="That competitor's params, gflops or megabytes: YOLOX.params=8.97M."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs and estimate their time.")] = False,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    slurm: options.Slurm = False,
    sbatch: options.Sbatch = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Train a paper's rows, and render its tables and figures."""
    from bench.cli import printing
    from bench.progress import note
    from bench.workflows import MissingData

    chosen = None if rows is None else [row.strip() for row in rows.split(",")]
    request = (paper, quick, data, chosen, seeds, options.parsed(settings), device, workspace)
    attached, costs = options.attachments(attach), options.costs(cost)
    if dry_run:
        printing.planned_runs(bench.dry_run(*request, attach=attached))
        return
    try:
        study = bench.reproduce(
            *request, attach=attached, costs=costs, jobs=jobs, slurm=options.for_slurm(slurm, sbatch)
        )
    except MissingData as missing:
        printing.outcome(missing.study)
        raise
    note(f"Every table and figure is in {study.folder}")
    printing.outcome(study)


def study(
    models: Annotated[list[str], Argument(help="Names from 'bench list models'. Gains are over the first.")],
    data: Annotated[str, Option(help=options.DATA_HELP)],
    base: Annotated[
        str, Option(help="The YOLOv5, YOLOv8, YOLO11 or model file on which the papers' changes are rebuilt.")
    ] = "yolov5s",
    seeds: Annotated[int, Option(help="Runs for each model. An interval needs three.")] = 3,
    primary_metric: Annotated[
        str, Option(help=f"The one that gets findings: {', '.join(PRIMARY_METRICS)}. Choose it beforehand.")
    ] = "mAP50",
    settings: options.Settings = None,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    slurm: options.Slurm = False,
    sbatch: options.Sbatch = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Compare any models on one base, recipe and dataset."""
    from bench.cli import printing
    from bench.progress import note

    result = bench.study(
        models,
        data,
        base,
        seeds,
        options.parsed(settings),
        device,
        workspace,
        jobs=jobs,
        slurm=options.for_slurm(slurm, sbatch),
        primary_metric=primary_metric,
    )
    note(f"Every table and figure is in {result.folder}")
    printing.outcome(result)


def table(
    name: Annotated[
        str, Argument(help="effects, ablation, comparison, per-class, claims, or another from 'bench list papers'.")
    ],
    paper: options.Paper = None,
    study: options.Study = None,
    protocol: Annotated[str | None, Option(help="Any that 'bench score' takes. By default, the paper's.")] = None,
    format: Annotated[str, Option(help="text, md, csv, latex or json.")] = "text",
    workspace: options.Workspace = HERE,
) -> None:
    """Print a table from stored results, beside the paper's numbers."""
    print(bench.table(name, paper, study, protocol, workspace).render(format), end="")


def plot(
    name: Annotated[str, Argument(help=f"{', '.join(FIGURES)}, or the name of a sweep's table.")],
    paper: options.Paper = None,
    study: options.Study = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Draw a figure from stored results, as PNG and PDF."""
    print(*bench.plot(name, paper, study, workspace), sep="\n")


def report(workspace: options.Workspace = HERE) -> None:
    """Write one page with every finding, claim, table and figure."""
    print(bench.report(workspace))


def check(
    update: Annotated[bool, Option("--update", help="Accept what is measured now as the baseline.")] = False,
    seed: Annotated[int, Option(help="Of the short training.")] = 0,
    workspace: options.Workspace = HERE,
) -> None:
    """Hold fresh counts, losses and a short training against the committed baseline."""
    from bench.reporting.check import summary

    result = bench.check(update, seed, workspace)
    print(summary(result), end="")
    raise Exit(0 if result.passed else 1)


def new(
    name: Annotated[str, Argument(help="Small letters, digits and '-'.")], workspace: options.Workspace = HERE
) -> None:
    """Start a paper of your own, with one example block."""
    from bench.progress import note

    print(bench.new_paper(name, workspace))
    note(f"Edit its blocks.py and paper.yaml, then try 'bench reproduce {name} --quick'.")


def listing(
    kind: Annotated[str | None, Argument(help="papers, models, changes, datasets, runs, studies or settings.")] = None,
    as_json: options.Json = False,
    workspace: options.Workspace = HERE,
) -> None:
    """List what is installed, and what the workspace holds."""
    print(bench.listing(kind, workspace).render("json" if as_json else "text"), end="")
