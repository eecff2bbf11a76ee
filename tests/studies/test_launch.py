"""Sweeps that fail, stop, overlap and merge, on a paper of the user's own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from filelock import FileLock

import bench
from bench import progress, workflows
from bench.papers.library import Library
from bench.studies import launch, workers
from bench.studies.plan import plan_studies
from bench.studies.results import list_studies
from bench.training import loop, runs, weights
from bench.training.job import Job
from bench.training.weights import start

FIGURES = "\nplots: {loss: null, map: null, pr: null, confusion: null, tradeoff: null, sizes: null, gradcam: null}\n"


@pytest.fixture
def own(tmp_path):
    """A workspace with the paper `mine`, which draws one figure."""
    folder = bench.new_paper("mine", tmp_path)
    (folder / "paper.yaml").write_text((folder / "paper.yaml").read_text() + FIGURES)
    return folder


@pytest.fixture
def reproduce(own, scenes, tiny, tmp_path):
    def reproduce(*rows, workspace=tmp_path, **options):
        request = {"data": scenes, "rows": rows or None, "seeds": 1, "settings": tiny} | options
        return bench.reproduce("mine", workspace=workspace, **request)

    return reproduce


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def states(workspace):
    return sorted((each["model"], each["state"]) for each in bench.listing("runs", workspace).records)


def command(scenes, tiny, *more):
    settings = [f"--set={key}={value}" for key, value in tiny.items()]
    return [sys.executable, "-m", "bench", "reproduce", "mine", "--data", str(scenes), "--seeds=1", *settings, *more]


def test_editing_a_block_retrains_only_its_rows_and_a_comment_nothing(own, reproduce, scenes, tiny, tmp_path):
    reproduce("Baseline", "Gate")
    edit(own / "blocks.py", "each cell is", "every cell is")
    edit(own / "blocks.py", "        super().__init__()", "        super().__init__()  # a remark")
    edit(own / "paper.yaml", "loss: null", "loss: {title: Another title}")
    assert states(tmp_path) == [("yolov5s", "done"), ("yolov5s+mine.gate", "done")]
    again = command(scenes, tiny, "--rows=Baseline,Gate", "--dry-run")
    assert "0 of 2 runs" in subprocess.run(again, cwd=tmp_path, capture_output=True, text=True).stdout
    edit(own / "blocks.py", "x + x *", "x - x *")
    assert states(tmp_path) == [("yolov5s", "done"), ("yolov5s+mine.gate", "stale")]
    assert "1 of 2 runs" in subprocess.run(again, cwd=tmp_path, capture_output=True, text=True).stdout


@pytest.mark.parametrize("jobs", [1, 2])
def test_one_failed_run_does_not_stop_the_rest(own, reproduce, tmp_path, jobs):
    edit(own / "blocks.py", "        return x +", "        assert not len(x), 'my slip'\n        return x +")
    edit(own / "paper.yaml", "  Baseline: []\n  Gate: [gate]", "  Gate: [gate]\n  Baseline: []")
    with pytest.raises(
        bench.TrainingError,
        match=r"1 of 2 runs failed[\s\S]*Row Gate: .*blocks.py, line 19.*\s+AssertionError: my slip",
    ) as caught:
        reproduce("Gate", "Baseline", jobs=jobs)
    with open(str(caught.value).split("Its log is ")[1]) as log:  # noqa: PTH123
        assert "blocks.py" in log.read()
    assert states(tmp_path) == [("yolov5s", "done"), ("yolov5s+mine.gate", "failed")]
    assert {
        each["row"]
        for each in bench.table("ablation", workspace=tmp_path).records
        if each["metric"] == "mAP" and each["measured"] is not None
    } == {"Baseline"}


def test_a_worker_trains_many_runs_and_is_replaced_if_one_kills_it(own, reproduce, tmp_path, monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda command, **how: started.append(command) or popen(command, **how))
    dies = "        if self.training and sys.argv[0].endswith('workers.py'):\n            os.kill(os.getpid(), 9)\n"
    edit(own / "blocks.py", "        return x +", dies + "        return x +")
    edit(own / "blocks.py", "import torch\n", "import os\nimport sys\n\nimport torch\n")
    with pytest.raises(bench.TrainingError, match=r"2 of 4 runs failed[\s\S]*ended by signal 9"):
        reproduce("Baseline", "Gate", seeds=2, jobs=2)
    assert [state for _, state in states(tmp_path)] == ["done", "done", "failed", "failed"]
    assert started.count(workers.COMMAND) < 4


@pytest.fixture
def one_gpu(monkeypatch):
    """The command sees one place on a GPU, whose workers train on the CPU. Returns the workers that were started."""
    started = []

    class Worker(workers._Worker):
        def __init__(self, device, *others):
            super().__init__("cpu", *others)
            started.append(self)

    monkeypatch.setattr(launch, "_places", lambda plan, where: ["cuda:0"])
    monkeypatch.setattr(workers, "_Worker", Worker)
    monkeypatch.setattr(Job, "run", lambda *_: pytest.fail("trained in the command's own process"))
    return started


def in_a_worker(own, *lines):
    """Make the block run these lines, but only in a worker."""
    body = "".join(f"            {line}\n" for line in lines)
    edit(
        own / "blocks.py",
        "        return x +",
        f"        if sys.argv[0].endswith('workers.py'):\n{body}        return x +",
    )
    imports = "import os\nimport sys\n\nimport torch\n\nimport bench\n"
    edit(own / "blocks.py", "import torch\n", imports)


def test_a_lone_run_on_a_gpu_trains_in_a_worker_and_is_seen(own, reproduce, one_gpu, tmp_path, monkeypatch, capsys):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers/my_helper.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "helpers")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # as for a pipe on Windows
    in_a_worker(
        own,
        "import my_helper",
        "from bench.progress import note",
        "note('σ is slow\\nin ' + ('training' if self.training else 'prediction'))",
        "print('λ warns', file=sys.stderr)",
        r"os.write(2, b'not text: \xff, and no new line')",
    )
    bars, shown_bar = [], progress._shown_bar
    monkeypatch.setattr(progress, "_shown_bar", lambda *bar: bars.append(bar) or shown_bar(*bar))
    reproduce("Gate", device="cpu")

    said = capsys.readouterr().err
    assert "\n[1/1] Row Gate, epoch 1/1: box loss" in said
    assert "[1/1] Row Gate: σ is slow\nin training" in said
    assert "[1/1] Row Gate: σ is slow\nin prediction" in said.partition("epoch 1/1")[2]
    assert "λ warns" in said and "and no new line" in said and workers.MARK not in said
    assert ("[1/1] Row Gate", 5, 0) in bars
    assert [worker.process.returncode for worker in one_gpu] == [0]


@pytest.mark.parametrize(
    ("fault", "kind", "cause"),
    [
        ("raise bench.InputError('no such table')", bench.InputError, "no such table"),
        ("raise RuntimeError('device-side assert triggered')", bench.TrainingError, "device-side assert triggered"),
        ("os._exit(3)", bench.TrainingError, "its process ended with status 3"),
    ],
)
def test_the_run_after_a_failure_gets_a_new_process(own, reproduce, one_gpu, tmp_path, capsys, fault, kind, cause):
    in_a_worker(own, fault)
    edit(own / "paper.yaml", "  Baseline: []\n  Gate: [gate]", "  Gate: [gate]\n  Baseline: []")
    with pytest.raises(kind, match=rf"1 of 2 runs failed.*\n.*Row Gate: .*{cause}"):
        reproduce("Gate", "Baseline", device="cpu")
    assert f"[1/2] Row Gate failed: {cause}" in capsys.readouterr().err
    assert states(tmp_path) == [("yolov5s", "done"), ("yolov5s+mine.gate", "failed")]
    assert len(one_gpu) == 2 and not progress._bars.tasks


def test_a_worker_that_cannot_start_is_reported(reproduce, one_gpu, monkeypatch, capsys):
    monkeypatch.setattr(workers, "COMMAND", [sys.executable, "-c", "raise SystemExit('no torch here')"])
    with pytest.raises(bench.TrainingError, match=r"2 of 2 runs failed[\s\S]*ended with status 1"):
        reproduce("Baseline", seeds=2, device="cpu")
    assert "no torch here" in capsys.readouterr().err


def test_ctrl_c_ends_the_workers_as_windows_allows(reproduce, one_gpu, tiny, tmp_path, monkeypatch):
    send_signal = subprocess.Popen.send_signal

    def as_on_windows(process, number):
        if number == signal.SIGINT:
            raise ValueError(f"Unsupported signal: {number}")
        send_signal(process, number)

    def interrupt_after_an_epoch(message):
        if "epoch 1/" in message:
            raise KeyboardInterrupt

    monkeypatch.setattr(subprocess.Popen, "send_signal", as_on_windows)
    monkeypatch.setattr(progress, "note", interrupt_after_an_epoch)
    with pytest.raises(KeyboardInterrupt):
        reproduce("Baseline", seeds=2, settings=tiny | {"epochs": 1000}, device="cpu")
    assert [worker.process.poll() is not None for worker in one_gpu] == [True]
    assert states(tmp_path) == [("yolov5s", "unfinished")]


def test_workers_end_with_a_command_that_is_killed(own, scenes, tiny, tmp_path):
    long_runs = command(scenes, tiny | {"epochs": 1000}, "--rows=Baseline", "--seeds=2", "--jobs=2", "--device=cpu")
    with subprocess.Popen(long_runs, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as study:
        next(line for line in study.stderr if "epoch 1/" in line)
        study.kill()
    deadline = time.monotonic() + 30
    while ("yolov5s", "running") in states(tmp_path) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert ("yolov5s", "unfinished") in states(tmp_path) and ("yolov5s", "failed") not in states(tmp_path)


def test_a_bar_of_another_process_advances_here(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_UPDATES", 0)
    events, display = [], progress.Display()
    with progress.redirected(events.append), progress.bar("Steps", 10, done=3) as advance:
        advance()
        advance()
    for event in events[:-1]:
        display.show(json.loads(json.dumps(event)))
    assert [(bar.description, bar.completed) for bar in progress._bars.tasks] == [("Steps", 5)]
    display.show(events[-1])
    assert not progress._bars.tasks


def test_all_of_a_papers_studies_train_before_any_model_is_timed(own, scenes, tiny, tmp_path, monkeypatch):
    library = Library.open(tmp_path)
    (plan,) = plan_studies(library.paper("mine"), library, False, scenes, None, 1, tiny, tmp_path)
    steps = []
    monkeypatch.setattr(workflows, "plan_studies", lambda *_: [plan, replace(plan, seeds=2)])
    monkeypatch.setattr(launch, "train", lambda *_: steps.append("train"))
    monkeypatch.setattr(workflows, "_gather_and_render", lambda *_: steps.append("time"))
    bench.reproduce("mine", data=scenes, workspace=tmp_path)
    assert steps == ["train", "train", "time", "time"]


@pytest.mark.parametrize("where", [{"jobs": 2}, {"slurm": {}}])
def test_starting_weights_are_fetched_once_before_any_run_is_sent(own, reproduce, tmp_path, monkeypatch, where):
    steps = []

    def download(name):
        steps.append(name)
        if name == "our/refused":
            raise bench.InputError("The proxy refuses.")
        return tmp_path / "model.safetensors"

    def send(tasks, *_):
        steps.extend(task.title for task in tasks)
        return set()

    edit(own / "paper.yaml", "Baseline: []", "Baseline: {recipe: {weights: {value: 'hf:our/whole', source: guess}}}")
    edit(own / "paper.yaml", "[gate]", "{changes: [gate], recipe: {weights: {value: 'hf:our/refused', source: guess}}}")
    monkeypatch.setattr(start, "_download", download)
    monkeypatch.setattr(workers, "run", send)
    monkeypatch.setattr("bench.studies.slurm.run", send)
    with pytest.raises(bench.InputError, match=r"2 of 2 runs failed.*\n.*seed 0: The proxy refuses"):
        reproduce("Gate", seeds=2, **where)
    assert steps == ["our/refused"]
    with pytest.raises(bench.TrainingError):  # nothing trains what is sent
        reproduce("Baseline", "Gate", seeds=2, **where)
    assert steps[1:] == ["our/whole", "our/refused", "[1/4] Row Baseline, seed 0", "[3/4] Row Baseline, seed 1"]


def test_a_seed_that_fails_does_not_hide_the_later_ones(reproduce, tmp_path, monkeypatch):
    trainer = Job.trainer
    monkeypatch.setattr(Job, "trainer", lambda job, *given: trainer(job, *given) if job.seed else 1 / 0)
    with pytest.raises(bench.TrainingError, match="1 of 3 runs failed"):
        reproduce("Baseline", seeds=3)
    assert [run.seed for run in list_studies(tmp_path, Library.open(tmp_path))[0].runs("Baseline")] == [1, 2]


def test_runs_are_spread_over_the_gpus_and_small_ones_share(own, scenes, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(launch.torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(launch, "choose_device", lambda name: launch.torch.device(name.replace("auto", "cuda:0")))
    monkeypatch.setattr(launch.torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=16 * 2**30))
    monkeypatch.setattr(launch, "_cores", lambda: 16)

    def places(settings, *where):
        library = Library.open(tmp_path)
        (plan,) = plan_studies(library.paper("mine"), library, False, scenes, ["Gate"], 3, settings, tmp_path)
        return launch._places(plan, launch.Where(*where))

    assert places({}) == ["cuda:0", "cuda:1"] and places(tiny) == ["cuda:0", "cuda:1"] * 2
    assert places(tiny, "cuda:1", 3) == ["cuda:1"] * 3


def test_a_full_disk_keeps_the_last_epoch(reproduce, tiny, tmp_path, monkeypatch):
    write, calls = weights.write, []

    def filling(path, *content):
        calls.append(path.name)
        if len(calls) == 3:
            raise OSError(28, os.strerror(28))
        write(path, *content)

    monkeypatch.setattr(weights, "write", filling)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(bench.TrainingError, match="No space left"):
        reproduce("Baseline", settings=tiny | {"epochs": 3})
    reproduce("Baseline", settings=tiny | {"epochs": 3})
    (folder,) = (tmp_path / "runs").iterdir()
    assert "going on after epoch 2" in (folder / runs.LOG).read_text() and runs.state(folder) == "done"


def test_two_commands_train_each_run_once(own, scenes, tiny, tmp_path):
    pair = [
        subprocess.Popen(
            command(scenes, tiny), cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        for _ in range(2)
    ]
    said = "".join(each.communicate()[1] for each in pair)
    assert [each.returncode for each in pair] == [0, 0] and said.count("epoch 1/1") == 4
    assert [state for _, state in states(tmp_path)] == ["done"] * 4


def test_a_held_run_is_listed_as_running(reproduce, tmp_path):
    folder = tmp_path / "runs" / reproduce("Baseline").runs("Baseline")[0].key
    record = json.loads((folder / runs.RECORD).read_text())
    (folder / runs.RECORD).write_text(json.dumps({key: each for key, each in record.items() if key != "history"}))
    with FileLock(folder / runs.LOCK):
        assert runs.state(folder) == "running"
    assert runs.state(folder) == "unfinished"


def test_runs_from_two_machines_merge_by_copying(own, reproduce, tmp_path, capsys):
    other = tmp_path / "other"
    shutil.copytree(own.parent, other / "papers")
    theirs = reproduce("Gate", workspace=other).runs("Gate")[0]
    reproduce("Baseline")
    shutil.copytree(other / "runs", tmp_path / "runs", dirs_exist_ok=True)
    assert reproduce("Baseline", "Gate").runs("Gate")[0] == theirs
    assert "0 of 2 runs to train" in capsys.readouterr().err


def test_a_run_trained_again_replaces_the_stored_result(reproduce, tmp_path):
    study = reproduce("Baseline")
    study.results["rows"]["Baseline"]["runs"][0]["scores"]["aitod"]["AP50"] = 0.777
    (study.folder / "results.json").write_text(json.dumps(study.results))
    shutil.rmtree(tmp_path / "runs")
    assert reproduce("Baseline").runs("Baseline")[0].scores["aitod"]["AP50"] != 0.777


def test_settings_reach_the_rows_that_they_are_for(scenes, tmp_path):
    def plan(**settings):
        library = Library.installed()
        return plan_studies(library.paper("uav-sce"), library, False, scenes, None, None, settings, tmp_path)[0]

    assert len({plan().name, plan(weights="none").name, plan(lr=0.01).name}) == 3  # each changes the row SSD alone
    starts = [plan(weights="mine.pt").recipe_of(row).start.weights for row in ("All", "SSD")]
    assert (starts, plan().seeds) == (["mine.pt", "hf:timm/vgg16.tv_in1k"], 3)
    assert plan(epochs=5, scale=0.1).departures()[1:] == ["the recipe has scale=0.1"]


@pytest.mark.parametrize("name", ["mine", "fmcm-yolo", "yolov5s", "../up", "Mine"])
def test_a_new_paper_needs_a_free_plain_name(own, tmp_path, name):
    with pytest.raises(bench.InputError):
        bench.new_paper(name, tmp_path)
    assert [each.name for each in own.parent.iterdir()] == ["mine"]
