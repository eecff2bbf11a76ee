"""From a model's name to the model, and to fingerprints of the code that it stands on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from bench.errors import InputError
from bench.models.design import Change, Design
from bench.models.detector import Detector
from bench.models.fingerprint import Fingerprint, fingerprint_of
from bench.models.loading import load_change, load_design
from bench.models.model_files.network import LayerError
from bench.models.model_files.reading import ModelFile
from bench.models.registry import BUILT_IN, Registry, as_trained, parts_of
from bench.models.settings import LossSettings

NOT_IN_TRAINING = ("predict", "feature_maps_and_scores")


@dataclass(frozen=True)
class Blueprint:
    name: str
    design: Design
    changes: Mapping[str, Change]
    options: Mapping[str, Any]  # that were given to its changes, each under a key such as `nwd.constant`
    registry: Registry = BUILT_IN
    file: ModelFile | None = None

    @classmethod
    def named(
        cls,
        name: str,
        registry: Registry,
        width: float | None = None,
        depth: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> "Blueprint":
        """Options of changes that it lacks are passed over."""
        name = registry.spell_out(name)
        base, *names = parts_of(name)
        changes: dict[str, Change] = {}
        used: dict[str, Any] = {}
        for each in names:
            changes[each], own = load_change(each, registry, options or {})
            used |= own
        design = load_design(base, registry).with_changes(changes)
        design = replace(design, width=width or design.width, depth=depth or design.depth)
        file = registry.files.read(base) if registry.file_of(base) else None
        return cls(name, design, changes, used, registry, file)

    def build(self, classes: int, size: int = 640, loss: LossSettings | None = None) -> Detector:
        """`size` is the side of the training images, by which some families scale their anchors."""
        read: set[str] = set()
        design = self.design.watched(read)
        try:
            model = resolve_name(design.detector)(design, classes, loss or LossSettings(), size)
        except LayerError as error:
            assert self.file is not None
            raise InputError(f"{self.file.place(error.index)}: {error}") from None
        model.augment = design.augment
        for name, change in self.changes.items():
            if unused := sorted(change.slots.keys() - read):
                raise InputError(
                    f"The change {name!r} does not fit this model: no part of {self.name} uses the slot {unused[0]!r}."
                )
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.data = tensor.data.contiguous()  # one that was made by `expand` could not be written to
        return model

    def for_training(self) -> "Blueprint":
        """Checkpoints are always chosen under plain NMS, so that a change of NMS never needs new weights."""
        return self.named(as_trained(self.name), self.registry, self.design.width, self.design.depth, self.options)

    @cached_property
    def trained_code(self) -> Fingerprint:
        trained = self.for_training()
        slots = {name: value for name, value in vars(trained.design).items() if name != "nms_overlap"}
        classes = [resolve_name(self.design.detector), type(self.design)]
        return fingerprint_of([classes, slots, self.options], trained._roots, NOT_IN_TRAINING)

    @property
    def training_code(self) -> str:
        return self.trained_code.key

    @cached_property
    def prediction_code(self) -> str:
        return fingerprint_of([resolve_name(self.design.detector), self.design, self.options], self._roots).key

    @property
    def paper_changes(self) -> list[str]:
        return self.registry.paper_changes(self.name)

    @property
    def file_digest(self) -> str:
        """By which a run can tell later whether its model file has changed. Empty without one."""
        return self.registry.files.digest_of(self.file) if self.file else ""

    @property
    def _roots(self) -> list[str]:
        if self.file is None:
            return self.paper_changes
        modules = self.registry.files.modules_of(self.file)
        return [*self.paper_changes, *(module.code for module in modules.values())]
