"""The review page in a real browser. Set VFS_MCP_TEST_SCREENSHOTS to a folder to keep a picture of each test's end."""

import io
import os
from contextlib import ExitStack

import docx
import pytest
from PIL import Image

from support.drafts import FIRST, LINES, WORKED, in_draft, seen, worked_in
from support.postgres import keep_history_in
from support.review import chromium, served
from vfs_mcp import limits
from vfs_mcp.history.reviews import record_run

pytestmark = [pytest.mark.slow, pytest.mark.unix("Chromium")]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def review(browser, request):
    """It opens a box's review. A script's error, a breach of the page's policy or a foreign request fails the test."""
    faults = []
    with ExitStack() as stack:

        def opened(box, **options):
            request.node.addfinalizer(stack.close)  # The page must stop asking for news before the box closes.
            server = stack.enter_context(served(box))
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("dialog", lambda dialog: faults.append(dialog))
            page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
            page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
            if folder := os.environ.get("VFS_MCP_TEST_SCREENSHOTS"):
                stack.callback(page.screenshot, path=f"{folder}/{request.node.name}.png")
            page.goto(server.address())
            page.server = server
            return page

        yield opened
    assert faults == []


def card(page, path):
    return page.locator(f'.card[data-path="{path}"]')


def shown(page, path):
    """The text of a file's card, once its diff is there."""
    card(page, path).scroll_into_view_if_needed()
    card(page, path).locator("[data-lazy]").wait_for(state="detached")
    return card(page, path).text_content()


def outcome(page, words):
    page.locator("#outcome", has_text=words).wait_for()
    return page.inner_text("#outcome")


@pytest.mark.parametrize("kind", ["disk", "bucket"])
def test_the_summary_then_an_apply_and_its_undo(review, request, kind):
    box = worked_in(request.getfixturevalue(kind))
    first, store = box.tree(), box.root.draft.store
    record_run(store.history, "make old", 2, None, "an earlier revision")
    record_run(store.history, "make test", 0, None, store.stored().revision)
    box.call("request_review", summary="Spells out a number")
    page = review(box)
    summary = page.inner_text(".summary")
    assert all(words in summary for words in ("Spells out a number", "1 file changed", "1 file moved", "d/gone.txt"))
    now, earlier = page.locator(".runs li").all_inner_texts()
    assert "passed" in now and "still current" in now and "failed (2)" in earlier and "changed since" in earlier
    page.get_by_role("button", name="Apply 3 files").click()
    outcome(page, "Applied")
    assert box.tree() == WORKED and "Nothing to review" in page.inner_text("main")
    page.get_by_role("button", name="Undo the apply").click()
    outcome(page, "Undone")
    assert box.tree() == first


def test_a_run_has_passed_only_if_its_status_speaks_for_all_of_it(review, disk):
    history = worked_in(disk).root.draft.store.history
    for command, status in (("make", 2), ("cd d && make 2>&1", 0), ("make | tail", 0), ("make; ls", 0), ("make", 0)):
        record_run(history, command, status, None, None)
    badges = review(disk).locator(".runs .badge").all_inner_texts()
    assert badges == ["passed", "ran", "ran", "passed"]


def test_it_applies_a_draft_that_was_made_on_another_machine(review, database, minio):
    agent = keep_history_in(database, minio).serve("--draft", "task")  # This process has a state folder of its own.
    agent.call("write_content", items=[{"path": name, "content": "from afar"} for name in "ab"])
    agent.call("request_review", summary="Two new files")
    page = review(minio)
    page.goto(page.server.address("task"))
    assert "Two new files" in page.inner_text(".summary") and minio.tree() == {}
    page.get_by_role("button", name="Apply 2 files").click()
    outcome(page, "Applied")
    assert minio.tree() == {"a": b"from afar", "b": b"from afar"}


def test_colours_words_context_and_two_columns(review, disk):
    in_draft(disk, {"a.py": LINES + "def total(items): pass\n"}).edit("a.py", "items", "things")
    page = review(disk)
    shown(page, "a.py")
    assert page.locator(".w").all_inner_texts() == ["items", "things"] and page.inner_text(".new .k") == "def"
    page.get_by_role("button", name="Show 37 unchanged lines").click()
    page.get_by_text("line 0", exact=True).wait_for()
    assert page.locator(".line").count() == 42
    page.get_by_role("button", name="Side by side").click()
    assert page.wait_for_selector(".split .old").bounding_box()["y"] == page.locator(".new").bounding_box()["y"]


def test_choices_by_folder_and_file_and_a_drop_asks_first(review, disk):
    page = review(worked_in(disk))
    page.get_by_role("group", name="The folder d/").get_by_role("button", name="Drop").click()
    card(page, "a.txt").get_by_role("button", name="Leave").click()
    page.click("#submit")
    assert "d/gone.txt" in page.inner_text("#confirm")
    page.keyboard.press("Enter")  # Cancel has the focus.
    assert disk.tree() == FIRST and seen(disk) == WORKED
    page.click("#submit")
    page.get_by_role("button", name="Drop for good").click()
    outcome(page, "Dropped")
    assert disk.tree() == {key: one for key, one in (WORKED | FIRST).items() if key != "old.txt"}
    assert seen(disk)["a.txt"] == WORKED["a.txt"] and page.is_disabled("#submit")


def test_hunks_and_comments_by_keyboard_alone(review, disk):
    worked_in(disk).edit("a.txt", "line 2\n", "two\n")
    page = review(disk)
    shown(page, "a.txt")
    for key in ("j", "n", "l", "ArrowDown", "ArrowDown", "c"):
        page.keyboard.press(key)
    page.keyboard.type("a <b>line</b>")
    page.keyboard.press("Control+Enter")
    assert page.inner_text(".comment .prose") == "a <b>line</b>"
    assert disk.call("list_files").notes["review"] == [{"text": "a <b>line</b>", "path": "a.txt", "line": 2}]
    page.keyboard.press("f")
    page.keyboard.press("Enter")
    outcome(page, "Applied")
    assert disk.tree() == WORKED and b"two\n" in seen(disk)["a.txt"]
    page.keyboard.press("?")
    assert page.is_visible("#help")


def test_comments_on_a_file_and_on_the_whole(review, disk):
    page = review(worked_in(disk))
    for place, text in ((card(page, "new/name.txt"), "Why move it?"), (page.locator(".summary"), "Good")):
        place.get_by_role("button", name="Comment").click()
        page.keyboard.type(text)
        page.get_by_role("button", name="Send to the agent").click()
        place.locator(".comment", has_text=text).wait_for()
    notes = disk.call("list_files").notes["review"]
    assert [(note["text"], note["path"]) for note in notes] == [("Why move it?", "new/name.txt"), ("Good", None)]
    page.reload()
    assert page.inner_text(".talk").count("the agent has it") == 2


def test_a_file_that_changed_after_it_was_shown_stops_the_apply(review, disk):
    page = review(worked_in(disk))
    shown(page, "a.txt")
    disk.fill({"a.txt": "mine\n" + LINES})
    page.click("#submit")
    assert "a.txt changed outside the draft" in outcome(page, "Nothing was applied")
    assert disk.get("old.txt") and "updated" in shown(page, "a.txt")


def test_fresh_work_is_announced_and_choices_are_kept(review, disk):
    page = review(worked_in(disk))
    card(page, "a.txt").get_by_role("button", name="Leave").click()
    disk.edit("a.txt", "thirty", "30")
    disk.write("late", "x")
    page.get_by_role("button", name="Show it").click()
    assert (
        "updated" in shown(page, "late") and card(page, "a.txt").locator("[aria-pressed=true]").inner_text() == "Leave"
    )


@pytest.mark.parametrize(("button", "line"), [("Keep your side", "mine"), ("Take the draft’s side", "thirty")])
def test_a_clash_shows_both_sides_and_can_be_settled(review, disk, button, line):
    worked_in(disk).fill({"a.txt": LINES.replace("line 30", "mine")})
    page = review(disk, color_scheme="dark")
    shown(page, "a.txt")
    assert [card(page, "a.txt").locator(f"{side} code").inner_text() for side in (".old", ".new")] == ["mine", "thirty"]
    assert page.inner_text("#submit") == "Apply 2 files"
    page.get_by_role("button", name=button).click()
    page.get_by_role("button", name="Apply 3 files").click()
    outcome(page, "Applied")
    assert disk.tree() == seen(disk) == WORKED | {"a.txt": LINES.replace("line 30", line).encode()}


def test_documents_pictures_modes_and_links(review, disk):
    def versions(text, width):
        document, saved, picture = docx.Document(), io.BytesIO(), io.BytesIO()
        document.add_paragraph(text)
        document.save(saved)
        Image.new("RGB", (width, 40), "teal").save(picture, "PNG")
        return {"a.docx": saved.getvalue(), "a.png": picture.getvalue(), "b.bin": b"\0" * width}

    in_draft(disk, versions("Pay in 30 days", 50) | {"run": "x"})
    os.symlink("run", disk.home / "project/link")
    for path, data in versions("Pay in 14 days", 90).items():
        disk.root.fs.pipe_file(path, data)
    disk.call("chmod_items", paths=["run"], mode="755")
    disk.call("delete_items", paths=["link"])
    page = review(disk)
    assert "Pay in 14 days" in shown(page, "a.docx") and "After · 90 bytes" in shown(page, "b.bin")
    assert "It can now be run as a program" in shown(page, "run") and "It was a link to run" in shown(page, "link")
    shown(page, "a.png")
    widths = "Promise.all([...document.images].map(one => one.decode().then(() => one.naturalWidth)))"
    assert page.evaluate(widths) == [50, 90]


def test_names_and_content_stay_text_in_a_narrow_window(review, disk):
    markup = "<img src=x onerror=alert(1)>"
    in_draft(disk).write(f"'{markup}/{markup}\u202e.html", f"{markup}\u202e\u200b\r{'long' * 200}\n")
    disk.call("request_review", summary=markup)
    page = review(disk, viewport={"width": 360, "height": 740})
    page.locator(".card").scroll_into_view_if_needed()
    assert page.inner_text(".line code").startswith(f"{markup}U+202EU+200BU+000D")
    assert page.locator("img").count() == 0 and "\u202e" not in page.inner_text("main")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_many_files_and_a_long_diff_come_in_pieces(review, disk):
    in_draft(disk).write("a", "x\n" * (limits.REVIEW_LINES + 50))
    disk.call("write_content", items=[{"path": f"d/{number}", "content": "x"} for number in range(40)])
    page = review(disk)
    page.get_by_role("button", name="Apply 41 files").wait_for()
    page.get_by_role("button", name="This diff goes on").click()
    card(page, "a").locator(".line").nth(limits.REVIEW_LINES + 49).wait_for()
    page.click("#submit")
    outcome(page, "41 files added")
    assert disk.tree() == seen(disk)


def test_the_history_with_no_draft(review, disk):
    disk.fill({"a": LINES})
    disk.edit("a", "line 30", "thirty")
    disk.write("b", "new")
    page = review(disk)
    page.get_by_role("link", name="See or undo").click()
    page.get_by_text("All its changes together").click()
    page.locator(".new", has_text="thirty").wait_for()
    disk.fill({"a": b"mine\n" + disk.get("a")})
    page.get_by_role("button", name="Undo this task").click()
    assert "'a' has changed since, by another program" in outcome(page, "Nothing was undone")
    page.get_by_role("button", name="keep the later work").click()
    outcome(page, "Later edits are kept in a")
    assert disk.tree() == {"a": b"mine\n" + LINES.encode()} and page.locator(".undone").count() == 2


def test_a_task_is_whole_even_if_a_page_of_the_history_ends_within_it(review, disk, monkeypatch):
    monkeypatch.setattr(limits, "REVIEW_CHANGES", 2)
    for name in "abc":
        disk.write(name, "new")
    page = review(disk)
    page.get_by_role("link", name="History").click()
    page.get_by_text("All its changes together").click()
    page.locator(".card").first.wait_for()
    assert page.locator(".card").count() == 3 and "A task of 3 changes" in page.inner_text(".task")
    page.get_by_role("button", name="Undo this task").click()
    outcome(page, "Undone.")
    assert disk.tree() == {}


def test_an_undo_over_later_work_asks_first(review, disk):
    disk.write("a", "agent")
    disk.fill({"a": "mine"})
    page = review(disk)
    page.get_by_role("link", name="History").click()
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Undo anyway").click()
    assert disk.get("a") == b"mine"
    page.locator("#confirm").get_by_role("button", name="Undo anyway").click()
    outcome(page, "Undone.")
    assert disk.tree() == {}


def test_an_empty_page_fills_by_itself_and_says_when_its_server_is_gone(review, disk):
    page = review(in_draft(disk))
    assert "No draft is waiting" in page.inner_text("main")
    disk.write("a", "x")
    card(page, "a").wait_for()
    page.server.close()
    page.get_by_text("The review has stopped").wait_for()


def test_several_drafts_are_listed(review, disk):
    worked_in(disk).call("request_review", summary="Spells out a number")
    in_draft(disk, name="b c").write("b", "x")
    page = review(disk)
    assert "Spells out a number" in page.inner_text(".list")
    page.get_by_role("link", name="b c").click()
    assert "added" in shown(page, "b")
