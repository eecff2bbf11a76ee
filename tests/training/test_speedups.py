import random
from dataclasses import replace

import pytest
import torch

import bench
from bench.training.devices import choose_device
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups
from bench.training.speedups.replay import Replay
from bench.training.speedups.trials import SpeedupFailed

CPU = torch.device("cpu")


def loss_and_gradient(trainer):
    """Of the first batch, with no update."""
    batch = next(trainer.batches.epoch(0))
    for _ in range(2):  # the first call is never compiled or replayed
        trainer.optimiser.discard_gradients()
        terms = trainer.tuning.learn(*batch)
    loss = {name: term.item() for name, term in terms.items()}
    return loss, torch.cat([each.grad.flatten().cpu() for each in trainer.model.parameters()])


def assert_agree(job, device, loss_tolerance, gradient_tolerance, speedups=None):
    plain_loss, plain_gradient = loss_and_gradient(job.trainer(CPU, Speedups(CPU))[0])
    loss, gradient = loss_and_gradient(job.trainer(device, speedups)[0])
    assert loss == pytest.approx(plain_loss, rel=loss_tolerance)
    assert (gradient - plain_gradient).norm() < gradient_tolerance * plain_gradient.norm()


def test_the_tuned_path_agrees_with_the_plain_one(make_job):
    assert_agree(make_job("fmcm-yolo", size=128, precision="full"), CPU, 1e-5, 1e-3)


@pytest.mark.parametrize(("has_it", "precision"), [(True, "mixed"), (True, "full"), (False, "mixed")])
def test_a_cpu_uses_bfloat16_only_if_it_has_it_and_the_recipe_allows(monkeypatch, has_it, precision):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_it)
    dtype = Speedups.tuned(CPU, Recipe().with_values({"precision": precision})).dtype
    assert dtype == (torch.bfloat16 if (has_it, precision) == (True, "mixed") else torch.float32)


def test_a_step_in_bfloat16_trains_and_validates(make_job):
    job = make_job("fmcm-yolo")
    tuned = Speedups.tuned(CPU, job.recipe, training=True)
    plain, mixed = (job.trainer(CPU, each)[0] for each in (Speedups(CPU), replace(tuned, dtype=torch.bfloat16)))
    assert mixed.train_epoch(0) == pytest.approx(plain.train_epoch(0), rel=0.05)
    with mixed.speedups.autocast(), torch.no_grad():
        assert mixed.model.eval().predict(torch.rand(1, 3, 64, 64)).dtype == torch.float32


def test_a_step_reads_no_value_on_the_host(make_job):
    """Tensors on the meta device have no values, so anything that would wait for a GPU fails here."""
    meta = torch.device("meta")
    trainer = make_job("fmcm-yolo", nominal_batch=4).trainer(meta, Speedups(meta, channels_last=True))[0]
    terms = trainer.step(next(trainer.batches.epoch(0)), 0)
    assert terms["box"].is_meta and trainer.optimiser.average.updates == 1


def test_the_step_is_one_graph_and_compiles_once_a_shape(make_job, monkeypatch):
    graphs, compile_ = [], torch.compile

    def counting(graph, inputs, **options):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", lambda function, **options: compile_(function, backend=counting, **options))
    torch.compiler.reset()
    job = make_job("fmcm-yolo", compile="on", precision="full")
    compiled, eager = job.trainer(CPU)[0], job.trainer(CPU, Speedups(CPU, fused=True))[0]
    for epoch in range(2):
        assert compiled.train_epoch(epoch) == pytest.approx(eager.train_epoch(epoch), rel=1e-4)
    assert len(graphs) == 3  # augmentation, network and loss; the short last batch adds none
    make_job("fmcm-yolo", seed=1, compile="on", precision="full").trainer(CPU)[0].train_epoch(0)
    assert len(graphs) == 3  # nor does another seed
    other = make_job("fmcm-yolo:C+bifpn+nwd+rfla", compile="on", precision="full")
    compiled, eager = other.trainer(CPU)[0], other.trainer(CPU, Speedups(CPU, fused=True))[0]
    assert compiled.train_epoch(0) == pytest.approx(eager.train_epoch(0), rel=1e-4)


def test_an_absent_device_is_refused():
    with pytest.raises(bench.InputError, match="no device 'cuda:99'"):
        choose_device("cuda:99")


@pytest.mark.gpu
def test_gpu_and_cpu_agree(make_job, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    gpu = choose_device("cuda")
    assert_agree(make_job("fmcm-yolo", size=128), gpu, 1e-4, 1e-2, Speedups(gpu))
    assert_agree(make_job("fmcm-yolo", size=128, precision="full", compile="on"), gpu, 1e-4, 1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("compile_", ["off", "auto", "on"])
def test_a_gpu_step_never_waits(make_job, compile_):
    trainer = make_job("fmcm-yolo", compile=compile_, nominal_batch=8).trainer(choose_device("cuda"))[0]
    for epoch in range(3):  # until the short batch is recorded, and the full one again after it
        trainer.train_epoch(epoch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        terms = trainer.step(next(trainer.batches.epoch(1)), 5)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert terms["box"].isfinite()


@pytest.mark.gpu
@pytest.mark.parametrize("compile_", ["off", "auto", "on"])
def test_the_smoke_test_learns_on_a_gpu(tmp_path, compile_):
    settings = {"compile": compile_}
    study = bench.reproduce("fmcm-yolo", True, rows=["J"], settings=settings, device="cuda", workspace=tmp_path)
    assert study.runs("J")[0].scores["coco"]["AP50"] >= 0.3


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_replayed_epochs_equal_plain_ones(make_job, dtype):
    """At a tiny rate, so that rounding does not grow. A step taken twice or not at all would show in the counts."""
    gpu, job = choose_device("cuda"), make_job("fmcm-yolo", size=128, lr=1e-6, warmup_bias_lr=1e-6)
    plain, replayed = (job.trainer(gpu, Speedups(gpu, dtype, True, True, replayed=each))[0] for each in (False, True))
    for epoch in range(4):
        assert replayed.train_epoch(epoch) == pytest.approx(plain.train_epoch(epoch), rel=2e-3)
    assert len(replayed.tuning.learn.recordings) >= 2
    for ours, theirs in zip(replayed.model.buffers(), plain.model.buffers(), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("factor", [lambda x: random.random(), lambda x: x.max().item()], ids=["draws", "waits"])
def test_a_step_that_needs_the_host_is_not_replayed(factor):
    replay = Replay(lambda x: {"product": x * factor(x)}, torch.nn.Module())
    with pytest.raises(SpeedupFailed):
        replay(torch.arange(1.0, 9, device="cuda"))


@pytest.mark.gpu
def test_the_doctor_finds_every_speedup_sound():
    checkup = bench.doctor("cuda")
    assert checkup.passed and not any(trial.notices for trial in checkup.trials), checkup
