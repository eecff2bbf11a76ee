"""A run that a function is to train: what decides its predictions, and how they are made."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

import msgspec
import torch

from bench import external
from bench.data.dataset import Dataset, Detections
from bench.data.predictions import run_folder
from bench.errors import InputError
from bench.files import digest, write_json
from bench.papers.library import Library
from bench.papers.paper import Function, Paper
from bench.progress import note
from bench.stored import DamagedFile
from bench.training import runs
from bench.training.attempts import attempt, claimed, environment_of, started_now
from bench.training.external import exchange
from bench.training.external.code import FunctionCode, folder_of, with_full_paths
from bench.training.external.surroundings import for_a_framework
from bench.training.recipe import Recipe
from bench.training.record import Code, Finished, Identity
from bench.training.runs import Run
from bench.training.speedups.python_state import seed_everything
from bench.workspace import Workspace

DATA = "data"  # each run has a copy of its own, since a framework writes caches there and repairs images in place
NOT_GIVEN = ("weights", "compile")  # recipe keys that only bench's own trainer can follow


@dataclass(frozen=True)
class ExternalJob:
    paper: Paper
    row: str
    code: FunctionCode
    dataset: Dataset
    split: str  # that is scored
    recipe: Recipe
    seed: int
    workspace: Workspace
    library: Library

    @property
    def function(self) -> Function:
        function = self.paper.rows[self.row].function
        assert function is not None
        return function

    @property
    def model(self) -> str:
        """By which another process finds the function."""
        return f"{self.paper.name}:{self.row}"

    @property
    def name(self) -> str:
        return f"{self.paper.name}.{self.function.call}"

    @property
    def values(self) -> dict[str, object]:
        """Those of the recipe that the function is given."""
        values = self.recipe.values()
        return {key: values[key] for key in values if key not in NOT_GIVEN and key not in self.recipe.options}

    @cached_property
    def identity(self) -> Identity:
        return Identity(
            engine=runs.EXTERNAL_VERSION,
            code=self.code.key,
            recipe=digest(self.recipe.departures(self.values)),
            train=self.dataset.split("train").fingerprint,
            val=self.dataset.split("val").fingerprint,
            seed=self.seed,
            start="its own",
            scored=self.dataset.split(self.split).images_fingerprint,
        )

    @property
    def key(self) -> str:
        return digest(msgspec.to_builtins(self.identity))

    @property
    def folder(self) -> Path:
        return self.workspace.runs / self.key

    @property
    def _detections_file(self) -> Path:
        return run_folder.path_in(self.folder, self.identity.scored)

    def finished(self) -> Run | None:
        return runs.finished_run(self.folder, self.library)

    def detections(self) -> Detections:
        try:
            return run_folder.load(self._detections_file).detections
        except DamagedFile as error:
            raise InputError(f"{error} To train the run anew, delete {self.folder} and repeat its command.") from None

    def run(self, device: torch.device, title: str) -> Run:
        """The finished run, trained now unless it already is. The process is then fit for nothing else."""
        with claimed(self.folder, title):
            if not self.finished():
                with attempt(self.folder):
                    self._train(device, title)
        return Run.open(self.folder, self.library)

    def _train(self, device: torch.device, title: str) -> None:
        code = Code.of(self.code.sources, [], self.library, self.code.external)
        started = started_now(self.name, self.dataset, self.identity, self.recipe, code)
        write_json(self.folder / runs.RECORD, msgspec.to_builtins(started))
        note(f"{title}: run {self.key} on {device}, by {self.name}. Its output goes to {self.folder / runs.LOG}")
        found, cost = self._predictions_and_cost(device)

        # The history marks the run as finished, so it is written after the detections.
        run_folder.save(self._detections_file, found, self.dataset.split(self.split).images, {"model": self.name})
        environment = environment_of(device, ["bench", "torch"], {})
        environment.packages |= self.code.external.packages
        finished = Finished(
            **msgspec.structs.asdict(started), environment=environment, best_epoch=None, history=[], cost=cost
        )
        write_json(self.folder / runs.RECORD, msgspec.to_builtins(finished))

    def _predictions_and_cost(self, device: torch.device) -> tuple[Detections, external.Cost]:
        folder = self.folder.resolve()
        data, work = folder / DATA, folder / runs.WORK
        work.mkdir(exist_ok=True)
        shutil.rmtree(data, ignore_errors=True)  # what a killed run left
        try:
            truth = exchange.export(self.dataset, self.split, data, self.function.format)
            images = [image.path for image in truth.images]
            job = external.Job(data, self.split, images, truth.classes, self.seed, self.values, work, str(device))
            result = self._call(job)
            if not isinstance(result, external.Result):
                raise InputError(f"{self.name} must return a bench.external.Result, not {type(result).__name__}.")
            found = exchange.detections_of(result.predictions, truth, work)
            return found, exchange.checked_cost(result.cost, self.recipe.plan.size)
        finally:
            shutil.rmtree(data, ignore_errors=True)

    def _call(self, job: external.Job) -> object:
        paper_folder = folder_of(self.paper)
        with for_a_framework(job.folder, self.folder / runs.LOG):
            function = resolve_name(self.function.path)
            if FunctionCode.read(self.paper, self.function).key != self.code.key:  # exporting may have taken minutes
                raise InputError(f"The code or the files of {self.name} changed after this run was planned.")
            seed_everything(self.seed)
            return function(job, **with_full_paths(self.function.arguments, paper_folder))
