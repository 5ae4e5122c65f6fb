"""Each folder here was written by the version that introduced its format, and must never be edited."""

import shutil
from pathlib import Path

import pytest

from research import Results, Verdict
from research.store import records
from research.store.reader import as_verdicts


@pytest.mark.parametrize("version", range(1, records.FORMAT + 1))
def test_stored_results_open_whole_and_count_as_attempts(lab, version):
    shutil.copytree(Path(__file__).with_name(f"format-{version}"), lab.results.path)
    results = Results(lab.results.path)

    verdicts = as_verdicts(results.verdicts())
    assert [(v.verdict, v.mean_diff) for v in verdicts] == [
        ("winner", 50),
        ("failed", None),
        ("duplicate", None),
        ("malformed", None),
    ]
    assert {Verdict.model_validate_json(path.read_bytes()) for path in results.path.glob("*/*.json")} == set(
        verdicts
    )
    assert results.reps().num_rows == results.manifest().n_runs == 11
    assert "+150" in lab.cli("export", "better").stdout
    assert "better" in lab.cli("report", "-o", "-").stdout

    lab.write(lab.entry("better", 200))
    assert lab.run()["better"].provenance.attempt == 2
