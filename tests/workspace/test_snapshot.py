import os
import shutil

import pytest

from research import limits
from research.errors import Rejected, ResearchError
from research.workspace import trees
from research.workspace.layers import File, lay
from research.workspace.snapshot import snapshot as take
from research.workspace.snapshot import snapshot_commit

NEVER = [
    ".env",
    "app/.env.local",
    "old/_runs/1/manifest.json",
    "old/idea/1.json",
    "venv/pyvenv.cfg",
    "venv/lib/a.py",
]


def snapshot(root):
    return take(root).tree


def paths(tree):
    return set(trees.listing(tree))


@pytest.mark.parametrize("under_git", [True, False])
def test_holds_what_git_would_and_never_secrets_or_results(lab, under_git):
    for name in [*NEVER, "a.py", "é b/c.txt", "build/out.o", "sub/keep.log", "sub/drop.log"]:
        lab.file(name, name)
    lab.file(".gitignore", "build/\n*.log\n")
    lab.file("sub/.gitignore", "!keep.log\n")
    if under_git:
        lab.commit()
    lab.file("a.py", "edited")
    lab.file("new.py", "untracked")
    lab.file("prod.env", "untracked")
    tree = snapshot(lab.root)
    assert paths(tree) == {".gitignore", "a.py", "new.py", "é b/c.txt", "sub/.gitignore", "sub/keep.log"}
    assert trees.read(tree, "a.py") == b"edited"


def test_is_named_by_content_alone(lab, tmp_path):
    file = lab.file("a", "1")
    first = snapshot(lab.root)
    os.utime(file, (5, 5))
    assert snapshot(shutil.copytree(lab.root, tmp_path / "elsewhere")) == snapshot(lab.root) == first

    file.write_text("2")
    os.utime(file, (5, 5))
    edited = snapshot(lab.root)
    file.chmod(0o755)
    assert len({first, edited, snapshot(lab.root)}) == 3
    assert trees.read(first, "a") == b"1"


def test_links_stay_links_and_are_never_followed(lab, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "a").write_text("private")
    lab.commit(**{"dir/a": "1"})
    shutil.rmtree(lab.root / "dir")
    (lab.root / "dir").symlink_to(tmp_path / "outside")
    tree = snapshot(lab.root)
    assert paths(tree) == {"dir"}
    with pytest.raises(Rejected, match="goes through the link"):
        lay(tree, files={"dir/a": "overwritten"})
    assert lay(tree, files={"dir": "a file"}).file("dir") == File("file", b"a file")
    assert lay(tree, files={"sub\\new": "x"}).file("sub/new") == File("file", b"x")


def test_a_commit_equals_its_clean_checkout_with_submodules(lab, tmp_path):
    library = type(lab)(tmp_path / "library")
    library.commit(code="1")
    lab.commit(**{"pkg/a": "1", ".env": "secret"})
    lab.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "pkg/vendor")
    commit = lab.commit()
    for root in (lab.root, lab.root / "pkg"):
        assert snapshot_commit(root, commit) == snapshot(root)
    assert paths(snapshot(lab.root / "pkg")) == {"a", "vendor/code"}


def test_a_folder_that_its_repository_ignores_is_still_a_workspace(lab):
    lab.commit(**{".gitignore": "trials/\n"})
    assert paths(snapshot(lab.file("trials/one/a.py", "").parent)) == {"a.py"}


def test_a_home_keeps_its_hidden_files_to_itself(lab, monkeypatch):
    monkeypatch.setenv("HOME", str(lab.root))
    lab.file(".ssh/key", "")
    lab.file("a.py", "")
    assert paths(snapshot(lab.root)) == {"a.py"}


def test_too_large_a_workspace_is_refused_by_name(lab):
    with lab.file("weights/model.bin", "").open("wb") as file:
        file.truncate(limits.WORKSPACE_BYTES + 1)
    with pytest.raises(ResearchError, match=r"mostly in weights.*`data`"):
        snapshot(lab.root)


def test_a_patch_can_do_all_that_git_does(lab):
    lab.commit(**{"pkg/é old": "one\ntwo\nthree\n", "pkg/gone": "x\n", "pkg/run": "go\r\n"})
    before = snapshot(lab.root / "pkg")
    lab.git("mv", "pkg/é old", "pkg/new")
    lab.git("rm", "pkg/gone")
    lab.file("pkg/run", "stop\r\n").chmod(0o755)
    lab.file("pkg/blob", bytes(range(256)))
    (lab.root / "pkg" / "link").symlink_to("new")
    lab.git("add", "-A")
    lab.git("diff", "--cached", "--binary", "--output", "change.patch")

    patched = lay(before, files={}, patch=(lab.root / "change.patch").read_bytes(), prefix="pkg/")
    assert patched.differences(lay(snapshot(lab.root / "pkg"), files={})) == []
    assert len(trees.listing(patched.layer)) == 6


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_patch_saved_on_windows_applies(lab, line_end):
    lab.file("a", "1\n")
    patch = "\ufeff--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n".replace("\n", line_end)
    assert lay(snapshot(lab.root), files={}, patch=patch.encode()).file("a").content == b"2\n"
    assert lay(snapshot(lab.root), files={}, patch=patch.rstrip().encode()).file("a").content == b"2\n"


@pytest.mark.parametrize(
    "path", ["../x", "a/../../x", "/etc/x", "~/x", "C:\\x", "..\\x", ".git/config", "a/x", "dir", "."]
)
def test_a_path_must_be_a_file_in_the_workspace(lab, path):
    lab.file("a", "")
    lab.file("dir/b", "")
    with pytest.raises(Rejected):
        lay(snapshot(lab.root), files={path: "x"})
    with pytest.raises(Rejected):
        lay(
            snapshot(lab.root),
            files={},
            patch=f"--- /dev/null\n+++ b/../{path}\n@@ -0,0 +1 @@\n+x\n".encode(),
        )
