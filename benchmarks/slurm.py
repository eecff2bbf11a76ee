"""Run a small sweep through Slurm, pre-empt one job on the way, and check that it goes on from its checkpoint.

python benchmarks/slurm.py FOLDER_THAT_THE_NODES_SHARE [KEY=VALUE for sbatch ...]
"""

import subprocess
import sys
import time
from pathlib import Path

SETTINGS = ["--set=width=0.03", "--set=size=64", "--set=epochs=8", "--set=max_detections=20"]
SWEEP = [sys.executable, "-m", "bench", "reproduce", "uav-sce", "--quick", "--rows=YOLOv5,SCE", *SETTINGS]

if __name__ == "__main__":
    workspace = Path(sys.argv[1])
    workspace.mkdir()
    options = [f"--sbatch={each}" for each in ("cpus-per-task=1", *sys.argv[2:])]
    sweep = subprocess.Popen([*SWEEP, "--slurm", "--device=cpu", *options], cwd=workspace, stdout=subprocess.DEVNULL)
    while not (checkpoint := next(workspace.glob("runs/*/checkpoint.safetensors"), None)):
        if sweep.poll() is not None:
            sys.exit("The sweep ended before any job had trained an epoch.")
        time.sleep(0.2)
    job = (checkpoint.parent / "slurm-job.txt").read_text()
    subprocess.run(["scancel", "--signal=USR2", job], check=True)  # the warning that Slurm sends before it stops a job
    code, log = sweep.wait(), (checkpoint.parent / "log.txt").read_text()
    print(log, f"The sweep exited with {code}. Job {job} was requeued and resumed: {'going on after' in log}", sep="")
    sys.exit(code or "going on after" not in log)
