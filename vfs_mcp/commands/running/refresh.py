"""Bring a copy up to what the caller sees, with ignored files but without `.git`."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby

from ... import limits
from ...changes.plan import chunks_of_growing
from ...content.encoding import is_binary
from ...errors import Denied, TooLarge, Unavailable, VfsError
from ...fs import paths
from ...fs.entry import Entry
from ...fs.faults import translate
from ...fs.rooted import RootedFileSystem
from ...progress import CallProgress
from ...search.ignores import ALWAYS_IGNORED, GIT, IgnoreFiles, Ignores, has_no_git_names, ignores_above
from ..files import SECOND, Files, Found, is_file, is_folder, size_of
from .copies import THIS_PROCESS, Copy, Held, signature

_PROGRAM_STARTS = (b"#!", b"\x7fELF")
_CANNOT_HOLD = (errno.EEXIST, errno.ENOENT, errno.ENAMETOOLONG, errno.EILSEQ)  # The copy's disk takes no such name.
_TICK_SECONDS = 0.02  # A disk's clock moves in steps, so two writes within one step can leave the same times.
_BATCH = 256


class Source:
    """One walk. `only` narrows it, and the sandbox lays a folder of the machine over each `covered` path."""

    def __init__(
        self,
        fs: RootedFileSystem,
        only: Collection[str],
        covered: Collection[str],
        most: int,
        progress: CallProgress,
        earlier: Mapping[str, Entry],
    ) -> None:
        self.fs, self.covered = fs, covered
        self.entries: dict[str, Entry] = {}  # Each folder comes ahead of what it holds.
        self.rules: dict[str, Ignores] = {}  # Those in force in each folder that is not ignored.
        self.unreadable: list[str] = []
        self.size = self.secrets = 0
        self.most, self.progress, self._only = most, progress, set(only)
        self._on_the_way = {folder for path in only for folder in paths.ancestors(path)}
        self._earlier, self._bare = earlier, list[Entry]()
        self._host_folders = fs.backend.host_folders()
        with fs.scan(deep=not only) as self._scan:
            try:
                self._visit("", Ignores(), is_whole=not only or "" in only)
            except OSError as error:
                raise translate(error, "") from None
            self._describe_the_bare()

    def leave_out(self, entry: Entry, error: OSError) -> None:
        self.entries.pop(entry.path, None)
        self._could_not_read(entry, error)

    def _describe_the_bare(self) -> None:
        """A disk lists names alone. Versions are cheaper than whole entries, which an `earlier` walk may still have."""
        for entry, version in zip(self._bare, self._scan.versions(self._bare), strict=True):
            known = self._earlier[entry.path]
            try:
                self._add(known if version is not None and version == known.version else self._scan.describe(entry))
            except OSError as error:
                self.leave_out(entry, error)

    def _add(self, entry: Entry) -> None:
        self.entries[entry.path] = entry
        self.size += (entry.size or 0) if entry.kind == "file" else 0
        if self.size > self.most or len(self.entries) > limits.RUN_FILES:
            raise TooLarge(
                f"The command's copy would hold over {limits.in_words(self.most)} or {limits.RUN_FILES:,} files. "
                "Name the folders that it needs in 'only', or ask the user to raise --run-size."
            )

    def _could_not_read(self, entry: Entry, error: OSError) -> None:
        if isinstance(error, Unavailable | TooLarge):
            raise error
        if not isinstance(error, FileNotFoundError) and not self.fs.rules.is_denied(entry.path):
            self.unreadable.append(entry.path)

    def _visit(self, folder: str, ignores: Ignores | None, is_whole: bool) -> None:
        self.progress.check()
        children: Iterable[Entry] = self._scan.children(folder)
        if ignores:
            if folder in self._host_folders:
                ignores = ignores_above(folder, self._host_folders[folder])
            if not (isinstance(children, list) and has_no_git_names(folder, children)):
                ignore_files = IgnoreFiles(self.fs, self._scan, {}, self._could_not_read)
                children, ignores = ignore_files.rules_among(folder, iter(children), ignores)
            self.rules[folder] = ignores
        for entry in children:
            if is_whole or entry.path in self._only or entry.path in self._on_the_way:
                try:
                    self._take(entry, ignores, is_whole)
                except OSError as error:
                    self.leave_out(entry, error)

    def _take(self, entry: Entry, ignores: Ignores | None, is_whole: bool) -> None:
        path, is_folder, rules = entry.path, entry.kind == "directory", self.fs.rules
        if path.endswith(paths.TEMP_SUFFIX) or paths.name_of(path) == GIT or path in self.covered:
            return
        if rules.is_denied(path, is_folder):
            self.secrets += rules.is_secret(path, is_folder)
            return
        if entry.kind == "link" and rules.user and self._leads_to_denied(path):  # Its target would tell a hidden name.
            return
        # A bucket can hold a file and a folder of one name, and a disk cannot.
        if entry.kind in ("other", "unnamable") or path in self.entries or path.count("/") >= limits.PATH_LEVELS:
            self.unreadable.append(path)
            return
        if entry.version is None and entry.native is None and path in self._earlier:
            self.entries[path] = entry
            self._bare.append(entry)
        else:
            self._add(self._scan.describe(entry))
        if not is_folder:
            return
        if is_whole or path not in self._only:
            self._visit(path, _inside(path, ignores), is_whole)
        else:  # A bucket lists a whole folder in the fewest requests if the walk begins there.
            outer = self._scan
            with self.fs.scan() as self._scan:
                try:
                    self._visit(path, _inside(path, ignores), is_whole=True)
                finally:
                    self._scan = outer

    def _leads_to_denied(self, link: str) -> bool:
        try:
            self.fs.locate(paths.show(link))
        except OSError as error:
            return isinstance(error, Denied)
        return False


class Ignored:
    """Which paths of a copy are ignored: by the root's rules, or by the `.gitignore` files that commands wrote."""

    def __init__(self, source: Source, files: Files, written: Collection[str]) -> None:
        self._source, self._files, self._written = source, files, written
        self._in_root: dict[str, Ignores | None] = dict(source.rules)
        self._added: dict[str, Ignores | None] = {}

    def __call__(self, path: str, is_folder: bool) -> bool:
        """What the root has, only the root's rules can make ignored."""
        folder = paths.parent_of(path)
        # Python writes these unasked, and many a project has no rule against them, as one that is not in git.
        if path in self._written and paths.name_of(folder) == "__pycache__":
            return True
        if _excludes(self._roots_rules(folder), path, is_folder):
            return True
        return path not in self._source.entries and _excludes(self._added_rules(folder), path, is_folder)

    def _roots_rules(self, folder: str) -> Ignores | None:
        if folder not in self._in_root:
            self._in_root[folder] = _inside(folder, self._roots_rules(paths.parent_of(folder)))
        return self._in_root[folder]

    def _added_rules(self, folder: str) -> Ignores | None:
        if folder not in self._added:
            rules = _inside(folder, self._added_rules(paths.parent_of(folder))) if folder else Ignores()
            if rules and (file := paths.join(folder, ".gitignore")) in self._written:
                rules = rules.overridden_by(folder, next(self._files.chunks(file), b""))
            self._added[folder] = rules
        return self._added[folder]


def _inside(folder: str, outer: Ignores | None) -> Ignores | None:
    """None stands for the rules in an ignored folder, where everything is ignored."""
    return None if _excludes(outer, folder, True) else outer


def _excludes(rules: Ignores | None, path: str, is_folder: bool) -> bool:
    return rules is None or (is_folder and paths.name_of(path) in ALWAYS_IGNORED) or rules.excludes(path, is_folder)


class Refresh:
    """Whatever a copy's index does not vouch for is removed, or fetched again."""

    def __init__(self, copy: Copy, source: Source) -> None:
        self._copy, self._source, self._progress, self._fs = copy, source, source.progress, source.fs
        self._ignored = Ignored(source, copy.files, ())
        tops = (top for top in ("", *source.rules) if "/" not in top)
        self._in_memory = {top for top in tops if self._fs.capabilities_at(top).ephemeral}
        self._found: Found = {}
        self._intact: dict[str, Held] = {}  # What the copy still has as the index says.

    def run(self) -> int:
        """Give the size of the copy's files."""
        copy, entries = self._copy, self._source.entries
        # The index alone is not trusted: a file that a cache cleaner had taken would count as removed by the command.
        try:
            self._found = copy.files.scan()
        except TooLarge:  # The last command was stopped for making too many files.
            copy.files.clear()
        found = self._found
        self._intact = {path: held for path, held in copy.index.items() if held.signature == signature(found.get(path))}
        true = {path: held for path, held in self._intact.items() if held.version == self._version(entries.get(path))}
        for path in self._stale_work(true):
            del true[path]
        for path in entries.keys() - true.keys():  # An ignored folder that a command removed comes back for a new file.
            for folder in paths.ancestors(path):
                if not is_folder(found.get(folder)):
                    true.pop(folder, None)
        self._remove_all_but(true)
        wanted = [entry for path, entry in entries.items() if path not in true]
        earlier, copy.index = copy.index, true
        size = self._source.size + size_of(
            {path: found[path] for path in true if path in found and path not in entries}
        )
        copy.note_size(size, len(true) + len(wanted))
        if wanted:
            self._fetch(wanted, earlier)
        if wanted or len(true) != len(earlier):
            self._compact_texts()
            copy.save()
        return size

    def _version(self, entry: Entry | None) -> str | None:
        if entry is None:
            return None
        if entry.kind == "directory":
            return f"folder {entry.mode}"
        if entry.version is None:
            return os.urandom(8).hex()
        is_in_memory = self._in_memory and not self._in_memory.isdisjoint(("", entry.path.partition("/")[0]))
        return f"{entry.version} {entry.mode} {THIS_PROCESS if is_in_memory else ''}"

    def _stale_work(self, true: dict[str, Held]) -> Iterable[str]:
        """Commands' work stays while it is ignored, allowed, and fits. So do the folders that they made for it."""
        found, rules = self._found, self._fs.rules.without_secrets
        aside = {path: found.get(path) for path, held in true.items() if held.aside}
        files = {path: info for path, info in aside.items() if info and is_file(info)}
        added = size_of({path: files[path] for path in files.keys() - self._source.entries})
        if self._source.size + added > self._source.most:
            return aside
        ignored, kept = Ignored(self._source, self._copy.files, files), set[str]()
        for path, info in aside.items():
            entry = self._source.entries.get(path)
            folder = entry.kind == "directory" if entry else is_folder(info)
            if (entry or info) and ignored(path, folder) and not rules.is_denied(path, folder):
                while path and path not in kept:
                    kept.add(path)
                    path = paths.parent_of(path)
        return aside.keys() - kept

    def _remove_all_but(self, true: dict[str, Held]) -> None:
        gone: set[str] = set()
        for path, info in self._found.items():
            if gone and paths.parent_of(path) in gone:
                gone.add(path)
                true.pop(path, None)
            elif path not in true:
                entry = self._source.entries.get(path)
                if not (entry and entry.kind == "directory" and is_folder(info)):
                    self._progress.check()
                    self._copy.files.remove(path, info)
                    gone.add(path)

    def _fetch(self, wanted: list[Entry], earlier: dict[str, Held]) -> None:
        files = [entry for entry in wanted if entry.kind == "file"]
        self._wait_for_clocks(files)

        def keeps_its_time(entry: Entry) -> bool:
            """A build tool must take a file that has changed for newer than all that it built, even after an undo.

            But the root's own old build must not look new when it comes back in place of a command's.
            """
            held = earlier.get(entry.path)
            is_back = held is not None and held.version == self._version(entry)
            return not earlier or (is_back and self._ignored(entry.path, False))

        now, by_age = time.time_ns(), sorted(files, key=lambda entry: entry.mtime or 0)
        times = {
            entry.path: min(int(entry.mtime * SECOND), now) if entry.mtime and keeps_its_time(entry) else now + rank
            for rank, entry in enumerate(by_age)
        }
        with open(self._copy.texts, "ab") as self._texts:
            for parent, group in groupby(self._with_bytes(wanted), lambda pair: paths.parent_of(pair[0].path)):
                if parent and parent not in self._source.entries:
                    for entry, _ in group:
                        del self._source.entries[entry.path]
                    continue
                with self._copy.files.folder(parent) as folder:
                    for entry, data in group:
                        self._put(folder, entry, data, times.get(entry.path, now))
        time.sleep(_TICK_SECONDS)

    def _wait_for_clocks(self, files: list[Entry]) -> None:
        now, wait = time.time(), 0.0
        for entry in files:
            # A file that has just changed can change again and keep its version, until its store's clock has moved on.
            changed = entry.ctime or entry.mtime or 0
            tick = _TICK_SECONDS if changed % 1 else 2
            if abs(now - changed) < tick and not self._fs.capabilities_at(entry.path).content_versions:
                wait = max(wait, tick)
            # Python takes a compiled file for current if its source has the same size and the same whole second.
            old = self._found.get(entry.path)
            if old and old.st_size == entry.size and int(old.st_mtime) == int(now) and entry.path.endswith(".py"):
                wait = max(wait, 1 - now % 1)
        time.sleep(wait)

    def _with_bytes(self, entries: list[Entry]) -> Iterator[tuple[Entry, bytes | OSError | None]]:
        """Small files are read in batches, which a bucket fetches side by side. Large ones come with None."""
        most = limits.WHOLE_READ_BYTES
        with self._fs.scan() as scan:
            for start in range(0, len(entries), _BATCH):
                self._progress.check()
                batch = entries[start : start + _BATCH]
                small = {entry.path: entry for entry in batch if entry.kind == "file" and (entry.size or 0) <= most}
                reads = iter(scan.read_many(list(small.values()), most + 1))
                for entry in batch:
                    read = next(reads) if entry.path in small else None
                    yield entry, (read[0] if len(read[0]) <= most else None) if isinstance(read, tuple) else read

    def _put(self, folder: int, entry: Entry, data: bytes | OSError | None, mtime: int) -> None:
        name, version = paths.name_of(entry.path), self._version(entry)
        if isinstance(data, OSError):
            return self._source.leave_out(entry, data)
        try:
            if entry.kind == "file":
                self._copy.index[entry.path] = self._write(folder, entry, data, mtime)._replace(version=version)
                return None
            if target := self._fs.link_target(entry) if entry.kind == "link" else None:
                os.symlink(target, name, dir_fd=folder)
            else:
                if not is_folder(self._found.get(entry.path)):
                    os.mkdir(name, dir_fd=folder)
                os.chmod(name, (entry.mode or 0o755) & 0o777 | stat.S_IRWXU, dir_fd=folder)
            self._copy.index[entry.path] = Held(version, signature(os.lstat(name, dir_fd=folder)), target=target)
        except OSError as error:
            if not isinstance(error, VfsError) and error.errno not in _CANNOT_HOLD:
                raise
            self._source.leave_out(entry, error if isinstance(error, VfsError) else OSError())
        return None

    def _write(self, folder: int, entry: Entry, data: bytes | None, mtime: int) -> Held:
        name, digest = paths.name_of(entry.path), hashlib.sha256()
        file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            chunks = self._progress.watching(chunks_of_growing(self._fs, entry)) if data is None else [data]
            for chunk in chunks:
                digest.update(chunk)
                while chunk:
                    chunk = chunk[os.write(file, chunk) :]
            sha256, old = digest.hexdigest(), self._intact.get(entry.path)
            mode = 0o755 if data and data.startswith(_PROGRAM_STARTS) else 0o644  # This is for a store with no modes.
            if old and old.sha256 == sha256:  # It is a command's own work, which has come back from the root.
                mode, mtime = self._found[entry.path].st_mode, self._found[entry.path].st_mtime_ns
            os.fchmod(file, (mode if entry.mode is None else entry.mode) & 0o777 | stat.S_IRUSR)
            os.utime(file, ns=(mtime, mtime))
            held = Held(None, signature(os.fstat(file)), sha256)
        except OSError:
            os.unlink(name, dir_fd=folder)
            raise
        finally:
            os.close(file)
        if data is None or is_binary(data[: limits.SNIFF_BYTES]) or self._ignored(entry.path, False):
            return held
        held = held._replace(text_at=self._texts.tell())
        self._texts.write(data)
        return held

    def _compact_texts(self) -> None:
        index, texts = self._copy.index, self._copy.texts
        sizes = {path: held.signature[1] for path, held in index.items() if held.text_at is not None}
        if not texts.exists() or texts.stat().st_size <= 2 * sum(sizes.values()):
            return
        with open(texts, "rb") as old:
            texts.unlink()
            with open(texts, "wb") as new:
                for path, size in sizes.items():
                    old.seek(index[path].text_at or 0)
                    index[path] = index[path]._replace(text_at=new.tell())
                    new.write(old.read(size))
