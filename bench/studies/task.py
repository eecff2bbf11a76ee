"""One run as plain values, so that another process or another machine can train it.

As a program, it trains the task on each line of its input. One process thus starts, and compiles, once for many runs.
"""

import json
import sys
from dataclasses import asdict, dataclass
from typing import Any

from bench import papers
from bench.data.loading import load_for_training
from bench.errors import InputError
from bench.training import runs
from bench.training.devices import choose_device
from bench.training.job import Job
from bench.training.prediction import stored_detections
from bench.training.recipe import Recipe
from bench.workspace import Workspace

WORKER, DONE = [sys.executable, "-P", "-m", "bench.studies.task"], "The task is done."


@dataclass(frozen=True)
class Task:
    key: str
    title: str
    model: str
    data: str
    split: str  # on which its detections are wanted
    recipe: dict[str, Any]
    seed: int
    workspace: str
    device: str = "auto"

    def __call__(self) -> None:
        papers.look_in(self.workspace)
        workspace = Workspace(self.workspace)
        with runs.failure_kept(workspace.runs / self.key):
            dataset, device = load_for_training(self.data, self.workspace), choose_device(self.device)
            job = Job(self.model, dataset, Recipe.from_json(self.recipe), self.seed, workspace)
            if job.key != self.key:
                raise InputError("The code, the data or the starting weights changed after this run was planned.")
        stored_detections(job, job.run(device, self.title), dataset.split(self.split), device)

    def checkpoint(self) -> Any:
        """submitit requeues what this returns. The run itself goes on from its last epoch."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

    def line(self) -> str:
        return json.dumps(asdict(self))


if __name__ == "__main__":
    try:
        for line in sys.stdin:
            Task(**json.loads(line))()
            print(f"\n{DONE}", file=sys.stderr, flush=True)
    except (Exception, KeyboardInterrupt):
        # The cause is in the run's log. After an error a GPU may be of no more use to this process.
        sys.exit(1)
