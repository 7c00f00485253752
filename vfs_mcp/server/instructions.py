"""What a model is told about the server."""

from collections.abc import Iterator, Sequence

from .. import limits
from ..fs.backend import Backend
from ..fs.paths import show
from ..fs.rule_spellings import without_host_path
from .dispatch import Dispatcher

_RULES_NAMED = 10
_SECRETS = "secrets (.env files, keys, credentials)"
_PROTECTED = ".git, agents' settings and hooks (such as .mcp.json)"


def instructions(dispatcher: Dispatcher) -> str:
    """What the root is, and which limits and rules hold."""
    root, offers = dispatcher.root, dispatcher.offers
    settings, backend = root.settings, root.fs.backend
    lines = [
        f"These tools work on one root: {backend.title}. Paths are relative to it, use / and are literal; "
        "nothing outside it can be reached.",
        *_mount_lines(dispatcher),
        f"A reply holds at most {dispatcher.settings.max_output:,} characters. When there is more to say, its last "
        "block is JSON notes with a hint; repeat the call with cursor set to their next_cursor to go on. A failed "
        f"item has an error and a code. Batch your work: a call takes up to {limits.BATCH_ITEMS:,} items.",
    ]
    if settings.draft:
        lines.append(
            f"You work in the draft '{dispatcher.root.draft.name}'. These tools show your changes, but they reach "
            "the root only when its owner applies the draft (vfs-mcp draft apply), which no tool can do. Until then "
            "other programs, your shell among them, do not see them."
            + (" When your work is done, call request_review." if "request_review" in offers else "")
        )
    if dispatcher.grants:
        lines.append(dispatcher.grants.summary())
    # A rule may name a folder that this user is not to know of.
    sees_all = dispatcher.sees_all
    denied = list(settings.deny) if sees_all else []
    if root.path_rules.secrets or any(mount.rules.secrets for mount in root.mounts.values()):
        denied.insert(0, _SECRETS)
    if denied:
        lines.append(f"Denied, so neither listed nor readable: {_listed_rules(backend, denied)}.")
    if not dispatcher.may_change:
        return "\n".join([*lines, "The root is read-only."])
    protected = [_PROTECTED, *settings.protect] if sees_all else [_PROTECTED, "whatever else the operator protects"]
    lifted = f" (except {_listed_rules(backend, settings.unprotect)})" if settings.unprotect and sees_all else ""
    lines += [
        f"Protected, so readable but never changed: {_listed_rules(backend, protected)}{lifted}.",
        f"Files up to {limits.in_words(limits.EDIT_BYTES)} can be edited. "
        + ("undo_changes takes back a change." if "undo_changes" in offers else "Changes cannot be undone here."),
        f"Files that you put in {show(dispatcher.thread)}/ are handed to the user.",
    ]
    return "\n".join(lines)


def _mount_lines(dispatcher: Dispatcher) -> Iterator[str]:
    """A user is told only of the mounts that they can see, and of no rule that could name a hidden folder."""
    for name, mount in dispatcher.root.mounts.items():
        if dispatcher.fs.rules.is_denied(name, folder=True):
            continue
        if mount.failure:
            yield f"- {name}/ is UNAVAILABLE: it could not be reached when the server started."
            continue
        is_writable = dispatcher.may_change and mount.writable
        rules = {"Denied": mount.settings.deny}
        if is_writable:
            rules |= {"Protected": mount.settings.protect, "Not protected": mount.settings.unprotect}
        own = "".join(f" {kind} in it: {_listed_rules(mount.store, one)}." for kind, one in rules.items() if one)
        line = f"- {name}/ ({'writable' if is_writable else 'read-only'}) is {mount.store.title}."
        yield line + own if dispatcher.sees_all else line


def _listed_rules(backend: Backend, rules: Sequence[str]) -> str:
    """A rule may begin with a store's host path, which the model is not told."""
    named = [without_host_path(rule, backend.folder_spellings()) for rule in rules[:_RULES_NAMED]]
    text = ", ".join(rule[:80] for rule in named)
    return f"{text} and more" if len(rules) > _RULES_NAMED else text
