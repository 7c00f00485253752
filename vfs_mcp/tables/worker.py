"""The child's side of a query: DuckDB, held to one filesystem and one statement that only reads."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import duckdb
from duckdb.sqltypes import VARCHAR

from .. import limits
from ..content.encoding import Encoding
from ..errors import InvalidArgument, OutsideRoot, TooLarge
from . import LESS
from .delimited import DELIMITERS, MISFIT, Options, csv_sql, empty_lines_of_spaces, forms_with, layout_options, quoted
from .files import Files
from .nested import json_sql, retyped

_AT_START: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": limits.QUERY_THREADS,
    "memory_limit": f"{limits.QUERY_MEMORY_BYTES}B",
}
_CONFINE = """
SET TimeZone='UTC'; SET enable_progress_bar=false; SET temp_directory=''; SET allowed_directories=['vfs://'];
SET enable_external_access=false; SET python_enable_replacements=false; SET disabled_filesystems='LocalFileSystem';
SET lock_configuration=true
"""
# Without these options, DuckDB fits all rows to the types of the first ones, and may drop lines of a CSV file.
_OPTIONS = {
    "csv": {"sample_size": "-1", "comment": "''", "union_by_name": "true"},
    "json": {"sample_size": "-1", "union_by_name": "true"},
    "parquet": {"union_by_name": "true"},
}
_PLAIN_TEXT = {("encoding", "utf-8"), ("compression", "none"), ("compression", "uncompressed")}
_LATE_SURPRISE = re.compile(f"{MISFIT}|Conversion Error|Number of Columns|state machine|(?i:invalid unicode|utf-?8)")
_NAME = re.compile(rb"""'(?:[^']|'')*'|"(?:[^"]|"")*\"""")
# It passes over names and strings. A value counts only if nothing but the next option or the call's end follows it.
_OPTION = re.compile(
    _NAME.pattern.decode() + r"|(?P<name>\w+)\s*:?=(?:\s*(?:'(?P<text>(?:[^']|'')*)'|(?P<word>true\b))(?=\s*[,)]))?",
    re.IGNORECASE,
)
_TOKEN = re.compile(_NAME.pattern + rb"|\$(\w*)\$(?s:.*?)\$\1\$|--.*|/\*(?s:.*?)\*/|[();]")


def query(sql: str, room: int, default: Encoding | None, thorough: bool = False) -> bytes:
    files = Files(default, thorough)
    try:
        with duckdb.connect(config=_AT_START) as connection:
            connection.register_filesystem(files)
            connection.execute(_CONFINE)
            if [one.type for one in connection.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
                raise InvalidArgument("Give one SELECT, DESCRIBE or SUMMARIZE. A PIVOT must list its values with IN.")
            answer = _answer(connection.sql(_with_readers(connection, files, sql)), room)
            return json.dumps(answer | {"notes": list(dict.fromkeys(files.notes))}).encode()
    except (duckdb.OutOfMemoryException, MemoryError):
        raise TooLarge(
            f"This query needs over {limits.in_words(limits.QUERY_MEMORY_BYTES)} of memory. {LESS}"
        ) from None
    except duckdb.PermissionException:
        raise OutsideRoot("A query reads only the root's files. Name them as in 'vfs:///data/a.csv'.") from None
    except duckdb.Error as error:
        if files.error:
            raise files.error from None
        if not thorough and _LATE_SURPRISE.search(str(error)):
            return query(sql, room, default, thorough=True)
        # The rest of DuckDB's message quotes SQL that the caller did not write.
        message = re.split(r"\n+(?:LINE \d+:|  file = |\s*Candidate functions)", str(error))[0]
        raise InvalidArgument(" ".join([*message.split(), *dict.fromkeys(files.notes)])) from None
    finally:
        files.as_utf8.cache_clear()


def _with_readers(connection: duckdb.DuckDBPyConnection, files: Files, sql: str) -> str:
    """The same statement, with each file read in a way that loses nothing. The caller's own options stand."""
    # The parser does not say where a name stands that follows DESCRIBE alone.
    sql = re.sub(r"""(?i)\b(desc|describe|summarize|show)\s+(table\s+)?(?=['"]vfs:)""", r"\1 FROM ", sql)
    tree = json.loads(connection.sql(f"SELECT json_serialize_sql({quoted(sql)})").fetchall()[0][0])
    text, edits = sql.encode(), {}
    for node in _nodes(tree):
        function = node.get("function") if node.get("type") == "TABLE_FUNCTION" else None
        if function and (read := re.fullmatch("read_(?:nd)?(csv|json|parquet)(_auto)?", function["function_name"])):
            kind, start, arguments = read[1], node["query_location"], function["arguments"]
            end, alias = _end_of_call(text, start), ""
            names = [one["literal"]["text"] for one in _nodes(arguments[:1]) if "literal" in one]
            call, given = text[start : end - 1].decode(), _options_in(text[start:end].decode())
        elif node.get("type") == "BASE_TABLE" and (found := _NAME.match(text, min(node["query_location"], len(text)))):
            names, given, (start, end) = [node["table_name"]], {}, found.span()
            ending = re.search(r"\.(?:nd|geo)?(json|parquet)l?(\.\w+)?$", names[0].lower())
            kind = ending[1] if ending else "csv"
            call = f"read_{kind}({quoted(names[0])}"
            alias = "" if node["alias"] else " AS " + quoted(names[0].rpartition("/")[2].partition(".")[0] or "_", '"')
        else:
            continue
        if names and all(name.startswith("vfs://") for name in names):
            urls = [url for name in names for url in files.glob(name)]
            edits[start, end] = _reader(connection, files, kind, call, given, urls, sql) + alias
    for (start, end), reader in sorted(edits.items(), reverse=True):
        text = text[:start] + f" {reader} ".encode() + text[end:]
    return _TOKEN.sub(lambda token: b"" if token[0] == b";" else token[0], text).decode()


def _reader(
    connection: duckdb.DuckDBPyConnection,
    files: Files,
    kind: str,
    call: str,
    given: Options,
    urls: list[str],
    sql: str,
) -> str:
    """The SQL in place of one call, which lacks its last bracket."""
    asked = {name: value for name, value in given.items() if (name, value.lower()) not in _PLAIN_TEXT}
    if asked != given and any(files.info(url)["size"] > limits.TABLE_CONVERTED_BYTES for url in urls):
        asked = given  # These options are the way to read a file that is too large for us to decode.
    if kind == "csv" and (forms := forms_with(asked)) is not None:
        return csv_sql(connection, files, urls, sql, given, forms)
    texts = [] if kind == "parquet" or given.keys() & {"compression", "encoding"} else urls
    samples = {url: files.as_text(url) for url in texts}
    options = {} if given.keys() & {"columns", "schema"} else _OPTIONS[kind]
    if kind == "csv" and options:
        options = options | layout_options(samples or files.samples_of(urls), given, files.notes)
    if kind == "csv" and given.get("quote", '"') == given.get("escape", '"') == '"':
        for url in texts:
            empty_lines_of_spaces(files, url, given.get("delim") or DELIMITERS)
    call += "".join(f", {name}={value}" for name, value in options.items() if name not in given)
    call += ", compression='uncompressed'" if texts else ""
    return json_sql(connection, files, call, texts, sql) if kind == "json" and options else f"{call})"


def _options_in(call: str) -> Options:
    options = {}
    for found in filter(lambda found: found["name"], _OPTION.finditer(call)):
        name = found["name"].lower()
        value = found["word"] or (found["text"] or "").replace("''", "'").replace(r"\t", "\t")
        options["delim" if name in ("sep", "delimiter", "separator") else name] = value
    return options


def _end_of_call(text: bytes, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] == b"(") - (token[0] == b")")
        if token[0] == b")" and not depth:
            break
    return token.end()


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


def _answer(result: duckdb.DuckDBPyRelation, room: int) -> dict[str, Any]:
    """Values leave DuckDB as text, since Python's own types would lose nanoseconds, months and far dates."""
    types, rows = result.types, []
    casts = (f"#{at}::{retyped(one, lambda *_: VARCHAR)}" for at, one in enumerate(types, 1))
    for row in result.limit(room).project(", ".join(casts)).iter_rows():
        if room < 0:
            break
        rows.append(list(map(_value, row, types)))
        room -= len(json.dumps(rows[-1], ensure_ascii=False, separators=(",", ":")))
    columns = [{"name": name, "type": str(one)} for name, one in zip(result.columns, types, strict=True)]
    return {"columns": columns, "rows": rows}


def _value(text: Any, of: Any) -> Any:
    """A number stays text if a reader of JSON, which holds numbers as doubles, would change it."""
    if isinstance(text, list):
        return [_value(one, of.children[0][1]) for one in text]
    if isinstance(text, dict):
        inner = dict(of.children)
        return {key: _value(one, inner["value" if of.id == "map" else key]) for key, one in text.items()}
    if text is None or of.id == "boolean":
        return text and text == "true"
    if not re.fullmatch(r"u?(tiny|small|big|huge)int|u?integer|bignum|decimal|float|double", of.id):
        return text
    number = Decimal(text)
    if not number.is_finite():
        return "NaN" if number.is_nan() else str(number)
    if of.id in ("float", "double"):
        return float(text)
    if abs(number) >= 2**53 or Decimal(repr(float(text))) != number:
        return text.rstrip("0").rstrip(".") if "." in text else text
    return int(number) if number == int(number) else float(text)
