"""A read's pages add up to exactly what was asked for."""

import base64
import itertools
import re

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support.small import SAVED, bare, lines_of, memory_box, saved, small_limits
from vfs_mcp.content.encoding import detect

WESTERN = ["a", "word ", "\n", "\r\n", "\r", '"', "\\", "\t", "\x0c", "\x01", "é ", "€ ", "|"]
# U+010A and U+0A00 hold the byte of LF in UTF-16 and UTF-32.
ALL = [*WESTERN, "界", "😀", "\u010a", "\u0a00", "\u2028", "\x85"]
LINE = st.none() | st.integers(1, 12) | st.integers(-12, -1) | st.sampled_from([70, -70])
CHUNK = st.sampled_from([None, 16, 64])
BUDGET = st.sampled_from([500, 517, 900])


@st.composite
def files(draw):
    label = draw(st.sampled_from(list(SAVED)))
    piece = st.sampled_from(WESTERN if label == "windows-1252" else ALL)
    runs = draw(st.lists(st.tuples(st.lists(piece, min_size=1, max_size=3), st.sampled_from([1, 2, 60])), max_size=12))
    text = "".join("".join(pieces) * times for pieces, times in runs)
    return text, saved(text, label)


def chosen(text, first, last):
    """The numbered lines that a range means."""
    lines = lines_of(text)
    low, high = (n if n > 0 else len(lines) + n + 1 for n in (first or 1, last or -1))
    return [(number, line) for number, line in enumerate(lines, 1) if low <= number <= high]


def joined(pieces):
    """The pieces of a split line carry the same number."""
    return [(n, "".join(text for _, text in group)) for n, group in itertools.groupby(pieces, lambda piece: piece[0])]


@settings(max_examples=250)
@given(files(), LINE, LINE, st.sampled_from(["raw", "lines", "numbered"]), CHUNK, BUDGET)
def test_pages_add_up_to_the_range(file, first, last, form, chunk, budget):
    text, data = file
    if first and last and (first > 0) == (last > 0):
        first, last = sorted([first, last])
    with memory_box({"f": data}, max_output=budget, encoding="cp1252") as box, small_limits(chunk):
        pages = box.pages("read_content", paths=["f"], start_line=first, end_line=last, format=form)
    wanted = chosen(text, first, last)
    if form == "numbered":
        rows = [row.split("|", 1) for page in pages for row in page.text.split("\n")[1:]]
        assert joined((int(number), row) for number, row in rows) == [(n, bare(line)) for n, line in wanted]
    elif form == "lines" and (first or last):
        rows = [(row["lineNumber"], row["content"]) for page in pages for row in page.data[0]["content"]]
        assert joined(rows) == [(n, bare(line)) for n, line in wanted]
    else:
        assert "".join(page.data[0]["content"] for page in pages) == "".join(line for _, line in wanted)
    heads = [page.text.partition("\n")[0] for page in pages]
    assert ['"truncated":true' in head for head in heads] == [True] * (len(pages) - 1) + [False]
    if not chunk:
        assert {int(re.search(r'"total_lines":(\d+)', head)[1]) for head in heads} == {len(lines_of(text))}


@given(st.binary(max_size=40), st.integers(1, 60), CHUNK, BUDGET)
def test_base64_pages_add_up_to_the_bytes(piece, times, chunk, budget):
    with memory_box({"f": piece * times}, max_output=budget) as box, small_limits(chunk):
        pages = box.pages("read_content", paths=["f"], encoding="base64")
    assert base64.b64decode("".join(page.data[0]["content"] for page in pages), validate=True) == piece * times


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([b"a", b"\n", b"\xe9", b"\xc3", b"\xa9", b"\xe7\x95", b"\x8c", b"\x81"]), max_size=9),
    st.integers(0, 200),
    st.sampled_from([b"", b"\xc3\xa9"]),
    CHUNK,
)
def test_stray_bytes_decode_the_same_on_every_page(pieces, times, end, chunk):
    data = b"".join([*pieces, " é ü ".encode()]) * times + end
    assume(detect(data).codec == "utf-8")
    text = re.sub("[\udc80-\udcff]", "\ufffd", data.decode("utf-8", "surrogateescape"))
    with memory_box({"f": data}, max_output=500) as box, small_limits(chunk):
        assert "".join(page.data[0]["content"] for page in box.pages("read_content", paths=["f"])) == text


@given(st.lists(files() | st.none(), min_size=1, max_size=6), CHUNK, BUDGET, st.booleans())
def test_a_batch_gives_every_file_once_in_order(drawn, chunk, budget, overdue):
    names = [f"f{at}" for at in range(len(drawn))]
    present = {name: file[1] for name, file in zip(names, drawn, strict=True) if file}
    with memory_box(present, max_output=budget, encoding="cp1252") as box, small_limits(chunk, overdue):
        items = [item for page in box.pages("read_content", paths=names) for item in page.data]
    assert joined((item["path"], item.get("content", item.get("code"))) for item in items) == [
        (name, file[0] if file else "NOT_FOUND") for name, file in zip(names, drawn, strict=True)
    ]
