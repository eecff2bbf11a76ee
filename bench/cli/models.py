"""The commands on one model."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import bench
from bench.cli import options
from bench.cli.options import HERE
from bench.errors import InputError

if TYPE_CHECKING:
    from bench.prediction.evaluate import Trained

RunName = Annotated[str, Argument(help="A run's folder, its model or row, or the start of its key.")]


def train(
    model: options.Model,
    data: Annotated[str, Option(help=options.DATA_HELP)],
    seed: Annotated[int, Option(help="Decides the starting weights, the order of the data and its augmentation.")] = 0,
    settings: options.Settings = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    workspace: options.Workspace = HERE,
) -> None:
    """Train one model and score it."""
    trained = bench.train(model, data, seed, options.parsed(settings), device, workspace)
    _print_scores(trained, as_json)


def evaluate(
    run: RunName,
    data: Annotated[str | None, Option(help=f"{options.DATA_HELP} By default, the run's own.")] = None,
    split: Annotated[str | None, Option(help="By default test, or else val.")] = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    workspace: options.Workspace = HERE,
) -> None:
    """Score a trained run, on its own data or on other data."""
    _print_scores(bench.evaluate(run, data, split, device, workspace), as_json)


def _print_scores(trained: "Trained", as_json: bool) -> None:
    from bench.reporting.score_tables import scores_table

    if as_json:
        figures = {name: each.figures for name, each in trained.scores.items()}
        result = {"run": str(trained.run.folder), "split": trained.split, "scores": figures}
        print(json.dumps(result | {"class_ap50": trained.scores["coco"].class_ap50}))
    else:
        chosen_on = ", on which the checkpoint was also chosen" if trained.chose_the_checkpoint else ""
        print(f"{trained.run.folder}, scored on the {trained.split} split{chosen_on}.\n")
        print(scores_table(trained.scores), end="")


def predict(
    run: RunName,
    images: Annotated[str, Argument(help="An image, a folder of images or a video; with --split, a dataset.")],
    split: Annotated[str | None, Option(help="Take the images from this split of a dataset.")] = None,
    tile: Annotated[int | None, Option(metavar="PX", help="Predict on tiles of this side, and merge them.")] = None,
    gap: Annotated[int, Option(metavar="PX", help="By how much the tiles overlap.")] = 200,
    merge: Annotated[str, Option(help="across (tiles only), or devkit (DOTA's NMS at 0.3).")] = "across",
    format: Annotated[str, Option(help="coco, a JSON file; or yolo, visdrone or dota, a folder of text.")] = "coco",
    out: Annotated[Path | None, Option(metavar="PATH", help="By default, a new name in predictions/.")] = None,
    draw: Annotated[Path | None, Option(metavar="FOLDER", help="Also draw the boxes, into a new folder.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="confidence, nms_iou, max_detections, size or precision."),
    ] = None,
    device: options.Device = "auto",
    workspace: options.Workspace = HERE,
) -> None:
    """Detect objects with a trained run, and save them."""
    from bench.data.predictions import check_target
    from bench.files import require_new_or_empty
    from bench.progress import note

    check_target(out and out.expanduser(), format)
    if draw:
        require_new_or_empty(draw.expanduser())
        if out and out.expanduser().resolve().is_relative_to(draw.expanduser().resolve()):
            raise InputError(f"--out lies in {draw}, which is for the pictures alone. Name another place.")
    values = options.parsed(settings)
    predictions = bench.predict(run, images, split, values, tile, gap, merge, device, workspace)
    note(f"{len(predictions.detections):,} detections in {len(predictions.images):,} images.")
    print(predictions.save(out, format))
    if draw and "confidence" in values:
        predictions.draw(draw, confidence=0)
    elif draw:
        predictions.draw(draw)


def cost(
    model: options.Model,
    classes: Annotated[int | None, Option(help="By default its paper's or its file's, or else 80.")] = None,
    size: Annotated[int | None, Option(metavar="PX", help="The input's side: by default its paper's, or 640.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="width, depth, size or an option of a change.")
    ] = None,
    latency: Annotated[bool, Option("--latency", help="Also time it, as the next four options say.")] = False,
    batch: Annotated[int, Option(help="Images at once.")] = 1,
    precision: Annotated[str, Option(help="mixed or full. Most CPUs have only float32.")] = "mixed",
    nms: Annotated[bool, Option("--nms", help="Include decoding and NMS.")] = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    workspace: options.Workspace = HERE,
) -> None:
    """Count a model's parameters and operations, and time it."""
    from bench.cli import printing
    from bench.papers.library import Library
    from bench.papers.shapes import shape_of

    shape = shape_of(model, Library.open(workspace), classes, size, options.parsed(settings))
    counted = bench.cost(model, **asdict(shape), workspace=workspace)
    timed = None
    if latency:
        timed = bench.latency(
            model, **asdict(shape), batch=batch, precision=precision, nms=nms, device=device, workspace=workspace
        )
    if as_json:
        print(json.dumps(asdict(counted) | ({"latency": asdict(timed)} if timed else {})))
        return
    printing.cost(model, shape.classes, counted)
    if timed:
        printing.latency(timed)


def doctor(device: options.Device = "auto", as_json: options.Json = False) -> None:
    """Check that this machine can train, and that the speed-ups hold on it."""
    from bench.cli import printing

    checkup = bench.doctor(device)
    if as_json:
        print(json.dumps(asdict(checkup) | {"passed": checkup.passed}))
    else:
        printing.checkup(checkup)
    raise Exit(0 if checkup.passed else 1)
