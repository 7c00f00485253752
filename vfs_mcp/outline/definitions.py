"""An outline: how it names and shows its definitions, and the questions that it answers."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .. import limits
from ..errors import Unsupported

LONGEST_HEAD = 2_000  # bytes that are looked at; white space and comments make up most of a long signature
_TYPE_ARGUMENTS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
_NOT_PART_OF_A_NAME = re.compile(r"^(?:this|self|(?:module\.)?exports)\.|\.prototype(?=\.)|^[.#]")


class Definition(NamedTuple):
    name: str  # dotted, as "Cart.total"
    first: int  # the line of its first decorator, counted from 1
    last: int
    depth: int  # how many definitions it lies in
    signature: str
    name_start: int  # the bytes of the name that it defines; none for an `impl` block, which only refers to one
    name_end: int
    end: int  # the byte after its last
    doubtful: bool  # The parser may have misjudged where it ends.

    @property
    def shown_name(self) -> str:
        """A very long name keeps its end, which is enough to ask for it."""
        return self.name if len(self.name) <= limits.SIGNATURE_CHARS else "…" + self.name[1 - limits.SIGNATURE_CHARS :]


class SyntaxFault(NamedTuple):
    line: int
    words: str
    first: int = 0  # A grammar goes on after a fault, and these are the lines that it passed over.
    last: int = 0


class Outline(NamedTuple):
    definitions: Sequence[Definition] = ()  # in the order of their beginnings
    fault: SyntaxFault | None = None  # the first place that did not parse
    refusal: str | None = None  # why there is no outline at all, as "it is minified"

    def within_limit(self) -> "Outline":
        if len(self.definitions) <= limits.OUTLINE_DEFINITIONS:
            return self
        return Outline(fault=self.fault, refusal=f"it has over {limits.OUTLINE_DEFINITIONS:,} definitions")

    def named(self, wanted: str) -> list[Definition]:
        """The definitions whose dotted name ends in `wanted`, less those that lie inside another of them.

        If there are none, `wanted` may be spelled as the outline shows it, such as "## Usage" or "class Cart".
        """
        spellings = {wanted, dotted(wanted)}
        endings = (wanted[1:],) if wanted.startswith("…") else tuple(f".{spelling}" for spelling in spellings)
        found: list[Definition] = []
        for one in self.definitions:
            is_inside = found and (one.last, one.end) <= (found[-1].last, found[-1].end)
            if (one.name in spellings or one.name.endswith(endings)) and not is_inside:
                found.append(one)
        return found or [one for one in self.definitions if wanted in (one.signature, one.signature.partition("(")[0])]

    def nearest(self, wanted: str) -> list[str]:
        """The three names most like one that is not there."""
        from rapidfuzz.fuzz import ratio

        wanted = dotted(wanted).lower()
        parts = wanted.count(".") + 1

        def likeness(name: str) -> float:
            ending = name.lower().split(".")[-parts:]
            return ratio(wanted, ".".join(ending)) + ratio(wanted.rpartition(".")[2], ending[-1])

        return sorted(dict.fromkeys(one.shown_name for one in self.definitions), key=likeness, reverse=True)[:3]

    def holder_of(self, line: int, end: int | None = None) -> Definition | None:
        """The innermost definition that holds a line. Of several that begin in it, the last named before byte `end`."""
        begun = bisect_right(self.definitions, line, key=lambda one: one.first)
        if end is not None:
            earlier = bisect_left(self.definitions, line, key=lambda one: one.first)
            named = bisect_left(self.definitions, end, earlier, begun, key=lambda one: one.name_start)
            begun = min(begun, max(named, earlier + 1))
        for index in reversed(range(begun)):
            one = self.definitions[index]
            if line <= one.last:
                return one
            if one.depth == 0:
                break
        return None


class Prose(NamedTuple):
    """The strings and comments of a text."""

    edges: list[int]  # the byte at which each begins and the one after its end, in order

    def holds(self, position: int) -> bool:
        return bisect_right(self.edges, position) % 2 == 1


class NoOutline(Unsupported):
    """Raised by a parser that gives up. Its message becomes the outline's `refusal`."""


class Found(NamedTuple):
    """A definition as a parser finds it, by bytes. `nested` gives it lines and a dotted name."""

    start: int
    end: int
    name: str  # without the names of what it lies in
    signature: str
    defined: tuple[int, int]  # the bytes of the name that it defines
    is_container: bool = False  # It is listed only if something lies inside it.
    doubtful: bool = False


def nested(found: Iterable[Found], text: bytes) -> Iterator[Definition]:
    starts = line_starts(text)
    around: list[Found] = []  # those that are still open, under their dotted names
    for one in _without_empty_containers(sorted(found, key=lambda one: (one.start, -one.end))):
        # The names that one statement declares, as in `a, b = 1, 2`, stand side by side.
        while around and (around[-1].end <= one.start or around[-1][:2] == one[:2]):
            around.pop()
        if len(around) > limits.OUTLINE_LEVELS:
            raise too_deep()
        name = f"{around[-1].name}.{one.name}" if around else one.name
        first, last = bisect_right(starts, one.start), bisect_right(starts, one.end - 1)
        yield Definition(name, first, last, len(around), one.signature, *one.defined, one.end, one.doubtful)
        around.append(one._replace(name=name))


def _without_empty_containers(in_order: list[Found]) -> list[Found]:
    kept: list[Found] = []
    for one in reversed(in_order):
        if not one.is_container or (kept and kept[-1].start < one.end):
            kept.append(one)
    return kept[::-1]


def too_deep() -> NoOutline:
    return NoOutline("it is nested too deeply")


def one_line(text: str) -> str:
    """A signature or a title as an outline shows it."""
    text = " ".join(text.split())
    return text if len(text) <= limits.SIGNATURE_CHARS else text[: limits.SIGNATURE_CHARS - 1].rstrip() + "…"


def line_starts(text: bytes) -> Sequence[int]:
    return array("L", (found.start() for found in re.finditer(b"(?m)^", text)))


def dotted(name: str) -> str:
    """Each language has its own way to write a member, and a call may be written with its brackets."""
    return re.sub(r"::|#|\\|->", ".", name.strip().removesuffix("()"))


def spelled(written: bytes, language: str) -> str:
    """A name in dotted form: `Box<T>::open`, `(*Box).open` and `Box.prototype.open` are all `Box.open`."""
    name = " ".join(written[: limits.LINE_WINDOW].decode("utf-8", "ignore").split())
    if language in ("JSON", "TOML"):
        return name.replace('"', "").strip("'")[: limits.SIGNATURE_CHARS]
    if name.startswith(("'", '"', "`")):
        return name[1:].removesuffix(name[0])
    if name.isidentifier() or name.startswith("[") or not re.search(r"\w", name):
        return name
    name, word, symbol = name.partition("operator") if re.search(r"\boperator\b", name) else (name, "", "")
    while (bare := _TYPE_ARGUMENTS.sub("", name)) != name and bare:
        name = bare
    name = re.sub(r"^(?:[&*(]|'\w+ |mut |dyn |const )+|\)$", "", name)
    name = re.sub(r" ?(?:::|\\|->) ?", ".", name.lstrip("$:") if language in ("PHP", "Ruby") else name)
    return _NOT_PART_OF_A_NAME.sub("", name) + word + symbol


def shown_variable(declaration: bytes) -> str:
    """Its first line, with its value only if that ends there."""
    line, _, rest = declaration.strip().partition(b"\n")
    return shown_head(re.split(rb" =(?: |$)|\\$", line[:LONGEST_HEAD])[0] if rest else line[:LONGEST_HEAD])


def shown_head(written: bytes, name: bytes = b"") -> str:
    head, name_text = _tidy(written), _tidy(name)
    if (at := head.find(name_text)) > 0 and at + len(name_text) >= limits.SIGNATURE_CHARS:
        head = "…" + head[at:]  # What stands before the name is so long that the name would be cut off.
    return one_line(head)


def _tidy(head: bytes) -> str:
    """Close up brackets that were spread over lines, and drop the mark that opens the body."""
    line = " ".join(head.decode("utf-8", "ignore").split())
    line = re.sub(r"(?<=[(\[]) |,? (?=[)\]])", "", line)
    return re.sub(r"(?: ?[:;{]| =)$", "", line)
