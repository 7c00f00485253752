"""`code_only`, for searches and replacements: which matches lie in code."""

from collections import Counter
from functools import cached_property

from ..outline import NoOutline, Prose, is_code, prose_of


class CodeFilter:
    """For one text, which is parsed at its first match."""

    def __init__(self, path: str, text: bytes) -> None:
        self.left_out: Counter[str] = Counter()
        self.refusal: str | None = None  # why it could not be parsed, although it is code
        self._path, self._text = path, text

    def takes(self, start: int) -> bool:
        """Whether the match that begins at this byte lies in code. One that does not is counted."""
        if self._prose and not self._prose.holds(start):
            return True
        self.left_out["strings_and_comments" if self._prose else "other_files"] += 1
        return False

    @cached_property
    def _prose(self) -> Prose | None:
        try:
            return prose_of(self._path, self._text)
        except NoOutline as why:
            if self._path.lower().endswith(".ipynb"):
                self.refusal = "it is a notebook"
            elif is_code(self._path, self._text):
                self.refusal = str(why)
            return None
