"""The scorer's speed and memory beside hotcoco's, from files to numbers, under AI-TOD's bins and caps.

    python benchmarks/scoring.py [--rounds 5]

Every measurement has a process of its own, and the two take turns. Needs `hotcoco`.
"""

import argparse
import json
import os
import tempfile

from timing import HERE, spread, timed

SCORERS = {
    "bench": """
import bench
def score(truth, found):
    return bench.score(truth, found, "aitod")["aitod"].figures["AP"]
""",
    "hotcoco": """
from hotcoco import COCO, COCOeval
def score(truth, found):
    truth = COCO(truth)
    run = COCOeval(truth, truth.load_res(found), "bbox")
    params = run.params
    params.max_dets, params.area_rng_lbl = [100, 300, 1500], ["all", "verytiny", "tiny", "small", "medium"]
    params.area_rng = [[0, 1e10], [0, 64], [64, 256], [256, 1024], [1024, 1e10]]
    run.params = params
    run.evaluate(), run.accumulate(), run.summarize()
    return run.stats[0]
""",
}
ONCE = "import sys; score(*sys.argv[1:])"
WARM = """
import sys, time
score(*sys.argv[1:])
start = time.perf_counter()
ap = score(*sys.argv[1:])
print([time.perf_counter() - start, float(ap)])
"""
COMMAND = "from bench.cli import main; main()"
CASES = {
    "usual": {},
    "evenly spread": {"unevenness": 0.3},
    "small": {"images": 100, "boxes": 5000, "detections": 20_000},
    "ten times": {"images": 28_000, "boxes": 750_000, "detections": 3_700_000},
}


def run(code, *arguments):
    """The seconds, the peak memory in MiB, and the last line of output."""
    done = timed("-c", code, *arguments, PYTHONPATH=f"{HERE}{os.pathsep}{HERE.parent}")
    return done.seconds, done.mebibytes, done.output.splitlines()[-1]


def made(folder, **case):
    """In another process, or its memory would count towards that of every later one."""
    code = f"import pathlib, scoring_data; print(*scoring_data.write(pathlib.Path({str(folder)!r}), **{case}))"
    return run(code)[2].split()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    given = parser.parse_args()
    for name in given.cases:
        with tempfile.TemporaryDirectory() as scratch:
            paths = made(scratch, **CASES[name])
            whole = {"bench": (COMMAND, "score", *paths), "hotcoco": (SCORERS["hotcoco"] + ONCE, *paths)}
            rounds = [
                {each: (json.loads(run(code + WARM, *paths)[2]), run(*whole[each])) for each, code in SCORERS.items()}
                for _ in range(given.rounds)
            ]
            for each in SCORERS:
                warm, cold = zip(*(timings[each] for timings in rounds), strict=True)
                print(
                    f"{name:13} {each:8} AP {warm[0][1]:.9f}, warm {spread([timing[0] for timing in warm])} s, "
                    f"whole command {spread([timing[0] for timing in cold])} s, {max(t[1] for t in cold):,.0f} MiB",
                    flush=True,
                )
            if name == "usual":
                other = made(scratch, skill=0.17)[1]
                for command in (["compare", *paths, other], ["score", *paths, "--protocol", "all"]):
                    print(f"{name:13} bench {command[0]:8}", spread([run(COMMAND, *command)[0] for _ in range(3)]), "s")
                print(f"{name:13} bench diagnose", spread([run(COMMAND, "diagnose", *paths, "--out", scratch)[0]]), "s")
