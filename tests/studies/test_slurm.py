"""Submitting and waiting, against stand-ins for Slurm's commands. benchmarks/slurm.py uses a real Slurm."""

import os
import pickle

import pytest
import torch

import bench
from bench.studies import launch, slurm
from bench.studies.task import Task
from bench.training import runs
from bench.workspace import Workspace

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")

ACCEPT = 'cat "$1" >> sent; echo Submitted batch job 7'
UNREACHABLE = "echo 'Unable to contact slurm controller' >&2; exit 1"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.install(sbatch=ACCEPT, squeue="", srun="")

    def install(self, **scripts):
        for name, script in scripts.items():
            (self.folder / name).write_text(f"#!/bin/sh\ncd '{self.folder}'\n{script}\n")
            (self.folder / name).chmod(0o755)

    def run(self, options=None, device="auto"):
        tasks = [Task(key, key, "yolov5n", "data", "val", {}, 0, str(self.folder), device) for key in "ab"]
        slurm.run(tasks, options or {}, Workspace(self.folder))

    def options(self, *starts):
        """Of all that sbatch has accepted."""
        lines = (self.folder / "sent").read_text().splitlines()
        options = [line.removeprefix("#SBATCH --") for line in lines if line.startswith("#SBATCH")]
        return [option for option in options if option.startswith(starts)]

    def first_task(self):
        return pickle.loads((self.folder / "runs/slurm/7_0_submitted.pkl").read_bytes()).function


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("SBATCH_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    return Cluster(tmp_path)


def test_slurm_gets_one_array_and_no_run_twice(cluster, tmp_path, monkeypatch):
    runs.mark_failed(tmp_path / "runs/b", "an earlier cause")
    cluster.run({"partition": "gpu", "time": "30"})
    expected = ["array=0-1%2", "cpus-per-task=4", "partition=gpu", "requeue", "time=30"]
    assert cluster.options("array", "cpus", "partition", "requeue", "time", "wckey") == expected
    assert "Slurm job 7_1 ended early" in runs.failure(tmp_path / "runs/b")

    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    cluster.install(squeue='[ -e asked ] || [ -n "$SQUEUE_STATES" ] || echo 7_0 7_1; touch asked')
    cluster.run()
    assert len(cluster.options("array")) == 1


def test_the_users_options_replace_ours(cluster):
    cluster.run({"wckey": "mine", "cpus-per-gpu": "8"})
    assert cluster.options("cpus", "wckey") == ["cpus-per-gpu=8", "wckey=mine"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "mem=16G"),
        ({"mem": "0"}, "mem=0"),
        ({"mem-per-cpu": "2G"}, "mem-per-cpu=2G"),
        ({"mem_per_gpu": "9G"}, "mem-per-gpu=9G"),
    ],
)
def test_a_job_asks_for_memory_in_one_way(cluster, options, expected):
    cluster.run(options)
    assert cluster.options("mem") == [expected]


def test_requests_in_the_environment_are_the_users_too(cluster, monkeypatch):
    monkeypatch.setenv("SBATCH_MEM_PER_CPU", "2G")
    monkeypatch.setenv("SBATCH_GRES", "gpu:a100:1")
    cluster.run()
    assert cluster.options("mem", "gpus") == []
    assert cluster.first_task().device == "cuda"


def test_only_our_own_request_for_memory_is_dropped_when_it_is_refused(cluster, capsys):
    refusal = "echo 'sbatch: error: Memory specification can not be satisfied' >&2; exit 1"
    cluster.install(sbatch=f'if grep -q -e --mem= "$1"; then {refusal}; fi; {ACCEPT}')
    with pytest.raises(bench.InputError, match=r"Slurm refused the jobs: .*Memory specification"):
        cluster.run({"mem": "16G"})
    cluster.run()
    assert cluster.options("array", "mem") == ["array=0-1%2"]
    said = capsys.readouterr().err
    assert "refused --mem=16G" in said and "sbatch: error" not in said


@pytest.mark.parametrize("script", ["echo 'Invalid partition' >&2; exit 1", "echo 'Invalid partition'"])
def test_any_other_refusal_is_final(cluster, tmp_path, script):
    cluster.install(sbatch=f"echo >> tries; {script}")
    with pytest.raises(bench.InputError, match=r"Slurm refused the jobs: .*Invalid partition"):
        cluster.run()
    assert (tmp_path / "tries").read_text() == "\n"


@pytest.mark.parametrize(
    ("device", "options", "requests", "on_the_node"),
    [
        ("auto", {}, ["gpus-per-node=1"], "cuda"),
        ("auto", {"gres": "gpu:v100:1"}, ["gres=gpu:v100:1"], "cuda"),
        ("auto", {"gpus": "10"}, ["gpus=10"], "cuda"),
        ("auto", {"gres": "tmp:10G"}, ["gpus-per-node=1", "gres=tmp:10G"], "cuda"),
        ("auto", {"gres": "none"}, ["gres=none"], "auto"),
        ("auto", {"gpus-per-node": "0"}, ["gpus-per-node=0"], "auto"),
        ("cuda", {"gres": "none"}, ["gres=none"], "cuda"),
        ("cpu", {}, [], "cpu"),
    ],
)
def test_a_job_that_asks_for_a_gpu_must_use_one(cluster, device, options, requests, on_the_node):
    cluster.run(options, device)
    assert cluster.options("gpus", "gres") == requests
    assert cluster.first_task().device == on_the_node


def test_a_job_that_sees_no_gpu_fails_with_that_cause(cluster, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    cluster.run()
    task = cluster.first_task()
    with pytest.raises(bench.InputError):
        task()
    assert runs.failure(task.folder).startswith("It asked for a GPU, and found none that it can use on ")


@pytest.mark.parametrize(("script", "cause"), [(UNREACHABLE, "Unable to contact"), ("exec sleep 60", "no answer")])
def test_without_squeue_nothing_is_submitted_and_the_wait_ends(cluster, tmp_path, monkeypatch, capsys, script, cause):
    monkeypatch.setattr(slurm, "SQUEUE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(slurm, "PATIENCE_SECONDS", 0.2)
    cluster.install(squeue=f"if [ -e sent ]; then {script}; fi")
    with pytest.raises(bench.TrainingError, match=rf"{cause}.*The jobs go on"):
        cluster.run()
    assert capsys.readouterr().err.count(cause) == 1
    assert runs.state(tmp_path / "runs/a") == "unfinished"

    with pytest.raises(bench.InputError, match=rf"{cause}.*Nothing was submitted"):
        cluster.run()
    assert len(cluster.options("array")) == 1


def test_the_wait_outlasts_a_short_failure_of_squeue(cluster, capsys):
    cluster.install(squeue=f"if [ -e sent ] && [ ! -e failed ]; then touch failed; {UNREACHABLE}; fi")
    cluster.run()
    assert "squeue answers again" in capsys.readouterr().err


def test_an_unusable_gpu_on_the_login_node_does_not_block_a_submission(monkeypatch):
    def refuse(name):
        raise bench.InputError("The driver is too old.")

    monkeypatch.setattr(launch, "choose_device", refuse)
    assert launch.Where("cuda", slurm={}).checked() == torch.device("cpu")
    with pytest.raises(bench.InputError, match="too old"):
        launch.Where("auto").checked()
    with pytest.raises(bench.InputError, match="no device 'gpu'"):
        launch.Where("gpu", slurm={}).checked()
