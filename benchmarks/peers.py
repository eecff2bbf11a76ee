"""Sets the peers up to run offline. Install them apart from bench, and run them without a network."""

import multiprocessing
import os
import sys
from importlib.resources import files
from unittest.mock import MagicMock

import numpy as np
import torch
import yaml
from torch import nn

ONLINE_SERVICES = """roboflow roboflow.core roboflow.core.version roboflow.core.project huggingface_hub
huggingface_hub.utils huggingface_hub.utils._errors sahi sahi.utils sahi.utils.file sahi.utils.coco boto3 botocore
botocore.exceptions"""


def prepare_ultralytics():
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    multiprocessing.set_start_method("fork", force=True)  # or each loader process is sent a copy of the cache


def prepare_yolov5(with_sahi=False):
    prepare_ultralytics()
    sys.modules |= {name: MagicMock() for name in ONLINE_SERVICES.split() if not (with_sahi and "sahi" in name)}
    np.trapz = np.trapezoid
    import yolov5.utils.downloads

    yolov5.utils.downloads.attempt_download_from_hub = lambda *_, **__: None


def yolov5_file(path):
    return yaml.safe_load((files("yolov5") / path).read_text())


def layers_in_running_order(model, images):
    """Pairing layers by when they run needs no knowledge of how either model names them."""
    order = []
    layers = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d))
    hooks = [layer.register_forward_hook(lambda layer, *_: order.append(layer)) for layer in layers]
    with torch.no_grad():
        model(images)
    for hook in hooks:
        hook.remove()
    return order


def copy_layers(source, target):
    layers = (layers_in_running_order(each.eval(), torch.rand(1, 3, 64, 64)) for each in (source, target))
    for one, twin in zip(*layers, strict=True):
        twin.load_state_dict(one.state_dict())
