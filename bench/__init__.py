"""Rebuild the tables of small-object detection papers, and see which of their claims hold.

Each name below loads on first use, so that `import bench` is quick and scoring never imports torch.
"""

import os
from importlib import import_module
from typing import Any

# By default an OpenMP thread spins for milliseconds while it waits. On busy cores, that keeps out the very thread that
# it waits for. The library reads this as torch loads it.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")

_HOMES = {
    "InputError": "errors",
    "TrainingError": "errors",
    "audit_data": "data.audit",
    "export_data": "data.export",
    "fetch_data": "data.obtaining.manage",
    "import_data": "data.obtaining.manage",
    "prepare_data": "data.obtaining.manage",
    "derive_data": "data.preparation.defining",
    "synth_data": "data.preparation.defining",
    "tile_data": "data.preparation.defining",
    "plot_sizes": "reporting.audit_plot",
    "show_data": "reporting.show",
    "build_model": "papers.building",
    "clean": "cleaning",
    "export_model": "prediction.onnx_export",
    "compare": "scoring.compare",
    "diagnose": "scoring.diagnosis",
    "plot_diagnosis": "reporting.score_plots",
    "check": "reporting.check",
    "new_paper": "papers.new",
    "report": "reporting.report",
    "cost": "papers.building",
    "doctor": "checking.doctor",
    "dry_run": "studies.dry_run",
    "evaluate": "prediction.evaluate",
    "listing": "reporting.listings",
    "load_dataset": "data.loading",
    "load_weights": "training.weights.start",
    "latency": "prediction.latency",
    "study": "workflows",
    "load_model": "prediction.predict",
    "plot": "reporting.plots",
    "predict": "prediction.predict",
    "reproduce": "workflows",
    "score": "scoring.score",
    "table": "reporting.tables",
    "train": "workflows",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    return getattr(import_module(f"bench.{_HOMES[name]}"), name)
