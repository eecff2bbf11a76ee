"""Finds fonts for names that Matplotlib's own cannot show, such as Chinese ones."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from bench.progress import note

DEFAULT = "DejaVu Sans"  # comes with Matplotlib
PREFERRED = ("Sans", "Hei", "Gothic", " SC")  # without serifs, and in the forms of simplified Chinese
PLACEHOLDERS = ("Last Resort", "LastResort", "Adobe Blank")  # they have a glyph for everything, and show nothing


def fallbacks_for(figure: Figure) -> list[str]:
    """The installed families that have the figure's characters which the default lacks."""
    characters = {character for text in figure.findobj(Text) for character in text.get_text()}
    default = font_manager.get_font(font_manager.findfont(DEFAULT))
    missing = {each for each in characters if each.isprintable() and not default.get_char_index(ord(each))}
    families = []
    while missing:
        coverage = {family: {each for each in missing if font.get_char_index(ord(each))} for family, font in _fonts()}
        best = max(coverage, key=lambda family: (len(coverage[family]), _suitability(family), -len(family)))
        if not coverage[best]:
            _ask_for_a_font()
            break
        families.append(best)
        missing -= coverage[best]
    return families


def _suitability(family: str) -> int:
    return sum(word in family for word in PREFERRED)


@contextmanager
def quietly() -> Iterator[None]:
    """The libraries remark on each absent glyph or weight, and on each odd table of a font. One notice is enough."""
    loggers = [logging.getLogger(name) for name in ("matplotlib.font_manager", "fontTools")]
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def _fonts() -> Iterator[tuple[str, FT2Font]]:
    """A file of each family."""
    manager = font_manager.fontManager
    # Matplotlib lists the machine's fonts once, and never sees one that is installed later.
    for path in sorted(set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}):
        with suppress(OSError, RuntimeError, NotImplementedError):  # a bitmap font, or a damaged one
            manager.addfont(path)
    for family, path in sorted({entry.name: entry.fname for entry in manager.ttflist}.items()):
        if not family.lstrip(".").startswith(PLACEHOLDERS):
            with suppress(OSError, RuntimeError):  # it was removed since
                yield family, FT2Font(path)


@cache
def _ask_for_a_font() -> None:
    note(
        "No font on this machine has all the characters of the names in the figures, so some show as boxes. For "
        "Chinese, Japanese or Korean, install Noto Sans CJK ('apt install fonts-noto-cjk'), and for another script "
        "its Noto font. Then draw the figures again, a study's with 'bench plot'."
    )
