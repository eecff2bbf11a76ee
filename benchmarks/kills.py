"""Kill a sweep at random moments, start it again each time, and compare its weights with those of one left alone.

    python benchmarks/kills.py [KILLS]

Exits 1 unless every kill landed and every run's weights are the same, bit for bit.
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.files import checksum
from bench.training.runs import list_runs

SETTINGS = ["--set=width=0.03", "--set=size=64", "--set=epochs=10", "--set=nominal_batch=48", "--set=max_detections=20"]
SWEEP = [sys.executable, "-m", "bench", "reproduce", "uav-sce", "--quick", "--rows=YOLOv5,All", *SETTINGS]


def weights(workspace):
    return {path.parent.name: checksum(path) for path in Path(workspace).glob("runs/*/weights.safetensors")}


def killed(workspace, rng, epoch_seconds):
    """Whether it was still going. It gets past its imports, where nothing is at stake, and often past an epoch."""
    with subprocess.Popen(SWEEP, cwd=workspace, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as sweep:
        sweep.stderr.readline()
        if rng.random() < 0.7:
            next((line for line in sweep.stderr if ", epoch " in line), None)
        time.sleep(rng.uniform(0, 1.3 * epoch_seconds))
        is_going = sweep.poll() is None
        sweep.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
        sweep.stderr.read()
    return is_going


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # in a shell's background, children would ignore it
    kills, rng = int(sys.argv[1]) if sys.argv[1:] else 20, random.Random(0)
    with tempfile.TemporaryDirectory() as alone, tempfile.TemporaryDirectory() as stopped:
        subprocess.run(SWEEP, cwd=alone, check=True, capture_output=True)
        epoch_seconds = list_runs(alone)[0].record["history"][-1]["seconds"]
        landed = sum(killed(stopped, rng, epoch_seconds) for _ in range(kills))
        subprocess.run(SWEEP, cwd=stopped, check=True, capture_output=True)
        resumed = sum(path.read_text().count("going on after") for path in Path(stopped).glob("runs/*/log.txt"))
        is_same = weights(alone) == weights(stopped) != {}
        print(f"{landed} stops, {resumed} restarts from a checkpoint, {len(weights(stopped))} runs; equal: {is_same}")
    sys.exit(not is_same or landed < kills)
