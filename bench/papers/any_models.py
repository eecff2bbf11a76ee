"""A paper made up for a study of any models."""

from collections.abc import Sequence

from bench.errors import InputError
from bench.models.registry import ANCHOR_FREE, YOLOV5, parts_of
from bench.papers.figures import FIGURES
from bench.papers.library import STUDY, Library
from bench.papers.paper import Paper, PaperFile, PlotLayout, RowEntry, TableLayout
from bench.papers.reading import paper_of

MOST_MODELS = 24


def as_paper(models: Sequence[str], base: str, library: Library) -> Paper:
    registry = library.registry
    if not 1 <= len(set(models)) == len(models) <= MOST_MODELS:
        raise InputError(f"A study takes from 1 to {MOST_MODELS} different models.")
    base = registry.spell_out(base)
    if len(parts_of(base)) > 1 or registry.baseline_of(base).family not in (YOLOV5, *ANCHOR_FREE):
        raise InputError(f"The base must be a YOLOv5 baseline, one of YOLOv8 or YOLO11, or a model file, not {base!r}.")

    rows = list(models)
    title = "the models under one recipe"
    file = PaperFile(
        base=base,
        full_model=rows[-1],
        rows={name: _row(name, base, library) for name in rows},
        tables={
            "comparison": TableLayout(
                title, rows=rows, metrics=["mAP50", "mAP", "APvt", "APt", "ms", "params", "gflops"]
            ),
            "per-class": TableLayout(title, rows=rows, metrics=["classes", "mAP50"]),
        },
        plots={name: PlotLayout(figure.title, rows=rows) for name, figure in FIGURES.items() if figure.title},
    )
    return paper_of(STUDY, file)


def _row(model: str, base: str, library: Library) -> RowEntry:
    own_base, *changes = parts_of(library.registry.spell_out(model))
    return RowEntry(base if _is_rebuilt(model, base, library) else own_base, changes, library.stated_options(model))


def _is_rebuilt(model: str, base: str, library: Library) -> bool:
    """A paper's YOLO moves to the study's base, but never back to YOLOv5. A model file is its paper's own model."""
    registry = library.registry
    if library.paper_of(model) is None or registry.file_of(model):
        return False
    family = registry.baseline_of(model).family
    return family == YOLOV5 or (family in ANCHOR_FREE and registry.baseline_of(base).family in ANCHOR_FREE)
