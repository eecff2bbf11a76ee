"""One piece of the work that needs a GPU, sized for ten minutes. It prints its result and saves an archive.

    python benchmarks/gpu.py doctor|tests|profile|speed|fidelity|study DATASET ARCHIVE.zip [more arguments]

`speed` and `fidelity` need the peers; see docs/speed.md. The whole of `speed` takes longer, so give it a part, such as
`--pieces training --models yolov5s --rounds 1`. The last three also run on a CPU, given small arguments.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def command(piece, data, workspace):
    seeds, wider = ["0", "1", "2"], ["--set=width=0.25", "--set=size=320", "--set=epochs=20"]
    tests = [HERE.parent / "tests/training", HERE.parent / "tests/reproductions"]
    return {
        "doctor": ["-m", "bench", "doctor"],
        "tests": ["-m", "pytest", "-m", "gpu", "--dist=load", *tests],
        "profile": [HERE / "step_profile.py", data, "yolov5s", "size=640", "batch=16"],
        "speed": [HERE / "speed.py", data],
        "fidelity": [HERE / "fidelity.py", data, "--size=640", "--epochs=50", "--at-once=4", "--peer-seeds", *seeds],
        "study": [HERE / "studies.py", data, "--workspace", workspace, *wider],
    }[piece]


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    piece, data, archive, *more = sys.argv[1:]
    with tempfile.TemporaryDirectory() as workspace:
        (kept := Path(workspace, "reports")).mkdir()
        with (kept / "progress.txt").open("w") as progress:
            arguments = [sys.executable, *command(piece, data, workspace), *more]
            done = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=progress, text=True)
        (kept / f"{piece}.txt").write_text(done.stdout)
        shutil.make_archive(archive.removesuffix(".zip"), "zip", kept)
        print(done.stdout, (kept / "progress.txt").read_text()[-2000:] if done.returncode else "")
    sys.exit(done.returncode)
