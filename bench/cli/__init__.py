"""The command line. It parses, calls and prints, and imports nothing heavy until a command needs it."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable

import typer

from bench.cli import data, models, runs, scoring, studies
from bench.errors import InputError, TrainingError
from bench.phrases import error_message

command: Callable[..., None]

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
    ("study", studies.study, "yolov5s fmcm-yolo uav-sce --data my-dataset --seeds 3"),
    ("table", studies.table, "ablation --format latex"),
    ("plot", studies.plot, "loss --study quick"),
    ("report", studies.report, "--workspace my-project"),
    ("check", studies.check, "--update"),
    ("new", studies.new, "my-paper"),
    ("train", models.train, "yolov5s+p2 --data my-dataset --set size=320"),
    ("evaluate", models.evaluate, "fmcm-yolo:J --data other-dataset --split val"),
    ("predict", models.predict, "fmcm-yolo:J photos --set confidence=0.25 --out found.json"),
    ("export", runs.export, "fmcm-yolo:J --out model.onnx --set confidence=0.25"),
    ("score", scoring.score, "truth.json found.json --protocol all"),
    ("compare", scoring.compare, "truth.json baseline.json mine.json"),
    ("diagnose", scoring.diagnose, "VisDrone2019-DET-val results.zip"),
    ("cost", models.cost, "fmcm-yolo --classes 1"),
    ("doctor", models.doctor, "--device cuda:1"),
    ("list", studies.listing, "runs"),
    ("clean", runs.clean, "--delete"),
):
    app.command(name, epilog=f"\b\nExample: bench {name} {example}")(command)

data_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, epilog="Example: bench data fetch hit-uav")
app.add_typer(data_app, name="data", help="Fetch, import, derive, tile, draw, audit, show and export datasets.")
for name, command, example in (
    ("fetch", data.fetch, "hit-uav"),
    ("import", data.import_, "ai-tod AI-TOD_wo_xview train_images.zip"),
    ("prepare", data.prepare, "dota-v"),
    ("derive", data.derive, "hit-uav hit-uav-by-flight --split 7:1:2 --ignore DontCare"),
    ("tile", data.tile, "dota-v1.5 --size 1024 --gap 200"),
    ("synth", data.synth, "--frames 500 --seed 1"),
    ("audit", data.audit, "my-dataset"),
    ("show", data.show, "my-dataset --split val --count 12"),
    ("export", data.export, "dota-v dota-v-for-yolo --format yolo"),
):
    data_app.command(name, epilog=f"\b\nExample: bench data {name} {example}")(command)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # whose bindings would print pages about the objects that were not freed
        gc.freeze()


def _drop_unwritable_output() -> None:
    """Python would try it again at exit, and fail with a message of its own."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that cannot show a class's name
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # or torch logs each lack of memory that is dealt with
    # Imports make many objects and little garbage. Searching them, now and at exit, is much of a short command.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        try:
            app()
        finally:
            sys.stdout.flush()  # or a full disk would show only at exit, as a traceback
    except (InputError, TrainingError, OSError, MemoryError) as error:
        print(error_message(error), file=sys.stderr)
        _drop_unwritable_output()
        sys.exit(1 if isinstance(error, TrainingError) else 2)
    except Exception as error:
        from bench.tracebacks import own_frames, with_own_frames

        if not own_frames(error):  # a fault of bench's, whose whole traceback helps to mend it
            raise
        sys.exit(with_own_frames(error))
