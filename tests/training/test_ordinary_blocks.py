"""Blocks as researchers write them train, predict and resume under default settings."""

import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torchvision.ops import DeformConv2d

import bench
from bench.models.blocks import Conv, fuse
from bench.training import loop
from bench.training.speedups import Speedups

CPU = torch.device("cpu")
AS_ON_A_RECENT_CPU = {"dtype": torch.bfloat16, "channels_last": True, "kernels": True, "fused": True}


class Pooled(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), Conv(channels, channels), nn.BatchNorm2d(channels))

    def forward(self, x):
        return x * self.gate(x).sigmoid()


class Deformable(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.offset, self.conv = nn.Conv2d(channels, 18, 3, padding=1), DeformConv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        return self.conv(x, self.offset(x))


class Spectral(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.filter = nn.Parameter(torch.ones(channels, 1, 1, dtype=torch.complex64))

    def forward(self, x):
        return torch.fft.irfft2(torch.fft.rfft2(x) * self.filter, x.shape[2:])


class Viewing(nn.Identity):
    def forward(self, x):
        return x.view(len(x), -1).softmax(dim=1).view_as(x) + x


class InPlace(nn.Identity):
    def forward(self, x):
        y = torch.zeros(x.shape)
        y[x > 0] = x[x > 0]  # of two types, under autocast
        return y


class Volumetric(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first = self.again = nn.Conv3d(1, 1, 3, padding=1)

    def forward(self, x):
        return self.again(self.first(x.unsqueeze(1))).squeeze(1)


class Checkpointed(Conv):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


class Sobel(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.register_buffer("kernel", torch.tensor([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]]).expand(channels, 1, 3, 3))

    def forward(self, x):
        return x + functional.conv2d(x, self.kernel, padding=1, groups=len(self.kernel))


class DropPath(nn.Identity):
    def forward(self, x):
        return x * (0.7 + torch.rand(len(x), 1, 1, 1, dtype=x.dtype)).floor() if self.training else x


class Caching(nn.Identity):
    width, ramp = 0, None

    def forward(self, x):
        if self.width != x.shape[3]:
            self.width, self.ramp = x.shape[3], torch.arange(x.shape[3])
        return x + self.ramp


class Stateful(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.steps, self.fixed = 0, nn.Parameter(torch.tensor(2.0), requires_grad=False)
        self.register_buffer("seen", torch.zeros(()))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, x):
        if self.training:
            self.steps += 1
            self.count += 1
            self.seen = self.seen + 1
        return x * self.fixed * (1 + self.steps / 10)


@pytest.mark.parametrize(
    ("block", "given_up", "in_float32"),
    [
        (Deformable, set(), ["deform_conv2d"]),
        (Spectral, {"fused"}, []),
        (Viewing, {"channels_last"}, []),
        (InPlace, {"precision"}, []),
        (Volumetric, set(), []),
        (lambda channels: Checkpointed(channels, channels), set(), []),
        (Sobel, set(), []),
        (DropPath, set(), []),
        (lambda _: nn.Dropout(0.5), set(), []),
    ],
)
def test_a_block_keeps_every_speedup_that_it_can(with_block, tuned_as, make_job, scenes, block, given_up, in_float32):
    with_block(block)
    tuned_as(**AS_ON_A_RECENT_CPU)
    run = make_job().run(CPU, "Row")
    used = run.record["environment"]["speedups"]
    assert (set(used["given_up"]), used["in_float32"]) == (given_up, in_float32)
    assert (run.folder / "log.txt").read_text().count("Row: ") == 1 + len(given_up) + len(in_float32)
    assert len(bench.predict(run, scenes / "JPEGImages", settings={"confidence": 0}).detections) == 22 * 20


def test_an_operation_that_is_first_met_late_costs_only_its_speedup(with_block, tuned_as, train):
    class ViewingInValidation(Viewing):
        def forward(self, x):
            return x if self.training else super().forward(x)

    with_block(ViewingInValidation)
    tuned_as(**AS_ON_A_RECENT_CPU)
    used = train()[0]
    assert list(used["given_up"]) == ["channels_last"] and used["dtype"] == "torch.bfloat16"


def test_a_slip_in_a_block_is_not_blamed_on_a_speedup(with_block, train, capsys):
    with_block(lambda channels: nn.Conv2d(channels + 1, channels, 1))
    with pytest.raises(RuntimeError, match="expected input"):
        train()
    assert "without" not in capsys.readouterr().err


def test_a_block_that_needs_large_maps_is_tried_on_them(with_block, make_job):
    with_block(lambda _: nn.Sequential(nn.AvgPool2d(11, 1), nn.Upsample(11)))
    assert not make_job(size=352).trainer(CPU)[0].speedups.given_up


@pytest.mark.parametrize("batch", [17, 1])
def test_batchnorm_after_global_pooling_trains_on_a_batch_of_one(with_block, make_job, batch):
    with_block(Pooled)
    trainer = make_job(batch=batch).trainer(CPU)[0]
    trainer.train_epoch(0)
    # All 18 images are trained on, and only a real batch moves the pooled statistics.
    counts = trainer.model.backbone.stem.norm, trainer.model.backbone.top.extra.gate[2]
    assert [int(each.num_batches_tracked) for each in counts] == [-(-18 // batch)] * 2
    assert counts[1].running_mean.any() == (batch > 1) and not trainer.speedups.given_up


def test_counters_buffers_and_fixed_weights_are_kept_through_a_stop(with_block, make_job, monkeypatch):
    with_block(lambda channels: nn.Sequential(Stateful(channels), Caching()))
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    settings = {"epochs": 2, "nominal_batch": 4, "ema_decay": 0, "weight_decay": 0.1}
    straight, job = make_job(folder="straight", **settings).run(CPU, ""), make_job(**settings)
    train_epoch = loop.Trainer.train_epoch
    with monkeypatch.context() as stopping, pytest.raises(ZeroDivisionError):
        stopping.setattr(loop.Trainer, "train_epoch", lambda self, n, _: 1 / 0 if n else train_epoch(self, n))
        job.run(CPU, "")
    resumed = job.run(CPU, "")
    assert resumed.record["history"][1]["box"] == straight.record["history"][1]["box"]
    block = bench.load_model(resumed).backbone.top.extra[0]
    assert block.seen == block.count == 5 * resumed.record["best_epoch"] and block.fixed == 2


class Standardised(nn.Conv2d):
    def forward(self, x):
        return functional.conv2d(x, weight=self.weight / self.weight.std(), padding=self.padding)


def test_batchnorm_is_folded_only_where_that_changes_nothing():
    class NormFirst(Conv):
        def forward(self, x):
            return self.conv(self.norm(x))

    model = nn.Sequential(Conv(8, 8, 3), NormFirst(8, 8, 3), Conv(8, 8, 3))
    model[2].conv = Standardised(8, 8, 3, padding=1, bias=False)
    for _ in range(20):
        model(3 * torch.rand(2, 8, 4, 4))
    expected = model.eval()(x := torch.rand(2, 8, 4, 4))
    fuse(model)
    torch.testing.assert_close(model(x), expected)
    assert isinstance(model[0].norm, nn.Identity)


class Subclass(nn.Conv2d):
    def forward(self, x):
        return functional.conv2d(x, self.weight, stride=self.stride, padding=self.padding, dilation=self.dilation)


@pytest.mark.parametrize(("kind", "axes"), [(nn.Conv2d, 2), (Subclass, 2), (nn.Conv1d, 1), (nn.ConvTranspose2d, 2)])
def test_gradients_in_bfloat16_are_right_on_maps_of_any_size(kind, axes):
    torch.manual_seed(0)
    speedups = Speedups(CPU, torch.bfloat16, channels_last=axes == 2)
    for side, kernel, stride, dilation, batch in itertools.product((1, 2, 8), (3, 9), (1, 2), (1, 5), (2, 16)):
        conv = kind(16, 32, kernel, stride, dilation * (kernel // 2), dilation=dilation)
        x = torch.randn(batch, 16, *[side] * axes)
        (expected,) = torch.autograd.grad(conv(x).square().sum(), conv.weight)
        speedups.place(conv)
        for _ in range(3):
            torch.full((2**20,), torch.nan)  # so that memory which is left unwritten shows
            with speedups.autocast():
                y = conv(speedups.arrange(x))
            (found,) = torch.autograd.grad(y.float().square().sum(), conv.weight)
            assert (found - expected).norm() < 0.05 * expected.norm(), (side, kernel, stride, dilation, batch)


def test_a_proof_that_runs_out_of_memory_is_made_on_smaller_images(with_block, make_job):
    class Hungry(nn.Identity):
        def forward(self, x):
            if x.shape[2] > 4:
                raise torch.OutOfMemoryError
            return x

    with_block(Hungry)
    assert not make_job(size=320).trainer(CPU)[0].speedups.given_up


def test_the_proofs_leave_no_trace_in_a_blocks_class(with_block, make_job):
    class Remembering(nn.Identity):
        mean, shapes = 1.0, []

        def forward(self, x):
            Remembering.mean = 0.9 * self.mean + 0.1 * x.detach().mean()
            self.shapes.append(x.shape)
            return x

    with_block(Remembering)
    trainer = make_job().trainer(CPU)[0]
    assert (Remembering.mean, Remembering.shapes) == (1.0, [])
    trainer.train_epoch(0)
    assert len(Remembering.shapes) == 5


def test_what_a_block_works_out_for_prediction_follows_its_weights(with_block, make_job):
    is_current = []

    class Precomputing(nn.Module):
        def __init__(self, channels):
            super().__init__()
            self.bias = nn.Parameter(torch.zeros(()))

        def train(self, mode=True):
            self.ready = self.bias.detach().clone()
            return super().train(mode)

        def forward(self, x):
            is_current.extend([] if self.training else [bool(self.ready == self.bias != 0)])
            return x * (1 + self.bias)

    with_block(Precomputing)
    make_job(epochs=2).run(CPU, "")
    assert is_current == [True, True]


def test_a_loss_that_overflows_only_in_mixed_precision_goes_on_in_float32(with_block, tuned_as, train):
    class Saturating(nn.Identity):
        steps = 0

        def forward(self, x):
            self.steps += 1
            return x / (1 - torch.sigmoid(torch.full_like(x, self.steps))).clamp(max=1e-3) * 1e-3

    with_block(Saturating)
    tuned_as(dtype=torch.bfloat16)
    used, _, log = train()
    assert "became nan at step 2 of epoch 2" in used["given_up"]["precision"] and "going on after epoch 1" in log


def test_prediction_steps_down_and_heeds_what_training_gave_up(with_block, tuned_as, make_job, scenes, capsys):
    with_block(Viewing)
    tuned_as()
    run = make_job().run(CPU, "")
    tuned_as(channels_last=True)
    first = bench.predict(run, scenes / "JPEGImages", settings={"confidence": 0}).detections
    assert capsys.readouterr().err.count("Predicting: going on without channels-last") == 1

    run.facts.environment.speedups["given_up"] = {"precision": "it disagreed", "channels_last": "it failed"}
    tuned_as(channels_last=True, dtype=torch.bfloat16)
    second = bench.predict(run, scenes / "JPEGImages", settings={"confidence": 0}).detections
    assert (first.score == second.score).all() and "without" not in capsys.readouterr().err


def test_a_weight_that_its_block_unfreezes_is_trained_from_then_on(with_block, make_job):
    class Thawing(nn.Module):
        def __init__(self, channels):
            super().__init__()
            self.steps, self.gain = 0, nn.Parameter(torch.ones(()), requires_grad=False)

        def forward(self, x):
            self.steps += 1
            self.gain.requires_grad_(self.steps > 5)
            return x * self.gain

    with_block(Thawing)
    trainer = make_job(nominal_batch=4, weight_decay=0.1).trainer(CPU)[0]
    gain = trainer.model.backbone.top.extra.gain
    trainer.train_epoch(0)
    assert gain == 1
    trainer.train_epoch(1)
    assert gain != 1
