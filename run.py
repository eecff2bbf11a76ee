"""Run a command in the project's own environment, which is set up on first use.

python3 run.py bench reproduce fmcm-yolo --quick
python3 run.py pytest

To use another PyTorch than the locked one, install it first, or at any later time. It is then kept.

python3 run.py pip install torch==2.15.0 torchvision
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

PYTHON = (3, 15)
ROOT = Path(__file__).resolve().parent
LOCK = ROOT / "requirements.lock"
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
STAMP = ENVIRONMENT / "installed"
OUR_TORCH = ENVIRONMENT / "locked-torch"  # the versions that this script installed; any other is the user's choice
CONSTRAINTS = ENVIRONMENT / "constraints.txt"
GOES_WITH_TORCH = re.compile(r"torch|torchvision|triton|nvidia-.*|cuda-.*")


def is_of_older_python():
    settings = ENVIRONMENT / "pyvenv.cfg"
    found = settings.exists() and re.search(r"^version\w* = (\d+)\.(\d+)", settings.read_text(), re.MULTILINE)
    return bool(found) and tuple(map(int, found.groups())) < PYTHON


def create_environment():
    if not (shutil.which("python", path=PROGRAMS) and shutil.which("pip", path=PROGRAMS)):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")


def installed(name):
    """A package's metadata in the environment, or None."""
    pattern = "Lib/site-packages" if os.name == "nt" else "lib/python*/site-packages"
    folders = [str(folder) for folder in ENVIRONMENT.glob(pattern)]
    return next(iter(metadata.distributions(name=name, path=folders)), None)


def installed_version(name):
    package = installed(name)
    return package.version if package else None


def name_in(requirement):
    name = re.match(r"[\w.-]*", requirement).group()
    return re.sub(r"[-_.]+", "-", name).lower()


def capped_by_torch():
    """The packages that torch, or anything that it needs, holds to a version or under one."""
    capped = set()
    seen = set()
    waiting = ["torch"]
    while waiting:
        package = installed(waiting.pop())
        for line in (package and package.requires) or []:
            requirement, _, marker = line.partition(";")
            name = name_in(requirement)
            if "extra" in marker:
                continue
            if re.search(r"==|!=|~=|<", requirement):
                capped.add(name)
            if name not in seen:
                seen.add(name)
                waiting.append(name)
    return capped


def pins_around(torch, pins):
    """The lock's pins, but with this torch, and without any that could conflict with it."""
    capped = capped_by_torch()
    others = [pin for pin in pins if name_in(pin) not in capped and not GOES_WITH_TORCH.fullmatch(name_in(pin))]
    return [f"torch=={torch}", *others]


def state():
    """Changes when the environment needs pip again."""
    files = LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    return f"{hashlib.sha256(files).hexdigest()} {installed_version('torch')} {installed_version('torchvision')}"


def set_up():
    if STAMP.exists() and STAMP.read_text() == state():
        return
    create_environment()
    pins = LOCK.read_text().splitlines()
    locked = next(pin.partition("==")[2] for pin in pins if name_in(pin) == "torch")
    ours = OUR_TORCH.read_text().split() if OUR_TORCH.exists() else [locked]
    torch = installed_version("torch")
    is_chosen = torch is not None and torch not in ours

    if is_chosen:
        way_back = f"To go back to the locked {locked}, delete that folder."
        print(f"Installing into {ENVIRONMENT}, and keeping your torch {torch}. {way_back}", file=sys.stderr)
        OUR_TORCH.write_text("")
        pins = pins_around(torch, pins)
    else:
        print(f"Installing into {ENVIRONMENT}. With PyTorch this is several GB, and is done once.", file=sys.stderr)
        OUR_TORCH.write_text(" ".join([*ours, locked]))  # if pip is stopped, either may be there
    CONSTRAINTS.write_text("\n".join(pins))

    constraints = CONSTRAINTS.relative_to(ROOT)
    install = [PROGRAMS / "python", "-m", "pip", "install", "--constraint", constraints, "--editable", ".[dev]"]
    if subprocess.run(install, cwd=ROOT, stdout=sys.stderr).returncode:
        advice = f" If pip names a conflict with your torch {torch}, install another." if is_chosen else ""
        sys.exit(f"The installation failed. Repeat the command to try again.{advice}")
    if not is_chosen:
        OUR_TORCH.write_text(locked)
    STAMP.write_text(state())


def main(command):
    if sys.version_info < PYTHON:  # this file is what an older Python meets first
        sys.exit("bench needs Python {}.{} or newer.".format(*PYTHON))
    if is_of_older_python():
        sys.exit(f"{ENVIRONMENT} was made by an older Python. Delete that folder, and repeat the command.")
    if not command:
        sys.exit(__doc__)
    if command[:2] in (["pip", "install"], ["pip", "uninstall"]):
        create_environment()  # and no more, so that a torch can be chosen before the locked one is downloaded
    else:
        set_up()
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    program = shutil.which(command[0]) or sys.exit(f"There is no program named {command[0]!r}.")
    if os.name == "nt":
        sys.exit(subprocess.run([program, *command[1:]]).returncode)
    os.execv(program, [program, *command[1:]])


if __name__ == "__main__":
    main(sys.argv[1:])
