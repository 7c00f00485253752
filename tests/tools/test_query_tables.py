"""query_tables, and what reads and searches say of tables."""

import gzip
import json
import subprocess
import sys
from contextlib import closing

import duckdb
import pytest

from support.drafts import in_draft
from support.mounts import MountsBox
from support.proxy import Proxy
from support.users import Team
from vfs_mcp import limits, tables

CLEAN = "city,day,amount\nZürich,2024-03-25,1200.1\nMünchen,2024-03-02,0.2\nZürich,2024-04-01,3\n"
TOTALS = "SELECT city, sum(amount), max(day), count(*) FROM 'vfs:///a.csv' GROUP BY city ORDER BY city"
GERMAN = "city;day;amount\nZürich;25.03.2024;1.200,1\nMünchen;02.03.2024;0,2\nZürich;01.04.2024;3\n"
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decimal commas": GERMAN,
    "american": CLEAN.replace("1200.1", '"1,200.10"'),
    "named months": "city,day,amount\nZürich,25 Mar 2024,1200.1\nMünchen,2-Mar-2024,0.2\nZürich,1 Apr 2024,3\n",
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(GERMAN.encode("cp1252"), mtime=0),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title and empty rows": "Sales,,\nRegion,Europe,\n,,\n" + CLEAN + ",,\n,,\n",
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "spaces": CLEAN.replace(",", ", "),
    "lines of spaces": CLEAN.replace("\n", "\n \n  \n") + " ",
    "lines of spaces and crlf": GERMAN.replace("\n", "\r\n \r\n"),
}


def ask(box, sql):
    return box.call("query_tables", sql=sql)


def rows(box, sql):
    answer = ask(box, sql)
    assert not answer.is_error, answer.text
    return json.loads(answer.text, parse_constant=pytest.fail)["rows"]


@pytest.fixture
def parquet(tmp_path):
    def make(select):
        with duckdb.connect() as connection:
            connection.sql(select).write_parquet(str(tmp_path / "made.parquet"))
        return (tmp_path / "made.parquet").read_bytes()

    return make


def test_files_of_each_format_are_joined_on_any_store(box, parquet):
    box.fill({"d/1.csv": "k,n\na,1\nb,2\n", "d/2 [é].csv": "n;k\n4;a\n", ".gitignore": "d/\n"})
    box.fill({"j.jsonl": '{"k": "a", "m": 7}\n', "p.parquet": parquet("SELECT 'a' AS k, 9 AS p")})
    sql = "FROM 'vfs:///d/*.csv' c JOIN 'vfs:///j.jsonl' USING (k) JOIN 'vfs:///p.parquet' USING (k)"
    assert rows(box, f"SELECT 'é', sum(c.n), max(j.m), max(p) {sql}; -- done") == [["é", 5, 7, 9]]
    assert rows(box, "DESCRIBE 'vfs:///d/2 [é].csv'")[0][:2] == ["n", "BIGINT"]
    assert rows(box, "SUMMARIZE 'vfs:///d/1.csv'")[1][:4] == ["n", "BIGINT", "1", "2"]


def test_a_query_sees_the_draft(disk):
    in_draft(disk, {"1.csv": "n\n1\n", "2.csv": "n\n2\n"})
    disk.write("3.csv", "n\n40\n")
    disk.call("delete_items", paths=["1.csv"])
    assert rows(disk, "SELECT sum(n) FROM 'vfs:///*.csv'") == [[42]]


def test_a_glob_crosses_mounts_and_names_files_and_partitions(tmp_path, disk, memory):
    with closing(MountsBox(tmp_path / "mounts", a=disk, b=memory)) as box:
        box.fill({"a/y=1/t.csv": "n\n1\n", "b/y=2/t.csv": "n\n2\n"})
        found = rows(box, "SELECT n, y, parse_path(filename)[2] FROM 'vfs:///**/t.csv' ORDER BY n")
        assert found == [[1, 1, "a"], [2, 2, "b"]]


def test_rules_hold_and_only_secrets_are_counted(disk):
    disk.fill({"d/open.csv": "n\n1\n", "d/pay.csv": "n\n99\n", "d/.env": "n\n99\n"})
    disk.options["deny"] = ["pay.csv"]
    answer = ask(disk, "SELECT n FROM 'vfs:///d/*'")
    assert answer.data["rows"] == [[1]] and answer.notes["skipped"] == {"secrets": 1}
    for source in ("'vfs:///d/pay.csv'", "read_text('vfs:///d/pay.csv')", "read_blob('vfs:///d/' || '.env')"):
        assert ask(disk, f"FROM {source}").codes == ["DENIED"]
    assert ask(disk, "FROM 'vfs:///../x.csv'").codes == ["OUTSIDE_ROOT"]
    for host_path in (f"read_text('{disk.dir}/d/open.csv')", f"'{disk.dir}/d/open.csv'", "'d/open.csv'"):
        assert "vfs:///" in ask(disk, f"FROM {host_path}").data["error"]
    assert ask(disk, "FROM 'vfs:///d/opn.csv'").codes == ask(disk, "FROM 'vfs:///*.tsv'").codes == ["NOT_FOUND"]


@pytest.mark.parametrize(
    "sql", ["COPY (SELECT 1) TO 'vfs:///b.csv'", "SELECT 1; SELECT 2", "SET threads=9", "CREATE TABLE t (a INT)", "-"]
)
def test_only_one_select_runs(memory, sql):
    assert ask(memory, sql).codes == ["INVALID_ARGUMENT"] and not memory.tree()


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_answer(memory, form):
    memory.fill({"a.csv": SAVED[form]})
    assert rows(memory, TOTALS) == [["München", 0.2, "2024-03-02", 1], ["Zürich", 1203.1, "2024-04-01", 2]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\nx,1\ny,2,3\nz,4,5\nw,6,7\n", "Line 3"),
        ("a,b\nx,1\ny\nz,2\n", "Line: 3"),
        ("a,b\nx,1\n  \ny\nz,2\n", "Line: 4"),
        ("a,b\nx,01/02/2024\n", "01/02/2024 in the column"),
        ('a,b\nx,"1,234"\n', "1,234 in the column"),
        ("a;b\nx;1.234\n", "1.234 in the column"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"SQLite format 3\0" + bytes(100), "not text"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "row of totals"),
        ("a;b\nx;1\ny;2\nTotal, net;3\n", "row of totals"),
        ("Who,,What\nid,name,n\n1,x,2\n", "Line 2"),
        ("", "no header"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(memory, content, cause):
    memory.fill({"a.csv": content})
    assert cause in ask(memory, "FROM 'vfs:///a.csv'").data["error"]


def test_a_column_that_cannot_be_summed_names_its_odd_cell(memory):
    memory.fill({"a.csv": "k,n\na,1\nb,2\nc,#DIV/0!\n"})
    assert "#DIV/0!" in ask(memory, "SELECT sum(n) FROM 'vfs:///a.csv'").data["error"]


def test_a_glob_has_one_type_for_each_column(memory):
    memory.fill({"1.csv": "d,n\n01/02/2024,\n", "2.csv": "d,n\n25/02/2024,10\n", "3.csv": "d,n\n25/02/2024,9.5\n"})
    assert rows(memory, "SELECT min(d), max(n) FROM 'vfs:///*.csv'") == [["2024-02-01", 10]]


def test_a_users_grants_hold_for_queries(memory):
    memory.fill({"mine/a.csv": "n\n1\n", "theirs/a.csv": "n\n99\n"})
    user = Team(memory, [{"users": ["*"], "write": ["{user}"]}]).user("mine")
    assert rows(user, "SELECT sum(n) FROM 'vfs:///*/a.csv'") == [[1]]
    assert ask(user, "FROM 'vfs:///theirs/a.csv'").codes == ["DENIED"]


def test_the_callers_options_settle_what_is_unclear(memory):
    memory.fill({"a.csv": "é,d\nx,01/02/2024\n".encode("utf-16")})
    assert rows(memory, "FROM read_csv('vfs:///a.csv', dateformat='%m/%d/%Y')") == [["x", "2024-01-02"]]


def test_a_late_row_is_neither_rounded_nor_garbled(memory, parquet):
    memory.fill({"a.csv": b"k,n,late\n" + b"x,1,\n" * 30_000 + "Zürich,0.5,7\n".encode("cp1252")})
    memory.fill({"a.jsonl": '{"n":1}\n' * 30_000 + '{"n":0.5}\n'})
    memory.fill({"1.parquet": parquet("SELECT 30000 AS n"), "2.parquet": parquet("SELECT 0.5 AS n")})
    assert rows(memory, "SELECT min(k), sum(late) FROM 'vfs:///a.csv'") == [["Zürich", 7]]
    for source in ("'vfs:///a.csv'", "read_csv('vfs:///a.csv', delim=',')", "'vfs:///a.jsonl'", "'vfs:///*.parquet'"):
        assert rows(memory, f"SELECT sum(n) FROM {source}") == [[30_000.5]]


def test_a_few_accents_are_not_taken_for_chinese(memory):
    text = "Stadt;Betrag;Datum;PLZ\r\nKöln;1.234,50;03.04.2024;01067\r\nMünchen;2,25;13.04.2024;80331\r\n"
    memory.fill({"a.csv": (text + "Köln;-10,00;01.05.2024;50667\r\n").encode("cp1252")})
    assert rows(memory, "SELECT sum(Betrag) FROM 'vfs:///a.csv' WHERE Stadt = 'Köln'") == [[1224.5]]


@pytest.mark.parametrize(
    ("numbers", "total"),
    [
        ("0.1, 0.2", 0.3),
        ("12345678901234567890123, 1", "12345678901234567890124"),
        ("9007199254740993, 0.5", "9007199254740993.5"),
        ("12345678901234567.89, 1.10", "12345678901234568.99"),
        ("1.000000000000000001, 0.1", "1.100000000000000001"),
        ("0.10000000000000001, 1e300", 1e300),
        ("1.5, -Infinity", "-Infinity"),
    ],
)
def test_numbers_in_json_are_summed_exactly_at_any_depth(memory, numbers, total):
    records = (f'{{"n": {one}, "in": {{"it\'s": [null, {one}]}}, "s": ": {one},"}}\n' for one in numbers.split(", "))
    memory.fill({"y=1/a.jsonl": "".join(records), "list.json": f"[{numbers}]"})
    sql = """SELECT sum(n), sum("in"."it's"[2]), first(s), max(y), max(filename) FROM """
    for source in ("'vfs:///y=1/a.jsonl'", "read_json('vfs:///*/a.jsonl', filename=true)"):
        assert rows(memory, sql + source) == [[total, total, f": {numbers.split(',')[0]},", 1, "vfs:///y=1/a.jsonl"]]
    assert rows(memory, "SELECT sum(json) FROM 'vfs:///list.json'") == [[total]]


@pytest.mark.parametrize("number", [str(2**64), str(-(2**63) - 1), str(2**256), "99999999999999.99"])
def test_a_long_number_far_into_a_file_is_not_rounded(memory, number):
    memory.fill({"a.jsonl": '{"wei": 1}\n' * 400_000 + f'{{"wei": {number}}}'})
    assert rows(memory, "FROM 'vfs:///a.jsonl' OFFSET 400000") == [[number]]


def test_geojson_with_long_coordinates_is_read(memory):
    point = '{"type": "Point", "coordinates": [1.123456789012345678901, 2]}'
    memory.fill({"a.geojson": f'{{"type": "Feature", "properties": {{"n": 1.5}}, "geometry": {point}}}'})
    assert rows(memory, "SELECT n, geometry IS NULL FROM 'vfs:///a.geojson'") == [[1.5, False]]


def test_times_in_json_keep_their_nanoseconds(memory):
    memory.fill({"a.json": '[{"day": "2024-03-01", "at": "2024-03-01T10:00:00.123456789Z"}]'})
    assert rows(memory, "SELECT day + 1, \"at\" FROM 'vfs:///a.json'") == [
        ["2024-03-02", "2024-03-01T10:00:00.123456789Z"]
    ]


@pytest.mark.parametrize("cell", ["(3.25)", "3.25-", "\u22123.25", "-$3.25", "($3.25)", "£-3.25"])
def test_amounts_as_accountants_write_them_are_numbers(memory, cell):
    memory.fill({"a.csv": f'k,n\na,"1,200.50"\nb,{cell}\n'})
    assert rows(memory, "SELECT sum(n) FROM 'vfs:///a.csv'") == [[1197.25]]


def test_two_currencies_are_not_summed(memory):
    memory.fill({"a.csv": "k,n\na,$1.50\nb,€2.50\n"})
    assert "is text" in ask(memory, "SELECT sum(n) FROM 'vfs:///a.csv'").data["error"]


def test_a_partitions_name_is_not_taken_for_an_option(memory):
    memory.fill({"year=2024/a.csv": GERMAN})
    assert rows(memory, "SELECT sum(amount) FROM read_csv('vfs:///year=2024/a.csv')") == [[1203.3]]


def test_a_space_after_each_delimiter_is_no_part_of_the_text(memory):
    memory.fill({"a.csv": "n, city\n1, Oslo\n2, Rome\n", "b.csv": "n,code\n1,  x\n"})
    assert rows(memory, "SELECT n, code FROM 'vfs:///a.csv' JOIN 'vfs:///b.csv' USING (n) WHERE city = 'Oslo'") == [
        [1, "  x"]
    ]


@pytest.mark.parametrize("source", ["'vfs:///a.csv'", "read_csv('vfs:///a.csv', header=true)"])
@pytest.mark.parametrize("above", [0, 30_000])
def test_a_line_of_spaces_is_no_row_but_stays_inside_quotes(memory, source, above):
    memory.fill({"a.csv": "k,n\n" + "x,1\n" * above + '5" nail,2\n  \n"a ""b""\n  \nc",3\n \n'})
    assert rows(memory, f"FROM {source} OFFSET {above}") == [['5" nail', 2], ['a "b"\n  \nc', 3]]


@pytest.mark.parametrize("above", ["\n", "  \n\n", "\r\n \r\n"])
def test_a_header_below_empty_lines_is_no_row_when_options_are_given(memory, above):
    memory.fill({"a.csv": above + "k,v\nx,y\n"})
    assert rows(memory, "SELECT k, v FROM read_csv('vfs:///a.csv', header=true)") == [["x", "y"]]


@pytest.mark.parametrize(
    "options",
    [
        "dateformat='%d/%m/%Y'",
        "header=true",
        "all_varchar=true",
        "encoding='utf-8'",
        "compression='none'",
        "quote='\"', escape='\"'",
        "sep=','",
        "types={'n': 'VARCHAR'}",
    ],
)
def test_an_option_does_not_lose_the_files_layout(memory, options):
    memory.fill({"a.csv": "Report\nk,n\nx,a\n  \ny,b\n"})
    assert rows(memory, f"SELECT k, n FROM read_csv('vfs:///a.csv', {options})") == [["x", "a"], ["y", "b"]]


def test_a_title_is_passed_over_in_a_file_that_duckdb_unpacks(memory):
    memory.fill({"a.csv.gz": gzip.compress(b"Report\nk,n\nx,1\n")})
    assert rows(memory, "SELECT k, n FROM read_csv('vfs:///a.csv.gz', compression='gzip')") == [["x", 1]]


@pytest.mark.parametrize("options", ["delim=':'", "delim=':', all_varchar=true"])
def test_spaces_stay_inside_quotes_after_any_delimiter(memory, options):
    memory.fill({"a.csv": 'k:note\na:"x\n   \ny"\n  \nb:z\n'})
    assert rows(memory, f"FROM read_csv('vfs:///a.csv', {options})") == [["a", "x\n   \ny"], ["b", "z"]]


def test_to_settle_one_doubt_does_not_settle_another(memory):
    memory.fill({"a.csv": "d;n\n01/02/2024;1.200\n"})
    for options in ("dateformat='%d/%m/%Y'", "decimal_separator=','", "header=true"):
        assert "can be read in two ways" in ask(memory, f"FROM read_csv('vfs:///a.csv', {options})").text
    german = "dateformat='%d/%m/%Y', decimal_separator=',', thousands='.'"
    assert rows(memory, f"FROM read_csv('vfs:///a.csv', {german})") == [["2024-02-01", 1200]]
    american = "dateformat='%m/%d/%Y', decimal_separator='.'"
    assert rows(memory, f"FROM read_csv('vfs:///a.csv', {american})") == [["2024-01-02", 1.2]]


def test_no_option_makes_a_header_a_row_or_a_table_one_column(memory):
    memory.fill({"1.csv": "a,b\n1,2\n", "2.csv": "\na,b\n3,4\n", "uneven": "a,b\n1,2\n3\n4,5,6\n7,8\n"})
    assert rows(memory, "FROM read_csv('vfs:///?.csv', header=true)") == [[1, 2], [3, 4]]
    assert ask(memory, "FROM read_csv('vfs:///?.csv', all_varchar=true)").codes == ["AMBIGUOUS"]
    assert ask(memory, "FROM read_csv('vfs:///uneven', all_varchar=true)").codes == ["INVALID_ARGUMENT"]


def test_a_date_in_json_with_two_readings_stays_text(memory):
    cells = ["01-02-2024", "01-02-2024 10:00:00", "10-11-12"]
    memory.fill({"a.json": json.dumps([dict(zip("abc", cells, strict=True))] * 30_000)})
    assert rows(memory, "SELECT DISTINCT * FROM 'vfs:///a.json'") == [cells]


def test_a_file_that_changes_during_a_query_is_a_conflict(memory, monkeypatch):
    def reply_then_change(self, question):
        answer = reply(self, question)
        if b"size" in question:
            memory.fill({"a.csv": "n\n2\n"})
        return answer

    memory.fill({"a.csv": "n\n1\n"})
    reply = tables.Tables._reply
    monkeypatch.setattr(tables.Tables, "_reply", reply_then_change)
    assert ask(memory, "FROM 'vfs:///a.csv'").codes == ["CONFLICT"]


def test_values_arrive_exactly(memory):
    expected = {
        "0.1::DECIMAL(9,2) + 0.2": 0.3,
        "12345678901234567890.123456789::DECIMAL(38,9)": "12345678901234567890.123456789",
        "9007199254740993": "9007199254740993",
        "['nan'::DOUBLE, '-inf', 1e300, NULL]": ["NaN", "-Infinity", 1e300, None],
        "TIMESTAMP_NS '2024-01-02 03:04:05.123456789'": "2024-01-02 03:04:05.123456789",
        "TIMESTAMPTZ '2024-01-02 03:00:00+01'": "2024-01-02 02:00:00+00",
        "INTERVAL 1 MONTH": "1 month",
        "{'a b': [{'c': 1.50, 'd': false}], 'm': MAP {1: DATE '2024-01-02'}}": {
            "a b": [{"c": 1.5, "d": False}],
            "m": {"1": "2024-01-02"},
        },
        "[1, 2]::INT[2]": [1, 2],
        "(1, 'a')": "(1, a)",
        "'\\xFF'::BLOB": "\\xFF",
        "NULL": None,
    }
    assert rows(memory, f"SELECT {', '.join(expected)}") == [list(expected.values())]


def test_a_long_answer_is_cut_and_says_so(memory):
    memory.options["max_output"] = 500
    answer = ask(memory, "FROM range(1000000000000)")
    assert answer.data["rows"][:2] == [[0], [1]] and answer.notes["truncated"]
    assert ask(memory, "SELECT repeat('x', 600)").codes == ["TOO_LARGE"]


def test_the_server_outlives_a_query_past_its_time(memory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(limits, "QUERY_SECONDS", 0.5)
        assert "took over 0.5 seconds" in ask(memory, "SELECT sum(hash(range)) FROM range(1000000000000)").text
    assert rows(memory, "SELECT 1") == [[1]]


@pytest.mark.unix("a limit on memory")
@pytest.mark.parametrize("sql", ["SELECT list(range) FROM range(1000000000)", "SELECT len(repeat('x', 2000000000))"])
def test_the_server_outlives_a_query_past_its_memory(memory, sql):
    answer = ask(memory, sql)
    assert answer.codes == ["TOO_LARGE"] and "memory" in answer.text
    assert rows(memory, "SELECT 1") == [[1]]


def test_a_file_that_changes_meanwhile_is_a_conflict(memory, monkeypatch):
    memory.fill({"a.csv": "n\n1\n"})
    reply = tables.Tables._reply

    def change_then_reply(self, question):
        if b"read" in question:
            memory.fill({"a.csv": "n\n2\n"})
        return reply(self, question)

    monkeypatch.setattr(tables.Tables, "_reply", change_then_reply)
    assert ask(memory, "FROM 'vfs:///a.csv'").codes == ["CONFLICT"]


def test_one_column_in_a_bucket_fetches_only_that_column(bucket, parquet):
    data = parquet("SELECT range % 10 AS n, sha256(range::VARCHAR) AS wide FROM range(130000)")
    bucket.fill({"a.parquet": data})
    sizes = []

    def count(request, forward):
        sizes.append(len(answer := forward(request)))
        return answer

    with Proxy(bucket.server.endpoint) as proxy:
        proxy.inject(count, "GET")
        bucket.options["storage_options"] = bucket.server.options | {"endpoint_url": proxy.endpoint}
        assert rows(bucket, "SELECT sum(n) FROM 'vfs:///a.parquet'") == [[585_000]]
    assert 0 < sum(sizes) < len(data) / 20


def test_a_read_of_parquet_gives_its_shape_or_names_the_extra(memory, parquet, monkeypatch):
    memory.fill({"it's [1]": parquet("SELECT range AS id, 'x' AS name FROM range(500)"), "bad": b"PAR1\0"})
    table, bad = memory.call("read_content", paths=["it's [1]", "bad"]).data
    lines = table["content"].splitlines()
    assert lines[0] == "Columns: id BIGINT, name VARCHAR" and "Rows: 500." in lines[1] and lines[2] == '[0,"x"]'
    assert "error" in bad
    assert memory.write("it's [1]", "text", overwrite=True).codes == ["UNSUPPORTED"]
    monkeypatch.setitem(sys.modules, "duckdb", None)
    memory.restart()
    assert "vfs-mcp[sql]" in memory.call("read_content", paths=["bad"]).text
    assert "query_tables" not in memory.dispatcher.offers


@pytest.mark.parametrize("extract", [False, True])
def test_a_search_always_counts_tables(box, parquet, extract):
    box.fill({"a.txt": "PAR1 Acme\n", "b": parquet("SELECT 'Acme'"), "c": b"SQLite format 3\0" + bytes(100)})
    for _ in range(2):
        assert box.call("search_files", regex="Acme", extract=extract).notes["skipped"] == {"tables": 2}


def test_the_server_never_imports_duckdb():
    code = (
        "import sys, vfs_mcp.cli; from vfs_mcp.testing.workspace import open_workspace\n"
        "with open_workspace({}, {}) as one: result = one.client.call_tool('query_tables', {'sql': 'SELECT 1'})\n"
        "print(result.is_error, 'duckdb' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
