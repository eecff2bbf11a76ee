"""Times bench and its peers in turn, on the same machine, model, images, input size and batch.

    python benchmarks/speed.py DATASET [--plan cpu|gpu] [--pieces training tiled ...] [--toy]

The plan is that of this machine's device unless you name one. `--toy` shrinks every piece, to try the GPU's plan on a
CPU. A figure is a median, with its least and greatest. Ratios above 1 favour bench. docs/speed.md says how to set up
the peers.
"""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from statistics import median

from contenders import CONTENDERS, Task
from timing import HERE, in_turn, show, spread, timed

from bench.data import synthetic
from bench.models.registry import BASELINES


@dataclass(frozen=True)
class Plan:
    pieces: tuple[str, ...]
    models: tuple[str, ...]
    contenders: tuple[str, ...]
    size: int
    batch: int = 16
    epochs: int = 3  # the first is warm-up
    rounds: int = 3
    dense_frames: int = 1000
    dense_epochs: int = 20  # enough for every contender to find the objects, or NMS and scoring would have no work
    scene: int = 4000
    model_batch: int = 16


PLANS = {
    "gpu": Plan(
        ("training", "validation", "ablation", "tiled", "models", "commands"),
        ("yolov5s", "yolov5m"),
        ("bench", "bench-compiled", "yolov5", "ultralytics", "ultralytics-compiled"),
        size=640,
        epochs=6,
    ),
    "cpu": Plan(
        ("training", "tiled", "models", "commands"),
        ("yolov5n",),
        ("bench", "bench-float32", "yolov5", "ultralytics"),
        size=320,
        model_batch=4,
    ),
}
TOY = {"size": 64, "batch": 4, "epochs": 2, "rounds": 1, "dense_frames": 30, "dense_epochs": 2, "scene": 1100}
TOY |= {"model_batch": 2}
HASTY = {"optimiser": "adamw", "lr": 0.005, "nominal_batch": 16, "warmup_epochs": 0, "warmup_bias_lr": 0.01}
HARDWARE = """import torch
gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
cpu = torch.cpu.get_capabilities()["cpu_name"]
print(f"{gpu}; {cpu}, {torch.get_num_threads()} threads; torch {torch.__version__}")
"""


def bench(*arguments, **environment):
    return timed("-m", "bench", *arguments, **environment)


def last_line(done):
    return json.loads(done.output.splitlines()[-1])


def race(name, plan, model, data, scratch):
    """The seconds of each part of one training command."""
    task = Task(str(data), model, plan.size, plan.batch, plan.epochs, str(scratch))
    for labels in Path(data).rglob("*.cache"):  # a peer's, from the round before
        labels.unlink()
    done = timed(HERE / "contenders.py", name, json.dumps(asdict(task)))
    times = last_line(done)

    def between(start, end):
        return [last - first for first, last in zip(times.get(start, ()), times.get(end, ()), strict=False)]

    first, *later = between("train", "trained")
    return {
        **{"whole": done.seconds, "before": times["train"][0] - done.started, "first": first, "epochs": later},
        "validations": between("validate", "validated")[1 : plan.epochs],
        "after": done.started + done.seconds - times["validated"][plan.epochs - 1],
        **{"decoding": sum(between("decode", "decoded")), "anchors": sum(between("anchor", "anchored"))},
        **{"host": done.mebibytes, "gpu": times.get("gpu mebibytes", 0)},
    }


def races(plan, model, data):
    jobs = {name: lambda scratch, name=name: race(name, plan, model, data, scratch) for name in plan.contenders}
    return {
        name: {key: [each[key] for each in own] for key in own[0]} for name, own in in_turn(plan.rounds, jobs).items()
    }


def joined(lists):
    return [each for own in lists for each in own]


def ratios(seconds):
    """Of each peer's median to each of ours."""
    ours = [name for name in seconds if name.startswith("bench")]
    return "; ".join(
        f"{name} {median(seconds[peer]) / median(seconds[name]):.2f}× {peer}"
        for name in ours
        for peer in seconds
        if peer not in ours
    )


def training(plan, data, _):
    images = len(list((data / "images/train").iterdir()))
    for model in plan.models:
        parts, rows = races(plan, model, data), []
        for name, own in parts.items():
            seconds = [spread(own[key], 1) for key in ("whole", "before", "first")]
            steady = [spread((images / each for each in joined(own["epochs"])), 1), spread(joined(own["validations"]))]
            memory = [f"{max(own[key]):,.0f}" for key in ("host", "gpu")]
            rows.append([name, *seconds, *steady, spread(own["after"], 1), *memory])
        header = ["", "Whole command, s", "Before training, s", "First epoch, s", "Then, images/s", "A validation, s"]
        title = f"Training {model}: {images:,} images, size {plan.size}, batch {plan.batch}, {plan.epochs} epochs"
        show(title, [*header, "After training, s", "Host, MiB", "GPU, MiB"], rows)
        print("\nWhole command:", ratios({name: own["whole"] for name, own in parts.items()}))
        print("Steady training:", ratios({name: joined(own["epochs"]) for name, own in parts.items()}))
        if ours := parts.get("bench"):
            print(f"Of our start: decoding {spread(ours['decoding'])} s, anchors {spread(ours['anchors'])} s")


def validation(plan, _, scratch):
    synthetic.write(synthetic.Preset(frames=plan.dense_frames, density=10), scratch / "drawn")
    bench("data", "export", scratch / "drawn", scratch / "dense", "--format=yolo", "--workspace", scratch)
    labels = [len(path.read_text().splitlines()) for path in (scratch / "dense/labels/val").iterdir()]
    contenders = tuple(name for name in plan.contenders if "-" not in name)
    parts = races(replace(plan, epochs=plan.dense_epochs, contenders=contenders), plan.models[0], scratch / "dense")
    seconds = {name: joined(each[-3:] for each in own["validations"]) for name, own in parts.items()}
    title = f"Validating {plan.models[0]} on {len(labels)} drawn frames with {sum(labels):,} objects"
    show(title, ["", "With NMS and scoring, s"], [[name, spread(own)] for name, own in seconds.items()])
    print(f"\n{ratios(seconds)}")


def scaled_like(model):
    """Settings that put a paper's rows on this baseline's scale."""
    design = resolve_name(BASELINES[model].design)
    return {"width": design.width, "depth": design.depth}


def as_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def ablation(plan, data, _):
    model = plan.models[0]
    settings = scaled_like(model) | {"size": plan.size, "batch": plan.batch, "epochs": plan.epochs}
    command = ["reproduce", "fmcm-yolo", "--data", data, "--rows=A,B,C,D,E,F,G,H,I,J", "--seeds=1"]
    jobs = {
        "bench": lambda scratch: bench(*command, *as_options(settings), "--workspace", scratch).seconds,
        "yolov5": lambda scratch: 10 * race("yolov5", plan, model, data, scratch)["whole"],
    }
    seconds = in_turn(plan.rounds, jobs)
    title = f"FMCM-YOLO's rows A to J on {model}, from command to table, against ten times one run of the baseline"
    show(title, ["", "Seconds"], [[name, spread(own, 0)] for name, own in seconds.items()])
    print(f"\n{ratios(seconds)}")


def trained(plan, data, scratch):
    """A workspace with a study of one row, which the pieces that predict share. It learns a little in few epochs."""
    if not (workspace := scratch / "trained").exists():
        settings = as_options({"size": plan.size, "batch": plan.batch, "epochs": plan.epochs} | HASTY)
        bench("study", plan.models[0], "--data", data, "--seeds=1", *settings, "--workspace", workspace)
        shutil.copytree(next((workspace / "runs").iterdir()), workspace / "run")
    return workspace


def tiled(plan, data, scratch):
    folder, program = trained(plan, data, scratch), HERE / "tiled.py"
    confidence = last_line(timed(program, "prepare", folder, data, plan.scene))

    def both(name):
        return timed(program, name, folder, confidence), last_line(timed(program, name, folder, confidence, "warm"))

    outcomes = in_turn(plan.rounds, {name: lambda _, name=name: both(name) for name in ("bench", "sahi")})
    whole = {name: [cold.seconds for cold, _ in own] for name, own in outcomes.items()}
    warm = {name: [seconds for _, (_, seconds) in own] for name, own in outcomes.items()}
    rows = [
        [name, spread(whole[name]), spread(warm[name]), f"{max(cold.mebibytes for cold, _ in own):,.0f}", own[0][1][0]]
        for name, own in outcomes.items()
    ]
    title = f"Tiled prediction of a {plan.scene:,} px scene by {plan.models[0]}, at confidence {confidence:.3f}"
    show(title, ["", "Whole command, s", "In a warm process, s", "Host, MiB", "Boxes"], rows)
    print(f"\nWhole command: {ratios(whole)}\nWarm: {ratios(warm)}")


def models(plan, data, _):
    print(timed(HERE / "steps.py", data, plan.size, plan.model_batch, 2 * plan.rounds).output, end="", flush=True)


def commands(plan, data, scratch):
    here, val = ("--workspace", trained(plan, data, scratch)), data / "images/val"
    jobs = {
        "bench --help": lambda _: bench("--help"),
        "bench list": lambda _: bench("list", *here),
        "bench table comparison": lambda _: bench("table", "comparison", *here),
        "bench plot pr": lambda _: bench("plot", "pr", *here),
        "bench report": lambda _: bench("report", *here),
        "bench predict, on the val images": lambda _: bench("predict", plan.models[0], val, *here),
        "bench train, one epoch on 21 frames": shortest_training,
        "the same, first after installing": lambda own: shortest_training(own, NUMBA_CACHE_DIR=str(own / "numba")),
    }
    rows = [
        [name, spread(each.seconds for each in own), f"{max(each.mebibytes for each in own):,.0f}"]
        for name, own in in_turn(plan.rounds, jobs).items()
    ]
    show("Other commands", ["", "Seconds", "Host, MiB"], rows)


def shortest_training(scratch, *more, **environment):
    """One epoch on a few frames, which is nearly all start-up."""
    synthetic.write(synthetic.Preset(frames=30, size=64, density=40), scratch / "few")
    settings = as_options({"size": 64, "epochs": 1})
    return bench("train", "yolov5n", "--data", scratch / "few", *settings, *more, "--workspace", scratch, **environment)


PIECES = {piece.__name__: piece for piece in (training, validation, ablation, tiled, models, commands)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--plan", choices=list(PLANS))
    parser.add_argument("--toy", action="store_true")
    parser.add_argument("--pieces", nargs="+", choices=list(PIECES))
    parser.add_argument("--contenders", nargs="+", choices=list(CONTENDERS))
    parser.add_argument("--models", nargs="+", choices=[name for name in BASELINES if name.startswith("yolo")])
    for option in ("size", "batch", "epochs", "rounds"):
        parser.add_argument(f"--{option}", type=int)
    given = vars(parser.parse_args())
    print(hardware := timed("-c", HARDWARE).output, end="")
    chosen = PLANS[given["plan"] or ("cpu" if hardware.startswith("no GPU") else "gpu")]
    own = {key: value for key, value in given.items() if value and key in asdict(chosen)}
    chosen = replace(chosen, **(TOY if given["toy"] else {}) | own)
    if chosen.epochs < 2:
        sys.exit("The first epoch is warm-up, so there must be two or more.")

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        precisions = ("mixed", "full") if "bench-float32" in chosen.contenders else ("mixed",)
        for precision in precisions:  # kernels compile once for each installation; `commands` times that
            shortest_training(folder / precision, f"--set=precision={precision}")
        bench("data", "export", given["data"], folder / "yolo", "--format=yolo")
        for piece in chosen.pieces:
            PIECES[piece](chosen, folder / "yolo", folder)
