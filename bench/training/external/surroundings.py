"""The process in which a user's training function runs, and which does nothing else."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from bench.errors import TrainingError
from bench.tracebacks import with_own_frames

REQUEUED = -1  # the status with which submitit leaves a job that Slurm will start again


@contextmanager
def for_a_framework(work: Path, log: Path) -> Iterator[None]:
    """What it prints goes to the log, and what it leaves in the current folder goes to `work`."""
    if sys.platform == "linux":
        _allow_child_processes()
    with _output_in(log), chdir(work):
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and error.code == REQUEUED:
                raise
            raise TrainingError(with_own_frames(error)) from error


def _allow_child_processes() -> None:
    # A data loader's process that started afresh could not import the paper's modules.
    multiprocessing.set_start_method("fork", force=True)
    # On Slurm, submitit ignores SIGTERM. A child that did so too could never be ended by its pool.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


@contextmanager
def _output_in(log: Path) -> Iterator[None]:
    """By file descriptor, which also holds for compiled code and for the processes that it starts."""
    streams = {1: sys.stdout, 2: sys.stderr}
    originals = {descriptor: os.dup(descriptor) for descriptor in streams}
    with log.open("ab") as file:
        for descriptor, stream in streams.items():
            stream.flush()
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, stream in streams.items():
            stream.flush()
            os.dup2(originals[descriptor], descriptor)
            os.close(originals[descriptor])
