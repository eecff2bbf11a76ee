"""A paper made up for a study of any models."""

from collections.abc import Sequence

from bench.errors import InputError
from bench.models.registry import YOLOV5
from bench.papers.figures import FIGURES
from bench.papers.library import STUDY, Library
from bench.papers.paper import Paper, PaperFile, PlotLayout, RowEntry, TableLayout
from bench.papers.reading import paper_of

MOST_MODELS = 24


def as_paper(models: Sequence[str], base: str, library: Library) -> Paper:
    """A paper's YOLOv5 is rebuilt on `base`; a model of another family stays as it is."""
    registry = library.registry
    if not 1 <= len(set(models)) == len(models) <= MOST_MODELS:
        raise InputError(f"A study takes from 1 to {MOST_MODELS} different models.")
    base = registry.spell_out(base)
    if "+" in base or registry.baseline_of(base).family != YOLOV5:
        raise InputError(f"The base must be a YOLOv5 baseline, such as yolov5s, not {base!r}.")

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
    own_base, *changes = library.registry.spell_out(model).split("+")
    is_rebuilt = library.paper_of(model) is not None and library.registry.baseline_of(model).family == YOLOV5
    return RowEntry(base if is_rebuilt else own_base, changes, library.stated_options(model))
