"""The command line. It parses, calls and prints, and imports nothing heavy until a command needs it."""

import sys

import typer

from bench.cli import models, studies
from bench.errors import InputError, TrainingError

app = typer.Typer(
    help="Rebuild the tables of small-object detection papers, and see which of their claims hold.",
    epilog="Example: bench reproduce fmcm-yolo --quick",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for name, command, example in (
    ("reproduce", studies.reproduce, "fmcm-yolo --data my-dataset --rows A,J --set epochs=50"),
    ("table", studies.table, "ablation --format latex"),
    ("plot", studies.plot, "loss --study quick"),
    ("train", models.train, "yolov5s+p2 --data my-dataset --set size=320"),
    ("predict", models.predict, "fmcm-yolo:J photos --set confidence=0.25 --out found.json"),
    ("score", models.score, "truth.json found.json --protocol all"),
    ("cost", models.cost, "fmcm-yolo --classes 1"),
    ("list", studies.listing, "runs"),
):
    app.command(name, epilog=f"\b\nExample: bench {name} {example}")(command)


def main() -> None:
    try:
        app()
    except (InputError, TrainingError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(1 if isinstance(error, TrainingError) else 2)
