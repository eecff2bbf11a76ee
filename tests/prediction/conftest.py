import pytest
import torch
from torch import nn

import bench
from bench.data.pixels.images import decode
from bench.training import runs, weights


@pytest.fixture
def make_run(make_job):
    """A finished run whose detections depend on the image, which those of a model that has hardly trained do not."""

    def make(model="yolov5n"):
        job = make_job(model, precision="full", compile="off", auto_anchor=False)
        run = job.run(torch.device("cpu"), model)
        network = bench.load_model(run).train()
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1
        pictures = [torch.tensor(decode(image)) for image in job.dataset.images]
        with torch.no_grad():
            network(torch.stack(pictures).permute(0, 3, 1, 2) / 255)
        weights.write(run.folder / runs.WEIGHTS, network.state_dict())
        return run

    return make
