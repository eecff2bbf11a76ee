"""How every figure is styled and saved."""

from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.files import atomic

# Okabe and Ito's colours, which stay apart under colour blindness. The dashes do the same in greyscale.
COLOURS = ("#000000", "#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#56B4E9")
DASHES = ("-", "--", "-.", ":")


def save(draw: Callable[[], Figure], folder: Path, name: str) -> list[Path]:
    """Draw a figure in our style, and save it as PNG and PDF."""
    paths = [folder / f"{name}.{suffix}" for suffix in ("png", "pdf")]
    # A dollar sign in a user's name is not mathematics, and publishers refuse the default Type 3 fonts.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 9}):
        figure = draw()
        for path in paths:
            with atomic(path) as partial:
                figure.savefig(partial, dpi=200, metadata={"CreationDate": None} if path.suffix == ".pdf" else None)
    return paths
