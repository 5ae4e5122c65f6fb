import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from research.agent import ToolError
from research.agent.toolbox import file_tools, files
from research.errors import UsageError


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "prøject"
    (folder / "src").mkdir(parents=True)
    (folder / "src" / "main.py").write_text("one\ntwo\nthree\n")
    (tmp_path / "prøject-other").mkdir()
    (tmp_path / "prøject-other" / "private.txt").write_text("private two\n")
    return folder


@pytest.fixture
def fs(root):
    return SimpleNamespace(**{each.name: each for each in file_tools(root, writable=True)})


def test_only_reads_unless_asked(root):
    assert [each.name for each in file_tools(root)] == ["read_file", "list_dir", "search_files"]
    with pytest.raises(UsageError, match="not a folder"):
        file_tools(root / "absent")


@pytest.mark.parametrize("saved", [b"one\ntwo\nthree\n", b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n"])
def test_reads_all_or_some_lines(fs, root, saved):
    (root / "a").write_bytes(saved)
    assert fs.read_file("a") == fs.read_file(str(root / "a"), 1, 99) == "one\ntwo\nthree\n"
    assert fs.read_file("a", 2, 2) == "two\n[Lines 2 to 2 of 3. Go on with start_line=3.]"
    assert fs.read_file("a", 2) == "two\nthree\n[Lines 2 to 3 of 3.]"
    with pytest.raises(ToolError, match="only 3 lines"):
        fs.read_file("a", 4)
    with pytest.raises(ToolError, match="lies before"):
        fs.read_file("a", 3, 2)


def test_a_long_file_comes_in_parts_that_join_up(fs, root):
    lines = [f"line {number:>20}" for number in range(4000)]
    (root / "long").write_text("\n".join(lines))
    seen = []
    while len(seen) < len(lines):
        part = fs.read_file("long", len(seen) + 1)
        assert len(part) < files.READ_CHARS + 100
        seen += part.split("\n")[:-1]
    assert seen == lines
    (root / "wide").write_text("x" * 100_000)
    assert fs.read_file("wide").endswith("x\n[Line 1 of 1 is cut after 40,000 characters.]")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("binary", "is binary"),
        ("huge", "larger than 64 MiB"),
        ("pipe", "not a regular file"),
        ("src", "is a folder"),
        ("absent", "There is no 'absent'"),
        ("loop", "not a regular file"),
        ("src/main.py/x", "Not a directory"),
        ("a\0b", "no path can hold"),
        ("x" * 300, "too long"),
    ],
)
def test_says_why_it_cannot_read(fs, root, path, cause):
    (root / "binary").write_bytes(b"\x89PNG\0")
    with (root / "huge").open("wb") as file:
        file.truncate(65 * 2**20)
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match=cause) as caught:
        fs.read_file(path)
    assert str(root) not in str(caught.value)


@pytest.mark.parametrize(
    "path",
    [
        "../prøject-other/private.txt",
        "ABSOLUTE",
        "file-link",
        "folder-link/private.txt",
        "dangling",
        "loop/../folder-link/private.txt",
    ],
)
def test_no_tool_leaves_the_folder(fs, root, path):
    other = root.with_name("prøject-other")
    (root / "file-link").symlink_to(other / "private.txt")
    (root / "folder-link").symlink_to(other)
    (root / "dangling").symlink_to(other / "new.txt")
    (root / "loop").symlink_to("loop")
    path = path.replace("ABSOLUTE", str(other / "private.txt"))
    for attempt in (
        lambda: fs.read_file(path),
        lambda: fs.list_dir(path),
        lambda: fs.search_files("two", path),
        lambda: fs.write_file(path, "changed"),
        lambda: fs.edit_file(path, "private", "changed"),
    ):
        with pytest.raises(ToolError, match="leads out of the folder"):
            attempt()
    assert fs.search_files("two") == "src/main.py:2:two"
    assert {path.name: path.read_text() for path in other.iterdir()} == {"private.txt": "private two\n"}


def test_a_link_within_the_folder_is_followed(fs, root):
    (root / "link").symlink_to("src/main.py")
    fs.edit_file("link", "two", "2")
    assert fs.read_file("src/main.py") == "one\n2\nthree\n"
    assert (root / "link").is_symlink()


@pytest.mark.parametrize("name", [".env", "src/.ENV.local", "prod.env", ".git/config", ".ssh/key"])
def test_secrets_and_gits_files_are_withheld(root, monkeypatch, name):
    monkeypatch.setenv("HOME", str(root))
    read, listing, search, write, _ = file_tools(root, writable=True)
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text("KEY=two")
    (root / "src" / "alias").symlink_to(root / name)
    for attempt in (lambda: read(name), lambda: read("src/alias"), lambda: write(name, "")):
        with pytest.raises(ToolError, match="withheld"):
            attempt()
    assert (listing(), search("two")) == ("src/", "src/main.py:2:two")


def test_lists_in_pages(fs, root, monkeypatch):
    (root / os.fsdecode(b"caf\xe9")).write_text("x")
    (root / "link").symlink_to("absent")
    os.mkfifo(root / "pipe")
    assert fs.list_dir() == "caf\ufffd (1 byte)\nlink (link)\npipe (not a regular file)\nsrc/"
    monkeypatch.setattr(files, "LISTED", 3)
    assert fs.list_dir().endswith("[4 entries in all. Go on with start=4.]")
    assert fs.list_dir(start=4) == "src/"


def test_searches_plain_text(fs, root):
    (root / "a.md").write_text("f(a.*)\n" + "x" * 5000 + "TWO" + "y" * 5000)
    (root / "binary").write_bytes(b"\0two")
    (root / "env").mkdir()
    (root / "env" / "pyvenv.cfg").write_text("")
    (root / "env" / "lib.py").write_text("two")
    os.mkfifo(root / "pipe")
    assert fs.search_files("(a.*") == "a.md:1:f(a.*)"
    assert fs.search_files("t.o") == "[No line contains it.]"
    wide, plain = fs.search_files("two").split("\n")
    assert (plain, "xTWOy" in wide, len(wide) < 300) == ("src/main.py:2:two", True, True)
    for glob in ("*.py", "main.py", "src/**/*.py"):
        assert fs.search_files("two", glob=glob) == plain


def test_a_search_is_bounded(fs, root, monkeypatch):
    (root / "many").write_text("hit\n" * 500)
    assert fs.search_files("hit", "many").endswith(
        "many:100:hit\n[These are the first 100. Narrow the search.]"
    )
    monkeypatch.setattr(files, "SEARCH_SECONDS", -1)
    assert fs.search_files("hit").startswith("[Stopped after")


def test_writing_keeps_the_mode_and_spares_hard_links(fs, root):
    assert fs.write_file("a/b/é.txt", "é") == "Wrote 2 bytes to a/b/é.txt."
    outside = root.with_name("prøject-other") / "private.txt"
    outside.chmod(0o755)
    (root / "run").hardlink_to(outside)
    fs.write_file("run", "new")
    assert ((root / "run").stat().st_mode & 0o777, outside.read_text()) == (0o755, "private two\n")
    (root / "run").chmod(0o444)
    os.mkfifo(root / "pipe")
    for path, cause in (("run", "read-only"), ("pipe", "not a regular file"), (".", "is a folder")):
        with pytest.raises(ToolError, match=cause):
            fs.write_file(path, "")


def test_an_edit_changes_nothing_else(fs, root):
    (root / "a").write_bytes(b"\xef\xbb\xbfcaf\xe9\r\none\r\ntwo\r\naaa")
    fs.edit_file("a", "one\ntwo", "1\n2")
    fs.edit_file("a", "2", "2\n3")
    for old, cause in (("absent", "does not contain"), ("aa", "more than once")):
        with pytest.raises(ToolError, match=cause):
            fs.edit_file("a", old, "")
    assert (root / "a").read_bytes() == b"\xef\xbb\xbfcaf\xe9\r\n1\r\n2\r\n3\r\naaa"


def test_edits_at_once_all_land(fs):
    fs.write_file("a", "".join(f"<{number}>" for number in range(16)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: fs.edit_file("a", f"<{number}>", "x"), range(16)))
    assert fs.read_file("a") == "x" * 16
