"""The weights that a run starts from: none, a file of the user's, or a public ImageNet backbone."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from bench.errors import InputError
from bench.files import checksum
from bench.models.detector import Detector
from bench.models.model_files.network import Layers
from bench.papers.library import Library
from bench.training import runs, weights
from bench.training.weights import checkpoints
from bench.workspace import Location, Workspace

SCRATCH, HUB = "none", "hf:"
HUB_FILE = "model.safetensors"
CONVERTED = "converted-"  # how the name of one starts in the cache
LEAST_SHARE = 0.1  # under this, the file is for another model


class Loaded(NamedTuple):
    share: float  # of the model's parameters
    names: list[str]


def identify(source: str, workspace: Workspace) -> str:
    """What a run's key holds. A file counts by its content, wherever it lies."""
    if source == SCRATCH:
        return "scratch"
    return source if source.startswith(HUB) else checksum(_file(source, workspace))


def how_to_get(source: str, workspace: Workspace, library: Library) -> str | None:
    """Instructions for a file that is missing; otherwise None."""
    if source == SCRATCH or source.startswith(HUB) or any(path.is_file() for path in _places(source, workspace)):
        return None
    known = [paper.downloads[source] for paper in library.papers.values() if source in paper.downloads]
    download = f" Download {known[0]} into {workspace.root.resolve()}." if known else ""
    return (
        f"The starting weights {source} are missing.{download} --set weights=FILE names another file, and none no file."
    )


def fetch(source: str, workspace: Workspace) -> Path:
    """The weights as a safetensors file on this machine. They are downloaded or converted only the first time."""
    path = _download(source.removeprefix(HUB)) if source.startswith(HUB) else _file(source, workspace)
    if path.suffix == ".safetensors":
        return path
    converted = workspace.cache / f"{CONVERTED}{checksum(path)[:16]}.safetensors"
    if not converted.exists():
        tensors, *names = checkpoints.read(path)
        weights.write(converted, tensors, names)
    return converted


def load_weights(model: Detector, source: Location, workspace: Location = ".") -> Loaded:
    """Copy every layer whose name and shapes fit, from a `.pt` checkpoint, a run, a safetensors file or `hf:NAME`."""
    offered = model.rename_backbone_weights(_offered(model, str(source), Workspace(workspace)))
    own = model.state_dict()
    layers = defaultdict(list)
    for name in own.keys() & offered.keys():
        if not isinstance(model.get_submodule(name.rpartition(".")[0]), Detector) and not name.endswith("anchors"):
            layers[name.rpartition(".")[0]].append(name)
    fitting = [names for names in layers.values() if all(own[name].shape == offered[name].shape for name in names)]
    names = sorted(name for names in fitting for name in names)
    sizes = {name: parameter.numel() for name, parameter in model.named_parameters()}
    share = sum(sizes.get(name, 0) for name in names) / sum(sizes.values())
    if share < LEAST_SHARE:
        raise InputError(
            f"{source} fits only {share:.1%} of this model's parameters, so it is for another model or width. "
            "To start from scratch, give --set weights=none."
        )
    with torch.no_grad():
        for name in names:
            own[name].copy_(offered[name])
    return Loaded(share, names)


def _offered(model: Detector, source: str, workspace: Workspace) -> dict[str, Tensor]:
    path = fetch(source, workspace)
    tensors = weights.read(path)
    is_converted = path.parent == workspace.cache and path.name.startswith(CONVERTED)
    if not is_converted:
        return tensors
    checkpoint = checkpoints.Checkpoint(tensors, *weights.facts_of(path))
    if any(isinstance(part, Layers) for part in model.children()):
        return checkpoints.for_model_file(checkpoint)
    return checkpoints.for_named_model(checkpoint, source)


def _places(source: str, workspace: Workspace) -> list[Path]:
    paths = [Path(source).expanduser(), workspace.root / source]
    return [each for path in paths for each in (path, path / runs.WEIGHTS)]


def _file(source: str, workspace: Workspace) -> Path:
    for path in _places(source, workspace):
        if path.is_file():
            return path
    raise InputError(how_to_get(source, workspace, Library.open(workspace.root)))


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # A download asks the Hub even for a cached file, and a cluster's nodes may have no network.
        cached = try_to_load_from_cache(name, HUB_FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, HUB_FILE))
    except Exception as error:  # it lets through the errors of its HTTP library, which differs between its releases
        cause = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        raise InputError(
            f"Could not get {name} from the Hugging Face Hub ({cause}). Download its {HUB_FILE} elsewhere and give "
            "--set weights=FILE, or copy that machine's ~/.cache/huggingface. --set weights=none starts from scratch."
        ) from None
