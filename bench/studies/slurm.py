"""Submits runs as a Slurm job array, through submitit, and waits for them."""

import shutil
import subprocess
import time
from collections.abc import Mapping
from typing import Any

import submitit

from bench.errors import InputError
from bench.files import read_text, write_text
from bench.progress import bar, note
from bench.studies.task import Task
from bench.training import runs
from bench.workspace import Workspace

MINUTES, REQUEUES = 240, 100  # a job that runs out of time is requeued, as is one that is pre-empted
POLL_SECONDS = 10
SUBMITTED = "slurm-job.txt"


def run(tasks: list[Task], options: Mapping[str, Any], workspace: Workspace) -> None:
    """`options` are sbatch's own, such as `partition`, and `time` in minutes. A queued run is not sent again."""
    if not shutil.which("sbatch"):
        raise InputError("There is no sbatch here. --slurm needs a machine from which Slurm jobs can be submitted.")
    notes = {task.key: workspace.runs / task.key / SUBMITTED for task in tasks}
    queued = _queued() or set()
    ids = {key: job for key, path in notes.items() if path.exists() and (job := read_text(path)) in queued}
    if new := [task for task in tasks if task.key not in ids]:
        for task, submitted in zip(new, _submit(new, dict(options), workspace), strict=True):
            ids[task.key] = submitted.job_id
            write_text(notes[task.key], submitted.job_id)
    note(
        f"{len(new)} jobs are submitted and {len(tasks) - len(new)} were queued already; their logs go to "
        f"{workspace.runs / 'slurm'}. They go on if you stop this command, and the same command collects them."
    )

    with bar("Slurm jobs", len(ids)) as advance:
        while ids:
            time.sleep(POLL_SECONDS)
            still = _queued()
            for key in [key for key, job in ids.items() if still is not None and job not in still]:
                job, folder = ids.pop(key), workspace.runs / key
                advance()
                if runs.state(folder) == "unfinished":
                    runs.mark_failed(
                        folder, f"Slurm job {job} ended early; its own log is in {workspace.runs / 'slurm'}"
                    )


def _submit(tasks: list[Task], options: dict[str, Any], workspace: Workspace) -> list[submitit.Job]:
    minutes = str(options.pop("time", MINUTES))
    if not minutes.isdecimal() or int(minutes) < 3:
        raise InputError(f"Slurm's time is given in minutes, and must be at least 3, not {minutes!r}.")
    if any("\n" in f"{key}{value}" for key, value in options.items()):
        raise InputError("An option for Slurm cannot hold a line break.")
    gpus_are_settled = tasks[0].device == "cpu" or any(key.startswith(("gpus", "gres")) for key in options)
    defaults = {"cpus_per_task": 4} | ({} if gpus_are_settled else {"gpus_per_node": 1})
    executor = submitit.SlurmExecutor(workspace.runs / "slurm", max_num_timeout=REQUEUES)
    executor.update_parameters(
        job_name="bench",
        time=int(minutes),
        stderr_to_stdout=True,
        additional_parameters=defaults
        | {"requeue": True}
        | {key.replace("-", "_"): each for key, each in options.items()},
    )
    try:
        return executor.submit_array(tasks)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None


def _queued() -> set[str] | None:
    """The user's jobs that wait or run, or None if Slurm does not answer. Unlike sacct, this needs no accounting."""
    done = subprocess.run(["squeue", "--me", "--noheader", "--array", "--format=%i"], capture_output=True, text=True)
    return None if done.returncode else set(done.stdout.split())
