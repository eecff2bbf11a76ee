"""Every row of every paper."""

import pytest
import torch

import bench
from bench.papers.library import Library
from bench.training.devices import choose_device

LIBRARY = Library.installed()
MODELS = sorted({LIBRARY.registry.spell_out(name) for name in LIBRARY.registry.models if ":" in name})


@pytest.mark.parametrize("name", MODELS)
def test_each_parameter_gets_a_gradient_on_an_input_that_is_not_square(name):
    torch.manual_seed(0)
    model, (height, width) = bench.build_model(name, 3, width=0.125, depth=0.33, size=128), (128, 192)
    # An object of every size, so that each head has a positive.
    sides = [4, 8, 13, 20, 26, 40, 48, 70, 92, 116, 126]
    centres = {48: (80, 48), 70: (96, 32), 92: (48, 64)}  # of cells in SSD's coarse maps
    rows = [[n % 4, n % 3, *centres.get(side, (96 + n, 64)), side, side] for n, side in enumerate(sides)]
    targets = torch.tensor(rows).float()
    images = torch.rand(4, 3, height, width)
    model.loss(images, targets).total.backward()
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    idle = [name for name, each in trained.items() if each.grad is None or not each.grad.any()]
    # YOLOv8 assigns by what is predicted, so no target can make sure that each level has a positive.
    assert len({name.split(".")[2] for name in idle if name.startswith("head.box.")}) <= 1
    assert [name for name in idle if not name.startswith("head.box.")] == []
    with torch.no_grad():
        found = model.eval().predict(images[:1])
    assert found.shape[2] == 6 and found.isfinite().all()


@pytest.mark.parametrize("name", [*LIBRARY.papers, "yolov3+decoupled-head+rfla", "yolov5n+bifpn+nwd", "faster-rcnn"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_family_trains_in_the_one_engine(make_job, name, device):
    job = make_job(name, width=0.125, epochs=1 if device == "cpu" else 4, rotate=20, mixup=0.5, copy_paste=0.5)
    history = job.run(choose_device(device), "").record["history"]
    assert history[-1]["box"] > 0 and 0 <= history[-1]["AP50"] <= 1
