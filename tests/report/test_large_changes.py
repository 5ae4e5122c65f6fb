"""Files that are stored outside the table of changes, and patched without git's diff."""

import random
import subprocess

import pytest

from research import limits
from research.errors import ResearchError
from research.report import diffs, patch
from research.report.changes import Changes
from research.store import contents
from research.store.reader import Results
from research.workspace import file_content, patches
from research.workspace.file_content import FileContent
from research.workspace.layers import File
from research.workspace.trees import put

NOISE = random.Random(1).randbytes(5_000)
KINDS = [None, File("file", NOISE), File("exec", NOISE), File("file", NOISE[::-1] + b"x"), File("link", b"a")]


@pytest.fixture
def small_limits(monkeypatch):
    for name in ("COMPARED_FILE_BYTES", "COMPARED_LINES", "CHANGES_TABLE_BYTES"):
        monkeypatch.setattr(limits, name, 2_000)


def test_every_change_of_a_large_file_applies_and_reverses(tmp_path, small_limits, monkeypatch):
    monkeypatch.setattr(file_content, "PIECE_BYTES", 20_000)
    kinds = [*KINDS, File("file", random.Random(2).randbytes(150_000)), File("file", b"")]
    pairs = [(old, new) for old in kinds for new in kinds if old != new]
    changes = {f'ä "b"\\ {number}': pair for number, pair in enumerate(pairs)}

    def git(*arguments, stdin=b""):
        return subprocess.run(["git", *arguments], cwd=tmp_path, input=stdin, check=True, capture_output=True)

    def on_disk(name):
        place = tmp_path / "app" / name
        if place.is_symlink():
            return File("link", bytes(place.readlink()))
        return (
            File("exec" if place.stat().st_mode & 0o100 else "file", place.read_bytes())
            if place.exists()
            else None
        )

    git("init")
    for name, (old, _) in changes.items():
        if old:
            put(tmp_path / "app" / name, *old)
    listed = [
        (name, *(file and FileContent.holding(file) for file in pair)) for name, pair in changes.items()
    ]
    git("apply", stdin=b"".join(patches.pieces(listed, "app/")))
    assert [on_disk(name) for name in changes] == [new for _, new in pairs]
    # Git reverses no change between a link and a file, also in its own patches.
    files = [change for change in listed if all(file.kind != "link" for file in change[1:] if file)]
    git("apply", "--reverse", stdin=b"".join(patches.pieces(files, "app/")))
    assert [on_disk(name) for name, *_ in files] == [old and old.read() for _, old, _ in files]


def test_a_large_winner_is_stored_once_and_exports_whole(lab, small_limits):
    old, new = "old line\n" * 1_000, "new line\n" * 1_000
    lab.file("table.txt", old)
    lab.write(
        lab.entry("big", treatment={"env": {"SCORE": 200}, "files": {"a.txt": "small", "table.txt": new}})
    )
    verdict = lab.run()["big"]
    results, run_id = Results(lab.root / "research-results"), verdict.provenance.run_id
    stored = sorted((results.path / "_runs" / run_id / "files").iterdir())
    assert len(stored) == 2

    [_, row] = results.changes().to_pylist()
    assert [row[arm]["content"].decode() for arm in contents.ARMS] == [old, old, new]
    changes = Changes(results)
    assert "too large to show" in diffs.of_file(changes.files(changes.asked(verdict))[1]).note
    subprocess.run(
        ["git", "apply"], cwd=lab.root, input=b"".join(patch.export(results, "big").pieces()), check=True
    )
    assert (lab.root / "table.txt").read_text() == new

    stored[0].write_bytes(stored[1].read_bytes())
    with pytest.raises(ResearchError, match="its hash differs"):
        next(patch.export(results, "big").pieces())
