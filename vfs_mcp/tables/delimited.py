"""The SQL that reads CSV files without changing a value.

DuckDB's own guesses drop the rows above a wider one, round a 1.5 that comes late in a column of integers, and pick one
reading of 01/02/2024. So every cell is read as text, and converted only if it has the form of its column.
"""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

import re2
from duckdb import DuckDBPyConnection

from .. import limits
from ..errors import Ambiguous
from .files import Files

MISFIT = "A cell does not fit its column"
_MISSING = r"|NA|N/A|n/a|#N/A|NULL|null|-"
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", "(0?[1-9]|1[0-2])"
_NAMED_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DAY_FIRST, _MONTH_FIRST = rf"{_DAY}[-./]{_MONTH}[-./]\d{{4}}", rf"{_MONTH}[-/]{_DAY}[-/]\d{{4}}"
_GROUPED = r"-?(0|[1-9]\d*|[1-9]\d{0,2}([,' " + "\xa0\u202f" + r"]\d{3})+)(\.\d{1,9})?"
_COMMA = r"-?(0|[1-9]\d*|[1-9]\d{0,2}([.' " + "\xa0\u202f" + r"]\d{3})+)(,\d{1,9})?"
_MINUS, _CENTS = "[-\u2212]", r"(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)\.\d\d"
_MONEY = [rf"{_MINUS}?{sign}?{_CENTS}|{sign}-{_CENTS}|\({sign}?{_CENTS}\)|{_CENTS}-" for sign in (r"\$", "€", "£")]
_SIGN = f"if(regexp_matches({{0}}, '{_MINUS}|[(]'), -1, 1)"
_ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_DECIMALS = {
    r"-?((0|[1-9]\d{0,11})(\.\d{1,6})?|\.\d{1,6})": "{}::DECIMAL(18,6)::DECIMAL(38,6)",  # 18 digits parse faster.
    r"-?(0|[1-9]\d{0,28})(\.\d{1,9})?": "{}::DECIMAL(38,9)",
    r"-?(0|[1-9]\d{0,19})(\.\d{1,18})?": "{}::DECIMAL(38,18)",
}
_DOUBLE = r"-?((0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)|0|[1-9]\d{0,14}|\d*\.\d+|(?i:nan|inf|infinity))"
_COMMA_DOUBLE = r"-?\d+(,\d+)?([eE][-+]?\d+)|-?\d+,\d+|0|-?[1-9]\d{0,14}"
# Each form of a cell, with the SQL that converts it. The first that fits a whole column is taken.
_FORMS = {
    r"-?(0|[1-9]\d{0,17})": "{}::BIGINT",
    r"-?(0|[1-9]\d{0,37})": "{}::HUGEINT",
    **_DECIMALS,
    _DOUBLE: "{}::DOUBLE",
    _GROUPED: r"regexp_replace({}, '[^-.\d]', '', 'g')::DECIMAL(38,9)",
    _COMMA: r"replace(regexp_replace({}, '[^-,\d]', '', 'g'), ',', '.')::DECIMAL(38,9)",
    _COMMA_DOUBLE: "replace({}, ',', '.')::DOUBLE",
    **dict.fromkeys(_MONEY, _SIGN + r" * regexp_replace({0}, '[^.\d]', '', 'g')::DECIMAL(38,6)"),
    r"(?i:true|false)": "trim({})::BOOLEAN",
    r"\d{4}[-/]" + f"{_MONTH}[-/]{_DAY}": "{}::DATE",
    _ISO_TIME: "{}::TIMESTAMP",
    _ISO_TIME + r"(Z|[-+]\d\d(:?\d\d)?)": "{}::TIMESTAMPTZ",
    rf"{_DAY}[- ]{_NAMED_MONTH}[- ]\d{{4}}": "strptime(translate({}, '-', ' '), '%d %b %Y')::DATE",
    rf"{_NAMED_MONTH} {_DAY}, \d{{4}}": "strptime({}, '%b %d, %Y')::DATE",
    _DAY_FIRST: "strptime(translate({}, '-.', '//'), '%d/%m/%Y')::DATE",
    _MONTH_FIRST: "strptime(translate({}, '-', '/'), '%m/%d/%Y')::DATE",
}
Forms = list[str]
_LINE_OF_SPACES = re2.compile(rb"(?:^|[\r\n]) +(?:[\r\n]|$)")
DELIMITERS = "\t;,|"
_COMMA_FORMS = [_COMMA, _COMMA_DOUBLE]
_POINT_FORMS = [*_DECIMALS, _DOUBLE, _GROUPED, *_MONEY]
# The options of `read_csv` that our own reader takes, each with the forms that it rules out.
_OWN_OPTIONS: dict[str, Forms] = {
    "dateformat=%d[-./]%m[-./]%Y": [_MONTH_FIRST],
    "dateformat=%m[-/]%d[-/]%Y": [_DAY_FIRST],
    r"decimal_separator=,|thousands=\.": _POINT_FORMS,
    r"decimal_separator=\.|thousands=,": _COMMA_FORMS,
    'delim=[^"\r\n]|(quote|escape)="|(?i:header=true|auto_detect=true|union_by_name=true)': [],
}
Options = dict[str, str]  # The value of one that is not a plain literal is empty.


class Layout(NamedTuple):
    delimiter: str
    skip: int  # lines above the first row of data
    names: tuple[str, ...]
    has_empty_rows: bool
    is_spaced: bool  # A space follows each delimiter.


class _Sample(NamedTuple):
    """What the start of a file shows."""

    delimiter: str
    width: int  # the usual number of cells in a row
    rows: list[list[str]]  # without the spaces round their cells
    top: int | None  # the row at which the table begins
    is_spaced: bool

    @property
    def has_title(self) -> bool:
        return any(map(any, self.rows[: self.top or 0]))

    @property
    def title_may_be_rows(self) -> bool:
        return self.has_title and any(self.rows[(self.top or 0) - 1][1:])


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def forms_with(options: Options) -> Forms | None:
    """The forms that these options leave to a cell. None if one of them is for DuckDB's reader alone."""
    ruled_out = set()
    for name, value in options.items():
        matching = [forms for option, forms in _OWN_OPTIONS.items() if re.fullmatch(option, f"{name}={value}")]
        if not matching:
            return None
        ruled_out.update(matching[0])
    return [form for form in _FORMS if form not in ruled_out]


def csv_sql(
    connection: DuckDBPyConnection, files: Files, urls: list[str], sql: str, options: Options, allowed: Forms
) -> str:
    """Files of different layouts are joined by the names of their columns."""
    groups: dict[Layout, list[str]] = {}
    sampled: dict[tuple[Layout, int], Forms] = {}
    oddities: dict[tuple[Layout, int], str] = {}
    for url in urls:
        layout, rows = _layout(url, files, options)
        groups.setdefault(layout, []).append(url)
        for at in range(len(layout.names)):
            cells = {row[at] for row in rows if at < len(row)}.difference(_MISSING.split("|"))
            if layout.names[at].lower() in sql.lower() and (odd := _odd_number(cells)):
                oddities[layout, at] = odd
            so_far = sampled.get((layout, at), allowed)
            sampled[layout, at] = [form for form in so_far if all(map(re.compile(form, re.ASCII).fullmatch, cells))]
    selects = []
    for layout, group in groups.items():
        names = [quoted(name, '"') for name in layout.names]
        columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        with_filename = "filename" in sql.lower() and "filename" not in map(str.lower, layout.names)
        source = (
            f"FROM read_csv([{', '.join(map(quoted, group))}], auto_detect=false, header=false, skip={layout.skip}, "
            f"delim={quoted(layout.delimiter)}, quote='\"', escape='\"', columns={{{columns}}}, compression='none', "
            f"buffer_size={limits.CHUNK_BYTES}, filename={with_filename})"
        )
        if layout.has_empty_rows:
            source += f" WHERE trim(concat({', '.join(names)})) != ''"
        forms = {name: sampled[layout, at] for at, name in enumerate(names)}
        # A column with no value in the sample has every form, so the rest of the file must decide.
        in_doubt = {name: forms[name] for name in names if files.thorough or len(forms[name]) == len(allowed)}
        forms |= _forms_in_files(connection, source, in_doubt)
        for at, name in enumerate(names):
            if not forms[name] and (layout, at) in oddities:
                files.notes.append(f"The column {name} is text, since it holds {oddities[layout, at]}.")
        converted = (_converted(name, forms[name], layout) for name in names)
        selects.append(f"SELECT * REPLACE ({', '.join(converted)}) {source}")
    return f"({' UNION ALL BY NAME '.join(selects)})"


def layout_options(samples: dict[str, str], options: Options, notes: list[str]) -> Options:
    """For DuckDB's reader, which would take a file with a title or an uneven line for a single column."""
    delimiters, tops = set(), {}
    for url, text in samples.items() if len(options.get("delim", ",")) == 1 else ():
        sample = _sample_of(text, options)
        delimiters.add(sample.delimiter if sample.width > 1 else None)
        top = sample.top or 0
        if sample.title_may_be_rows or (sample.has_title and options.keys() & {"null_padding", "comment"}):
            top = 0
        elif sample.has_title and "skip" not in options:
            notes.append(_header_note(url, sample.rows, top))
        tops[top] = url
    if len(tops) > 1 and "skip" not in options:
        starts = " and ".join(f"line {top + 1} of '{url}'" for top, url in islice(tops.items(), 2))
        raise Ambiguous(f"These tables begin on different lines: {starts}. With such options, read them apart.")
    shared = delimiters.pop() if len(delimiters) == 1 else None
    return {"skip": str(min(tops, default=0))} | ({"delim": quoted(shared)} if shared else {})


def empty_lines_of_spaces(files: Files, url: str, delimiters: str) -> None:
    """DuckDB passes over an empty line, but takes one of spaces for a row. Inside quotes, such a line is a value's."""
    quoted_cell = rb'(?<![^%b\r\n]) *"[^"]*(?:""[^"]*)*"' % re.escape(delimiters.encode())
    # One match takes in many cells, since each match costs memory.
    cells_or_spaces = re.compile(rb'((?:%b[^" ]*){1,999})|(?<![^\r\n]) +(?![^\r\n])' % quoted_cell)
    fits_in_memory = files.info(url)["size"] <= limits.TABLE_CONVERTED_BYTES
    if fits_in_memory and any(map(_LINE_OF_SPACES.search, files.pieces_of(url))):
        files.rewrite(url, lambda data: cells_or_spaces.sub(rb"\1", data))


def _sample_of(text: str, options: Options) -> _Sample:
    marks = options.get("delim", DELIMITERS)
    readers = {mark: csv.reader(io.StringIO(text, newline=""), delimiter=mark) for mark in marks}
    readings = {mark: list(islice(reader, limits.TABLE_SAMPLE_ROWS)) for mark, reader in readers.items()}
    delimiter = max(readings, key=lambda mark: _usual_width(readings[mark]))
    width = _usual_width(readings[delimiter])[1]
    delimiter = delimiter if width > 1 else options.get("delim", ",")
    rows = [[cell.strip(" ") for cell in row] for row in readings[delimiter]]
    top = _top_of_table(rows, width)
    is_spaced = width > 1 and top is not None and all(cell.startswith(" ") for cell in readings[delimiter][top][1:])
    return _Sample(delimiter, width, rows, top, is_spaced)


def _header_note(url: str, rows: list[list[str]], top: int) -> str:
    above = (" ".join(row).strip() for row in rows[:top] if any(row))
    return f"The header of '{url}' is line {top + 1}." + "".join(f" Above it: {one}" for one in above)


def _layout(url: str, files: Files, options: Options) -> tuple[Layout, list[list[str]]]:
    """With the first rows of data."""
    text = files.as_text(url)
    sample = _sample_of(text, options)
    delimiter, width, rows, top, is_spaced = sample
    if top is None:
        raise Ambiguous(f"'{url}' has no header, or one too long to find. Leave it out, or give read_csv skip=0.")
    first = rows[top]
    numbers = [cell for cell in first if re.fullmatch(r"-?\d[-\d.,:/ ]*", cell)]
    are_years = len(set(numbers)) > 1 and all(re.fullmatch(r"(19|20)\d\d", one) for one in numbers)
    has_header = not numbers or are_years or "header" in options
    if sample.title_may_be_rows or (sample.has_title and not has_header):
        raise Ambiguous(
            f"Line {top + 1} of '{url}' has more cells than the lines above it, so its header is unclear. "
            "Read its first lines, then give read_csv skip, and perhaps delim, header or null_padding."
        )
    if sample.has_title or (has_header and numbers):
        files.notes.append(_header_note(url, rows, top))
    if not has_header:
        files.notes.append(f"Line 1 of '{url}' holds numbers, so it is a row. If not, use read_csv with header=true.")
    names: dict[str, str] = {}
    for at, cell in enumerate(first):
        name = cell if cell and has_header else f"column{at}"
        while name.lower() in names:
            name += "_1"
        names[name.lower()] = name
    end = files.end_of(url)
    marks = re.escape(DELIMITERS + delimiter)
    if width > 1 and re.search(rf'(?i)\n"?(grand total|totals?|sum|summe|gesamt):?"?[{marks}].*[\s{marks}]*\Z', end):
        raise Ambiguous(
            f"'{url}' seems to end with a row of totals, which a sum would count again. "
            f"Use read_csv('{url}', skip={top}), and leave that row out with WHERE."
        )
    if files.thorough or _LINE_OF_SPACES.search((text + end).encode()):
        empty_lines_of_spaces(files, url, delimiter)
    # Spreadsheets leave rows of bare delimiters, mostly at the end. A filter for them would slow down every file.
    has_empty_rows = width == 1 or bool(re.search(rf"\n[{marks}][{marks} ]*\r?$", text + end, re.MULTILINE))
    skip = top + has_header
    return Layout(delimiter, skip, tuple(names.values()), has_empty_rows, is_spaced), rows[skip:]


def _top_of_table(rows: list[list[str]], width: int) -> int | None:
    """A title fills only its first cell, and other text above a table ends with an empty line."""
    full = (at for at, row in enumerate(rows) if len(row) >= width and any(row[width > 1 :]))
    top = next(full, None)
    if top is None:
        return None
    wide = next((at for at, row in enumerate(rows) if len(row) >= width and row[-1]), 0)
    top = wide if wide > top and not any(rows[wide - 1]) else top  # A spreadsheet pads the lines above the table.
    return top + 1 if len(rows) > top + 2 and _is_upper_header(*rows[top : top + 3]) else top


def _is_upper_header(first: list[str], second: list[str], third: list[str]) -> bool:
    """Merged cells leave gaps in a line that names groups of columns. A full line of names follows, then numbers."""
    has_numbers = [any(re.match(r"-?\d", cell) for cell in row) for row in (second, third)]
    return not all(first[1:]) and len(second) == len(first) and all(second) and has_numbers == [False, True]


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest number of cells, and that number. A stray delimiter makes no second column."""
    rows = [row for row in rows if row[1:] or "".join(row).strip(" ")]
    for width, count in Counter(len(row) for row in rows if len(row) > 1).most_common(1):
        if count * 2 >= len(rows) or len(rows[0]) == width or (count > 1 and len(rows[-1]) == width):
            return count, width
    return 0, 1


def _odd_number(cells: set[str]) -> str | None:
    """If most cells begin like numbers, what keeps them from being numbers."""
    if 2 * sum(bool(re.match(r"\W{0,2}\d", cell)) for cell in cells) <= len(cells):
        return None
    odd = min((cell for cell in cells if not re.fullmatch(f"{_GROUPED}|{_COMMA}", cell, re.ASCII)), default="")
    return quoted(odd[:40]) if odd else "numbers in mixed forms, or other text further down"


def _forms_in_files(connection: DuckDBPyConnection, source: str, forms: dict[str, Forms]) -> dict[str, Forms]:
    """Of each column's forms, those that all its cells have."""
    tests = [
        f"bool_and({_has_form(name, form)}) FILTER (NOT {_has_form(name, _MISSING)})"
        for name in forms
        for form in forms[name]
    ]
    fits = iter(connection.execute(f"SELECT {', '.join(tests)} {source}").fetchall()[0] if tests else ())
    return {name: [form for form in forms[name] if next(fits)] for name in forms}


def _has_form(cell: str, form: str) -> str:
    return f"regexp_full_match({cell}, {quoted(f' *({form}) *')})"


def _converted(name: str, forms: Forms, layout: Layout) -> str:
    if not forms:
        return f"nullif(ltrim({name}), '') AS {name}" if layout.is_spaced else f"{name} AS {name}"
    value = _FORMS[forms[0]].format(name)
    # A point is a decimal point, except among semicolons, where it may also mark thousands.
    is_unclear = _COMMA in forms and (forms[0] == _GROUPED or (layout.delimiter == ";" and "DECIMAL" in value))
    rival = _COMMA if is_unclear else _MONTH_FIRST if _MONTH_FIRST in forms else forms[0]
    if rival != forms[0]:
        option = "decimal_separator and thousands" if is_unclear else "dateformat"
        advice = quoted(f" in the column {name} can be read in two ways. Use read_csv with {option}, or all_varchar.")
        value = f"if({value} = {_FORMS[rival].format(name)}, {value}, error({name} || {advice}))"
    return (
        f"CASE WHEN {_has_form(name, forms[0])} THEN {value} "
        f"WHEN {name} IS NULL OR {_has_form(name, _MISSING)} THEN NULL ELSE error('{MISFIT}') END AS {name}"
    )
