"""The quick reader of plain VOC files agrees with the XML parser, or declines."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.data.formats.findings import Findings
from bench.data.formats.voc_objects import read_any, read_plain
from tests.data.writers import put

OBJECT = (
    "\t<object>\r\n<name> é car</name><pose>Left</pose> <truncated>1</truncated><difficult>{}</difficult>\n"
    "<bndbox><xmin>1.5</xmin><ymin> 2</ymin>\n<xmax>3e1</xmax><ymax>4</ymax></bndbox></object>\n"
)
PLAIN = f'<?xml version="1.0" encoding="UTF-8"?>\n<annotation>{OBJECT.format(0)}{OBJECT.format(1)}</annotation>'
SLIPS = [
    *("&", "&amp;", "&#49;", "<", "]]>", "\x0b", "\r", "_", "nan", "-", " ", "<a>", "</a>", "<a/>", "<!--", "-->"),
    *("<![CDATA[", "<?a ", "?>", "<object/>", "<name>x</name>", "<hidden>1</hidden>", OBJECT.format(1)),
]
PLACES = [index + 1 for index, character in enumerate(PLAIN) if character == ">"]


def test_a_plain_file_takes_the_quick_way(tmp_path):
    objects = read_plain(put(tmp_path / "a.xml", PLAIN))
    assert objects.names == ["é car"] * 2
    assert list(zip(*objects.columns[:6], strict=True)) == [(1, 1.5, 2, 30, 4, 0), (2, 1.5, 2, 30, 4, 1)]
    assert read_plain(put(tmp_path / "a.xml", PLAIN.replace("UTF-8", "ISO-8859-1"))) is None


@settings(max_examples=400)
@given(st.lists(st.tuples(st.sampled_from(PLACES), st.sampled_from(SLIPS)), min_size=1, max_size=2))
def test_it_never_differs_from_the_parser(slips):
    text = PLAIN
    for place, slip in sorted(slips, reverse=True):
        text = text[:place] + slip + text[place:]
    with tempfile.TemporaryDirectory() as folder:
        path, findings = put(Path(folder, "a.xml"), text), Findings()
        if quick := read_plain(path):
            parsed = read_any(path, findings)
            assert (quick.names, findings.notices) == (parsed.names, ())
            np.testing.assert_array_equal(quick.columns, parsed.columns)
