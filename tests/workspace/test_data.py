"""A fingerprint changes with all that a run could see, and with nothing else."""

import os
import shutil
import subprocess
import time

import pytest

from research.workspace import data


def rewrite(path, content):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def relink(path, target):
    path.unlink()
    path.symlink_to(target)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Its files count as settled at once, so that the second look goes by the notes of the first."""
    monkeypatch.setattr(data, "SETTLED_NS", -1)
    root = tmp_path / "tree"
    (root / "sub").mkdir(parents=True)
    (root / "sub/small").write_text("200")
    (root / "large").write_bytes(bytes(2**20))
    (tmp_path / "outside").write_text("200")
    (root / "link").symlink_to("../outside")
    (root / "loop").symlink_to(".")
    (root / os.fsdecode(b"odd\xff")).symlink_to("absent")
    os.mkfifo(root / "pipe")
    time.sleep(0.02)  # A tick of the file system's clock.
    return root


VISIBLE = {
    "an edit that keeps size and time": lambda root: rewrite(root / "sub/small", b" 10"),
    "such an edit of a large file": lambda root: rewrite(root / "large", b"1"),
    "a file's mode": lambda root: (root / "sub/small").chmod(0o600),
    "a folder's mode": lambda root: (root / "sub").chmod(0o700),
    "an empty folder": lambda root: (root / "new").mkdir(),
    "a new name": lambda root: (root / "sub/small").rename(root / "sub/other"),
    "what a link leads to": lambda root: rewrite(root.parent / "outside", b" 10"),
    "where a link leads": lambda root: relink(root / "loop", "sub"),
}


@pytest.mark.parametrize("look", [data.fingerprint, data.software])
@pytest.mark.parametrize("event", VISIBLE)
def test_what_a_run_could_see_changes_it(tree, look, event):
    before = look(tree)
    VISIBLE[event](tree)
    assert look(tree) != before


@pytest.mark.parametrize("look", [data.fingerprint, data.software, data.outline])
def test_harmless_events_and_copies_do_not(tree, tmp_path, look):
    before = look(tree)
    (tree / "sub/__pycache__").mkdir()
    (tree / "sub/__pycache__/small.pyc").write_text("compiled")
    os.link(tree / "sub/small", tmp_path / "one")
    os.link(tree / "large", tmp_path / "two")
    subprocess.run(["cp", "-a", tree, tmp_path / "copy"], check=True)
    assert look(tree) == look(tmp_path / "copy") == before


def test_data_is_read_whole_and_only_once(tree, monkeypatch):
    before = data.fingerprint(tree)
    rewrite(tree / "large", bytes(2**19) + b"1")
    after = data.fingerprint(tree)
    monkeypatch.delattr("hashlib.file_digest")
    assert data.fingerprint(tree) == after != before


def test_data_that_is_too_large_to_read_still_shows_any_edit(tree):
    os.truncate(tree / "large", 2**40)
    before = data.fingerprint(tree)
    rewrite(tree / "sub/small", b" 10")
    assert data.fingerprint(tree) != before


def test_an_outline_shows_a_file_that_is_replaced_or_removed(tree):
    seen = [data.outline(tree)]
    (tree / "sub/small").unlink()
    (tree / "sub/small").write_text("other")
    seen.append(data.outline(tree))
    shutil.rmtree(tree / "sub")
    assert len({*seen, data.outline(tree)}) == 3
