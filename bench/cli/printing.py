"""Results as text for a terminal."""

from typing import TYPE_CHECKING

from bench.progress import duration
from bench.reporting.formats import Panel, Table
from bench.reporting.tables import table_of
from bench.studies.results import Study

if TYPE_CHECKING:
    from bench.models.cost import Cost
    from bench.studies.dry_run import PlannedRun


def tables(study: Study) -> None:
    for name in study.results["tables"]:
        print(table_of(study, name), flush=True)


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


def planned_runs(runs: list["PlannedRun"]) -> None:
    rows = [[run.row, run.model, str(run.seed), "done" if run.is_done else duration(run.seconds)] for run in runs]
    pending = [run.seconds for run in runs if not run.is_done]
    print(Table([], [Panel("", ["Row", "Model", "Seed", "Time"], rows, range(2, 4))]))
    estimate = f": about {duration(sum(pending))}, from a few uncompiled steps on this device" if pending else ""
    print(f"{len(pending)} of {len(runs)} runs to train{estimate}.")
