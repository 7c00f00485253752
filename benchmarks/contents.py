"""How often legacy encodings are guessed right, a search of 200 documents, and a file that unpacks to gigabytes."""

import gzip
import random
import re
import shutil
import sys
import tempfile
from pathlib import Path

import openpyxl
from content.samples import docx, paragraph, pdf, saved, stream

from vfs_mcp.content.encoding import detect

from .rig import Server, django, machine
from .speed.table import Table, interleaved

LEGACY = {
    "cp932": "ja",
    "euc_jp": "ja",
    "gbk": "zh_Hans",
    "big5": "zh_Hant",
    "euc_kr": "ko",
    "cp1251": "ru",
    "koi8-r": "ru",
    "cp1250": "cs",
}
WESTERN = ("fr", "de", "es", "pt", "it", "sv")
FILES = 200  # for each language
CLAUSE = "The tenant may keep one tortoise"
HOLDERS = ["033.pdf", "100.docx", "170.xlsx"]


def translations(language, codec):
    """Django's messages in one language that reach beyond ASCII, and that the codec can hold."""
    found = set()
    for file in django().glob(f"django/**/locale/{language}/LC_MESSAGES/*.po"):
        for quoted in re.findall(r'^msgstr(?:\[\d])? ((?:".*"\n)+)', file.read_text(), re.MULTILINE):
            found.add("".join(line[1:-1] for line in quoted.splitlines()))
    fitting = (text for text in found if text.encode(codec, "replace").decode(codec) == text)
    return sorted(text for text in fitting if not text.isascii() and "\\" not in text and len(text) < 200)


def count_right(language, codec, lines):
    messages, chooser, right = translations(language, codec), random.Random(0), 0
    for _ in range(FILES):
        text = "".join(f"// {message}\nint a = 1;\n" for message in chooser.sample(messages, lines))
        data = text.encode(codec)
        right += detect(data).decode_file(data) == text
    return right


def encodings():
    """Whether the targets hold: 98% with five lines."""
    print("| Encoding | Files | Right with five lines of comments | With one line |\n|---|--:|--:|--:|")
    rows = {codec: [(language, codec)] for codec, language in LEGACY.items()}
    rows["cp1252"] = [(language, "cp1252") for language in WESTERN]
    shares = {}
    for name, cases in rows.items():
        shares[name] = [sum(count_right(*case, lines) for case in cases) / len(cases) / FILES for lines in (5, 1)]
        print(f"| {name} | {len(cases) * FILES:,} | {shares[name][0]:.1%} | {shares[name][1]:.1%} |")
    return all(with_five >= 0.98 for with_five, _ in shares.values())


def write_documents(folder):
    """PDF, docx and xlsx in turn, each with 120 lines of Django's manual: three pages."""
    manual = "".join(file.read_text() for file in sorted(django().glob("docs/topics/**/*.txt")))
    lines = re.findall(r"^[A-Za-z][A-Za-z ,.]{50,}$", manual, re.MULTILINE)
    folder.mkdir()
    for number in range(200):
        name = f"{number:03}.{('pdf', 'docx', 'xlsx')[number % 3]}"
        text = random.Random(number).sample(lines, 120)
        if name in HOLDERS:
            text[70] = CLAUSE
        (folder / name).write_bytes(document(name, text))


def document(name, lines):
    if name.endswith("docx"):
        return docx("".join(map(paragraph, lines)))
    if name.endswith("pdf"):
        pages = ("".join(f"({line}) '" for line in lines[start : start + 40]) for start in range(0, len(lines), 40))
        return pdf(*(stream(f"BT /F1 4 Tf 4.5 TL 10 190 Td {page} ET".encode()) for page in pages))
    workbook = openpyxl.Workbook()
    for number, line in enumerate(lines):
        workbook.active.append([number, line, number * 1.5])
    return saved(workbook)


def documents(table, home):
    write_documents(home / "documents")
    again, sizes = [], []

    def search(server):
        answer = server.call("search_files", regex=CLAUSE, extract=True, output="lines")
        assert [line.partition(":")[0] for line in answer.text.split("\n")] == HOLDERS and not answer.notes, answer
        sizes.append(answer.size)
        return server.seconds

    def in_new_process(cache):
        with Server.ours(home / "documents", home=home, env={"XDG_CACHE_HOME": str(cache)}) as server:
            seconds = search(server)
            again.append(search(server))
        return seconds

    def first():
        shutil.rmtree(home / "empty", ignore_errors=True)
        return in_new_process(home / "empty")

    in_new_process(home / "kept")
    cold, kept = interleaved(3, first, lambda: in_new_process(home / "kept"))
    table.row("One clause in 200 documents: again", max(again), "one second", 1, 1.0)
    table.row("The same in a new process", kept, "the first time", cold, 0.2)
    table.row("Its reply", max(sizes), "1,000 characters", 1000, 1.0, unit="characters")


def bomb(table, home):
    (home / "bomb").mkdir()
    (home / "bomb/log.gz").write_bytes(gzip.compress((b"a" * 99 + b"\n") * 100_000) * 1000)
    with Server.ours(home / "bomb", home=home) as server:
        at_start = server.peak_mb()
        assert server.call("read_content", paths=["log.gz"], end_line=1, format="raw").data[0]["content"][0] == "a"
        table.row("A gzip of 10 GB: first line", server.seconds, "one second", 1, 1.0)
        assert server.call("read_content", paths=["log.gz"], start_line=-1).codes == ["TOO_LARGE"]
        table.row("Its tail, refused", server.seconds, "a page's deadline", 20, 1.0)
        answer = server.call("search_files", regex="absent", extract=True)
        assert answer.cursor or answer.notes["unreadable"]
        table.row("Peak memory, after a search of it too", server.peak_mb(), "at start", at_start, 2.0, unit="MB")


def main():
    print(machine(), end="\n\n")
    are_encodings_right = encodings()
    print()
    table = Table()
    with tempfile.TemporaryDirectory() as home:
        documents(table, Path(home))
        bomb(table, Path(home))
    misses = table.misses + (not are_encodings_right)
    sys.exit(f"\n{misses} target(s) missed." if misses else 0)


if __name__ == "__main__":
    main()
