"""Times whole commands, each in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).resolve().parent


class Timed(NamedTuple):
    started: float  # on the clock that all processes share
    seconds: float
    mebibytes: float  # the peak of its largest process. It starts from ours, so the caller must not import torch
    output: str


def timed(*arguments, **environment):
    """Run Python with these arguments."""
    command, start = [sys.executable, *map(str, arguments)], time.time()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | environment)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.time() - start
        if status:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{output[-1000:]}\n{log.read()[-3000:]}")
    return Timed(start, seconds, usage.ru_maxrss / 1024, output)


def in_turn(rounds, jobs):
    """Each job's outcomes. They take turns, so that a machine which slows down slows each alike."""
    outcomes = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            with tempfile.TemporaryDirectory() as scratch:
                outcomes[name].append(job(Path(scratch)))
    return outcomes


def spread(values, digits=2):
    """The median, with the least and the greatest."""
    values = list(values)
    middle, least, most = (f"{pick(values):,.{digits}f}" for pick in (median, min, max))
    return middle if len(values) == 1 else f"{middle} ({least} to {most})"


def show(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)
