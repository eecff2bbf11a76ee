"""Every figure that a study can have. The functions load on use, so checking a paper needs no Matplotlib."""

from typing import NamedTuple


class FigureKind(NamedTuple):
    draw: str  # a function of the study and the figure's name, as `module:NAME` in bench.reporting
    title: str = ""  # with one, every study has the figure; without, only that of a paper which asks for it
    of_every_row: bool = False  # by default, and not only of the baseline and the full model
    needs_runs: bool = True
    needs_arrays: bool = False  # from figures.npz
    shows_images: bool = False  # whose licence may not let them be shared
    why_not: str = ""  # a function like `draw`, which says what else the figure lacks


FIGURES = {
    "effects": FigureKind("effects_plot:effects", "the effect of each change", why_not="effects_plot:why_not"),
    "loss": FigureKind("training_plots:loss", "box loss by epoch"),
    "map": FigureKind("training_plots:map50", "mAP50 by epoch"),
    "curves": FigureKind("training_plots:curves"),
    "pr": FigureKind("result_plots:precision_recall", "precision and recall at IoU 0.5"),
    "confusion": FigureKind("result_plots:confusion", "confusion matrices"),
    "tradeoff": FigureKind("result_plots:tradeoff", "accuracy against cost", of_every_row=True),
    "sizes": FigureKind("picture_plots:sizes", "the sizes of the objects", needs_runs=False, needs_arrays=True),
    "detections": FigureKind("picture_plots:detections", "detections", needs_arrays=True, shows_images=True),
    "occluded": FigureKind(
        "picture_plots:detections", needs_arrays=True, shows_images=True, why_not="picture_plots:why_not_occluded"
    ),
    "gradcam": FigureKind(
        "picture_plots:grad_cam",
        "Grad-CAM",
        needs_arrays=True,
        shows_images=True,
        why_not="picture_plots:why_not_grad_cam",
    ),
}
SWEEP = FigureKind("sweep_plot:sweep", why_not="sweep_plot:why_not")  # each has the name of its table
