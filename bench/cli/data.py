"""The commands on datasets."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import bench
from bench.cli import options
from bench.cli.options import HERE

if TYPE_CHECKING:
    from bench.data.dataset import Dataset

Source = Annotated[str, Argument(metavar="NAME|PATH", help=options.DATA_HELP)]
NewName = Annotated[str | None, Option(help="The new dataset's name. By default, it is made from the options.")]
Scale = Annotated[
    str | None,
    Option(metavar="LOW:HIGH", help="For 16-bit images: the values, or percentiles (1%:99%), of black and white."),
]
Bands = Annotated[str | None, Option(metavar="R,G,B", help="For TIFFs: the bands to use, from 1. One alone is grey.")]
Format = Annotated[str | None, Option(help="Which labels to read, such as coco, voc or yolo. By default, any.")]
SPLIT_HELP = "The {} split: a list of images, a folder or a COCO file. It can be repeated."
Train = Annotated[list[Path] | None, Option(metavar="PATH", help=SPLIT_HELP.format("train"))]
Val = Annotated[list[Path] | None, Option(metavar="PATH", help=SPLIT_HELP.format("val"))]
Test = Annotated[list[Path] | None, Option(metavar="PATH", help=SPLIT_HELP.format("test"))]


def _reading(format: str | None, *paths: list[Path] | None) -> dict[str, Any]:
    """The keyword arguments that say how to read a folder, from --format, --train, --val and --test."""
    splits = {split: own for split, own in zip(("train", "val", "test"), paths, strict=True) if own}
    return {"format": format, "splits": splits or None}


def _summarise(*datasets: "Dataset") -> None:
    from bench.reporting.dataset_tables import summary

    print(*map(summary, datasets) if datasets else ["The workspace holds no dataset yet.\n"], sep="\n", end="")


def fetch(
    name: Annotated[str, Argument(help="A name from 'bench list datasets'.")],
    mirror: Annotated[str | None, Option(metavar="URL", help="A folder that serves the same archives.")] = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Download and prepare a dataset, or say how to get it."""
    _summarise(bench.fetch_data(name, mirror, workspace))


def import_(
    name: Annotated[str, Argument(help="A name from 'bench list datasets', or a new one.")],
    sources: Annotated[
        list[Path], Argument(metavar="ARCHIVE_OR_FOLDER...", help="They are copied, and never changed.")
    ],
    format: Format = None,
    train: Train = None,
    val: Val = None,
    test: Test = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Copy a dataset into the workspace, and prepare it."""
    _summarise(bench.import_data(name, sources, workspace, **_reading(format, train, val, test)))


def prepare(
    name: Annotated[str | None, Argument(help="By default, every dataset in the workspace.")] = None,
    no_dvc: Annotated[bool, Option("--no-dvc", help="Leave DVC's files alone, as a stage must.")] = False,
    workspace: options.Workspace = HERE,
) -> None:
    """Bring data/prepared and DVC's files up to date."""
    _summarise(*bench.prepare_data(name, not no_dvc, workspace))


def derive(
    source: Source,
    name: Annotated[str, Argument(help="The new dataset's name.")],
    split: Annotated[
        str | None, Option(metavar="7:1:2", help="Shares of train, val and test. With two, test stays as it is.")
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="REGEX", help="Keep together images whose names give the same match. By default, sequences."),
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="CLASS", help="Its objects become background.")] = None,
    merge: Annotated[list[str] | None, Option(metavar="A,B=C", help="Join or rename classes.")] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Detections on its objects are neither hits nor false alarms.")
    ] = None,
    scale: Scale = None,
    bands: Bands = None,
    format: Format = None,
    train: Train = None,
    val: Val = None,
    test: Test = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Make a dataset with other splits, classes or scaling."""
    reading = _reading(format, train, val, test)
    dataset = bench.derive_data(
        source,
        name,
        split,
        group,
        drop or (),
        merge or (),
        ignore or (),
        workspace,
        scale=scale,
        bands=bands,
        **reading,
    )
    _summarise(dataset)


def tile(
    source: Source,
    size: Annotated[int, Option(metavar="PX", help="A tile's side.")] = 1024,
    gap: Annotated[int, Option(metavar="PX", help="By how much neighbours overlap.")] = 200,
    drop_cut: Annotated[
        bool, Option("--drop-cut", help="Leave out objects of which 70% or less is on a tile.")
    ] = False,
    name: NewName = None,
    format: Format = None,
    train: Train = None,
    val: Val = None,
    test: Test = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Make a tiled dataset, by DOTA's rule."""
    _summarise(bench.tile_data(source, size, gap, drop_cut, name, workspace, **_reading(format, train, val, test)))


def synth(
    frames: Annotated[int | None, Option(help="Split 7:1:2 into train, val and test. Default 2000.")] = None,
    size: Annotated[int | None, Option(metavar="PX", help="A frame's side. Default 608.")] = None,
    seed: Annotated[int | None, Option(help="Decides everything. Default 0.")] = None,
    density: Annotated[float | None, Option(help="How many vehicles, as a multiple. Default 1.")] = None,
    clutter: Annotated[
        float | None, Option(help="Decoys, hiding, haze, blur and noise, from 0 to 1. Default 1.")
    ] = None,
    name: NewName = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Draw a synthetic air-to-ground dataset."""
    given = {"frames": frames, "size": size, "seed": seed, "density": density, "clutter": clutter}
    _summarise(bench.synth_data(name, workspace, **{key: value for key, value in given.items() if value is not None}))


def audit(
    source: Source,
    as_json: options.Json = False,
    format: Format = None,
    train: Train = None,
    val: Val = None,
    test: Test = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Count a dataset, plot its sizes, and list its faults and leaks."""
    from bench.progress import note
    from bench.reporting.dataset_tables import audit_table

    report = bench.audit_data(source, workspace, **_reading(format, train, val, test))
    print(json.dumps(report.to_json()) + "\n" if as_json else audit_table(report), end="", flush=True)
    if paths := bench.plot_sizes(report.dataset, workspace):
        note(f"The sizes are plotted in {paths[0]}")


def show(
    source: Source,
    images: Annotated[
        list[str] | None, Argument(metavar="[IMAGE]...", help="Names or paths of images. By default, a sample.")
    ] = None,
    split: Annotated[str | None, Option(help="Take the images from this split.")] = None,
    count: Annotated[int, Option(help="How many to sample.")] = 6,
    seed: Annotated[int, Option(help="Another seed gives another sample.")] = 0,
    with_class: Annotated[str | None, Option("--class", help="Sample images that have this class.")] = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="By default, reports/data/NAME.")] = None,
    scale: Scale = None,
    bands: Bands = None,
    format: Format = None,
    train: Train = None,
    val: Val = None,
    test: Test = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Draw the labels on some images, with zoomed insets."""
    more = {"with_class": with_class, "scale": scale, "bands": bands} | _reading(format, train, val, test)
    paths = bench.show_data(source, images or (), split, count, seed, out, workspace, **more)
    print(*paths, sep="\n")


def export(
    source: Source,
    out: Annotated[Path, Argument(help="A new or empty folder.")],
    format: Annotated[str, Option(help="coco, yolo or voc.")],
    jpeg: Annotated[bool, Option("--jpeg", help="Write tiles as JPEG, not PNG.")] = False,
    workspace: options.Workspace = HERE,
) -> None:
    """Write a dataset for another framework, with the same splits."""
    print(bench.export_data(source, out, format, jpeg, workspace))
