"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.errors import InputError

DATA_HELP = "A dataset's name, a folder of images and their labels, or a data.yaml."

Model = Annotated[str, Argument(help="A name from 'bench list models' or a model file, with any changes: yolov5s+p2.")]
Workspace = Annotated[Path, Option(metavar="FOLDER", help="The folder that holds data/, runs/ and reports/.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Jobs = Annotated[
    int | None, Option(help="Runs at once on each device. By default one, or on a GPU up to four small ones.")
]
Slurm = Annotated[bool, Option("--slurm", help="Submit the runs as a Slurm job array, and wait for them.")]
Sbatch = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="An option of sbatch's; time is in minutes.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with scores as fractions.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change the recipe; see 'bench list settings'.")
]
Paper = Annotated[str | None, Option(help="By default, that of the latest study.")]
Study = Annotated[str | None, Option(help="A name or its start. By default the latest, a real one before a quick one.")]

HERE = Path()


def parsed(settings: list[str] | None) -> dict[str, str]:
    values = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in --set epochs=50, not {setting!r}.")
        values[key.strip()] = value
    return values


def for_slurm(wanted: bool, given: list[str] | None) -> dict[str, str] | None:
    if any("=" not in each for each in given or ()):
        raise InputError("--sbatch takes KEY=VALUE, as in --sbatch partition=gpu.")
    return parsed(given) if wanted or given else None


def attachments(given: list[str] | None) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for row, equals, path in (each.partition("=") for each in given or ()):
        if not equals:
            raise InputError(f"--attach takes ROW=FILE, as in --attach YOLOv8=found.json, not {row!r}.")
        files.setdefault(row.strip(), []).append(path)
    return files
