"""Trains tasks in worker processes, one for each place on the local devices.

As a program, this is a worker. It trains the task on each line of its input, so that it starts, and compiles, once for
many runs. It reports on its standard error, as lines of JSON after a mark, among whatever torch prints there.
A run in another framework has a new process to itself, since frameworks patch torch and choose their GPU as they load.
"""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from queue import Empty, SimpleQueue
from threading import Thread

from bench.errors import InputError
from bench.progress import Display, Event, bar, note, redirected
from bench.studies.task import Task
from bench.training import runs

COMMAND = [sys.executable, "-P", "-m", "bench.studies.workers"]
MARK = "@bench "
WAKE_SECONDS = 0.5  # on Windows, Ctrl-C does not interrupt a wait
DRAIN_SECONDS = 5  # for a dead worker's last lines; a child of its own may hold the pipe open for longer


def run(tasks: list[Task], places: list[str], threads: int) -> set[str]:
    """Train one task at a time on each place. Returns the titles of those that failed with an InputError."""
    pool = _Pool(tasks, threads)
    try:
        with bar("Runs", len(tasks)) as advance:
            for place in places:
                pool.add_worker(place)
            while pool.workers:
                if pool.handle_next_event():
                    advance()
    finally:
        for worker in pool.workers:
            worker.kill()
    return pool.bad_input


class _Worker:
    """One process. Its events go into the queue, and the last of them is `exit`."""

    def __init__(self, device: str, threads: int, events: "SimpleQueue[tuple[_Worker, Event]]") -> None:
        self.device = device
        self.events = events
        self.task: Task | None = None
        self.is_new = True
        self.display = Display()
        # With our import path, a block finds there whatever it finds here.
        settings = {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        self.process = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=os.environ | settings,
        )
        Thread(target=self._watch, daemon=True).start()

    def assign(self, task: Task) -> None:
        self.task = task
        self.is_new = False
        line = json.dumps(asdict(replace(task, device=self.device)))
        with suppress(OSError):  # it has died, and `exit` follows. On Windows this is no BrokenPipeError
            print(line, file=self.process.stdin, flush=True)
        if task.is_external:
            self.dismiss()  # now, so that a framework's question fails and does not wait for ever

    def dismiss(self) -> None:
        """At the end of its input, the process exits."""
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()

    def kill(self) -> None:
        """Every system can do this, unlike sending SIGINT. A checkpoint is written whole or not at all."""
        self.process.kill()
        self.process.wait()
        self.dismiss()
        self.display.clear()

    def _watch(self) -> None:
        reader = Thread(target=self._read, daemon=True)
        reader.start()
        status = self.process.wait()
        reader.join(DRAIN_SECONDS)
        self.events.put((self, {"kind": "exit", "status": status}))

    def _read(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            for line in lines:
                printed, _, report = line.rstrip().partition(MARK)
                if printed:
                    self.events.put((self, {"kind": "printed", "text": printed}))
                with suppress(json.JSONDecodeError):  # there is none, or the process died as it wrote
                    self.events.put((self, json.loads(report)))


class _Pool:
    """Hands out the tasks, and replaces a worker that fails. Only the main thread uses it."""

    def __init__(self, tasks: list[Task], threads: int) -> None:
        self.waiting = list(tasks)
        self.threads = threads
        self.workers: list[_Worker] = []
        self.events: SimpleQueue[tuple[_Worker, Event]] = SimpleQueue()
        self.bad_input: set[str] = set()

    def add_worker(self, device: str) -> None:
        if self.waiting:
            worker = _Worker(device, self.threads, self.events)
            self.workers.append(worker)
            self._assign_next(worker)

    def handle_next_event(self) -> bool:
        """Returns whether it was the end of a task."""
        try:
            worker, event = self.events.get(timeout=WAKE_SECONDS)
        except Empty:
            return False
        task = worker.task
        if event["kind"] == "exit":
            self.workers.remove(worker)
            worker.kill()
            if task:
                _report_crash(task, event["status"])
            self.add_worker(worker.device)
            return task is not None
        if task is None or worker not in self.workers:
            return False

        match event["kind"]:
            case "done":
                self._assign_next(worker)
                return True
            case "failed":
                _report_failure(task, event["error"])
                if event["is_input_error"]:
                    self.bad_input.add(task.title)
                worker.task = None
                worker.kill()  # after a device-side assert, every call to the GPU fails in that process
                return True
            case "printed":
                note(event["text"])
            case "note" if not event["message"].startswith(task.title):
                note(f"{task.title}: {event['message']}")
            case _:
                worker.display.show(event)
        return False

    def _assign_next(self, worker: _Worker) -> None:
        """A worker that can take no more is dismissed, and replaced at its exit if any task waits."""
        if worker.task and worker.task.is_external:
            worker.task = None
            worker.kill()  # a framework's threads might keep it alive
            return
        fitting = [task for task in self.waiting if worker.is_new or not task.is_external]
        if not fitting:
            worker.task = None
            worker.dismiss()
            return
        # One that another command is training comes last, so that the two share the work.
        task = next((each for each in fitting if not runs.is_running(each.folder)), fitting[0])
        self.waiting.remove(task)
        worker.assign(task)


def _report_failure(task: Task, cause: str) -> None:
    if runs.state(task.folder) == "done":
        note(f"{task.title} is trained, but its detections failed, and are made again when it is scored: {cause}")
    else:
        note(f"{task.title} failed: {cause}")


def _report_crash(task: Task, status: int) -> None:
    """The process could not write its own cause."""
    cause = f"it was ended by signal {-status}" if status < 0 else f"its process ended with status {status}"
    _report_failure(task, cause)
    if runs.state(task.folder) != "done":
        with suppress(OSError):
            runs.mark_failed(task.folder, cause)


def _send(event: Event) -> None:
    try:
        os.write(2, f"{MARK}{json.dumps(event)}\n".encode())  # in one piece, and even if a block replaces sys.stderr
    except OSError:  # the command was killed. The run has not failed, and goes on when the command is repeated
        os._exit(1)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the command too, which then ends its workers
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    for line in sys.stdin:
        outcome: Event = {"kind": "done"}
        task = Task(**json.loads(line))
        if task.is_external:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # or the programs that it starts would ignore Ctrl-C too
        try:
            with redirected(_send):
                task()
        except Exception as error:  # a user's block may raise anything. The traceback is in the run's log
            outcome = {"kind": "failed", "error": str(error), "is_input_error": isinstance(error, InputError)}
        print(end="", flush=True)  # what a block has printed
        _send(outcome)


if __name__ == "__main__":
    _serve()
