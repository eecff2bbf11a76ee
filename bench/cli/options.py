"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bench.errors import InputError
from bench.external import Cost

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
FEWEST_PARAMS = 1000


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


def costs(given: list[str] | None) -> dict[str, Cost]:
    stated: dict[str, dict[str, Any]] = {}
    for each in given or ():
        parts = re.fullmatch(r"(.+)\.(params|gflops|megabytes|size)=\s*(\d+(?:\.\d+)?)\s*(M?)", each.strip())
        if parts is None or (parts[4] and parts[2] != "params"):
            raise InputError(
                "--cost takes a row with its params, gflops, megabytes or size, "
                f"as in --cost YOLOX.params=8.97M or --cost YOLOX.gflops=26.8, not {each!r}."
            )
        row, key, number, millions = parts.groups()
        value = round(float(number) * 1e6) if millions else float(number)
        if key == "params" and value < FEWEST_PARAMS:
            raise InputError(f"--cost {each}: no detector is so small. For millions, write {number}M.")
        stated.setdefault(row, {})[key] = value
    return {row: Cost(**values) for row, values in stated.items()}
