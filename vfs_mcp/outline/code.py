"""The definitions in source code, and their signatures. queries/README.md says what the queries capture."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from .c_family import c_definitions
from .definitions import LONGEST_HEAD, Definition, Found, Outline, nested, one_line, shown_head, shown_variable, spelled
from .languages import C_FAMILY
from .trees import Match, first_fault, matches, parse, parse_inside

_ROLES = ("definition", "variable", "global", "container", "scope", "test")
# A definition takes in one of these if it is the only thing there, as in `export const make = () => {};`.
_WRAPPERS = {
    *("decorated_definition", "export_statement", "ambient_declaration", "expression_statement"),
    *("lexical_declaration", "variable_declaration", "type_declaration", "var_declaration", "const_declaration"),
    *("field_declaration", "local_variable_declaration", "local_declaration_statement"),
}
_RUST_ITEM = re.compile(rb"\b(?:fn|struct|enum|union|trait|type|mod|static|const|impl|macro_rules)\b")
_FLAGS = re.compile(rb"\bstruct(?=\s+\w+\s*:)")  # What `bitflags!` calls a struct has the form of a trait.
_DECORATORS = ("decorator", "annotation", "marker_annotation", "attribute_list", "attribute_item")
_BODIES = ("field_declaration_list", "accessor_list", "arrow_expression_clause", "object_type")
_PYTHON_STRING_OR_COMMENT = re.compile(
    rb'''"""(?:\\.|[^\\])*?"""|\'\'\'(?:\\.|[^\\])*?\'\'\'|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\#[^\n]*''',
    re.DOTALL,
)
_PYTHON_LINE = re.compile(rb"^([ \t\f]*)((?:(?:async[ \t]+def|def|class)[ \t]+([\w\x80-\xff]+))?.*)", re.MULTILINE)


def outline_of_code(language: str, text: bytes) -> Outline:
    root = parse(language, text)
    fault = first_fault(root) if root.has_error else None
    if language == "Python" and fault:
        by_layout = python_by_indentation(text)
        return Outline([one._replace(doubtful=one.first <= fault.line <= one.last) for one in by_layout], fault)
    found = c_definitions(text) if language in C_FAMILY else _in_tree(root, language, text)
    return Outline(list(nested(found, text)), fault)


def _in_tree(root: Node, language: str, text: bytes) -> Iterator[Found]:
    by_name: dict[int, tuple[Node, Match]] = {}
    trees = [root]
    as_rust = _FLAGS.sub(b"trait ", text) if language == "Rust" else text
    while trees:
        for match in matches(language, trees.pop()):
            if "macro" not in match:
                for name in _bound_names(match["name"]):
                    by_name.setdefault(name.start_byte, (name, match))
            elif _RUST_ITEM.search(text, *match["macro"].byte_range):
                trees.append(parse_inside(language, as_rust, match["macro"]))
    inside_until = 0
    for _, (name, match) in sorted(by_name.items()):
        role = next(role for role in _ROLES if role in match)
        if role != "global":
            inside_until = max(inside_until, match[role].end_byte)
        if role != "global" or name.start_byte >= inside_until:
            yield _found(role, name, match, language, text)


def _bound_names(name: Node) -> Iterator[Node]:
    """A pattern, as in `const {a, b: c} = d`, binds several."""
    if name.type.endswith(("_pattern", "pattern_list")) and name.named_children:
        inner = name.child_by_field_name("value") or name.child_by_field_name("left")
        for child in [inner] if inner else name.named_children:
            yield from _bound_names(child)
    elif not (name.is_missing or name.is_extra):
        yield name


def _found(role: str, name_node: Node, match: Match, language: str, text: bytes) -> Found:
    node = match[role]
    while (parent := node.parent) and _wraps(parent, node):
        node = parent
    name = spelled(text[name_node.start_byte : name_node.end_byte], language)
    if owner := match.get("owner"):
        name = f"{spelled(text[owner.start_byte : owner.end_byte], language)}.{name}"
    if language == "JSON":
        shown = name
    elif role == "test":
        has_bracket = b"(" in text[node.start_byte : name_node.start_byte]
        shown = shown_head(text[node.start_byte : name_node.end_byte] + b")" * has_bracket)
    elif role in ("variable", "global"):
        shown = shown_variable(text[_after_decorators(node) : node.end_byte])
    else:
        shown = _signature(node, name_node, match.get("value"), language, text)
    defined = (0, 0) if role in ("scope", "test") else _last_part(name_node).byte_range
    start = _first_decorator(node).start_byte
    return Found(start, _end_of(node), name, shown, defined, role == "container", _is_doubtful(node))


def _wraps(parent: Node, node: Node) -> bool:
    return parent.type in _WRAPPERS and sum(child.type == node.type for child in parent.named_children) == 1


def _first_decorator(node: Node) -> Node:
    """Rust's attributes, and the decorators of a TypeScript method, stand beside the node and not in it."""
    first, earlier = node, node.prev_named_sibling
    while earlier and (earlier.type in ("attribute_item", "decorator") or earlier.is_extra):
        if earlier.type in _DECORATORS:
            first = earlier
        earlier = earlier.prev_named_sibling
    return first


def _after_decorators(node: Node) -> int:
    parts = (part for child in node.children for part in (child.children if child.type == "modifiers" else [child]))
    return next((part.start_byte for part in parts if part.type not in _DECORATORS), node.start_byte)


def _last_part(name: Node) -> Node:
    """`Box::open` defines `open`, and only mentions `Box`."""
    while inner := name.child_by_field_name("name") or name.child_by_field_name("property"):
        name = inner
    return name


def _end_of(node: Node) -> int:
    """Where a block ends by indentation, the grammar counts the comments after it as part of it."""
    while last := next((child for child in reversed(node.children) if _is_code(child)), None):
        node = last
    return node.end_byte


def _is_code(node: Node) -> bool:
    return node.end_byte > node.start_byte and (node.is_error or not node.is_extra)


def _is_doubtful(node: Node) -> bool:
    """Where the parser met an error in a definition, or just after it, it had to guess at the end."""
    return node.has_error or any(near and near.is_error for near in (node.next_sibling, node.parent))


def _signature(node: Node, name: Node, value: Node | None, language: str, text: bytes) -> str:
    """A definition's text up to its body, without decorators and comments. `value` is what its name is bound to."""
    if language == "TOML":
        end = node.children[2].end_byte if node.type != "pair" else name.end_byte
        return one_line(text[node.start_byte : end].decode("utf-8", "replace"))
    end = min(_head_end(node, name, value, language, text), name.end_byte + LONGEST_HEAD)
    return shown_head(_without_noise(node, end, text), text[name.start_byte : name.end_byte])


def _head_end(node: Node, name: Node, value: Node | None, language: str, text: bytes) -> int:
    if language == "Ruby" and node.type in ("assignment", "call"):
        return node.start_byte + len(text[node.start_byte : node.end_byte].partition(b"\n")[0])
    if language == "Ruby":  # An empty method has no body, and its `end` is no part of its head.
        fields = (node.child_by_field_name(field) for field in ("parameters", "superclass"))
        return next(filter(None, fields), name).end_byte
    if value and value.type in ("object", "object_type", "struct_type", "interface_type", "statement_block"):
        brace = text.find(b"{", value.start_byte, value.end_byte)
        return value.start_byte if brace < 0 else brace
    inner: Node | None = value or node
    while inner:
        body = inner.child_by_field_name("body") or next((one for one in inner.children if one.type in _BODIES), None)
        if body and body.start_byte >= name.end_byte:
            return body.start_byte
        inner = inner.child_with_descendant(name) if inner.start_byte <= name.start_byte and inner != name else None
    if node.type in ("macro_definition", "file_scoped_namespace_declaration"):
        return name.end_byte
    return node.end_byte


def _without_noise(node: Node, end: int, text: bytes) -> bytes:
    pieces: list[bytes] = []
    at, todo = node.start_byte, [node]
    while todo:
        inner = todo.pop()
        if inner.start_byte >= end:
            break
        if inner.type in _DECORATORS or (inner.is_extra and not inner.is_error):
            pieces.append(text[at : inner.start_byte])
            at = inner.end_byte
        elif inner.type in _BODIES:
            pieces.append(text[at : inner.start_byte] + b"{...}")
            at = inner.end_byte
        else:
            todo += reversed(inner.children)
    return b"".join([*pieces, text[at:end]])


def python_by_indentation(text: bytes) -> list[Definition]:
    """For Python that does not parse. After an open bracket, the grammar takes all the rest for an expression."""
    found: list[Found] = []
    around: list[tuple[int, int]] = []  # the indent and the index of each definition that is still open
    decorated: tuple[int, int] | None = None  # the indent and the start of the first decorator that awaits its `def`
    for line in _PYTHON_LINE.finditer(_PYTHON_STRING_OR_COMMENT.sub(_masked, text)):
        if not (code := line[2].rstrip()):
            continue
        indent, start, end = len(line[1]), line.start(2), line.start(2) + len(code)
        if not code.startswith((b")", b"]", b"}")):
            around = [one for one in around if one[0] < indent]
            if line[3]:
                first = decorated[1] if decorated and decorated[0] == indent else start
                shown = one_line(text[start:end].decode("utf-8", "replace")).removesuffix(":")
                around.append((indent, len(found)))
                found.append(Found(first, end, line[3].decode("utf-8", "replace"), shown, line.span(3)))
            if code.startswith(b"@"):
                decorated = decorated or (indent, start)
            elif line[3] or (decorated and indent <= decorated[0]):
                decorated = None
        for _, index in around:
            found[index] = found[index]._replace(end=end)
    return list(nested(found, text))


def _masked(found: re.Match[bytes]) -> bytes:
    """A comment becomes spaces. A string's later lines become closing brackets, which never end a block."""
    if found[0].startswith(b"#"):
        return b" " * len(found[0])
    return b'"' + re.sub(rb"[^\n]", b")", found[0][1:])
