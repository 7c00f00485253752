"""What `.gitignore` files exclude, decided as git decides it."""

from collections.abc import Hashable
from functools import lru_cache

from .. import limits
from ..errors import TooLarge
from ..fs.backend import Scan
from ..globs import GlobSet

NAME = ".gitignore"

_compile = lru_cache(maxsize=256)(GlobSet.from_gitignore)


class Ignores:
    """The rules in force in one folder: its own file's, then those of the folders above."""

    def __init__(self, levels: tuple[tuple[int, GlobSet], ...] = ()) -> None:
        self.levels = levels  # the length of each file's folder with its slash, and its rules; nearest first

    def within(self, folder: str, scan: Scan, texts: dict[str, tuple[Hashable, bytes]]) -> "Ignores":
        """The rules inside a child folder. `texts` remembers ignore files by version."""
        entry = scan.find(folder, NAME)
        if entry is None:
            return self
        held = texts.get(entry.path)
        if held and held[0] == scan.versions([entry])[0]:
            text = held[1]
        else:
            (read,) = scan.read_many([entry], limits.IGNORE_FILE_BYTES + 1)
            if isinstance(read, OSError):
                raise read
            text, version = read
            if len(text) > limits.IGNORE_FILE_BYTES:  # cut short, "*.log" could become "*"
                raise TooLarge(f"A {NAME} is over {limits.in_words(limits.IGNORE_FILE_BYTES)}. Shorten it.")
            if version is not None and len(text) <= 64 * limits.KIB and len(texts) < 1000:
                texts[entry.path] = version, text
        rules = _compile(text)
        return Ignores(((len(folder) + bool(folder), rules), *self.levels)) if rules else self

    def excludes(self, path: str, folder: bool) -> bool:
        for skip, rules in self.levels:
            if (verdict := rules.decide(path[skip:], folder)) is not None:
                return verdict
        return False
