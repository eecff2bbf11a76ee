"""From a model's name to the model, and to fingerprints of the code that it stands on."""

from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name

from bench.models import registry
from bench.models.detector import Detector
from bench.models.fingerprint import fingerprint
from bench.models.nms import pairwise_iou
from bench.models.settings import LossSettings
from bench.models.yolo import Yolo
from bench.models.yolo_design import YoloDesign


@dataclass(frozen=True)
class Blueprint:
    name: str
    design: YoloDesign

    @classmethod
    def named(cls, name: str, width: float | None = None, depth: float | None = None) -> "Blueprint":
        name = registry.spell_out(name)
        base, *changes = name.split("+")
        paths = registry.changes()
        design = resolve_name(registry.BASELINES[base]).with_changes(
            {each: resolve_name(paths[each]) for each in changes}
        )
        return cls(name, replace(design, width=width or design.width, depth=depth or design.depth))

    def build(self, classes: int, loss: LossSettings | None = None) -> Detector:
        return Yolo(self.design, classes, loss)

    def for_training(self) -> "Blueprint":
        """Checkpoints are always chosen under plain NMS, so that a change of NMS never needs new weights."""
        return replace(self, design=replace(self.design, nms_overlap=pairwise_iou))

    @cached_property
    def training_code(self) -> str:
        slots = {name: value for name, value in vars(self.design).items() if name != "nms_overlap"}
        return fingerprint([Yolo, slots], without_methods=("predict",))

    @cached_property
    def prediction_code(self) -> str:
        return fingerprint([Yolo, self.design])


def build_model(name: str, classes: int = 80, width: float | None = None, depth: float | None = None) -> Detector:
    """A new, untrained model, such as `build_model("fmcm-yolo:B", classes=1)`."""
    return Blueprint.named(name, width, depth).build(classes)
