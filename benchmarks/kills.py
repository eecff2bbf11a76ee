"""Kill a sweep at random moments, start it again each time, and compare its weights with those of one left alone.

    python benchmarks/kills.py [KILLS]

Exits 1 unless every run's weights are the same, bit for bit.
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.files import checksum

SETTINGS = ["--set=width=0.03", "--set=size=64", "--set=epochs=8", "--set=nominal_batch=48", "--set=max_detections=20"]
SWEEP = [sys.executable, "-m", "bench", "reproduce", "uav-sce", "--quick", "--rows=YOLOv5,All", *SETTINGS]


def weights(workspace):
    return {path.parent.name: checksum(path) for path in Path(workspace).glob("runs/*/weights.safetensors")}


def killed(workspace, rng, longest):
    """Whether it was still going. The clock starts when its imports are done, since nothing is at stake before."""
    with subprocess.Popen(SWEEP, cwd=workspace, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as sweep:
        sweep.stderr.readline()
        time.sleep(rng.uniform(0, longest))
        is_going = sweep.poll() is None
        sweep.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
        sweep.stderr.read()
    return is_going


if __name__ == "__main__":
    kills, rng = int(sys.argv[1]) if sys.argv[1:] else 20, random.Random(0)
    with tempfile.TemporaryDirectory() as alone, tempfile.TemporaryDirectory() as stopped:
        start = time.perf_counter()
        subprocess.run(SWEEP, cwd=alone, check=True, capture_output=True)
        longest = 4 * (time.perf_counter() - start) / kills
        landed = sum(killed(stopped, rng, longest) for _ in range(kills))
        subprocess.run(SWEEP, cwd=stopped, check=True, capture_output=True)
        resumed = sum(path.read_text().count("going on after") for path in Path(stopped).glob("runs/*/log.txt"))
        is_same = weights(alone) == weights(stopped) != {}
        print(f"{landed} stops, {resumed} restarts from a checkpoint, {len(weights(stopped))} runs; equal: {is_same}")
    sys.exit(not is_same)
