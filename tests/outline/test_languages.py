"""Each language's outline: its ranges, signatures and dotted names."""

import ast
from pathlib import Path

import pytest

import vfs_mcp
from vfs_mcp.outline import language_of, outline_of, outline_of_document
from vfs_mcp.outline.code import python_by_indentation

# A file's name, its text, and for each definition "FIRST-LAST dotted name | signature".
SAMPLES = [
    (
        "a.py",
        "@x\n@y(1)\nasync def f(\n  a,  # why\n  b,\n) -> int:\n    pass\n    # after\n\n"
        "class Ü(B):\n  g = lambda x: x\nv = 1\n",
        ["1-7 f | async def f(a, b) -> int", "10-11 Ü | class Ü(B)", "11-11 Ü.g | g = lambda x", "12-12 v | v = 1"],
    ),
    (
        "a.jsx",
        "Box.prototype.open = function () {};\nexports.x = () => <a/>;\nconst api = {\n  get() {},\n};\n"
        "const data = { a: 1 }, sizes = all.map((x) => x);\nconst B = memo(() => 1);\nexport default function () {}\n",
        [
            "1-1 Box.open | Box.prototype.open = function ()",
            "2-2 x | exports.x = () =>",
            "3-5 api | const api",
            "4-4 api.get | get()",
            "6-6 data | data = { a: 1 }",
            "6-6 sizes | sizes = all.map((x) => x)",
            "7-7 B | const B = memo(() =>",
            "8-8 default | export default function ()",
        ],
    ),
    (
        "a.ts",
        "@Component({})\nexport class Box<T> {\n  @Input()\n  open(): void {\n  }\n  #shut = () => <T>x;\n}\n"
        "interface I { m(): void }\ntype A = {\n  a: 1\n}\nenum E { A }\n",
        [
            "1-7 Box | export class Box<T>",
            "3-5 Box.open | open(): void",
            "6-6 Box.shut | #shut = () =>",
            "8-8 I | interface I",
            "8-8 I.m | m(): void",
            "9-11 A | type A",
            "12-12 E | enum E",
        ],
    ),
    ("a.tsx", "export const A = (p: P) => (\n  <b>{p.x}</b>\n);\n", ["1-3 A | export const A = (p: P) =>"]),
    (
        "a.go",
        "package a\ntype Box[T any] struct {\n}\nfunc (b *Box[T]) open() {\n}\nvar f = func() {}\n",
        ["2-3 Box | type Box[T any] struct", "4-5 Box.open | func (b *Box[T]) open()", "6-6 f | var f = func()"],
    ),
    (
        "a.rs",
        "#[derive(X)]\nstruct Box<T>(T);\nimpl<'a, T> Tr for &'a mut Box<T> {\n"
        "    #[inline]\n    fn open(&self) {}\n}\n",
        [
            "1-2 Box | struct Box<T>",
            "3-6 Box | impl<'a, T> Tr for &'a mut Box<T>",
            "4-5 Box.open | fn open(&self)",
        ],
    ),
    (
        "A.java",
        "class Box {\n  @Override\n  public void open(@N int a) {\n  }\n  record R(int a) {}\n}\n",
        ["1-6 Box | class Box", "2-4 Box.open | public void open(int a)", "5-5 Box.R | record R(int a)"],
    ),
    (
        "a.c",
        "typedef struct {\n int a;\n} box;\nstatic char *\nopen(int a)\n{\n}\nint (*pointer)(void);\nint g(void);\n"
        "#define M(x) \\\n x\nint z;\n",
        [
            "1-3 box | typedef struct {...} box",
            "4-7 open | static char * open(int a)",
            "8-8 pointer | int (*pointer)(void)",
            "9-9 g | int g(void)",
            "10-11 M | #define M(x)",
            "12-12 z | int z",
        ],
    ),
    (
        "a.cpp",
        "namespace n {\ntemplate <class T>\nvoid Box<T>::open() { Lock held(m); }\nbool Box::operator<(int a) {}\n}\n",
        [
            "1-5 n | namespace n",
            "2-3 n.Box.open | template <class T> void Box<T>::open()",
            "4-4 n.Box.operator< | bool Box::operator<(int a)",
        ],
    ),
    (
        "a.h",
        "class API Box {\n  Q_OBJECT\n public:\n  ~Box();\n  T& get()\n    LOCKS_EXCLUDED(m);\n};\n",
        ["1-7 Box | class API Box", "4-4 Box.~Box | ~Box()", "5-6 Box.get | T& get() LOCKS_EXCLUDED(m)"],
    ),
    (
        "a.cs",
        "namespace A.B;\n[X]\nclass Box {\n  public int P { get; set; }\n  void Open() => Run();\n}\n",
        [
            "1-6 A.B | namespace A.B",
            "2-6 A.B.Box | class Box",
            "4-4 A.B.Box.P | public int P",
            "5-5 A.B.Box.Open | void Open()",
        ],
    ),
    (
        "a.rb",
        "module A::B\n  class Box < X\n    def self.open(a)\n    end\n    def full?; end\n  end\nend\n",
        [
            "1-7 A.B | module A::B",
            "2-6 A.B.Box | class Box < X",
            "3-4 A.B.Box.open | def self.open(a)",
            "5-5 A.B.Box.full? | def full?",
        ],
    ),
    (
        "a.php",
        "<p>\n<?php\n#[X]\nfinal class Box {\n  public function open(): void {\n  }\n}\n$f = fn($a) => 1;\n",
        ["3-7 Box | final class Box", "5-6 Box.open | public function open(): void", "8-8 f | $f = fn($a) =>"],
    ),
    (
        "a.md",
        "---\ntitle: x\n---\n# T\n```\n# code\n```\nSub\n---\n\n### Deep ##\ntext\n# U\n",
        ["4-12 T | # T", "8-12 T.Sub | ## Sub", "11-12 T.Sub.Deep | ### Deep", "13-13 U | # U"],
    ),
    (
        "tsconfig.json",
        '{\n  // why\n  "a": {\n    "b": {"third": 1},\n    "c": [{"third": 1}]\n  },\n  "d": 1\n}\n',
        ["3-6 a | a", "4-4 a.b | b", "5-5 a.c | c", "7-7 d | d"],
    ),
    (
        "a.yaml",
        "a:\n  b: |\n    x\u2028    y\n\n  c:\n    third: 1\n# note\nd:\n  - third: 1\n---\n- ü: {e: 1}\n",
        ["1-6 a | a", "2-3 a.b | b", "5-6 a.c | c", "8-9 d | d", "11-11 ü | ü", "11-11 ü.e | e"],
    ),
    (
        "a.toml",
        "t = 1\n[a]\nb = [\n1]\n\n# note\n[[c]]\nd = {third = 1}\n",
        ["1-1 t | t", "2-4 a | [a]", "3-4 a.b | b", "7-8 c | [[c]]", "8-8 c.d | d"],
    ),
]


def rows(outline):
    return [f"{one.first}-{one.last} {one.name} | {one.signature}" for one in outline.definitions]


@pytest.mark.parametrize(("name", "text", "expected"), SAMPLES, ids=[sample[0] for sample in SAMPLES])
def test_an_outline(name, text, expected):
    outline = outline_of(name, text.encode())
    assert (rows(outline), outline.fault, outline.refusal) == (expected, None, None)
    for one in outline.definitions:
        if not one.signature.startswith("impl"):
            assert one.name.rpartition(".")[2] in text.encode()[one.name_start : one.name_end].decode()


@pytest.mark.parametrize("name", [sample[0] for sample in SAMPLES])
def test_an_empty_file_has_an_empty_outline(name):
    assert outline_of(name, b"") == ([], None, None)


def by_ast(node, prefix=""):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield prefix + child.name, min(one.lineno for one in [child, *child.decorator_list]), child.end_lineno
            yield from by_ast(child, f"{prefix}{child.name}.")
        else:
            yield from by_ast(child, prefix)


def test_both_ways_to_outline_python_agree_with_ast_on_our_own_source():
    for path in Path(vfs_mcp.__file__).parent.rglob("*.py"):
        text = path.read_bytes()
        expected = list(by_ast(ast.parse(text)))
        found = outline_of(path.name, text).definitions
        parsed = [one[:3] for one in found if one.signature.startswith(("def ", "async def ", "class "))]
        assert parsed == expected, path
        assert [one[:3] for one in python_by_indentation(text)] == expected, path


@pytest.mark.parametrize(
    ("name", "text", "expected", "line"),
    [
        (
            "a.py",
            "def a():\n    f(1,\n\nclass B:\n    def c(self):\n        pass\n",
            [("a", 1, 2), ("B", 4, 6), ("B.c", 5, 6)],
            2,
        ),
        ("a.js", "function a() {\n  f(1;\n}\nfunction b() {}\n", [("a", 1, 3), ("b", 4, 4)], 2),
        ("a.yaml", "a:\n  b: 1\n c: 2\n", [("a", 1, 2), ("a.b", 2, 2)], 3),
        ("a.json", '{\n"a": 1,\n"b": 2\n', [("a", 2, 2), ("b", 3, 3)], 3),
    ],
)
def test_a_file_with_a_syntax_error_gives_what_can_be_had(name, text, expected, line):
    outline = outline_of(name, text.encode())
    assert ([one[:3] for one in outline.definitions], outline.fault.line) == (expected, line)


def test_a_long_signature_is_cut_but_keeps_its_name():
    text = f"def f({'parameter, ' * 50}): pass\n"
    (one,) = outline_of("a.py", text.encode()).definitions
    assert one.signature.startswith("def f(parameter") and one.signature.endswith("…") and len(one.signature) <= 100
    (one,) = outline_of("a.cpp", f"Tuple<{'Item, ' * 50}Item> make(int a) {{}}\n".encode()).definitions
    assert one.signature == "…make(int a)"


def test_a_script_is_known_by_its_first_line():
    assert language_of("bin/run", b"#!/usr/bin/env python3.12\n") == "Python"
    assert language_of("bin/run", b"#!/bin/sh\n") is None
    assert language_of("A.PY") == "Python"


def test_in_a_pdf_only_pages_are_headings():
    text = b"## Page 1\n# printed on the page\n\n## Page 2\nend\n"
    assert rows(outline_of_document("pdf", text)) == ["1-3 Page 1 | ## Page 1", "4-5 Page 2 | ## Page 2"]


def test_finding_by_name_and_by_line():
    outline = outline_of("A.java", b"class Box {\n  Box() {}\n  void open() {}\n\n  void open(int a) {}\n}\n\n")
    for spelling in ("open", "Box.open", "Box::open", "Box#open", "open()"):
        assert [one.first for one in outline.named(spelling)] == [3, 5]
    assert [one.name for one in outline.named("Box")] == ["Box"]
    assert outline.named("pen") == []
    assert outline.nearest("Box.opn")[0] == outline.nearest("Bax.open")[0] == "Box.open"
    assert [getattr(outline.holder_of(line), "name", None) for line in (1, 3, 4, 7)] == ["Box", "Box.open", "Box", None]
