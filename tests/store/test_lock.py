"""The results folder's lock, held by real processes. tests/operations/test_s3.py covers the lease on S3."""

import errno
import subprocess
import sys
from contextlib import ExitStack

import pytest

from research.errors import DiskFull, ResearchError
from research.store import lock
from research.store.folder import Folder
from research.store.lock import exclusive, is_in_use

PRELUDE = """
import sys
from pathlib import Path
from research.store.folder import Folder
from research.store.lock import exclusive
root = Path(sys.argv[1])
"""
HOLD = """
with exclusive(Folder(root), *sys.argv[2:]):
    print("holding", flush=True)
    sys.stdin.read()
"""
COUNT = """
print("ready", flush=True)
sys.stdin.read()
for _ in range(25):
    with exclusive(Folder(root)):
        (root / "inside").mkdir()  # Fails if another process is inside too.
        Folder(root).write("count", b"%d" % (int((root / "count").read_text()) + 1))
        (root / "inside").rmdir()
"""


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "results")


@pytest.fixture
def start(folder):
    """Start a script on the folder. What it logs and what it prints arrive in one stream, in order."""
    with ExitStack() as stack:

        def start(script, *arguments):
            command = [sys.executable, "-c", PRELUDE + script, folder.root, *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield start


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_second_process_says_that_it_waits_and_gets_the_lock_when_the_first_ends(folder, start, ending):
    first = start(HOLD)
    assert first.stdout.readline() == "holding\n"
    second = start(HOLD)
    assert second.stdout.readline() == f"Waiting for another sweep that is using {folder.root}\n"
    first.kill() if ending == "kill" else first.stdin.close()
    first.wait()
    assert second.stdout.readline() == "holding\n"
    assert is_in_use(folder)
    second.kill()
    second.wait()
    assert not is_in_use(folder)


def test_processes_that_compete_are_never_inside_together(folder, start):
    folder.write("count", b"0")
    processes = [start(COUNT) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert folder.read("count") == b"75"


def test_a_study_s_own_lock_blocks_neither_the_folder_nor_another_study(folder, start):
    assert start(HOLD, "one").stdout.readline() == "holding\n"
    with exclusive(folder, "two"):
        pass
    assert [is_in_use(folder, name) for name in ("one", "two", "")] == [True, False, False]


def test_an_error_releases_the_lock(folder):
    def fail():
        with exclusive(folder):
            assert is_in_use(folder)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert not is_in_use(folder)


def test_asking_about_a_missing_folder_creates_nothing(folder):
    assert not is_in_use(folder)
    assert not folder.root.exists()


def test_a_folder_that_cannot_be_made_names_the_fix(folder):
    folder.root.write_text("a file")
    with pytest.raises(ResearchError, match=r"Cannot write results to .*--results-dir"), exclusive(folder):
        pass


def test_a_full_disk_is_named(folder, monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(lock, "try_lock", full)
    with pytest.raises(DiskFull, match=r"results is full"), exclusive(folder):
        pass
