"""A sweep's score against the value that it varies."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.papers.metrics import metric_named
from bench.papers.paper import Scalar, Sweep
from bench.reporting.figures import COLOURS, plain, shortened, study_figure
from bench.studies import caveats
from bench.studies.intervals import estimate
from bench.studies.results import Study
from bench.studies.values import protocol_of, values_of

LOG_FROM = 20  # the ratio of the largest value to the smallest from which the axis is logarithmic
MOST_TICKS = 10


def _sweep_of(study: Study, name: str) -> Sweep:
    sweep = study.stored.plots[name].sweep
    assert sweep is not None
    return sweep


def _samples(study: Study, name: str) -> dict[str, list[float]]:
    """In the printed unit, for each row that has a current result."""
    sweep = _sweep_of(study, name)
    metric = metric_named(sweep.metric)
    samples = {}
    for row in sweep.values:
        values = values_of(study.rows[row], metric, study.stored.protocol)
        if values and not study.was_stale(row):
            samples[row] = [value / metric.unit for value in values]
    return samples


def why_not(study: Study, name: str) -> str | None:
    return None if _samples(study, name) else "no row of the sweep has a current result"


def sweep(study: Study, name: str) -> Figure:
    swept = _sweep_of(study, name)
    samples = _samples(study, name)
    estimates = {row: estimate(sample) for row, sample in samples.items()}

    sentences = ["", "A large dot is the mean over seeds, and a small one a seed."]
    if any(each.margin is not None for each in estimates.values()):
        sentences.append("Bars are 95% intervals over seeds.")
    else:
        sentences.append("With so few seeds, a difference cannot be told from noise.")
    if absent := [row for row in swept.values if row not in samples]:
        sentences.append(f"No current result: {', '.join(absent)}.")
    sentences += caveats.classes_at_zero(study, list(samples), study.stored.protocol)
    figure = study_figure(study, name, " ".join(sentences), 6, 4.2)
    axes = figure.subplots()

    numbers = _as_numbers(swept.values)
    positions = numbers or {row: float(index) for index, row in enumerate(swept.values)}
    rows = sorted(samples, key=positions.__getitem__)
    for row in rows:
        position = positions[row]
        axes.plot([position] * len(samples[row]), samples[row], "o", color=COLOURS[0], alpha=0.4, ms=2.5, zorder=3)
        axes.errorbar(position, estimates[row].mean, estimates[row].margin, color=COLOURS[1], capsize=3, linewidth=1)
    means = [estimates[row].mean for row in rows]
    axes.plot([positions[row] for row in rows], means, "o-" if numbers else "o", color=COLOURS[1], linewidth=1.2)

    _mark_values(axes, swept, positions, is_numeric=bool(numbers))
    axes.set(xlabel=swept.key, ylabel=_axis_label(study, swept))
    plain(axes)
    return figure


def _as_numbers(values: dict[str, Scalar]) -> dict[str, float] | None:
    """None unless all are numbers. YAML reads `1e-3` as text."""
    try:
        numbers = {row: float(str(value)) for row, value in values.items()}
    except ValueError:
        return None
    return numbers if all(map(math.isfinite, numbers.values())) else None


def _mark_values(axes: Axes, swept: Sweep, positions: dict[str, float], is_numeric: bool) -> None:
    least = min(positions.values())
    if is_numeric and least > 0 and max(positions.values()) >= LOG_FROM * least:
        axes.set_xscale("log")
        axes.minorticks_off()
    marked = sorted(positions, key=positions.__getitem__)
    if is_numeric:
        marked = marked[:: math.ceil(len(marked) / MOST_TICKS)]
    names = [shortened(row.removeprefix(f"{swept.key}=")) for row in marked]
    axes.set_xticks([positions[row] for row in marked], names)
    axes.margins(0.08)
    if not is_numeric:
        axes.set_xlim(-0.5, len(positions) - 0.5)


def _axis_label(study: Study, swept: Sweep) -> str:
    metric = metric_named(swept.metric)
    if metric.source not in ("scores", "class", "lead", "extras"):
        return metric.heading
    return f"{metric.heading} ({protocol_of(metric, study.stored.protocol, study.all_runs)}), %"
