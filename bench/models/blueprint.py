"""From a model's name to the model, and to fingerprints of the code that it stands on."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name

from bench.errors import InputError
from bench.models import registry
from bench.models.design import Change, Design
from bench.models.detector import Detector
from bench.models.fingerprint import Fingerprint, fingerprint_of
from bench.models.settings import LossSettings

NOT_IN_TRAINING = ("predict", "evidence")


@dataclass(frozen=True)
class Blueprint:
    name: str
    design: Design

    @classmethod
    def named(cls, name: str, width: float | None = None, depth: float | None = None) -> "Blueprint":
        name = registry.spell_out(name)
        base, *changes = name.split("+")
        paths = registry.changes()
        design = resolve_name(registry.BASELINES[base].design).with_changes(
            {each: _change(each, paths[each]) for each in changes}
        )
        return cls(name, replace(design, width=width or design.width, depth=depth or design.depth))

    def build(self, classes: int, size: int = 640, loss: LossSettings | None = None) -> Detector:
        """`size` is the side of the training images, by which some families scale their anchors."""
        model = resolve_name(self.design.detector)(self.design, classes, loss or LossSettings(), size)
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.data = tensor.data.contiguous()  # one that was made by `expand` could not be written to
        return model

    def for_training(self) -> "Blueprint":
        """Checkpoints are always chosen under plain NMS, so that a change of NMS never needs new weights."""
        return self.named(registry.as_trained(self.name), self.design.width, self.design.depth)

    @cached_property
    def trained_code(self) -> Fingerprint:
        trained = self.for_training()
        slots = {name: value for name, value in vars(trained.design).items() if name != "nms_overlap"}
        return fingerprint_of([resolve_name(self.design.detector), slots], trained.paper_changes, NOT_IN_TRAINING)

    @property
    def training_code(self) -> str:
        return self.trained_code.key

    @cached_property
    def prediction_code(self) -> str:
        return fingerprint_of([resolve_name(self.design.detector), self.design], self.paper_changes).key

    @property
    def paper_changes(self) -> list[str]:
        return registry.paper_changes(self.name)


def _change(name: str, path: str) -> Change:
    """An error inside a user's module keeps its traceback, which is what they need to mend it."""
    module, _, attribute = path.partition(":")
    change = getattr(import_module(module), attribute, None) if find_spec(module) else None
    if not isinstance(change, Change):
        raise InputError(f"The change {name!r} is said to be at {path}, and no Change is there.")
    return change


def build_model(
    name: str, classes: int = 80, width: float | None = None, depth: float | None = None, size: int = 640
) -> Detector:
    """A new, untrained model, such as `build_model("fmcm-yolo:B", classes=1)`."""
    return Blueprint.named(name, width, depth).build(classes, size)
