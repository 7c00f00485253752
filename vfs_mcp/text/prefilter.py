"""Pass over most files without running the regex: RE2 finds a bare literal several times faster than it runs a DFA."""

import re
from collections.abc import Callable, Sequence

import re2

from .regex_syntax import escape

_LONGEST = 64  # more tells no more
_NOT_PLAIN = re.compile(r"[^ -~]")
_NOT_PLAIN_IN_ANY_CASE = re.compile(r"[^ -~]|[sSkK]")  # the long s and the kelvin sign fold to these two


def prefilter(required: Sequence[str], ignore_case: bool) -> Callable[[bytes], bool]:
    """A test that is true of all text that holds one of `required`. With none of those, of all text.

    It looks only for printable ASCII, so it may be asked about a file that is not yet decoded.
    """
    cut = _NOT_PLAIN_IN_ANY_CASE if ignore_case else _NOT_PLAIN
    required = [max(cut.split(text), key=len) for text in required]
    if not required or not all(required):
        return lambda data: True
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # bytes as they are, and case folded within ASCII
    options.case_sensitive = not ignore_case
    searches = [re2.compile(escape(text[:_LONGEST]).encode(), options).search for text in required]
    if len(searches) == 1:
        search = searches[0]
        return lambda data: search(data) is not None
    return lambda data: any(search(data) for search in searches)
