"""A module for each tool or family: arguments, description, behaviour and handler. `kit` is what they share."""

from . import (
    apply_diff,
    apply_patch,
    compare_items,
    edit_file,
    history,
    housekeeping,
    list_files,
    query_tables,
    read_content,
    replace_content,
    request_review,
    search_files,
    stat_items,
    write_content,
)
from .kit.tool import Tool

BUILT_IN: tuple[Tool, ...] = (
    list_files.TOOL,
    stat_items.TOOL,
    read_content.TOOL,
    search_files.TOOL,
    compare_items.TOOL,
    query_tables.TOOL,
    write_content.TOOL,
    edit_file.TOOL,
    replace_content.TOOL,
    apply_patch.TOOL,
    apply_diff.TOOL,
    housekeeping.CREATE,
    housekeeping.MOVE,
    housekeeping.COPY,
    housekeeping.DELETE,
    housekeeping.CHMOD,
    housekeeping.CHOWN,
    history.LIST,
    history.UNDO,
    request_review.TOOL,
)
