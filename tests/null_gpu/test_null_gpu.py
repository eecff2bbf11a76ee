"""Starts processes on the null GPU, which has to be loaded before torch is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
IMPOSSIBLE = 77


def on_null_gpu(*arguments, **card):
    environment = os.environ | {f"NULL_{name.upper()}": str(value) for name, value in card.items()}
    done = subprocess.run(
        [sys.executable, HERE / "run.py", *arguments], env=environment, capture_output=True, text=True
    )
    if done.returncode == IMPOSSIBLE:
        pytest.skip(done.stderr)
    return done


@pytest.mark.parametrize(
    ("sm", "chosen"),
    [
        (90, "not without_a_compiler"),
        (90, "without_a_compiler"),
        (75, "(launches and yolov5s) or (every_family and fmcm)"),
    ],
)
def test_the_cases_pass(sm, chosen, tmp_path):
    options = ["-q", "-n0", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", "-k", chosen]
    done = on_null_gpu("-m", "pytest", HERE / "cases.py", *options, sm=sm, gib=24)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("card", "words"),
    [
        ({"driver": 12040}, ["newer NVIDIA driver", "CUDA 12.4", "580 or later"]),
        ({"sm": 61}, ["no kernels for Null GPU (sm_61)", "Turing"]),
    ],
)
def test_a_torch_that_does_not_fit_says_what_it_needs(card, words, scenes, tmp_path):
    done = on_null_gpu("-m", "bench", "train", "yolov5n", f"--data={scenes}", f"--workspace={tmp_path}", **card)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert all(each in done.stderr for each in [*words, "--device cpu"]), done.stderr
