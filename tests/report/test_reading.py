import json
import shutil

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from research import ResearchError, Results
from research.store.lock import exclusive

COMMANDS = [("report",), ("runs", "list"), ("runs", "show"), ("history", "both"), ("export", "both")]


def test_runs_list(nights, command):
    listed = json.loads(command("runs", "list")[1])
    assert [row["run_id"] for row in listed] == [nights.last, nights.full, nights.screen]
    assert [row["flow"] for row in listed] == ["sweep", "sweep", "screen"]
    assert listed[0]["verdict_counts"]["winner"] == 5
    assert listed[0]["n_runs"] == nights.results.reps().num_rows


def test_runs_show(nights, command):
    shown = json.loads(command("runs", "show", nights.full[-6:])[1])
    assert (shown["run_id"], shown["state"], len(shown["verdicts"])) == (nights.full, "complete", 13)
    assert shown["verdicts"][0]["hypothesis_id"] == "all-kinds"
    code, _, error = command("runs", "show", "-")
    assert (code, "matches 3 studies" in error) == (1, True)


@pytest.mark.parametrize("style", ["table", "markdown"])
@pytest.mark.parametrize("arguments", COMMANDS[1:4])
def test_formats_for_people(nights, command, arguments, style):
    text = command(*arguments, "--format", style)[1].decode()
    assert nights.last in text
    assert "winner" in text
    assert ("| --- |" in text) == (style == "markdown")


def test_a_killed_sweep_is_interrupted_and_a_live_one_is_running(nights, command):
    n_runs = nights.results.manifest().n_runs
    nights.kill(nights.screen)
    nights.kill(nights.last)
    with exclusive(nights.results.folder):
        assert nights.results.runs()["state"].to_pylist() == ["interrupted", "complete", "running"]
    newest = json.loads(command("runs", "list")[1])[0]
    assert (newest["state"], newest["n_runs"]) == ("interrupted", n_runs)
    _, out, note = command("runs", "show")
    assert json.loads(out)["run_id"] == nights.full
    assert f"{nights.last} has none (interrupted)" in note
    assert b"No verdicts" in command("runs", "show", nights.last, "--format", "table")[1]


def test_history(nights, command):
    def history(name):
        rows = json.loads(command("history", name)[1])
        return [(row["provenance"]["attempt"], row["verdict"], row["source"]) for row in rows]

    assert history("retried")[1:] == [(1, "loser", "measured"), (2, "winner", "measured")]
    assert history("variables")[1:] == [(1, "winner", "measured"), (1, "winner", "kept")]
    assert history("twin") == [(None, "duplicate", "not run")] * 3
    measured_at = nights.results.manifest(nights.full).git_commit[:10]
    assert f"{measured_at} | kept" in command("history", "variables", "--format", "markdown")[1].decode()


def test_python_gets_arrow_tables(nights):
    results = Results("research-results")
    assert results.history("variables")["kept"].to_pylist() == [False, False, True]
    assert results.reps(columns=["wall_s", "arm"]).column_names == ["wall_s", "arm"]
    assert results.changes()["path"].to_pylist() == ["conf.sh"]
    assert "retried" in results.questions()["hypothesis_id"].to_pylist()
    with pytest.raises(ResearchError, match="no column 'wall'"):
        results.reps(columns=["wall"])


def test_duckdb_reads_the_parquet_directly(nights):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    [scores] = database.sql(
        "select min(metrics['score']), count(*) from 'research-results/_runs/*/reps/*.parquet' "
        "where hypothesis_id = 'variables'"
    ).fetchall()
    assert 2000 <= scores[0] < 2009
    assert scores[1] == nights.results.history("variables")["n_runs"][-1].as_py()
    retried = database.sql(
        "select hypothesis_id from 'research-results/_runs/*/verdicts.parquet' "
        "where verdict = 'winner' and provenance.attempt > 1"
    )
    assert retried.fetchall() == [("retried",)]


def remove(nights):
    shutil.rmtree(nights.results.path)
    return "does not exist"


def empty(nights):
    shutil.rmtree(nights.results.path / "_runs")
    return "holds no sweep"


def make_a_file(nights):
    remove(nights)
    nights.results.path.touch()
    return "is not a folder"


def cut_manifest(nights):
    nights.file(nights.last, "manifest.json").write_text('{"format_ver')
    return "manifest.json"


def newer_format(nights):
    nights.file(nights.last, "manifest.json").write_text('{"format_version": 999}')
    return "Upgrade research-harness"


def cut_verdicts(nights):
    nights.file(nights.last, "verdicts.parquet").write_bytes(b"PAR1")
    return "verdicts.parquet"


def other_columns(nights):
    pq.write_table(pa.table({"hypothesis_id": [1]}), nights.file(nights.last, "verdicts.parquet"))
    return "its columns are not those of format"


@pytest.mark.parametrize(
    "harm", [remove, empty, make_a_file, cut_manifest, newer_format, cut_verdicts, other_columns]
)
def test_a_bad_results_folder_gets_a_clear_error(nights, command, harm):
    message = harm(nights)
    for arguments in COMMANDS:
        if arguments == ("runs", "list") and harm in (cut_verdicts, other_columns):
            continue  # It reads only manifests.
        code, out, error = command(*arguments)
        assert (code, out) == (1, b"")
        assert message in error
        assert str(nights.results.path) in error
