"""The commands on predictions, from bench or any other framework."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import bench
from bench.cli import options
from bench.cli.options import HERE

PROTOCOLS = "coco, aitod, yolov5, ultralytics, visdrone, dota, dota-v1.5 or voc"
DEFAULT = "By default the dataset's own, or else aitod."

Truth = Annotated[str, Argument(help="A dataset's name or folder, a data.yaml or a COCO file.")]
Predictions = Annotated[
    Path, Argument(help="COCO JSON, CSV, a run's folder, or a folder or zip of YOLO, VisDrone or DOTA text files.")
]
Protocol = Annotated[str | None, Option(help=f"{PROTOCOLS}. {DEFAULT}")]
Split = Annotated[str | None, Option(help="By default test, or else val.")]
FirstClass = Annotated[
    int | None, Option(metavar="N", help="The number that the predictions give to the truth's first class.")
]
AsWritten = Annotated[
    bool, Option("--as-written", help="Score the file even if its boxes show that it was meant otherwise.")
]


def score(
    truth: Truth,
    predictions: Predictions,
    protocol: Annotated[
        str | None, Option(help=f"{PROTOCOLS}; or all, with the reasons for their gaps. {DEFAULT}")
    ] = None,
    split: Split = None,
    reference: Annotated[bool, Option("--reference", help="Also run pycocotools. Exits 1 if it disagrees.")] = False,
    first_class: FirstClass = None,
    as_written: AsWritten = False,
    as_json: options.Json = False,
    workspace: options.Workspace = HERE,
) -> None:
    """Score predictions, from bench or any other framework."""
    from bench.reporting.score_tables import scores_table

    scores = bench.score(
        truth,
        predictions,
        protocol,
        split,
        workspace,
        reference=reference,
        first_class=first_class,
        as_written=as_written,
    )
    if as_json:
        print(json.dumps({name: each.to_json() for name, each in scores.items()}))
    else:
        print(scores_table(scores), end="")
    if any(each.off_reference > 1e-6 for each in scores.values()):
        raise Exit(1)


def compare(
    truth: Truth,
    a: Predictions,
    b: Annotated[Path, Argument(help="Other predictions on the same images.")],
    protocol: Protocol = None,
    split: Split = None,
    resamples: Annotated[int, Option(help="How often the scenes are drawn anew.")] = 1000,
    seed: Annotated[int, Option(help="Decides the draws.")] = 0,
    first_class: FirstClass = None,
    as_written: AsWritten = False,
    as_json: options.Json = False,
    workspace: options.Workspace = HERE,
) -> None:
    """Say whether B's gain over A is more than the choice of images."""
    from bench.reporting.score_tables import comparison_table

    comparison = bench.compare(
        truth,
        a,
        b,
        protocol,
        split,
        workspace,
        resamples=resamples,
        seed=seed,
        first_class=first_class,
        as_written=as_written,
    )
    if as_json:
        print(json.dumps(comparison.to_json()))
    else:
        print(comparison_table(comparison, str(a), str(b)), end="")


def diagnose(
    truth: Truth,
    predictions: Predictions,
    protocol: Protocol = None,
    split: Split = None,
    confidence: Annotated[
        float | None, Option(help="Count errors from this score. By default, where F1 peaks.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="For the figures. By default, in reports/diagnoses/.")
    ] = None,
    first_class: FirstClass = None,
    as_written: AsWritten = False,
    as_json: options.Json = False,
    workspace: options.Workspace = HERE,
) -> None:
    """Show what went wrong, by class and size, with curves and sweeps."""
    from bench.progress import note
    from bench.reporting.score_plots import check_folder
    from bench.reporting.score_tables import diagnosis_table

    check_folder(out)
    diagnosis = bench.diagnose(
        truth,
        predictions,
        protocol,
        split,
        workspace,
        confidence=confidence,
        first_class=first_class,
        as_written=as_written,
    )
    print(json.dumps(diagnosis.to_json()) + "\n" if as_json else diagnosis_table(diagnosis), end="", flush=True)
    note(f"The figures are in {bench.plot_diagnosis(diagnosis, out, workspace)[0].parent}.")
