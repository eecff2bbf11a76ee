"""Results as text for a terminal."""

from typing import TYPE_CHECKING

from bench.progress import duration
from bench.reporting.formats import Panel, Table
from bench.reporting.tables import main_table, table_of
from bench.studies.findings import Findings
from bench.studies.results import Study
from bench.studies.sentences import summary

if TYPE_CHECKING:
    from bench.checking.doctor import Checkup
    from bench.models.cost import Cost
    from bench.prediction.latency import Latency
    from bench.studies.dry_run import PlannedRun


def outcome(study: Study) -> None:
    """The main table, and then the findings in words."""
    if name := main_table(study):
        print(table_of(study, name))
    if study.stored.data:
        print(Table(["Findings ('bench table effects' says more):"], [], summary(Findings(study))), end="", flush=True)


def cost(model: str, classes: int, counted: "Cost") -> None:
    from bench.models.cost import CONVENTION

    counts = (counted.params, counted.params_fused, counted.macs, counted.flops)
    row = [*(f"{count:,}" for count in counts), f"{counted.gflops:.2f}"]
    uncounted = ", ".join(f"{name} ({calls})" for name, calls in counted.uncounted.items())
    panel = Panel("", ["Parameters", "Fused", "MACs", "FLOPs", "GFLOPs"], [row], range(5))
    caption = (
        f"{model} with {classes} class{'' if classes == 1 else 'es'}, on one image of {counted.size}×{counted.size}"
    )
    print(Table([caption], [panel], [f"{CONVENTION}.", f"Not counted, with their calls: {uncounted}."]), end="")


def latency(timed: "Latency") -> None:
    row = [f"{timed.median_ms:.1f}", "{:.1f} to {:.1f}".format(*timed.quartiles_ms), f"{timed.fps:.1f}"]
    nms = "with" if timed.nms else "without"
    caption = f"A batch of {timed.batch} in {timed.precision}, {nms} decoding and NMS, on {timed.hardware}"
    notes = [
        f"{timed.rounds} rounds after {timed.warm_up} to warm up, with BatchNorm fused and the images on the device."
    ]
    if timed.nms:
        notes.append("An untrained model finds little, so NMS costs less here than in use.")
    panel = Panel("", ["Median (ms)", "Quartiles", "Images a second"], [row], range(3))
    print(f"\n{Table([caption], [panel], notes)}", end="")


def planned_runs(runs: list["PlannedRun"]) -> None:
    def time_of(run: "PlannedRun") -> str:
        if run.is_done:
            return "done"
        return "unknown" if run.seconds is None else duration(run.seconds)

    rows = [[run.row, run.model, run.data, str(run.seed), time_of(run)] for run in runs]
    pending = [run.seconds for run in runs if not run.is_done]
    known = [seconds for seconds in pending if seconds is not None]
    print(Table([], [Panel("", ["Row", "Model", "Data", "Seed", "Time"], rows, range(3, 5))]))
    estimate = f": about {duration(sum(known))}, from a few uncompiled steps on this device" if known else ""
    if known and len(known) < len(pending):
        estimate += ", besides those of other frameworks"
    print(f"{len(pending)} of {len(runs)} runs to train{estimate}.")


def checkup(found: "Checkup") -> None:
    for name, fact in found.machine.items():
        print(f"{name:<12}{fact}")
    rows = [
        [
            trial.path,
            f"{trial.loss:.4f}",
            f"{trial.step_ms:.1f}",
            f"{found.trials[0].step_ms / trial.step_ms:.1f}×",
            ", ".join(trial.speedups),
        ]
        for trial in found.trials
    ]
    panel = Panel("", ["Path", "Mean loss", "ms a step", "Speed", "With"], rows, range(1, 4))
    notes = [f"{trial.path}: {notice}." for trial in found.trials for notice in trial.notices]
    print(f"\n{Table([found.work], [panel], notes)}")
    for problem in found.problems:
        print(f"Problem: {problem}")
    if found.passed:
        print("This machine is ready to train" + (", though not with every speed-up." if notes else "."))
