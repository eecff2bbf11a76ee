"""Tensors on disk, as safetensors: loading a file never runs code from it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from bench.errors import InputError
from bench.files import atomic


def write(path: Path, tensors: Mapping[str, Tensor], facts: Any = None) -> None:
    # Copies, since safetensors refuses the tensors of a layer that a model has under two names.
    copies = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    content = save(copies, {"facts": json.dumps(facts)})
    with atomic(path) as partial:
        partial.write_bytes(content)


def read(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: not readable as weights ({error}).") from None


def facts_of(path: Path) -> Any:
    """Those that `write` saved with the tensors."""
    with safe_open(path, framework="pt") as file:
        return json.loads((file.metadata() or {}).get("facts", "null"))


@torch.no_grad()
def read_into(path: Path, tensors: Mapping[str, Tensor]) -> Any:
    """Fill the tensors from the file, and return the facts that were saved with them."""
    try:
        with safe_open(path, framework="pt") as file:
            names = file.keys()
            stored = {name: tuple(file.get_slice(name).get_shape()) for name in names}
            wanted = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
            if differing := [name for name in wanted | stored if stored.get(name) != wanted.get(name)]:
                examples = "; ".join(
                    f"{name} is {stored.get(name, 'absent')} in the file and {wanted.get(name, 'absent')} in the model"
                    for name in differing[:5]
                )
                raise InputError(f"{path} does not fit the model. {len(differing)} tensors differ: {examples}.")
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
        return facts_of(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: not readable as weights ({error}).") from None
