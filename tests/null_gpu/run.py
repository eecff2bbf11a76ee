"""Runs Python on the null GPU: torch's real CUDA build, over a driver that computes nothing. See docs/development.md.

python tests/null_gpu/run.py -m bench train yolov5n --data DATA --set epochs=3
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
SITE = Path(find_spec("torch").origin).parents[1]
RUNTIME_HEADERS, DRIVER_HEADERS = SITE / "nvidia/cu13/include", SITE / "triton/backends/nvidia/include"
# These need no device, so the real libraries answer them.
REAL = re.compile(r"(cuda|cudnn)Get(Last)?Error(String|Name)|(Runtime|cudnn|cublasLt)Get.*Version")


def is_possible():
    return bool(shutil.which("gcc")) and RUNTIME_HEADERS.is_dir() and DRIVER_HEADERS.is_dir()


def calls():
    """Every function of CUDA's, cuBLAS's and cuDNN's that torch or Triton may call."""
    libraries = [SITE / f"torch/lib/lib{name}.so" for name in ("torch_cuda", "c10_cuda", "torch_python")]
    needed = subprocess.run(["nm", "--dynamic", "--undefined-only", *libraries], capture_output=True, check=True)
    names = re.findall(r" ((?:cuda|cublas|cudnn)[A-Z]\w+)", needed.stdout.decode())
    of_driver = re.findall(r"CUDAAPI (cu\w+)", (DRIVER_HEADERS / "cuda.h").read_text())
    names += ["__cudaGetKernel", *of_driver, *(f"{name}_v2" for name in of_driver)]
    return sorted({name for name in names if not REAL.search(name)})


def built():
    key = hashlib.sha256((HERE / "driver.c").read_bytes() + bytes(SITE)).hexdigest()[:12]
    library = HERE.parents[1] / "build" / f"null-gpu-{key}" / "libcuda.so.1"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            rest, partial = Path(scratch, "rest.c"), Path(scratch, library.name)
            rest.write_text("".join(f"__attribute__((weak)) int {name}() {{ return 0; }}\n" for name in calls()))
            options = ["-O1", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", f"-I{RUNTIME_HEADERS}"]
            subprocess.run(["gcc", *options, f"-I{DRIVER_HEADERS}", HERE / "driver.c", rest, "-o", partial], check=True)
            partial.replace(library)
    return library


if __name__ == "__main__":
    if not is_possible():
        print("The null GPU needs gcc, and torch's build for CUDA 13 on Linux.", file=sys.stderr)
        sys.exit(77)
    library = built()
    os.environ["LD_PRELOAD"] = str(library)
    os.environ["TRITON_LIBCUDA_PATH"] = str(library.parent)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    # What is compiled and tuned here must never be taken for a real card's.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(library.parent / "inductor"))
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"  # it would read a sum back, and find 0
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
