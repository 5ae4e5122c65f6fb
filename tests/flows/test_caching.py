"""What is measured again, and what that costs."""

import shutil
from contextlib import closing

import pytest

from research import ResearchError
from research.budget.account import Account
from research.spec.project import Project
from research.store.writer import Writer


def measured(lab):
    return {row["hypothesis_id"] for row in lab.reps()}


def test_only_what_changed_runs_again(lab):
    entries = [lab.entry("one", 150), lab.entry("two", 50), lab.entry("crash", "}")]
    lab.write(*entries)
    first = lab.run()
    assert lab.run(jobs=2, max_runs=500) == first
    assert not lab.reps()

    lab.write(
        entries[0] | {"description": "Other words change no result.", "tags": ["new"]},
        lab.entry("two", 60),
        entries[2],
    )
    third = lab.run()
    assert measured(lab) == {None, "two"}
    assert third["one"].provenance == first["one"].provenance
    assert (third["two"].provenance.attempt, third["two"].mean_diff) == (2, -40)


def test_attempts_are_counted_across_fresh_seals_and_names(lab):
    lab.write(lab.entry("idea", 150))
    assert lab.run()["idea"].provenance.attempt == 1
    assert lab.run(fresh=True)["idea"].provenance.attempt == 2
    lab.file("notes.txt", "The workspace changed.")
    assert "after a change to the workspace (notes.txt)." in lab.cli("sweep").stderr
    assert lab.run()["idea"].provenance.attempt == 3

    lab.write(lab.entry("renamed", 150))
    assert lab.run()["renamed"].provenance.attempt == 3
    assert not lab.reps()
    again = lab.run(fresh=True)["renamed"]
    assert again.provenance.attempt == 4
    assert "attempt 4" in again.reason


def test_a_later_attempt_gets_other_seeds(lab):
    lab.write(lab.entry("idea", 150))
    first, second = (lab.run(seed=1, fresh=True)["idea"].provenance.round_seeds for _ in range(2))
    assert not set(first) & set(second)


def test_the_store_is_the_only_truth(lab):
    lab.write(lab.entry("idea", 150))
    lab.run(seed=1)
    shutil.rmtree(lab.results.path)
    assert lab.run(seed=1)["idea"].provenance.attempt == 1
    assert min(row["started_at"] for row in lab.reps()) >= lab.results.manifest().started_at


def test_verdicts_outlive_the_caches(lab):
    lab.write(lab.entry("idea", treatment={"files": {"a": "1"}, "env": {"SCORE": 150}}))
    first = lab.run()
    stored = {path: path.read_bytes() for path in lab.results.path.rglob("*") if path.is_file()}
    # Tests in other processes are using the engine's cached images.
    assert lab.cli("gc", DOCKER_HOST=f"unix://{lab.root}/absent.sock").returncode == 0
    assert {path: path.read_bytes() for path in lab.results.path.rglob("*") if path.is_file()} == stored
    assert lab.run() == first
    assert lab.run(fresh=True)["idea"].verdict == "winner"


def test_a_broken_baseline_is_never_kept(lab):
    lab.write(lab.entry("idea", script="echo no database >&2; exit 3"))
    for _ in range(2):
        verdict = lab.run()["idea"]
        assert (verdict.verdict, verdict.provenance.attempt) == ("baseline-broken", 1)
        assert "exited with 3: no database" in verdict.reason
        assert 1 <= len(lab.reps()) <= 2


def test_a_newer_format_is_refused(lab):
    lab.write(lab.entry("idea", 150))
    lab.run()
    (manifest,) = lab.results.path.glob("_runs/*/manifest.json")
    manifest.write_text(manifest.read_text().replace('"format_version": ', '"format_version": 99'))
    with pytest.raises(ResearchError, match="format 99"):
        lab.run()


def test_a_run_from_the_task_cache_is_not_charged_again(lab, monkeypatch):
    def full(_writer, rows):
        if rows:
            raise ResearchError("The disk is full.")

    lab.write(lab.entry("idea", 150))
    with monkeypatch.context() as broken:
        broken.setattr(Writer, "add_reps", full)
        with pytest.raises(ResearchError, match="is full"):
            lab.run(seed=1)
    with closing(Account(Project.locate(lab.queue), "test")) as account:
        before = account.ledger.totals()[0].runs
        assert lab.run(seed=1)["idea"].verdict == "winner"
        made = sum(row["started_at"] > lab.results.manifest().started_at for row in lab.reps())
        assert account.ledger.totals()[0].runs - before == made < len(lab.reps())
