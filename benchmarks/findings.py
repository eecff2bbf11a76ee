"""How often findings and verdicts are wrong, in seeded simulations of FMCM-YOLO's ten rows with three seeds.

    python benchmarks/findings.py [--trials 4000] [--scene-trials 500]

Each trial makes up a study's results, and bench judges them as it would real ones. Gains are in deviations: the
standard deviation of one row's score between seeds.

The trials on scenes score made-up detections. Each of three rows has good and bad sequences of its own, and so has each
seed. No row is better than another, so an interval is right if it holds zero.
"""

import argparse
from pathlib import Path

import numpy as np

from bench.data.dataset import Boxes, Dataset, Detections, Image
from bench.papers.paper import Versus
from bench.scoring.compare import bootstrap
from bench.scoring.evaluation import Evaluation
from bench.scoring.protocols import AITOD
from bench.studies.cells import cells
from bench.studies.findings import Findings
from bench.studies.primary import PrimaryScorer
from bench.studies.results import Study
from bench.studies.results_format import Data, Result, Results, RowResults, StudyTable

ROWS = {
    "A": [],
    "B": ["p2"],
    "C": ["mffm"],
    "D": ["casa"],
    "E": ["mpdiou"],
    "F": ["mffm", "casa", "mpdiou"],
    "G": ["p2", "casa", "mpdiou"],
    "H": ["p2", "mffm", "mpdiou"],
    "I": ["p2", "mffm", "casa"],
    "J": ["p2", "mffm", "casa", "mpdiou"],
}
SEEDS, SCORE, DEVIATION = 3, 0.5, 0.01
FRAMES, OBJECTS = 8, 6  # of a sequence, on average, and of a frame


def result_of(score, **fields):
    """A run that has converged at this mAP50."""
    defaults = {
        "scores": {"aitod": {"AP50": score}},
        "class_ap50": {"aitod": {}},
        "history": [{"AP50": score}] * 4,
    }
    return Result(key=None, seed=0, over_cap={}, extras={}, **defaults | fields)


def study_of(runs, changes=ROWS, claims=None, data=None, **fields):
    """On the paper's own data, with one table of all rows. `claims` and `data` are fields of the table and the data."""
    table = {"data": "made-up", "rows": list(runs), "metrics": ["mAP50"], "departures": [], "has_its_data": True}
    facts = {"classes": ["car"], "split": "test", "images": 100, "also_in_train": 0, "also_in_val": 0}
    defaults = {
        **{"paper": "made-up", "quick": False, "written": "", "command": None, "departures": [], "recipe": {}},
        **{"cost_convention": "", "citation": "Nobody", "protocol": "aitod", "base": "yolo", "guesses": {}},
        "data": Data("made-up", fingerprints={}, other_version=None, **facts | (data or {})),
        "tables": {"ablation": StudyTable("ablation", **table | (claims or {}))},
        "plots": {},
        "rows": {row: RowResults(model="yolo", changes=changes[row], runs=own) for row, own in runs.items()},
    }
    return Study(Path("made-up"), Results(**defaults | fields))


def drawn(rng, gains, noise=None):
    """Each row's runs. `gains` and `noise` are by row, in deviations."""
    return {
        row: [
            result_of(SCORE + DEVIATION * score)
            for score in rng.normal(gains.get(row, 0), (noise or {}).get(row, 1), SEEDS).tolist()
        ]
        for row in ROWS
    }


def marked_rows(runs):
    found = Findings(study_of(runs)).of_rows(list(ROWS), "A")
    return {row: finding.outcome for row, finding in found.items() if finding.gain.excludes_zero}


def marked_changes(runs):
    found = Findings(study_of(runs)).effects.findings
    return {finding.subject: finding.outcome for finding in found if finding.outcome in ("helps", "hurts")}


def honest_paper_differs(rng, kind, gain=2):
    """The paper trained each row once, and reports what it got to one decimal."""
    theirs = {row: 100 * (SCORE + DEVIATION * rng.normal(gain * (row == "J"))) for row in ROWS}
    over_a = theirs["J"] - theirs["A"]
    over_the_rest = theirs["J"] - max(theirs[row] for row in ROWS if row != "J")
    row, over, claim = {
        "score": ("J", None, f"{theirs['J']:.1f}"),
        "gain": ("J", "A", f"{over_a:.1f}"),
        "direction": ("J", "A", "higher" if over_a > 0 else "lower"),
        "best": ("J", "the rest", f"{over_the_rest:.1f}"),
    }[kind]
    stated = {"versus": [Versus(row, over, {"mAP50": claim})]} if over else {"values": {row: {"mAP50": claim}}}
    study = study_of(drawn(rng, {"J": gain}), claims=stated)
    (cell,) = (each for each in cells(Findings(study), study.stored.tables["ablation"], "aitod") if each.claim)
    return cell.verdict.name == "differs"


P2_WORTH_TWO = {row: 2 for row, changes in ROWS.items() if "p2" in changes}
ON_SEEDS = {
    "no gain: any row is marked": lambda rng: bool(marked_rows(drawn(rng, {}))),
    "the same, one row 3 times as noisy": lambda rng: bool(marked_rows(drawn(rng, {}, {"B": 3}))),
    "the same, the baseline 3 times as noisy": lambda rng: bool(marked_rows(drawn(rng, {}, {"A": 3}))),
    "no gain: any change helps or hurts": lambda rng: bool(marked_changes(drawn(rng, {}))),
    "a row's gain of 4 is found": lambda rng: marked_rows(drawn(rng, {"B": 4})).get("B") == "helps",
    "a change worth 2 is found": lambda rng: marked_changes(drawn(rng, P2_WORTH_TWO)).get("p2") == "helps",
    "an honest score differs": lambda rng: honest_paper_differs(rng, "score"),
    "an honest gain differs": lambda rng: honest_paper_differs(rng, "gain"),
    "an honest direction differs": lambda rng: honest_paper_differs(rng, "direction", gain=0),
    "an honest lead over the best differs": lambda rng: honest_paper_differs(rng, "best"),
}


def flights(rng, count):
    """Sequences of unequal length, each frame with a row of objects, and for each object its sequence."""
    lengths = 1 + rng.poisson(FRAMES * rng.lognormal(-0.125, 0.5, count))
    names = [f"flight{number}_{frame}" for number, length in enumerate(lengths) for frame in range(length)]
    images = tuple(Image(name, Path(f"{name}.jpg"), 400, 400) for name in names)
    image = np.repeat(np.arange(len(images)), OBJECTS)
    xywh = np.tile([[30.0 * place, 0, 12, 12] for place in range(OBJECTS)], (len(images), 1))
    boxes = Boxes.of(image, rng.integers(2, size=len(image)), xywh)
    return Dataset("", ("car", "bus"), images, boxes), np.repeat(np.arange(count), lengths)[image]


def detections(rng, truth, skill):
    """`skill` is the log-odds of finding each object. Half as many false alarms lie beside them."""
    ease = skill + rng.logistic(size=len(truth.boxes))
    hits = Detections(truth.boxes.image, truth.boxes.label, truth.boxes.xywh, 1 / (1 + np.exp(-ease)))[ease > 0]
    stray = truth.boxes[rng.random(len(truth.boxes)) < 0.5]
    beside = stray.xywh + np.array([0, 100, 0, 0])
    return Detections.joined([hits, Detections(stray.image, stray.label, beside, rng.beta(2, 2, len(stray)))])


def intervals_hold(rng, sequences):
    """Whether both findings' intervals hold zero: with the scenes, and over seeds alone. Then that of `compare`."""
    truth, sequence = flights(rng, sequences)
    scorer = PrimaryScorer(truth, AITOD, "mAP50")

    def by_sequence(spread):
        return rng.normal(0, spread, sequences)[sequence]

    shared, found = 1 + by_sequence(0.7), {}
    for row in "ABC":
        skill = shared + by_sequence(0.4)
        found[row] = [detections(rng, truth, skill + rng.normal(0, 0.05) + by_sequence(0.2)) for _ in range(SEEDS)]
    runs = {row: [result_of(0.5, primary=scorer.of(each)) for each in own] for row, own in found.items()}
    study = study_of(runs, data={"scenes": scorer.scenes, "effective_scenes": scorer.effective_scenes})
    gains = [finding.contrast for finding in Findings(study).of_rows(list(runs), "A").values()]

    pair = (Evaluation(AITOD.at_50(), truth, detections(rng, truth, shared + by_sequence(0.4))) for _ in range(2))
    compared = bootstrap(truth, *pair, resamples=200, seed=0).figures["AP50"]
    return (
        all(abs(gain.mean) <= gain.margin for gain in gains),
        all(abs(gain.mean) <= gain.seed_margin for gain in gains),
        compared.low <= 0 <= compared.high,
    )


def rate(trial, trials):
    return np.mean([trial(np.random.default_rng(seed)) for seed in range(trials)], axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--scene-trials", type=int, default=500, help="fewer for over 12 sequences")
    given = parser.parse_args()
    for name, trial in ON_SEEDS.items():
        print(f"{rate(trial, given.trials):6.1%}  {name}", flush=True)
    for count in (5, 12, 40):
        trials = given.scene_trials * 12 // max(12, count)
        both, seeds, compared = rate(lambda rng, count=count: intervals_hold(rng, count), trials)
        print(f"{count} sequences: findings hold in {both:.1%} (seeds alone {seeds:.1%}), compare in {compared:.1%}")
