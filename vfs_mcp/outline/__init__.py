"""What a text defines, and where: functions and classes, headings, or keys. Nothing here touches a store.

Every text is UTF-8 with LF line ends. The parsers live in a child process, so importing this package costs little.
"""

import hashlib
import json
from typing import Any, Literal

from .. import child_process, limits
from ..errors import Unavailable, Unsupported
from ..recent import Recent
from .definitions import Definition, NoOutline, Outline, Prose, SyntaxFault, dotted
from .headings import document_headings, markup_headings
from .languages import NOT_CODE, comment_start, is_code, language_of

__all__ = [
    "NOT_CODE",
    "Definition",
    "NoOutline",
    "Outline",
    "Prose",
    "SyntaxFault",
    "comment_start",
    "dotted",
    "faults_of",
    "is_code",
    "language_of",
    "outline_of",
    "outline_of_document",
    "prose_of",
]
_DEFINITION_BYTES = 350  # Python's objects for one definition
Wanted = Literal["outline", "prose", "faults"]


def _size_of(outline: Outline) -> int:
    """An estimate. Names count, since a deeply nested one can be thousands of characters long."""
    return sum(_DEFINITION_BYTES + len(one.name) + len(one.signature) for one in outline.definitions)


_cache = Recent(limits.OUTLINE_CACHE_BYTES, _size_of)


def outline_of(path: str, text: bytes) -> Outline:
    """A file's outline. Whatever stands in the way is the outline's `refusal`, never an error."""
    try:
        language = _language_to_parse(path, text)
        if (outline := _cache.get(key := (language, hashlib.sha256(text).digest()))) is None:
            _cache.put(key, outline := parse(language, text))
    except NoOutline as why:
        return Outline(refusal=str(why))
    return outline


def outline_of_document(kind: str, text: bytes) -> Outline:
    """The headings in the text that was extracted from a document of this kind, such as "pdf"."""
    return Outline(document_headings(kind, text)).within_limit()


def prose_of(path: str, text: bytes) -> Prose:
    """The strings and comments of source code. Raises `NoOutline` for any other file."""
    if (language := _language_to_parse(path, text)) in NOT_CODE:
        raise NoOutline("it is not code")
    return Prose(_in_child("prose", language, text))


def faults_of(language: str, text: bytes) -> list[SyntaxFault]:
    """Every place that a language's grammar cannot parse. Raises `NoOutline` if the parser gives up."""
    return [SyntaxFault(*one) for one in _in_child("faults", language, text)]


def parse(language: str, text: bytes) -> Outline:
    definitions, fault, refusal = _in_child("outline", language, text)
    return Outline([Definition(*one) for one in definitions], fault and SyntaxFault(*fault), refusal)


def _language_to_parse(path: str, text: bytes) -> str:
    language = language_of(path, text)
    if language is None:
        raise NoOutline("its language is not one that has outlines")
    if len(text) > limits.OUTLINE_BYTES:
        raise NoOutline(f"it is over {limits.in_words(limits.OUTLINE_BYTES)}")
    if b"\r" in (body := text.rstrip()) and b"\n" not in body:
        raise NoOutline("its lines end in CR alone, which replace_content can convert to LF")
    if language not in NOT_CODE and _is_minified(text):
        raise NoOutline("it is minified")
    return language


def _in_child(wanted: Wanted, language: str, text: bytes) -> Any:
    """A grammar is C code: some crash on odd input, and others take minutes over a file that is full of errors."""
    try:
        job = f"{__name__}:as_json"
        return json.loads(child_process.run(job, wanted, language, text, seconds=limits.OUTLINE_SECONDS))
    except Unsupported as why:
        raise NoOutline(str(why)) from None
    except child_process.Stalled:
        raise NoOutline(f"it takes over {limits.OUTLINE_SECONDS:g} s to parse") from None
    except child_process.Crashed:
        raise NoOutline("its parser failed on it, as can happen with very deep nesting") from None
    except Unavailable:
        raise NoOutline("no process was free to parse it") from None


def _is_minified(text: bytes) -> bool:
    """Most of it lies in very long lines, which have many statements each. One long string of data does not count."""
    long_lines = [line for line in text.split(b"\n") if len(line) > limits.MINIFIED_LINE_BYTES]
    packed = [line for line in long_lines if line.count(b";") + line.count(b"{") > len(line) // 200]
    return sum(map(len, packed)) > len(text) // 2


def as_json(wanted: Wanted, language: str, text: bytes) -> bytes:
    """The child's side. Each parser is imported only when a file needs it."""
    try:
        return json.dumps(_parsed(wanted, language, text)).encode()
    except NoOutline:
        raise
    except ImportError:
        raise Unsupported(f"the parser for {language} is missing or broken, so vfs-mcp needs reinstalling") from None
    except Exception as error:
        raise Unsupported(f"its parser failed on it with {type(error).__name__}") from None


def _parsed(wanted: Wanted, language: str, text: bytes) -> object:
    if language in ("Markdown", "reStructuredText"):
        return Outline(markup_headings(language, text)).within_limit()
    if language == "YAML":
        from .yaml_keys import yaml_keys

        return yaml_keys(text).within_limit()

    from . import code, trees

    if wanted == "faults":
        return list(trees.all_faults(trees.parse(language, text)))
    if wanted == "prose":
        return trees.prose_edges(language, text)
    return code.outline_of_code(language, text).within_limit()
