"""Models write the same edit in three styles. Each must give the bytes that were meant."""

import argparse
import ast
import inspect
import random
from typing import NamedTuple

import pytest

from vfs_mcp.text.edits import REINDENTED, Edit, apply_edits
from vfs_mcp.text.splicing import begin_in_strings


class Language(NamedTuple):
    level: str  # one level of indentation
    statements: list[str]  # with a tab for each level
    blocks: list[tuple[str, str]]  # the lines that open and close one


LANGUAGES = {
    "python": Language(
        "    ",
        [
            "return total",
            "count += 1  # note: one more",
            "raise ValueError('bad: (')",
            "name = row['name'][1:]",
            "result = compute(\n\tfirst,\n\tsecond,\n)",
            "options = {\n\t'a': [1, 2],\n\t'b': None,\n}",
            "for item in items:\n\tprint(item)",
            "try:\n\tstep()\nexcept KeyError:\n\tpass",
            "if_set = values.get(key)",
            "yield from walk(child)",
        ],
        [("if ready:", ""), ("with lock:  # held briefly", ""), ("for _ in range(3):", ""), ("def inner(x):", "")],
    ),
    "typescript": Language(
        "  ",
        [
            "return total;",
            "const url = `http://${host}/`;",
            "i++",
            "const seen = new Map<string, number>();",
            "await save({\n\tid,\n\tname,\n});",
            "items.forEach((item) => {\n\tlog(item);\n});",
            "if (done) {\n\treturn;\n} else {\n\tnext();\n}",
            "if (!user) return null;",
            "const names = users\n\t.filter(Boolean)\n\t.map(nameOf);",
        ],
        [("if (ready) {", "}"), ("for (const row of rows) {", "}"), ("useEffect(() => {", "}, []);")],
    ),
    "go": Language(
        "\t",
        [
            "return nil",
            "count++",
            "defer file.Close()",
            'log.Printf("open {%s", name)',
            "if err != nil {\n\treturn err\n}",
            'cfg := Config{\n\tName: "a",\n\tPort: 80,\n}',
            "switch kind {\ncase 1:\n\tone()\n}",
        ],
        [("if ok {", "}"), ("for _, row := range rows {", "}"), ("go func() {", "}()")],
    ),
    "yaml": Language(
        "  ",
        [
            "image: nginx:1.27",
            "replicas: 3  # at least",
            'url: "http://example.com/"',
            "path: /var/log/",
            "glob: src/*",
            "ports:\n\t- 80\n\t- 443",
            "env:\n\tMODE: fast",
            "run: |\n\tmake\n\tmake test",
            "tags: [a, b]",
        ],
        [("spec:", ""), ("defaults: &defaults", ""), ("jobs:  # all of them", "")],
    ),
}


def indented(lines, indent):
    return [indent + line if line else line for line in lines]


def rewritten(chance, language, old):
    """What a model might want in the place of the statement `old`. Neither is indented."""
    other = chance.choice(language.statements).replace("\t", language.level).split("\n")
    opener, closer = chance.choice(language.blocks)
    wrapped = [opener, *indented(old, language.level), *filter(None, [closer])]
    return chance.choice([other, old + other, other + old, [*other, "", *old], wrapped])


def styles(old, new, margin):
    """Each style's name, its pattern and its replacement."""
    whole = ["\n".join(indented(lines, margin)) for lines in (old, new)]
    yield "fully indented", *whole
    yield "exact substring", *(text.removeprefix(margin) for text in whole)
    yield "relative", "\n".join(old), "\n".join(new)


def check_all_styles(above, old, new, below, margin, end):
    text, meant = (end.join([*above, *indented(lines, margin), *below, ""]) for lines in (old, new))
    for style, pattern, replacement in styles(old, new, margin):
        for exact in (False, True):
            if exact and style == "relative" and pattern in text.replace(end, "\n"):
                continue  # That text occurs exactly, and may be refused. `test_edit_levels.py` covers it.
            edit = Edit(exact=exact, pattern=pattern, replacement=replacement, start_line=len(above) + 1)
            edited = apply_edits(text, [edit], lambda: None)
            assert edited.text == meant, (style, exact, pattern, replacement)
            was_shifted = style == "relative" and bool(margin) and len(new) > 1
            assert any(REINDENTED in note for note in edited.notes) == was_shifted, (style, pattern, replacement)


@pytest.mark.parametrize("name", LANGUAGES)
def test_each_style_gives_what_was_meant(name):
    language, chance = LANGUAGES[name], random.Random(name)
    for _ in range(600):
        blocks = [chance.choice(language.blocks) for _ in range(chance.randrange(4))]
        margin = language.level * len(blocks)
        above = [language.level * depth + opener for depth, (opener, _) in enumerate(blocks)]
        below = [language.level * depth + closer for depth, (_, closer) in enumerate(blocks) if closer][::-1]
        old, before = (one.replace("\t", language.level).split("\n") for one in chance.sample(language.statements, 2))
        above += indented(before, margin) * chance.randrange(2)
        check_all_styles(above, old, rewritten(chance, language, old), below, margin, chance.choice(["\n", "\r\n"]))


def statements_of(source):
    """The statements that have their lines to themselves, and none that is indented less than their first."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.stmt) and not isinstance(node, ast.Expr | ast.FunctionDef | ast.ClassDef):
            own, margin = lines[node.lineno - 1 : node.end_lineno], " " * node.col_offset
            is_plain = "elif" not in own[0] and not any(begin_in_strings(own, ""))
            if len(own) <= 8 and all(line.startswith(margin) for line in own) and is_plain:
                yield lines[: node.lineno - 1], [line[len(margin) :] for line in own], lines[node.end_lineno :], margin


def test_each_style_on_the_statements_of_a_real_module():
    chance = random.Random(1)
    for above, old, below, margin in chance.sample(list(statements_of(inspect.getsource(argparse))), 300):
        code = [line for line in above[-60:] if '"""' not in line]  # The cut may fall inside a docstring.
        check_all_styles(code, old, rewritten(chance, LANGUAGES["python"], old), below[:20], margin, "\n")
