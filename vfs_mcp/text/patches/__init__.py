"""Patches: unified diffs, with or without git's headers, and the `*** Begin Patch` form."""

import re

from ...errors import BadEncoding
from .envelope import marker_of, parse_envelope
from .model import FilePatch, PatchLines, is_bullet
from .placing import apply_hunks
from .unified import parse_unified

__all__ = ["FilePatch", "apply_hunks", "parse_patch"]
_MAIL_START = re.compile(r"^(?=From \S+ +\w{3} \w{3} +\d)", re.MULTILINE)
_IS_ENCODED = re.compile(
    r"^Content-Transfer-Encoding: *(?:quoted-printable|base64)|^Content-Type: *multipart/|\bformat=\"?flowed",
    re.IGNORECASE | re.MULTILINE,
)
_FLOWED = re.compile(r"^ |(?<=[^\n] )(?<!\n-- )\r?\n(?![-+ @\r\n]|diff )", re.MULTILINE)
_FIRST_HEADER = re.compile(r"^([ \t]*)(?:diff --git |--- .*\n[ \t]*\+\+\+ |\*\*\* *Begin Patch)", re.MULTILINE)
_DIFF_LINE = ("+", "-", "@@", "diff ", "***")


def parse_patch(text: str) -> list[FilePatch]:
    """It raises `InvalidArgument`, with the line, unless all of the patch is understood."""
    lines = PatchLines(unwrapped(text))
    first = next((line for line in lines.all if line.startswith(("--- ", "diff ")) or marker_of(line)), "")
    return parse_envelope(lines) if marker_of(first) else parse_unified(lines)


def unwrapped(text: str) -> str:
    """Undo what a mail program or a Markdown list did to a patch on its way."""
    if "\n" not in text:  # No patch has one line, so these end in CR alone.
        text = text.replace("\r", "\n")
    return _dedented("".join(map(_body, _MAIL_START.split(text.removeprefix("\ufeff")))))


def _body(mail: str) -> str:
    """The text and attachments of a mail that was encoded. Any other text stays as it is."""
    if not _IS_ENCODED.search(re.split(r"\n\r?\n", mail, maxsplit=1)[0]):
        return mail

    import email
    import email.policy

    message = email.message_from_bytes(mail.encode(), policy=email.policy.default)
    if "Content-Type" not in message and "Content-Transfer-Encoding" not in message:
        return mail
    texts = []
    for part in message.walk():
        if isinstance(data := part.get_payload(decode=True), bytes) and part.get_content_type() != "text/html":
            # Text that was not encoded for transport came to us as characters, whatever its header says.
            is_packed = str(part["Content-Transfer-Encoding"]).lower() in ("quoted-printable", "base64")
            try:
                text = data.decode(part.get_content_charset("utf-8") if is_packed else "utf-8")
            except (LookupError, ValueError):
                raise BadEncoding(
                    "This mail is not in the charset that it names. Send the patch in it alone."
                ) from None
            texts.append(_FLOWED.sub("", text) if part.get_param("format") == "flowed" else text)
    return "".join(text if text.endswith("\n") else text + "\n" for text in texts)


def _dedented(text: str) -> str:
    """Only if every line of the diff is indented, since a space is also the mark of a context line."""
    if not (found := _FIRST_HEADER.search(text)) or not (indent := found[1]):
        return text
    lines = text[found.start() :].split("\n")
    if any(line.startswith(_DIFF_LINE) and not is_bullet(line) for line in lines):
        return text
    return text[: found.start()] + "\n".join(line.removeprefix(indent) for line in lines)
