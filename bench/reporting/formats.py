"""A table in each of its formats. Users' text stays text in all of them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from textwrap import fill
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from bench.errors import unknown

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("text", "md", "csv", "latex", "json")
LINE, LINES_A_PAGE = 110, 36


@dataclass(frozen=True)
class Panel:
    title: str
    header: list[str]
    rows: list[list[str]]
    numeric: range = range(0)  # the columns that align to the right
    bold: frozenset[tuple[int, int]] = frozenset()  # by row and column

    def marked(self, escaped: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header and the rows, with `bold` as the pattern of a bold cell."""
        return [
            [bold % escaped(cell) if (line, column) in self.bold else escaped(cell) for column, cell in enumerate(row)]
            for line, row in enumerate([self.header, *self.rows], start=-1)
        ]


@dataclass(frozen=True)
class Table:
    """Panels are for people, and records, one a cell, are for programs."""

    caption: list[str]
    panels: list[Panel]
    notes: list[str] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)

    def render(self, format: str = "text") -> str:
        if format not in FORMATS:
            raise unknown("format", format, FORMATS)
        if format == "json":
            return json.dumps(self.records, indent=1) + "\n"
        text = {"text": _text, "md": _markdown, "csv": _csv, "latex": _latex}[format](self)
        return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)  # a terminal would obey these

    def to_frame(self) -> "pd.DataFrame":
        """The records, one a row."""
        import pandas as pd  # slow to import, and no command needs it

        return pd.DataFrame(self.records)

    def __str__(self) -> str:
        return self.render()


def _text(table: Table) -> str:
    blocks = ["\n".join(fill(line, LINE) for line in table.caption)]
    for panel in table.panels:
        widths = [max(map(cell_len, column)) for column in zip(panel.header, *panel.rows, strict=True)]
        lines = [
            "  ".join(
                _padded(cell, widths[column], column in panel.numeric) for column, cell in enumerate(row)
            ).rstrip()
            for row in (panel.header, ["-" * width for width in widths], *panel.rows)
        ]
        blocks.append("\n".join(filter(None, [fill(panel.title, LINE), *lines])))
    blocks.append(
        "\n".join(
            fill(
                note, LINE, break_long_words=False, break_on_hyphens=False, initial_indent="- ", subsequent_indent="  "
            )
            for note in table.notes
        )
    )
    return "\n\n".join(filter(None, blocks)) + "\n"


def _padded(cell: str, width: int, on_the_left: bool) -> str:
    """A Chinese character takes two columns of a terminal."""
    padding = " " * (width - cell_len(cell))
    return padding + cell if on_the_left else cell + padding


def _markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&#$~])", r"\\\1", " ".join(text.split()))

    blocks = [escaped(line) for line in table.caption]
    for panel in table.panels:
        rule = ["--:" if column in panel.numeric else "---" for column in range(len(panel.header))]
        header, *rows = panel.marked(escaped, "**%s**")
        blocks += [escaped(panel.title), "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))]
    blocks.append("\n".join(f"- {escaped(note)}" for note in table.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "]": "{]}",
        "×": r"$\times$",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
        "\n": " ",
    }
)


def _latex(table: Table) -> str:
    lines = [r"% Needs \usepackage{adjustbox, booktabs}", r"\begin{table*}", r"\small"]
    lines.append(rf"\caption{{{' '.join(table.caption).translate(_LATEX)}}}")
    height = 0
    for panel in table.panels:
        if height and height + len(panel.rows) > LINES_A_PAGE:  # a float cannot break, and would run off the page
            lines += [r"\end{table*}", r"\begin{table*}", r"\small"]
            height = 0
        height += len(panel.rows) + 4
        alignment = "".join("r" if column in panel.numeric else "l" for column in range(len(panel.header)))
        marked = panel.marked(lambda cell: cell.translate(_LATEX), r"\textbf{%s}")
        header, *rows = (" & ".join(row) + r" \\" for row in marked)
        lines += [rf"\smallskip {panel.title.translate(_LATEX)}\par\smallskip", r"\adjustbox{max width=\linewidth}{"]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        lines.append(r"\end{tabular}}\par")
    lines += [rf"\smallskip{{\footnotesize {' '.join(table.notes).translate(_LATEX)}\par}}", r"\end{table*}"]
    lines[1:1] = _for_other_scripts("".join(lines))
    return "\n".join(lines).replace("--", "-{}-") + "\n"


def _for_other_scripts(text: str) -> list[str]:
    """A comment on what else the document needs. pdfLaTeX stops at a letter that is not Latin."""
    scripts = {unicodedata.name(letter, "").split(" ")[0] for letter in set(text) if letter.isalpha()}
    if scripts & {"HANGUL"}:
        return [r"% Its Korean needs \usepackage{kotex}, and XeLaTeX"]
    if scripts & {"CJK", "HIRAGANA", "KATAKANA"}:
        return [r"% Its Chinese or Japanese needs \usepackage{xeCJK}, and XeLaTeX"]
    if scripts - {"LATIN", "MICRO"}:
        return [r"% Its names need \usepackage{fontspec} with a font that has their letters, and XeLaTeX"]
    return []


def _csv(table: Table) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(list(record) for record in table.records[:1])
    writer.writerows(map(inert, record.values()) for record in table.records)
    return text.getvalue()
