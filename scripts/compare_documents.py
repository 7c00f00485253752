"""Compares what vfs-mcp reads in documents with what LibreOffice shows.

Usage: .venv/bin/python scripts/compare_documents.py FILE...

It needs LibreOffice, and pdftotext for slides and PDFs. It compares a workbook's first sheet cell by cell, a PDF word
by word, and other documents line by line. It lists what differs with no mark, and exits with status 1 if anything does.
"""

import csv
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from vfs_mcp.content.documents import extract
from vfs_mcp.content.documents.layout import letters
from vfs_mcp.errors import VfsError

CSV = "csv:Text - txt - csv (StarCalc):44,34,76"
TEXT = "txt:Text (encoded):UTF8"
TARGETS = {".xlsx": CSV, ".xls": CSV, ".xlsb": CSV, ".ods": CSV, ".docx": TEXT, ".odt": TEXT, ".pptx": "pdf"}
MARK = re.compile(r"\[.+\]|^\{?=.")
NUMBER = re.compile(r"\d*\.?\d+(?:E[+-]\d+)?", re.IGNORECASE)

Verdict = tuple[str, str]  # "same", "marked" or "different", and what was compared


def convert(copies: list[Path], folder: Path) -> None:
    """LibreOffice starts slowly, so it is started once for each format."""
    for target in {TARGETS[copy.suffix] for copy in copies if copy.suffix in TARGETS}:
        batch = [copy for copy in copies if TARGETS.get(copy.suffix) == target]
        command = ["soffice", "--headless", "--convert-to", target, "--outdir", folder, *batch]
        subprocess.run(command, check=True, capture_output=True)


def squashed(text: str) -> str:
    return "".join(re.findall(r"[^\W_]|[$€£¥%]", text)).lower()


def is_same_cell(ours: str, theirs: str) -> bool:
    """Rounding, thousands separators and the order of a date's parts are no difference."""
    if re.fullmatch(r"(\d{4}-\d\d-\d\d)? ?(\d+:\d\d:[\d.]+)?", ours) and ours:
        parts = {int(part) for part in re.findall(r"\d+", ours)}
        parts |= {short for part in parts for short in (part % 100, part % 12 or 12)}
        return {int(part) for part in re.findall(r"\d+", theirs)} <= parts
    ours, theirs = ours.replace(",", ""), theirs.replace(",", "")
    our_number, their_number = NUMBER.search(ours), NUMBER.search(theirs)
    if our_number and their_number and squashed(NUMBER.sub("", ours, 1)) == squashed(NUMBER.sub("", theirs, 1)):
        digits, _, power = their_number[0].upper().partition("E")
        step = 10 ** (int(power or 0) - len(digits.partition(".")[2]))
        return abs(float(our_number[0]) - float(their_number[0])) <= step * 0.51
    return squashed(ours.replace("<br>", "")) == squashed(theirs)


def compare_cells(text: str, shown: Path) -> Iterator[Verdict]:
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in text.split("\n\n## ")[0].splitlines() if line[:1] == "|"]
    names = [[cell.strip().removesuffix(" (hidden)") for cell in row] for row in rows]
    cells = {column + row[0]: cell for row in names[1:] for column, cell in zip(names[0], row, strict=False)}
    with shown.open(encoding="utf-8", newline="") as file:
        for number, row in enumerate(csv.reader(file), 1):
            for column, theirs in enumerate(row, 1):
                if (ours := cells.get(place := f"{letters(column)}{number}", "")) or theirs:
                    verdict = "marked" if MARK.search(ours) else "same" if is_same_cell(ours, theirs) else "different"
                    yield verdict, f"{place}: {ours!r}, not {theirs!r}"


def compare_lines(text: str, shown: list[str]) -> Iterator[Verdict]:
    whole = squashed(text.replace("<br>", ""))
    marked = squashed("".join(line for line in text.splitlines() if MARK.search(line)))
    for line in filter(squashed, shown):
        is_marked = squashed(line.split()[-1]) in marked and bool(marked)
        yield "same" if squashed(line) in whole else "marked" if is_marked else "different", repr(line.strip())


def compare(copy: Path) -> Iterator[Verdict]:
    found = extract(copy.read_bytes(), lambda: None)
    text, target = found.text if found else "", TARGETS.get(copy.suffix)
    if target == CSV:
        return compare_cells(text, copy.with_suffix(".csv"))
    if target == TEXT:
        return compare_lines(text, copy.with_suffix(".txt").read_text("utf-8").splitlines())
    shown = subprocess.check_output(["pdftotext", "-layout", copy.with_suffix(".pdf"), "-"], encoding="utf-8")
    return compare_lines(text, re.split(r"\s{2,}|\n", shown) if target else shown.split())


def main(names: list[str]) -> int:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(shutil.copy(name, f"{folder}/{at}{Path(name).suffix.lower()}")) for at, name in enumerate(names)]
        convert(copies, Path(folder))
        for name, copy in zip(names, copies, strict=True):
            try:
                verdicts = list(compare(copy))
            except (VfsError, FileNotFoundError) as error:
                print(f"{name}: not compared: {error}")
                continue
            counts.update(verdict for verdict, _ in verdicts)
            print(*(f"{name}: {what}\n" for verdict, what in verdicts if verdict == "different"), sep="", end="")
    print(f"{counts['same']} the same, {counts['marked']} marked, {counts['different']} different with no mark")
    return 1 if counts["different"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
