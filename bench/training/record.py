"""What `run.json` holds."""

from typing import Any

from msgspec import Struct

from bench.external import Cost
from bench.models.fingerprint import Sources
from bench.models.model_files.source import Source
from bench.models.registry import parts_of
from bench.papers.library import Library
from bench.training.external.code import External, has_changed
from bench.training.recipe import Setting

FORMAT = 2
# A run in format 1 has these readings of its changes, and does not say so.
READINGS_OF_FORMAT_1 = {"fmcm-yolo.casa": "narrow", "yolov5-rs.cbam-p": "dense", "yolov5-rs.cbam-s": "dense"}

Epoch = dict[str, Any]  # its number, its seconds, its scores on val, and whichever losses the family has


class TrainingData(Struct):
    name: str
    fingerprints: dict[str, str]
    notices: list[str] = []
    conversion: Any = None  # as `Conversion.to_json` gives it


class Identity(Struct, omit_defaults=True):
    """All that decides a run's weights. Its digest is the run's key."""

    engine: int
    code: str
    recipe: str
    train: str
    val: str
    seed: int
    start: str
    scored: str = ""  # the images on which another framework predicts, as it ends its training


class Code(Struct, omit_defaults=True):
    """Enough to tell later whether the code of a run's model has changed."""

    roots: list[str]
    without_methods: list[str]
    digest: str
    changes: list[str]
    external: External | None = None  # where a function trains in another framework
    model_file: str = ""  # the digest of what it states

    @classmethod
    def of(
        cls,
        sources: Sources,
        changes: list[str],
        library: Library,
        external: External | None = None,
        model_file: str = "",
    ) -> "Code":
        roots = library.to_stored(sources.roots)
        return cls(roots, sources.without_methods, sources.digest, library.to_stored(changes), external, model_file)

    def is_unchanged(self, model: str, library: Library) -> bool:
        sources = Sources(library.from_stored(self.roots), self.without_methods, self.digest)
        if self.external:
            return not has_changed(sources, self.external, library)
        if library.registry.paper_changes(model) != library.from_stored(self.changes):
            return False
        if self.model_file and library.registry.files.has_changed(parts_of(model)[0], self.model_file):
            return False
        return sources.are_unchanged()


class Environment(Struct):
    python: str
    system: str
    hardware: str
    packages: dict[str, str]
    speedups: dict[str, Any]


class Started(Struct, kw_only=True):
    format: int
    model: str
    classes: list[str]
    data: TrainingData
    seed: int
    identity: Identity
    recipe: dict[str, Setting]
    code: Code | None = None  # since engine 5
    model_file: Source | None = None  # as it was then, so that the model can be built whatever becomes of the file
    started: str


class Outset(Struct):
    """What became of the anchors, the starting weights and the smallest boxes."""

    anchors: str | None
    share_loaded: float
    too_small: str | None


class Finished(Started, kw_only=True):
    anchors: str | None = None
    share_loaded: float = 0.0
    too_small: str | None = None
    environment: Environment
    best_epoch: int | None  # another framework tells neither this nor its history
    history: list[Epoch]
    cost: Cost | None = None  # as another framework states it


def implied_options(facts: Started) -> dict[str, Setting]:
    """Those that a run of an older format was trained with, and that are no longer the defaults."""
    if facts.format > 1:
        return {}
    return {
        f"{change}.reading": Setting(READINGS_OF_FORMAT_1[change], "guess", "the default when this run was trained")
        for change in facts.model.split("+")
        if change in READINGS_OF_FORMAT_1
    }
