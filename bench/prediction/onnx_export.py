"""Writes a run's model as an ONNX file, with box decoding and NMS inside."""

import json
import logging
import re
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.data.pixels.cache import resized_sizes
from bench.errors import InputError
from bench.files import atomic
from bench.models.blocks import fuse
from bench.models.nms import pairwise_iou
from bench.models.settings import PredictionSettings
from bench.models.yolo.model import YoloNetwork
from bench.prediction.predict import load_model, recipe_for_prediction
from bench.progress import note
from bench.training.inference import input_sizes
from bench.training.runs import Run, run_with_weights
from bench.training.speedups.trials import summary
from bench.workspace import Location

OPSET = 18
INPUT = "images"

# From boxes (1, N, 4) and scores (1, N, classes) to the rows that `Detector.predict` gives, in ONNX's text syntax.
# NonMaxSuppression limits the boxes of each class, so TopK then limits those of the image.
NMS = """
nms (float[1, N, 4] boxes, float[1, N, C] scores) => (float[K, 6] detections)
<int64[1] max_detections = {{{max_detections}}}, float[1] nms_iou = {{{nms_iou}}},
 float[1] confidence = {{{confidence}}},
 int64[1] last_axis = {{1}}, int64[2] box_columns = {{0, 2}}, int64[1] class_column = {{1}}>
{{
    by_class = Transpose <perm = [0, 2, 1]> (scores)
    kept = NonMaxSuppression (boxes, by_class, max_detections, nms_iou, confidence)
    kept_scores = GatherND (by_class, kept)
    kept_count = Shape (kept_scores)
    count = Min (kept_count, max_detections)
    best_scores, order = TopK (kept_scores, count)
    best = Gather <axis = 0> (kept, order)

    box_indices = Gather <axis = 1> (best, box_columns)
    corners = GatherND (boxes, box_indices)
    score_column = Unsqueeze (best_scores, last_axis)
    class_indices = Gather <axis = 1> (best, class_column)
    classes = Cast <to = 1> (class_indices)
    detections = Concat <axis = 1> (corners, score_column, classes)
}}
"""


class Decoded(nn.Module):
    def __init__(self, model: YoloNetwork) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.head.predict(self.model(images))


def export_model(
    run: Run | Location,
    out: Location,
    image_size: str | None = None,
    settings: Mapping[str, Any] | None = None,
    nms: bool = True,
    workspace: Location = ".",
) -> Path:
    """Write a YOLO as ONNX, for one image at a time. `settings` are as for `predict`.

    The input is the one that `predict` makes of an image of `image_size`, such as "1920x1080", or else of a square.
    """
    out = Path(out).expanduser()
    if out.exists():
        raise InputError(f"{out} exists. Name a new file.")
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("Exporting needs two more packages: pip install onnx onnxscript")
    run = run_with_weights(run, workspace)
    if "precision" in (settings or {}):
        raise InputError("An exported model is always in float32, so its precision cannot be set.")
    recipe = recipe_for_prediction(run, settings)
    size = recipe.plan.size
    resized = resized_sizes(np.array([_width_and_height(image_size or "1x1")]), size)

    model = load_model(run)
    if not isinstance(model, YoloNetwork):
        raise InputError(f"Only a YOLO can be exported, and {run.facts.model} is none.")
    if nms and model.nms_overlap is not pairwise_iou:
        raise InputError(f"{run.facts.model} has an NMS of its own, which ONNX lacks. Export it with --no-nms.")
    width, height = input_sizes(model, resized)[0].tolist()

    import onnx

    exported = _network(model, width, height)
    if nms:
        exported = _with_nms(exported, recipe.prediction)
    classes = json.dumps(run.facts.classes, ensure_ascii=False)
    onnx.helper.set_model_props(exported, {"model": run.facts.model, "classes": classes, "size": str(size)})
    with atomic(out) as partial:
        partial.write_bytes(exported.SerializeToString())
    note(f"The input is 1×3×{height}×{width}: RGB from 0 to 1, resized to {size} px on its longer side, and centred.")
    return out


def _width_and_height(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,5}) *[xX×] *([1-9]\d{0,5})", text.strip())
    if not match:
        raise InputError(f"An image's size is its width and height, as in 1920x1080, not {text!r}.")
    return int(match[1]), int(match[2])


def _network(model: YoloNetwork, width: int, height: int) -> Any:
    """An `onnx.ModelProto` from the image to the boxes and scores of all its candidates."""
    from onnxscript import ir

    fuse(model)
    images = torch.zeros(1, 3, height, width)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of torch's own code
            program = torch.onnx.export(
                Decoded(model).eval(),
                (images,),
                input_names=[INPUT],
                output_names=["boxes", "scores"],
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            "The model cannot be exported. Each block must use operations that ONNX has, and must not branch on a "
            f"tensor's values. {summary(error.__cause__ or error)}."
        ) from None
    assert program
    # torch notes on each node the source lines that made it, with their paths on this machine.
    ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


def _with_nms(network: Any, settings: PredictionSettings) -> Any:
    import onnx

    thresholds = {"confidence": float(settings.confidence), "nms_iou": float(settings.nms_iou)}
    graph = onnx.parser.parse_graph(NMS.format(max_detections=settings.max_detections, **thresholds))
    graph = onnx.compose.add_prefix_graph(graph, "nms_", rename_outputs=False)
    nms = onnx.helper.make_model(graph, ir_version=network.ir_version, opset_imports=network.opset_import)
    return onnx.compose.merge_models(network, nms, [("boxes", "nms_boxes"), ("scores", "nms_scores")])
