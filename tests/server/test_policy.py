from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from support.sessions import ERAS, connect, refusal
from vfs_mcp import create_server
from vfs_mcp.errors import InvalidArgument, RateLimited
from vfs_mcp.server.catalog import Rates

pytestmark = pytest.mark.anyio

READERS = {"list_files", "stat_items", "read_content", "search_files", "compare_items", "list_changes", "query_tables"}
EDITORS = {"edit_file", "replace_content", "apply_diff", "move_items", "chmod_items", "chown_items"}
MAKERS = {"write_content", "copy_items", "create_directories", "apply_patch"}
ALL = READERS | EDITORS | MAKERS | {"delete_items", "undo_changes"}
DIFF = [{"path": "a", "diffs": [{"search": "", "replace": "x", "start_line": 1, "end_line": 0}]}]


def rates(**per_tool):
    return {"tools": {name: {"extras": {"max_requests_per_minute": rate}} for name, rate in per_tool.items()}}


@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, ALL),
        ({"read_only": True}, READERS),
        ({"deny_operation": ["delete"]}, ALL - {"delete_items", "undo_changes", "apply_patch"}),
        ({"deny_operation": ["update"]}, READERS | {"create_directories", "delete_items"}),
        ({"deny_operation": ["create", "read"]}, EDITORS | {"delete_items"}),
        ({"tools": ["read_content", "edit_file"]}, {"read_content", "edit_file", "apply_diff"}),
        ({"tools": ["read_content", "apply_diff"], "read_only": True}, {"read_content"}),
    ],
)
async def test_what_policy_removes_is_neither_listed_nor_called(disk, mode, options, kept):
    async with connect(disk, mode, **options) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == kept - {"apply_diff"}
        for name in ALL - kept:
            assert f"no tool '{name}'" in (await refusal(client.call_tool(name, {}))).message
        for name in kept:
            assert "INVALID_ARGUMENT" in (await client.call_tool(name, {"nonsense": 1})).content[0].text


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tools": ["read_contents"]}, "Did you mean 'read_content'"),
        ({"tools": ["write_content"], "read_only": True}, "leave no tool"),
        ({"deny_operation": ["remove"]}, "'remove' is unknown"),
    ],
)
def test_a_policy_that_cannot_be_meant_is_refused(memory, options, named):
    with pytest.raises(InvalidArgument, match=named):
        create_server(memory.root, **options)


def test_each_tool_has_its_own_allowance_and_a_refused_call_changes_nothing(box):
    box.options["metadata"] = {"extras": {"max_requests_per_minute": 2}}
    answers = [box.write("a", str(number), append=True) for number in range(3)]
    assert [answer.codes for answer in answers] == [[None], [None], ["RATE_LIMITED"]]
    assert answers[2].is_error and "Retry in" in answers[2].data["error"]
    assert box.call("read_content", paths=["a"]).items[0]["content"] == "01"


def test_apply_diff_draws_on_edit_files_allowance(memory):
    memory.fill({"a": "1\n"})
    memory.options["metadata"] = rates(edit_file=2)
    assert not memory.call("apply_diff", changes=DIFF).is_error
    assert not memory.edit("a", "1", "2").is_error
    assert memory.call("apply_diff", changes=DIFF).codes == memory.edit("a", "2", "3").codes == ["RATE_LIMITED"]


@pytest.mark.parametrize("limits", [{"edit_file": 9, "apply_diff": 1}, {"edit_file": 1, "apply_diff": 9}])
def test_the_stricter_of_two_shared_limits_holds(memory, limits):
    memory.fill({"a": "1\n"})
    memory.options["metadata"] = rates(**limits)
    assert [memory.call("apply_diff", changes=DIFF).is_error for _ in range(2)] == [False, True]


def limit_of(rate, clock):
    return partial(Rates(clock).admit, {"tool": rate})


def test_the_minute_slides_and_refusals_do_not_count():
    admit = limit_of(2, iter([0, 20, 30.5, 59.9, 60, 61, 80]).__next__)
    admit()
    admit()
    for wait in (30, 1):
        with pytest.raises(RateLimited, match=f"Retry in {wait} s"):
            admit()
    admit()
    with pytest.raises(RateLimited, match="Retry in 19 s"):
        admit()
    admit()


def test_calls_side_by_side_get_no_more_than_the_allowance():
    admit = limit_of(50, lambda: 0)
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(admit) for _ in range(200)]
    assert sum(attempt.exception() is None for attempt in attempts) == 50
