"""The SQL that reads JSON files without changing a value.

DuckDB finds their structure. But it would round long numbers and nanoseconds, sum prices as doubles, and pick one
reading of "01-02-2024". So such values are read as text, and get the first type that holds all of them exactly.
"""

import re
from collections.abc import Callable
from typing import Any

import duckdb
import re2
from duckdb.sqltypes import VARCHAR

from .delimited import quoted
from .files import Files

# Each type, with the test that a value `v` must pass.
_NUMBERS = {
    "HUGEINT": r"regexp_full_match(v, '-?\d{1,38}')",
    "DECIMAL(38,6)": r"regexp_full_match(v, '-?\d{1,32}(\.\d{1,6})?')",
    "DECIMAL(38,9)": r"regexp_full_match(v, '-?\d{1,29}(\.\d{1,9})?')",
    "DOUBLE": "v::DOUBLE::VARCHAR IN (v, v || '.0') OR NOT isfinite(v::DOUBLE)",
    "DECIMAL(38,18)": r"regexp_full_match(v, '-?\d{1,20}(\.\d{1,18})?')",
}
_IS_ISO = r"regexp_full_match(v, '\d{4}-[^.]*(\.\d{1,6}(\D.*)?)?')"
_MAY_BE_TOO_LONG = re2.compile(rb"[1-9](\.?\d){17}|\d{7}\.\d")  # This is far quicker to look for.
_LONG_FRACTION = re.compile(rb"(?<=[:,[\s])(-?(?=[\d.]{17})\d+\.\d+)(?=\s*[],}])")
_STRING_OR_FRACTION = re.compile(rb'"(?:[^"\\]+|\\.)*+"|' + _LONG_FRACTION.pattern)


def json_sql(connection: duckdb.DuckDBPyConnection, files: Files, call: str, urls: list[str], sql: str) -> str:
    """`call` is that of `read_json`, less its last bracket."""
    plain = re.sub(r"(?i),\s*filename\s*:?=[^,]*", "", call)
    found = connection.sql(f"FROM {plain})")
    types = {quoted(name, '"'): of for name, of in zip(found.columns, found.types, strict=True)}
    # GeoJSON's coordinates must stay bare numbers.
    for url in urls if re.search("DOUBLE|JSON", str(found.types)) and "GEOMETRY" not in str(found.types) else ():
        pieces = filter(_MAY_BE_TOO_LONG.search, files.pieces_of(url))
        if any(_is_rounded(number) for piece in pieces for number in _LONG_FRACTION.findall(piece)):
            files.rewrite(url, _with_long_fractions_quoted)
    keeps_dates, tests = re.search(r"(?i)(date|timestamp)_?format\s*:?=", call), dict[str, dict[str, str]]()

    def as_text(of: Any, values: str) -> Any:
        if of.id == "double":
            tests[values] = _NUMBERS
        elif of.id.startswith(("date", "timestamp")) and not keeps_dates:
            tests[values] = {str(of): _IS_ISO}
        return VARCHAR if values in tests else of

    columns = ", ".join(f"{name}: {quoted(str(retyped(of, as_text, f'[{name}]')))}" for name, of in types.items())
    if call == plain and "filename" in sql.lower() and "filename" not in map(str.lower, found.columns):
        call += ", filename=true"
    source = f"FROM {call}, columns={{{columns}}})"
    checks = [
        f"bool_and(list_bool_and([{test} FOR v IN {values}]))" for values in tests for test in tests[values].values()
    ]
    passed = iter(connection.execute(f"SELECT {', '.join(checks)} {source}").fetchall()[0] if checks else ())
    fitting = {values: [name for name in tests[values] if next(passed)] for values in tests}

    def exact(of: Any, values: str) -> Any:
        return duckdb.sqltype([*fitting[values], "VARCHAR"][0]) if values in fitting else of

    casts = (f"{name}::{retyped(of, exact, f'[{name}]')} AS {name}" for name, of in types.items())
    return f"(SELECT * REPLACE ({', '.join(casts)}) {source})"


def retyped(of: Any, new_type: Callable[[Any, str], Any], values: str = "") -> Any:
    """A type with each plain type in it replaced. `new_type` also gets the SQL that lists a row's values there."""
    if of.id in ("list", "array"):
        return duckdb.list_type(retyped(of.children[0][1], new_type, f"flatten({values})"))
    if of.id == "map":
        inner = f"flatten([map_values(v) FOR v IN {values}])"
        return duckdb.map_type(VARCHAR, retyped(of.children[1][1], new_type, inner))
    if of.id == "struct" and of.children[0][0]:
        fields = {name: retyped(one, new_type, f"[v[{quoted(name)}] FOR v IN {values}]") for name, one in of.children}
        return duckdb.struct_type(fields)
    return new_type(of, values)


def _is_rounded(number: bytes) -> bool:
    """Whether no double stands for this fraction. Some programs write a double with digits to spare."""
    places, double = len(number.partition(b".")[2]), float(number)
    return number != b"%r" % double and not (places > 9 and number == b"%.*f" % (places, double))


def _with_long_fractions_quoted(data: bytes) -> bytes:
    """DuckDB's parser makes a double of a fraction, whatever type is asked for."""
    return _STRING_OR_FRACTION.sub(lambda one: b'"%s"' % one[1] if one[1] else one[0], data)
