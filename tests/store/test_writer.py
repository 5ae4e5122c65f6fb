"""What a reader finds after each way in which writing a study's results can go."""

import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from research import Results
from research.errors import Cancelled, DiskFull, OverBudget, ResearchError
from research.store import records, writer
from research.store.folder import RUNS, Folder
from research.store.manifests import new_manifest, provenance
from research.store.models import Verdict
from research.store.writer import Writer, new_run_id

ADD_UNTIL_KILLED = """
import itertools, os, signal, sys
from research import Results
from research.store import writer
from research.store.lock import exclusive

def killed_before_the_rename(descriptor):
    os.kill(os.getpid(), signal.SIGKILL)

results, fatal_round = Results(sys.argv[1]), int(sys.argv[2])
writer._PART_BYTES = 2_000
own = writer.Writer(results.folder, results.manifest())
with exclusive(results.folder), own.recording():
    for number in itertools.count():
        if number == fatal_round:
            os.fsync = killed_before_the_rename
        own.add_reps([{"run_id": own.manifest.run_id, "round": number}] * 3)
        print(number, flush=True)
"""


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results")


@pytest.fixture
def study(results):
    own = Writer(
        results.folder, new_manifest(results, "sweep", seed=0, seal="", settings={}, git_commit=None)
    )
    own.update()
    return own


def add(study, *numbers):
    study.add_reps([{"run_id": study.manifest.run_id, "round": number} for number in numbers])


def rounds(results):
    return results.reps(results.run_ids()[-1])["round"].to_pylist()


def files(results, study, name=""):
    return sorted(path.name for path in (results.path / RUNS / study.manifest.run_id / name).iterdir())


def test_small_additions_share_one_part(results, study):
    for number in range(10):
        add(study, number)
    add(study)
    assert (files(results, study, "reps"), rounds(results)) == (["00000.parquet"], list(range(10)))


def test_a_full_part_rolls_over_and_is_never_written_again(results, study, monkeypatch):
    monkeypatch.setattr(writer, "_PART_BYTES", 2_000)
    add(study, *range(50))
    first = results.path / RUNS / study.manifest.run_id / "reps/00000.parquet"
    written = first.stat()
    for number in range(50, 100):
        add(study, number)
    assert 2 < len(files(results, study, "reps")) < 20
    assert (first.stat().st_ino, first.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    assert (rounds(results), study.n_runs) == (list(range(100)), 100)


@pytest.mark.parametrize("fatal_round", [0, 1, 9])
def test_a_kill_in_the_middle_of_a_write_loses_only_that_write(results, study, fatal_round):
    command = [sys.executable, "-c", ADD_UNTIL_KILLED, results.path, str(fatal_round)]
    assert subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL
    kept = sorted([*range(fatal_round)] * 3)
    assert any(name.endswith(".tmp") for name in files(results, study, "reps"))
    assert rounds(results) == kept
    status = results.status(study.manifest.run_id)
    assert (status.state, status.n_runs) == ("interrupted", len(kept))
    add(Writer(results.folder, study.manifest), 99)
    assert rounds(results) == [*kept, 99]


def test_a_reader_sees_only_whole_additions_while_another_process_writes(results, study):
    command = [sys.executable, "-c", ADD_UNTIL_KILLED, results.path, "-1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            for _ in range(15):
                finished = int(process.stdout.readline())
                seen = rounds(results)
                assert seen == sorted([*range(len(seen) // 3)] * 3)
                assert finished in seen
            assert results.status(study.manifest.run_id).state == "running"
        finally:
            process.kill()


def test_a_folder_can_be_listed_at_the_moment_that_it_is_made(tmp_path):
    folder = Folder(tmp_path)
    with ThreadPoolExecutor(1) as pool:
        for name in map(str, range(2000)):
            made = pool.submit((tmp_path / name).mkdir)
            while not made.done():
                assert folder.sizes(name) == {}


def test_a_write_that_fails_leaves_no_trace_and_can_be_repeated(results, study, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    add(study, 0)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(DiskFull, match=r"reps/00000\.parquet"):
            add(study, 1)
    assert (files(results, study, "reps"), rounds(results), study.n_runs) == (["00000.parquet"], [0], 1)
    add(study, 1)
    assert rounds(results) == [0, 1]


def test_only_reps_count_as_runs_in_a_complete_manifest(results, study):
    with study.recording():
        add(study, 0, 1)
        study.append("other", records.REPS, [{"round": 0}])
        assert results.manifest(study.manifest.run_id).state == "running"
    manifest = results.manifest(study.manifest.run_id)
    assert (manifest.state, manifest.n_runs, manifest.error) == ("complete", 2, None)
    assert manifest.started_at <= manifest.finished_at
    assert files(results, study) == ["manifest.json", "other", "reps"]


@pytest.mark.parametrize(
    ("error", "state", "message"),
    [
        (ResearchError("No image."), "failed", "No image."),
        (OverBudget("No money."), "interrupted", "No money."),
        (Cancelled("Cancelled."), "interrupted", "Cancelled."),
        (KeyboardInterrupt(), "interrupted", None),
    ],
)
def test_the_manifest_says_how_a_study_ended(results, study, error, state, message):
    with pytest.raises(type(error)), study.recording():
        raise error
    manifest = results.manifest(study.manifest.run_id)
    assert (manifest.state, manifest.error) == (state, message)


def test_a_repeated_or_unsafe_id_gets_a_file_of_its_own_inside_the_folder(results, study):
    run_id = study.manifest.run_id
    names = ["idea", "idea", "../outside"]
    facts = {"verdict": "malformed", "reason": "Why.", "action": "none", "provenance": provenance(run_id, 0)}
    study.add_verdicts([Verdict(hypothesis_id=name, **facts) for name in names], {})
    written = [path for path in results.path.parent.rglob("*.json") if RUNS not in path.parts]
    assert {
        str(p.relative_to(results.path)): json.loads(p.read_text())["hypothesis_id"] for p in written
    } == {
        f"idea/{run_id}.json": "idea",
        f"_malformed/{run_id}-2.json": "idea",
        f"_malformed/{run_id}-3.json": "../outside",
    }
    assert study.manifest.verdict_counts == {"malformed": 3}


def test_an_id_is_the_time_in_utc(tmp_path):
    (tmp_path / RUNS / "20000101-000000-000000").mkdir(parents=True)
    before = datetime.now(UTC)
    moment = datetime.strptime(new_run_id(Folder(tmp_path)), "%Y%m%d-%H%M%S-%f").replace(tzinfo=UTC)
    assert before <= moment <= datetime.now(UTC)


@pytest.mark.parametrize("suffix", ["", ".parquet"])
def test_ids_keep_their_order_after_a_clock_was_far_ahead(tmp_path, suffix):
    ids = ["29991231-235959-999999"]
    (tmp_path / RUNS / "notes").mkdir(parents=True)  # A user's own folder sorts after every id.
    for _ in range(5):
        (tmp_path / RUNS / f"{ids[-1]}{suffix}").mkdir()
        ids.append(new_run_id(Folder(tmp_path)))
    assert ids == sorted(set(ids))
