"""The MIME type that a name suggests."""

from functools import cache
from mimetypes import MimeTypes


def type_by_name(path: str) -> str | None:
    """From Python's own table, so that every machine says the same."""
    kind, compression = _names().guess_type("/" + path.rpartition("/")[2].replace(":", "_"))
    return {"gzip": "application/gzip"}.get(compression) if compression else kind


@cache
def _names() -> MimeTypes:
    table = MimeTypes()
    office = "application/vnd.openxmlformats-officedocument."
    for extension, kind in {
        ".md": "text/markdown",
        ".js": "text/javascript",
        ".mjs": "text/javascript",
        ".ts": "text/plain",
        ".yaml": "application/yaml",
        ".yml": "application/yaml",
        ".toml": "application/toml",
        ".webp": "image/webp",
        ".docx": office + "wordprocessingml.document",
        ".xlsx": office + "spreadsheetml.sheet",
        ".pptx": office + "presentationml.presentation",
    }.items():
        table.add_type(kind, extension)
    return table
