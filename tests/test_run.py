"""run.py with a real pip, on a project and packages that are empty wheels. No index is asked."""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {
    ("project", "1"): ["torch>=2", "torchvision", "rich"],
    **{("torch", f"{n}.0"): [f"nvidia-cublas=={n}", f"triton=={n}", "sympy>=1"] for n in (3, 4)},
    ("torch", "2.0+cu126"): ["nvidia-cublas==2", "triton==2", "sympy==1"],
    **{("torchvision", f"{n}.0"): [f"torch=={n}.0"] for n in (2, 3, 4)},
    **{(name, str(n)): [] for name in ("nvidia_cublas", "triton", "sympy", "rich") for n in (1, 2, 3, 4)},
}
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import os, shutil
def build_editable(folder, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy("wheels/project-1-py3-none-any.whl", folder))
build_wheel = build_editable
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        shutil.copy(ROOT / "run.py", folder)
        (folder / "pyproject.toml").write_text(PYPROJECT)
        (folder / "backend.py").write_text(BACKEND)
        (folder / "wheels").mkdir()
        for (name, version), requirements in PACKAGES.items():
            fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
            fields += [f"Requires-Dist: {requirement}" for requirement in requirements]
            info = f"{name}-{version}.dist-info"
            with zipfile.ZipFile(folder / "wheels" / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
                wheel.writestr(f"{info}/METADATA", "\n".join(fields))
                wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
                wheel.writestr(f"{info}/RECORD", f"{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,")

    def lock(self, n):
        names = ("torch", "torchvision", "nvidia-cublas", "triton", "sympy", "rich")
        (self.folder / "requirements.lock").write_text("# pins\n" + "".join(f"{name}=={n}.0\n" for name in names))

    def run(self, *command):
        """Returns what it printed as notices."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHON"))}
        environment |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"}
        command = [sys.executable, "run.py", *(command or ("python", "-V"))]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def versions(self, *names):
        site = next(self.folder.glob(".venv/**/site-packages"))
        found = {each.name: each.version for each in metadata.distributions(path=[str(site)])}
        return [found.get(name) for name in names]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.lock(3)
    return project


def test_a_torch_chosen_before_the_first_install_is_kept_until_it_is_removed(project):
    project.run("pip", "install", "torch==2.0+cu126", "torchvision==2.0")
    assert project.versions("project") == [None]
    assert "keeping your torch 2.0+cu126" in project.run()
    assert project.versions("torch", "torchvision", "triton", "sympy", "rich") == ["2.0+cu126", "2.0", "2", "1", "3"]
    assert project.run() == ""

    project.run("pip", "uninstall", "--yes", "torch", "torchvision")
    project.run()
    assert project.versions("torch", "torchvision", "triton", "sympy") == ["3.0", "3.0", "3", "3"]


def test_torch_follows_the_lock_until_the_user_chooses_one(project):
    project.run()
    project.lock(4)
    project.run()
    assert project.versions("torch", "torchvision") == ["4.0", "4.0"]

    project.run("pip", "install", "torch==2.0+cu126")
    project.lock(3)
    project.run()
    assert project.versions("torch", "torchvision", "nvidia_cublas", "rich") == ["2.0+cu126", "2.0", "2", "3"]


def test_an_environment_of_an_older_python_is_named_and_left_alone(project):
    settings = project.folder / ".venv" / "pyvenv.cfg"
    settings.parent.mkdir()
    settings.write_text("home = /usr/bin\nversion = 3.11.7\n")
    with pytest.raises(AssertionError, match="was made by an older Python"):
        project.run()
    assert list(settings.parent.iterdir()) == [settings]
