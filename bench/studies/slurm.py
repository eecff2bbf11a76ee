"""Submits runs as a Slurm job array, through submitit, and waits for them."""

import io
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from contextlib import redirect_stderr
from dataclasses import replace
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from bench.errors import InputError, TrainingError
from bench.files import read_text, write_text
from bench.progress import bar, duration, note
from bench.studies.task import Task
from bench.training import runs
from bench.workspace import Workspace

MINUTES, REQUEUES = 240, 100  # a job that runs out of time is requeued, as is one that is pre-empted
CORES, MEMORY = 4, "16G"
POLL_SECONDS = 10
SQUEUE_TIMEOUT_SECONDS = 60
PATIENCE_SECONDS = 900  # with an squeue that keeps failing; long enough for Slurm's controller to restart
SUBMITTED = "slurm-job.txt"

# sbatch's options, each with the environment variable that also sets it.
MEMORY_OPTIONS = {
    "mem": "SBATCH_MEM_PER_NODE",
    "mem_per_cpu": "SBATCH_MEM_PER_CPU",
    "mem_per_gpu": "SBATCH_MEM_PER_GPU",
}
GPU_OPTIONS = {
    "gpus": "SBATCH_GPUS",
    "gpus_per_node": "SBATCH_GPUS_PER_NODE",
    "gpus_per_socket": "SBATCH_GPUS_PER_SOCKET",
    "gpus_per_task": "SBATCH_GPUS_PER_TASK",
    "gres": "SBATCH_GRES",
    "tres_per_task": "SBATCH_TRES_PER_TASK",
}
# A job that is submitted from within another inherits one of these, and srun refuses to see two.
SETUP = ["unset SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU"]


class _SqueueError(Exception):
    """Slurm did not say which jobs it has."""


def run(tasks: list[Task], options: Mapping[str, Any], workspace: Workspace) -> None:
    """`options` are sbatch's own, such as `partition`, and `time` in minutes. A queued run is not sent again."""
    for program in ("sbatch", "squeue", "srun"):
        if not shutil.which(program):
            raise InputError(
                f"There is no {program} here. --slurm needs a machine from which Slurm jobs can be submitted."
            )
    try:
        queued = _queued()
    except _SqueueError as error:
        raise InputError(f"{error}. Nothing was submitted, since some of the runs may be queued already.") from None

    last_job_ids = {task.key: _last_job_id(task) for task in tasks}
    job_ids = {key: job_id for key, job_id in last_job_ids.items() if job_id in queued}
    new = [task for task in tasks if task.key not in job_ids]
    if new:
        for task in new:
            (task.folder / runs.FAILED).unlink(missing_ok=True)  # or an old cause would be given for the new job
        for task, job in zip(new, _submit(new, options, workspace), strict=True):
            job_ids[task.key] = job.job_id
            write_text(task.folder / SUBMITTED, job.job_id)
    note(
        f"{len(new)} jobs are submitted and {len(tasks) - len(new)} were queued already; their logs go to "
        f"{workspace.runs / 'slurm'}. They go on if you stop this command, and the same command collects them."
    )
    _wait(job_ids, workspace)


def _last_job_id(task: Task) -> str:
    path = task.folder / SUBMITTED
    return read_text(path) if path.exists() else ""


def _submit(tasks: list[Task], given: Mapping[str, Any], workspace: Workspace) -> list[submitit.Job]:
    options = {key.replace("-", "_"): value for key, value in given.items()}
    minutes = str(options.pop("time", MINUTES))
    if not minutes.isdecimal() or int(minutes) < 3:
        raise InputError(f"Slurm's time is given in minutes, and must be at least 3, not {minutes!r}.")
    if any("\n" in f"{key}{value}" for key, value in options.items()):
        raise InputError("An option for Slurm cannot hold a line break.")

    options.setdefault("requeue", True)
    if "cpus_per_gpu" not in options:  # sbatch refuses the two together
        options.setdefault("cpus_per_task", CORES)
    if tasks[0].device != "cpu" and not _gpu_requests(options):
        options["gpus_per_node"] = 1
    asks_for_gpu = any(not re.fullmatch(r"none|(.*[:=])?0", request) for request in _gpu_requests(options))
    if tasks[0].device == "auto" and asks_for_gpu:
        tasks = [replace(task, device="cuda") for task in tasks]  # `auto` would train on the CPU if it saw none

    if not _chosen(options, MEMORY_OPTIONS):
        try:
            return _sbatch(tasks, options | {"mem": MEMORY}, int(minutes), workspace)
        except InputError as refusal:
            # Where Slurm does not track memory, it may take each node to have 1 MB. Some clusters forbid the option.
            if not re.search(r"\bmem(ory)?\b", str(refusal), re.IGNORECASE):
                raise
        note(f"Slurm refused --mem={MEMORY}, so the jobs take the cluster's default. --sbatch mem=SIZE sets another.")
    return _sbatch(tasks, options, int(minutes), workspace)


def _chosen(options: Mapping[str, Any], variables: Mapping[str, str]) -> dict[str, str]:
    """Those of some options that are set, here or in the environment."""
    values = {key: options.get(key, os.environ.get(variable)) for key, variable in variables.items()}
    return {key: str(value) for key, value in values.items() if value is not None}


def _gpu_requests(options: Mapping[str, Any]) -> list[str]:
    """Such as `1`, `gpu:a100:2` or `none`. A generic resource may also be something else, such as a disk."""
    return [
        request
        for key, value in _chosen(options, GPU_OPTIONS).items()
        for request in value.lower().split(",")
        if key.startswith("gpus") or re.match(r"(gres[:/])?(gpu|shard|mps)|none$", request)
    ]


def _sbatch(tasks: list[Task], options: dict[str, Any], minutes: int, workspace: Workspace) -> list[submitit.Job]:
    executor = submitit.SlurmExecutor(workspace.runs / "slurm", max_num_timeout=REQUEUES)
    executor.update_parameters(
        job_name="bench",
        time=minutes,
        wckey=None,  # a cluster that checks these keys refuses submitit's own
        setup=SETUP,
        stderr_to_stdout=True,
        additional_parameters=options,
    )
    try:
        with redirect_stderr(io.StringIO()):  # submitit prints a refusal as well as raising it
            return executor.submit_array(tasks)
    except (FailedJobError, FailedSubmissionError) as error:
        raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None


def _wait(job_ids: dict[str, str], workspace: Workspace) -> None:
    """Until the job of each run's key has left the queue."""
    left = dict(job_ids)
    with bar("Slurm jobs", len(left)) as advance:
        while left:
            time.sleep(POLL_SECONDS)
            queued = _queued_with_retries()
            ended = [key for key, job_id in left.items() if job_id not in queued]
            for key in ended:
                job_id = left.pop(key)
                advance()
                if runs.state(workspace.runs / key) == "unfinished":
                    cause = f"Slurm job {job_id} ended early; its own log is in {workspace.runs / 'slurm'}"
                    runs.mark_failed(workspace.runs / key, cause)


def _queued_with_retries() -> set[str]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    has_failed = False
    while True:
        try:
            queued = _queued()
        except _SqueueError as error:
            if not has_failed:
                note(f"{error}. Trying again for up to {duration(PATIENCE_SECONDS)}.")
            if time.monotonic() >= deadline:
                raise TrainingError(f"{error}. The jobs go on, and the same command collects them.") from None
            has_failed = True
            time.sleep(POLL_SECONDS)
        else:
            if has_failed:
                note("squeue answers again.")
            return queued


def _queued() -> set[str]:
    """The user's jobs that wait or run, in hidden partitions too. Unlike sacct, this needs no accounting."""
    command = ["squeue", "--me", "--all", "--noheader", "--array", "--format=%i"]
    # A filter of the user's, such as SQUEUE_STATES, would make jobs seem to have ended.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=environment, timeout=SQUEUE_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise _SqueueError(f"squeue gave no answer in {duration(SQUEUE_TIMEOUT_SECONDS)}") from None
    except OSError as error:
        raise _SqueueError(f"squeue could not be started ({error})") from None
    if done.returncode:
        cause = " ".join(done.stderr.split()) or f"status {done.returncode}"
        raise _SqueueError(f"squeue failed ({cause})")
    return set(done.stdout.split())
