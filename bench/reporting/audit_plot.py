"""Saves the audit's figure, unless it is up to date. Matplotlib takes longer than all the rest of a second audit."""

import hashlib
from pathlib import Path

import numpy as np

from bench.data.dataset import Dataset
from bench.files import checksum, digest
from bench.workspace import Location, Workspace


def plot_sizes(dataset: Dataset, workspace: Location = ".") -> list[Path]:
    """Save the figure under `reports/data/NAME/`. A dataset without boxes has none."""
    if not (dataset.boxes.xywh[:, 2:].min(axis=1) > 0).any():
        return []
    place = Workspace(workspace)
    folder = place.reports / "data" / dataset.name
    paths = [folder / "sizes.png", folder / "sizes.pdf"]
    if all(path.exists() for path in paths) and _receipt(dataset, paths, place).exists():
        return paths

    from bench.reporting.dataset_plots import sizes_figure
    from bench.reporting.figures import save

    paths = save(lambda: sizes_figure(dataset), folder, "sizes")
    _receipt(dataset, paths, place).touch()
    return paths


def _receipt(dataset: Dataset, paths: list[Path], workspace: Workspace) -> Path:
    """An empty file, whose name says that this code drew these very files from these boxes."""
    boxes = dataset.boxes
    table = np.column_stack([boxes.label, boxes.xywh, dataset.image_sizes[boxes.image]])
    shown = [dataset.name, dataset.classes, len(dataset.images), hashlib.sha256(table.tobytes()).hexdigest()]
    code = [Path(__file__).with_name(name) for name in ("dataset_plots.py", "figures.py")]
    return workspace.cache / f"sizes-{digest([shown, [checksum(path) for path in (*code, *paths)]])}"
