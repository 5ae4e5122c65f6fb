"""Each folder here was written by the version that introduced its format, and must never be edited."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from research import ResearchError, Results, Verdict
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


def stored(lab, name):
    shutil.copytree(Path(__file__).with_name(name), lab.results.path)
    assert lab.results.reps().num_rows == lab.results.manifest().n_runs > 0
    return lab.results


def test_a_stored_climb_opens(lab):
    results = stored(lab, "climb-2")
    assert [v.verdict for v in as_verdicts(results.verdicts())] == ["winner"]
    assert results.candidates().num_rows >= 10
    assert "+open('out', 'w').write('10')" in lab.cli("export", "count").stdout
    assert "research climb" in lab.cli("report", "-o", "-").stdout


def test_a_stored_benchmark_opens(lab):
    stored(lab, "bench-2")
    assert "100%" in lab.cli("score", "--format", "table").stdout
    assert lab.cli("audit", "--policy", "strict").returncode == 0
    assert "tidy-names" in lab.cli("report", "-o", "-").stdout


def test_a_stored_inference_opens(lab):
    stored(lab, "infer-2")
    shown = json.loads(lab.cli("runs", "show", "--format", "json").stdout)
    counts = {"HOLDS-BOUNDED": 20, "FAILS": 54, "VACUOUS": 2}
    assert Counter(each["verdict"] for each in shown["verdicts"]) == counts
    assert "20 HOLDS-BOUNDED" in lab.cli("runs", "list", "--format", "markdown").stdout
    assert "research infer" in lab.cli("report", "-o", "-").stdout


@pytest.mark.parametrize("name", ["format-2", "climb-2", "bench-2", "infer-2"])
def test_a_newer_format_is_refused(lab, name):
    (path,) = stored(lab, name).path.glob("_runs/*/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": records.FORMAT + 1}))
    with pytest.raises(ResearchError, match="this version reads up to"):
        Results(lab.results.path).manifest()
