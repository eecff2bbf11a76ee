"""Findings in words that can go into a paper."""

from bench.phrases import listed
from bench.studies.contrasts import ALPHA, Contrast, lacks_scenes, seeds_to_settle
from bench.studies.findings import NEGLIGIBLE, Finding, Findings
from bench.studies.intervals import ENOUGH_SEEDS, MOST_SEEDS

OF_A_CHANGE = {
    "helps": "{subject} helps",
    "hurts": "{subject} hurts",
    "negligible": "the effect of {subject} is negligible",
    "unknown": "it is unknown whether {subject} helps",
}
OF_A_ROW = {
    "helps": "{subject} beats {over}",
    "hurts": "{subject} falls behind {over}",
    "negligible": "{subject} differs negligibly from {over}",
    "unknown": "it is unknown whether {subject} beats {over}",
}
COSTS = {"params": "parameters", "gflops": "GFLOPs"}
MOST_PAIRS = 4


def sentence(finding: Finding, findings: Findings) -> str:
    """The data, the effect, its interval, its cost and any doubt. More may follow, in sentences of its own."""
    pattern = OF_A_ROW if finding.over else OF_A_CHANGE
    claim = pattern[finding.outcome].format(subject=finding.subject, over=finding.over)
    text = f"On {findings.study.data.name}, {claim}: {points(finding.mean)} points of {findings.evidence.measure}"
    if finding.contrast:
        text += f" (95% interval {span(finding.mean, finding.contrast.margin)})"
    if finding.costs:
        text += f", {_cost(finding)}"
    if finding.doubts:
        text += f"; but {_joined(finding.doubts)}"
    return " ".join([f"{text}.", *_remarks(finding, findings), *_reading(finding, findings)])


def points(score: float) -> str:
    return f"{100 * score:+z.1f}"


def span(mean: float, margin: float) -> str:
    return f"{points(mean - margin)} to {points(mean + margin)}"


def percent(share: float) -> str:
    return f"{share:+z.{1 if 0 < abs(share) < 0.01 else 0}%}"


def _joined(clauses: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))


def _cost(finding: Finding) -> str:
    if not any(abs(cost.share) > 1e-9 for cost in finding.costs.values()):
        return f"at no cost in {' or '.join(COSTS[key] for key in finding.costs)}"
    return "for " + _joined([f"{percent(cost.share)} {COSTS[key]}" for key, cost in finding.costs.items()])


def _reading(finding: Finding, findings: Findings) -> list[str]:
    if finding.options:
        return [f"This is with {_joined(finding.options)}."]
    if finding.subject in findings.study.stored.guesses and finding.outcome != "unknown":
        return [f"This is {finding.subject} as we read the paper."]
    return []


def _remarks(finding: Finding, findings: Findings) -> list[str]:
    remarks = []
    if finding.depends:
        gains = [f"{points(gain)} from {before} to {after}" for (before, after), gain in finding.pairs.items()]
        examples = f": {', '.join(gains[:MOST_PAIRS])}" if len(gains) > 1 else ""
        remarks.append(f"That is an average, as its effect seems to depend on the other changes{examples}.")
    if finding.carried_by and finding.outcome in ("helps", "hurts"):
        when = " at the best epoch" if findings.evidence.is_from_history else ""  # a history has no classes
        remarks.append(f"The class {finding.carried_by} carries the {'gain' if finding.mean > 0 else 'loss'}{when}.")
    if finding.outcome == "unknown":
        remarks.append(_what_would_settle(finding))
    return remarks


def _what_would_settle(finding: Finding) -> str:
    if not finding.has_learnt:
        return "These rows find next to nothing, so they need more training first."
    if finding.contrast is None:
        return f"With fewer than {ENOUGH_SEEDS} seeds, a gain cannot be told from noise."
    gain = max(abs(finding.mean), NEGLIGIBLE)
    if lacks_scenes(finding.contrast, gain):
        own = span(finding.mean, finding.contrast.seed_margin)
        return f"It would take more scored scenes to settle this. On these images alone, the interval is {own}."
    seeds = seeds_needed(finding.contrast, gain)
    return f"To show an effect of {100 * gain:.1f} points, a new study would need {seeds}, fixed beforehand."


def seeds_needed(contrast: Contrast, gain: float) -> str:
    least, most = seeds_to_settle(contrast, gain)
    if least is None:
        return f"more than {MOST_SEEDS} seeds a row"
    if least == most:
        return f"about {least} seeds a row"
    return f"{least} to {most or f'over {MOST_SEEDS}'} seeds a row"


def summary(findings: Findings) -> list[str]:
    """A sentence for each change or, where none can have an answer, one that says why."""
    effects = findings.effects
    if effects.untold or any(finding.contrast for finding in effects.findings):
        return [*(sentence(finding, findings) for finding in effects.findings), *untold(findings)]
    if effects.findings:
        return [f"No finding yet: with fewer than {ENOUGH_SEEDS} seeds a row, a gain cannot be told from noise."]
    if len(findings.study.trained_rows) > 1 and not findings.samples:
        if not findings.evidence.is_defined:
            return [f"No finding: the scored images have no objects of the size that {findings.evidence.name} covers."]
        return [
            f"No finding: the checkpoints were chosen on the scored images, and the runs did not keep "
            f"{findings.evidence.name} at their last epoch. Delete them and train again, or score a test split."
        ]
    if len(findings.samples) > max(1, len(effects.rows)):
        return ["No finding on a change yet. The tables have those on competitors and sweeps."]
    return ["No finding yet: it takes results of two rows that differ."]


def untold(findings: Findings) -> list[str]:
    return [
        f"No finding on {change}: these rows cannot tell its effect from what the other changes do together."
        for change in findings.effects.untold
    ]


def method(findings: Findings) -> list[str]:
    """How the effects were found, and what they leave out."""
    effects = findings.effects
    if not effects.findings:
        return []
    notes = []
    if any(finding.contrast for finding in effects.findings):
        notes.append(
            f"Effects are by least squares over {listed(effects.rows)}. Their 95% intervals hold together, and cover "
            f"{findings.evidence.coverage}."
        )
    if effects.p_value is not None:
        fit = "do not simply add up" if effects.p_value < ALPHA else "add up, as far as these rows can tell"
        p_value = f"p = {effects.p_value:.3f}" if effects.p_value >= 0.001 else "p < 0.001"
        notes.append(f"The effects {fit} (test of fit, {p_value}).")
    if effects.left_out:
        notes.append(f"Left out, with fewer than {ENOUGH_SEEDS} seeds: {listed(effects.left_out)}.")
    if unsampled := [row for row in findings.study.trained_rows if row not in findings.samples]:
        notes.append(f"Left out, with no {findings.evidence.measure}: {listed(unsampled)}.")
    return [*notes, *findings.evidence.notes()]
