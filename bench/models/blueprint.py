"""From a model's name to the model, and to fingerprints of the code that it stands on."""

from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name

from bench.models import registry
from bench.models.design import Design
from bench.models.detector import Detector
from bench.models.fingerprint import fingerprint
from bench.models.settings import LossSettings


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
            {each: resolve_name(paths[each]) for each in changes}
        )
        return cls(name, replace(design, width=width or design.width, depth=depth or design.depth))

    def build(self, classes: int, size: int = 640, loss: LossSettings | None = None) -> Detector:
        """`size` is the side of the training images, by which some families scale their anchors."""
        return resolve_name(self.design.detector)(self.design, classes, loss or LossSettings(), size)

    def for_training(self) -> "Blueprint":
        """Checkpoints are always chosen under plain NMS, so that a change of NMS never needs new weights."""
        return self.named(registry.as_trained(self.name), self.design.width, self.design.depth)

    @cached_property
    def training_code(self) -> str:
        design = self.for_training().design
        slots = {name: value for name, value in vars(design).items() if name != "nms_overlap"}
        return fingerprint([resolve_name(design.detector), slots], without_methods=("predict", "evidence"))

    @cached_property
    def prediction_code(self) -> str:
        return fingerprint([resolve_name(self.design.detector), self.design])


def build_model(
    name: str, classes: int = 80, width: float | None = None, depth: float | None = None, size: int = 640
) -> Detector:
    """A new, untrained model, such as `build_model("fmcm-yolo:B", classes=1)`."""
    return Blueprint.named(name, width, depth).build(classes, size)
