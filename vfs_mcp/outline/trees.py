"""Parse with tree-sitter: what a language's query captures, what did not parse, and where strings and comments lie."""

import pkgutil
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from tree_sitter import Language, Node, Parser, Query, QueryCursor, Range

from .. import limits
from .c_family import STRING_OR_COMMENT
from .definitions import SyntaxFault, too_deep
from .languages import C_FAMILY, HEADER, LANGUAGES

Match = dict[str, Node]  # by the names of the query's captures

_SHOWN_BYTES = 40  # of the text that did not parse
# Macros that a grammar cannot know, and that derail what follows them. A file that does not parse is tried without.
_MACRO = rb"_*[A-Z][A-Z0-9]*_[A-Z0-9_]+"
_MACRO_USES = (
    rb"(?:(?<=\bclass )|(?<=\bstruct ))[A-Z][A-Z0-9_]+(?=[ \t]+(?!final\b)\w+\s*(?:final\b|[:{]))",  # class API Box {
    rb"(?<=[;{}\n]\n)[ \t]*%s(?=[ \t]*\n(?!\s*[}),]))" % _MACRO,  # Q_OBJECT, on a line of its own
    rb"^[ \t]*%s(?=[ \t]+(?:(?:const|static|extern|virtual) )*[\w:]+[ \t*&]+[\w:]+\()" % _MACRO,  # MY_API int open(
    rb"(?:(?<=\))|(?<=\) const))\s+%s(?:\([^()\n]*\))?(?=\s*[;{])" % _MACRO,  # void open() LOCKS_EXCLUDED(mutex);
)
_MACROS = re.compile(b"|".join(_MACRO_USES), re.MULTILINE)
# Kinds of node. Each grammar has only some of them.
_PROSE = (
    *("comment", "line_comment", "block_comment", "html_comment", "hash_bang_line", "uninterpreted"),
    *("string", "string_literal", "raw_string_literal", "interpreted_string_literal", "verbatim_string_literal"),
    *("char_literal", "character_literal", "rune_literal", "regex", "bare_string", "subshell", "jsx_text", "text"),
    *("template_string", "template_literal_type", "interpolated_string_expression", "encapsed_string"),
    *("heredoc_body", "nowdoc_body", "format_specifier", "type_conversion", "interpolation_format_clause"),
)
_CODE = ("interpolation", "string_interpolation", "format_expression", "template_substitution", "template_type")
_PHP_VALUE = "[(variable_name) (member_access_expression) (subscript_expression) (expression)] @code"
_PHP_CODE = f"(encapsed_string {_PHP_VALUE}) (heredoc_body {_PHP_VALUE})"
_RUST_FORMATS = """
(macro_invocation macro: (_) @macro (token_tree [(string_literal) (raw_string_literal)] @format)
  (#match? @macro "format|print|write|panic|assert|unreachable|todo|trace|debug|info|warn|error|bail|anyhow"))
(token_tree (identifier) @macro . (token_tree [(string_literal) (raw_string_literal)] @format)
  (#match? @macro "^(format|e?print|write|panic)"))
"""
# The names in a format, as in println!("{name:width$.precision$}").
_RUST_ARGUMENT = re.compile(rb"\{\{|\{(\w*)(?=[:}])(?::[^{}$]{0,9}?(?:([^\W\d]\w*)\$)?(?:\.(\w+)\$)?[\w?]*\})?")


def parse(language: str, text: bytes) -> Node:
    """The root of a text's tree."""
    candidates = ("C++", "C") if language == HEADER else (language,)
    root = Parser(_grammar_of(candidates[0])).parse(text).root_node
    if root.has_error and language in C_FAMILY:
        plain = _MACROS.sub(lambda found: re.sub(rb"\S", b" ", found[0]), text)
        others = [Parser(_grammar_of(name)).parse(plain).root_node for name in candidates]
        root = next((other for other in others if not other.has_error), others[0])
    _check_depth(root)
    return root


def parse_inside(language: str, text: bytes, brackets: Node) -> Node:
    """The tree of what stands between a pair of brackets, at its place in the whole text."""
    opening, closing = brackets.children[0], brackets.children[-1]
    inside = Range(opening.end_point, closing.start_point, opening.end_byte, closing.start_byte)
    return Parser(_grammar_of(language), included_ranges=[inside]).parse(text).root_node


def matches(language: str, root: Node) -> Iterator[Match]:
    """In the order of the query's patterns, so that an earlier pattern wins a name that two of them capture."""
    for _, captures in sorted(QueryCursor(_query(language)).matches(root), key=lambda match: match[0]):
        yield {name: nodes[0] for name, nodes in captures.items()}


def all_faults(root: Node) -> Iterator[SyntaxFault]:
    todo = [root] if root.has_error else []
    while todo:
        node = todo.pop()
        inner = [child for child in node.children if child.has_error]
        if node.is_error or not inner:
            yield first_fault(node)._replace(first=node.start_point[0] + 1, last=node.end_point[0] + 1)
        todo += reversed(inner)


def first_fault(root: Node) -> SyntaxFault:
    """In a tree that has one."""
    node = root
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    if node.is_missing:
        return SyntaxFault(node.start_point[0] + 1, f"missing {node.type if node.is_named else repr(node.type)}")
    # An error can take in whole statements that are sound. A loose token among them is nearer to the cause.
    loose = [child for child in node.children if not child.is_named]
    node = _last_left_open(loose) or next(iter(loose), node)
    start = (root.text or b"")[node.start_byte - root.start_byte :][:_SHOWN_BYTES].partition(b"\n")[0]
    return SyntaxFault(node.start_point[0] + 1, f"cannot parse {start.decode('utf-8', 'ignore').strip()!r}")


def _last_left_open(tokens: list[Node]) -> Node | None:
    """The innermost round or square bracket that these tokens do not close."""
    still_open: list[Node] = []
    for token in tokens:
        if token.type in ("(", "["):
            still_open.append(token)
        elif token.type in (")", "]") and still_open:
            still_open.pop()
    return still_open[-1] if still_open else None


def _check_depth(root: Node) -> None:
    """A query's time grows with the square of the depth. Only a node with enough descendants can be too deep."""
    todo = [(root, limits.OUTLINE_TREE_LEVELS)]
    while todo:
        node, levels_left = todo.pop()
        if levels_left == 0:
            raise too_deep()
        todo += [(child, levels_left - 1) for child in node.children if child.descendant_count >= levels_left]


@cache
def _grammar_of(language: str) -> Language:
    return Language(pkgutil.resolve_name(LANGUAGES[language].grammar)())


@cache
def _query(language: str) -> Query:
    folder = files(__package__) / "queries"
    source = "".join((folder / f"{name}.scm").read_text("utf-8") for name in LANGUAGES[language].queries.split())
    return Query(_grammar_of(language), source)


def prose_edges(language: str, text: bytes) -> list[int]:
    """Where source code has strings and comments, less the code inside an f-string or a template."""
    if language in C_FAMILY:  # The grammars do not look inside a #define.
        return [edge for found in STRING_OR_COMMENT.finditer(text) for edge in found.span()]
    captures = QueryCursor(_prose_query(language)).captures(parse(language, text))
    layers = [(*node.byte_range, name == "prose") for name in ("prose", "code") for node in captures.get(name, ())]
    for string in captures.get("format", ()):
        for found in _RUST_ARGUMENT.finditer(text, *string.byte_range):
            layers += [(*found.span(group), False) for group in (1, 2, 3) if found[group]]
    is_prose = bytearray(len(text))
    for start, end, value in sorted(layers, key=lambda layer: (layer[0], -layer[1])):  # The innermost comes last.
        is_prose[start:end] = bytes([value]) * (end - start)
    return [edge for found in re.finditer(b"\1+", is_prose) for edge in found.span()]


@cache
def _prose_query(language: str) -> Query:
    grammar = _grammar_of(language)
    roles = dict.fromkeys(_PROSE, "prose") | dict.fromkeys(_CODE, "code")
    patterns = [f"({kind}) @{role}" for kind, role in roles.items() if grammar.id_for_node_kind(kind, True)]
    return Query(grammar, " ".join([*patterns, {"PHP": _PHP_CODE, "Rust": _RUST_FORMATS}.get(language, "")]))
