import json

import pytest
import torch
from typer.testing import CliRunner

from bench.checking import doctor
from bench.cli import app
from bench.training import devices
from bench.training.speedups import norm_silu_cpu, tuning


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setitem(doctor.SETTINGS, "cpu", {"size": 64, "batch": 4, "width": 0.03, "depth": 0.1})
    monkeypatch.setattr(doctor, "STEPS", 2)


def test_a_sound_machine_is_ready_and_its_summary_names_no_folder(tmp_path):
    done = CliRunner().invoke(app, ["doctor", "--device=cpu"])
    assert done.exit_code == 0 and done.stdout.endswith("This machine is ready to train.\n")
    assert torch.__version__ in done.stdout and "tuned" in done.stdout and "/" not in done.stdout


def test_a_speedup_that_is_given_up_is_named(monkeypatch):
    monkeypatch.setattr(norm_silu_cpu, "_gradients", lambda *_: 1 / 0)
    checkup = doctor.doctor("cpu")
    assert checkup.passed and "ZeroDivisionError" in checkup.trials[1].notices[0]


def test_a_tuned_path_that_learns_otherwise_is_a_problem(monkeypatch):
    learn = tuning._learn

    def doubled(model, optimiser, speedups, *batch):
        return {name: term * (1 + speedups.fused) for name, term in learn(model, optimiser, speedups, *batch).items()}

    monkeypatch.setattr(tuning, "_learn", doubled)
    done = CliRunner().invoke(app, ["doctor", "--device=cpu", "--json"])
    assert done.exit_code == 1 and "The tuned path's loss is" in json.loads(done.stdout)["problems"][0]


def test_a_card_that_torch_was_not_built_for_is_a_problem_and_the_cpu_is_tried(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    checkup = doctor.doctor()
    assert "for CPUs alone" in checkup.problems[0] and len(checkup.trials) == 2


@pytest.mark.parametrize(
    ("card", "architecture", "runs"),
    [(89, "sm_86", True), (86, "sm_89", False), (120, "sm_90", False), (120, "compute_90", True), (90, "sm_90a", True)],
)
def test_kernels_run_as_cudas_rules_of_compatibility_say(card, architecture, runs):
    assert devices._runs_on(card, architecture) == runs
