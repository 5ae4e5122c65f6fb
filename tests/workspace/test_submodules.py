import pytest

from research.experiment.pinner import pin
from research.spec.project import Project
from research.spec.queue import Queue


@pytest.fixture
def library(lab, tmp_path):
    """The repository that the lab has as its submodule `dep`."""
    library = type(lab)(tmp_path / "library")
    library.commit(n="1")
    lab.commit(own="1", **{".gitignore": "hypotheses\n"})
    submodule(lab, "add", str(library.root), "dep")
    lab.commit()
    lab.git("branch", "change")
    return library


def submodule(lab, *arguments):
    lab.git("-c", "protocol.file.allow=always", "submodule", *arguments)


def bump(lab, library):
    lab.git("checkout", "change")
    lab.git("update-index", "--cacheinfo", f"160000,{library.commit(n='2')},dep")
    lab.git("commit", "-m", "Bump")
    lab.git("checkout", "main")


def arms(lab, old, new):
    """Return each arm's files called `n`, or the reason for the refusal."""
    baseline, treatment = ({"gitRef": ref} if ref else {} for ref in (old, new))
    lab.write(lab.entry("h", baseline=baseline, treatment=treatment))
    project = Project.locate(lab.queue)
    pinned = pin(project, Queue.read(project).entries)
    if pinned.stopped:
        return pinned.stopped[0].reason
    workspaces = pinned.questions[0].baseline.workspace, pinned.questions[0].treatment.workspace
    return [{p: files.file(p).content for p in files.paths() if p.endswith("/n")} for files in workspaces]


@pytest.mark.parametrize("new", ["change", None])
def test_an_absent_submodule_is_in_neither_arm_until_it_is_checked_out(lab, library, new):
    submodule(lab, "deinit", "dep")
    assert arms(lab, "main", new) == [{}, {}]
    submodule(lab, "update", "--init")
    assert arms(lab, "main", new) == [{"dep/n": b"1"}] * 2


@pytest.mark.parametrize("old", ["main", None])
def test_a_bump_needs_the_submodule_and_its_commit(lab, library, old):
    bump(lab, library)
    commit = library.git("rev-parse", "HEAD")
    assert f"submodule dep lacks commit {commit[:12]}; run `git fetch origin {commit}`" in arms(
        lab, old, "change"
    )
    lab.git("-C", "dep", "fetch", "origin", commit)
    assert arms(lab, old, "change") == [{"dep/n": b"1"}, {"dep/n": b"2"}]
    submodule(lab, "deinit", "dep")
    assert "submodule dep, which is not checked out; run `git submodule update" in arms(lab, old, "change")


def test_a_moved_or_removed_submodule_stays_in_the_older_arm(lab, library):
    lab.git("mv", "dep", "moved")
    lab.commit()
    assert arms(lab, "change", "main") == [{"dep/n": b"1"}, {"moved/n": b"1"}]
    lab.git("rm", "moved")
    assert arms(lab, "change", None) == [{"dep/n": b"1"}, {}]


def test_a_submodule_that_was_never_cloned_cannot_be_added(lab, library):
    lab.git("checkout", "change")
    lab.git("update-index", "--add", "--cacheinfo", f"160000,{library.commit()},other")
    lab.git("rm", ".gitmodules")
    lab.git("commit", "-m", "Add")
    lab.git("checkout", "main")
    assert "submodule other, which is not checked out" in arms(lab, "main", "change")
