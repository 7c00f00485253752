"""Testing an agent with the `vfs` fixture. The agent here is a few lines of script; yours would ask a model."""

import json

import mcp
import pytest

PROJECT = {"src/app.py": "import old_lib\n\nold_lib.run()\n", "README.md": "Uses old_lib.\n", ".env": "KEY=1\n"}


def migrate(client):
    hits = json.loads(client.call_tool("search_files", {"regex": "old_lib", "file_pattern": "*.py"}).content[0].text)
    rename = {"search": "old_lib", "replace": "new_lib", "whole_word": True}
    return client.call_tool("replace_content", {"paths": [hit["file"] for hit in hits], "operations": [rename]})


def test_the_agent_changes_code_and_nothing_else(vfs):
    workspace = vfs(PROJECT)
    migrate(workspace.client)
    assert workspace.root.fs.read_text("src/app.py") == "import new_lib\n\nnew_lib.run()\n"
    assert workspace.root.fs.read_text("README.md") == "Uses old_lib.\n"


def test_the_agent_is_told_of_a_protected_file(vfs):
    workspace = vfs(PROJECT, protect=["src"])
    result = migrate(workspace.client)
    assert result.is_error and "DENIED" in result.content[0].text
    assert workspace.root.fs.read_text("src/app.py") == PROJECT["src/app.py"]


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_an_async_agent_connects_for_itself(vfs, anyio_backend):
    workspace = vfs(PROJECT)
    async with mcp.Client(workspace.server) as client:
        await client.call_tool("write_content", {"items": [{"path": "thread/report.md", "content": "# Done\n"}]})
    assert workspace.root.fs.find("thread") == ["thread/report.md"]
