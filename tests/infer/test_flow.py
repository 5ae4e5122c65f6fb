import json
import subprocess
import sys
from pathlib import Path

import pytest

from research import ResearchError, flows
from research.cli import scaffold
from tests.infer.kit import monitor


def test_every_verdict_and_no_candidate_spoils_another(infer, lab):
    waits = (
        "spec M observes eNumber, eEnd, eNever { start state A { on eNumber goto B; ignore eEnd, eNever; } "
    )
    waits += "hot state B { ignore eNumber, %s; on %s goto A; } }"
    found = infer(
        monitor("holds", "assert p.id > 0;"),
        monitor("twin", "assert p.id>0; // again\n"),
        monitor("mended", "m[1] = 1; var x: int = p.id; assert x < 4;"),
        monitor("rarely-reached", "if (p.big) { assert p.id > 0; }"),
        monitor("fails-at-once", 'assert p.id < 2, format("too large: {0}", p.id);'),
        monitor("fails-late", "assert !(p.big && p.id == 3);"),
        monitor("crashes", "assert m[p.id] > 0;"),
        monitor("unreached", "assert p.id > 0; if (p.id > 9) { assert p.big; }"),
        monitor("guard-never-true", "assert p.id > 9 ==> p.big;"),
        monitor("trivial", "assert true;"),
        monitor("quiet-canary", "assert p.id > 0;", canary=monitor("", "assert p.id > -1;")["specCode"]),
        monitor("no-assertion", ""),
        monitor("type-error", 'assert p.id == "x" + missing;'),
        monitor("syntax-error", "assert assert;"),
        {"name": "live", "specCode": waits % ("eNever", "eEnd")},
        {"name": "stuck", "specCode": waits % ("eEnd", "eNever")},
        {"name": "no-code"},
    )
    by_verdict = {
        "HOLDS-BOUNDED": {"holds", "twin", "mended", "rarely-reached", "live"},
        "FAILS": {"fails-at-once", "fails-late", "crashes", "stuck"},
        "VACUOUS": {"unreached", "guard-never-true", "trivial", "quiet-canary"},
        "UNKNOWN-VACUITY": {"no-assertion"},
        "COMPILE-ERR": {"type-error", "syntax-error", "no-code"},
    }
    assert {name: each.verdict for name, each in found.items()} == {
        n: v for v, names in by_verdict.items() for n in names
    }
    assert {name for name, each in found.items() if each.rank} == by_verdict["HOLDS-BOUNDED"] - {"twin"}
    assert "300 schedules of tcMain, with seed 0" in found["holds"].detail
    assert (
        "2. eNumber (id=2, big=False)\nThen: Assertion Failed: M.p:1:"
        in found["fails-at-once"].counterexample
    )
    assert found["fails-late"].failed_at > 3
    assert (found["fails-late"].owner, found["fails-late"].development_action) == ("monitor", "debug-bug")
    assert found["crashes"].classification == "monitor-bug"
    assert "missing" in found["type-error"].detail
    assert [path.name for path in (lab.root / "my system").iterdir()] == ["main.p"]

    assert infer(monitor("renamed", "assert p.id > 0;"))["renamed"].detail == found["holds"].detail
    assert not lab.reps()


def test_the_projects_own_bug_proves_nothing(infer):
    found = infer(
        monitor("unknown", "assert p.id > 0;"),
        monitor("fails", "assert p.id < 2;"),
        more="assert choose(30) > 0;",
    )
    assert (found["unknown"].verdict, found["unknown"].owner) == ("INCONCLUSIVE", "sut")
    assert (found["fails"].verdict, found["fails"].owner) == ("FAILS", "monitor")


def test_a_limit_is_no_pass_and_a_broken_project_is_an_error(infer):
    (found,) = infer(
        monitor("holds", "assert p.id > 0;"), more="while (true) { send this, halt; }", max_steps=20
    ).values()
    assert (found.verdict, "--max-steps" in found.detail) == ("INCONCLUSIVE", True)
    with pytest.raises(ResearchError, match=r"does not compile\. \[Error.*main\.p.*nothing"):
        infer(monitor("holds", "assert p.id > 0;"), more="nothing();")


def test_a_model_proposes_repairs_scores_and_judges(infer, fake_model):
    def answer(body):
        text = body["messages"][-1]["content"]
        if "Validity:" in text:
            return [
                monitor("slip", "assert p.number > 0;"),
                monitor("hopeless", "assert;"),
                monitor("wrong", "assert p.id < 2;"),
            ]
        if "does not compile" in text:
            return {
                "specCode": monitor("", "assert p.id > 0;" if "has no field number" in text else "assert;")[
                    "specCode"
                ]
            }
        if "# The invariants" in text:
            return [
                {
                    "name": "slip",
                    "generalization": 1,
                    "criticality": 0.25,
                    "distinguishability": 0.5,
                    "visibility": 0,
                }
            ]
        if "Say which it is" in text:
            return {
                "classification": "spurious",
                "confidence": 0.7,
                "cex_grounding": ["eNumber (id=2", "invented"],
            }
        return {"candidates": []}

    fake_model.script = answer
    found = infer(proposers=["model"], model="gpt-4o", base_url=fake_model.url)
    assert (found["slip"].repairs, found["slip"].score, found["slip"].source) == (
        1,
        pytest.approx(0.5),
        "model:validity",
    )
    assert (found["hopeless"].repairs, found["hopeless"].verdict) == (2, "COMPILE-ERR")
    assert (found["wrong"].development_action, found["wrong"].cex_grounding) == (
        "drop-spurious",
        ("eNumber (id=2",),
    )


def test_an_outside_model_ranks_and_the_export_drops_into_the_project(infer, lab):
    infer(
        monitor("positive", "assert p.id > 0;"),
        monitor("small", "assert p.id < 4;"),
        monitor("wrong", "assert p.big;"),
    )
    command, bound = ("infer", "my system"), ("--schedules", 300, "--mutants", 0)
    lab.cli(*command, *bound, "--candidates", "candidates.json")
    prompt = lab.cli(*command, "--emit-prompt").stdout
    assert ("## small" in prompt, "## wrong" in prompt) == (True, False)
    scores = [
        {
            "name": name,
            "generalization": share,
            "criticality": share,
            "distinguishability": 0,
            "visibility": 1,
        }
        for name, share in (("positive", 0.1), ("small", 0.5), ("wrong", 1))
    ]
    lab.file("answer.md", f"Here:\n```json\n{json.dumps({'scores': scores})}\n```")
    ranked = json.loads(lab.cli(*command, "--apply", "answer.md", "--export", "my system/kept.p").stdout)
    assert [(each["name"], each["rank"]) for each in ranked] == [
        ("small", 1),
        ("positive", 2),
        ("wrong", None),
    ]
    assert ranked[0]["score"] == pytest.approx(0.4)

    before = {path: path.read_text() for path in (lab.root / "my system").iterdir()}
    for place, code in (("kept.p", 0), ("main.p", 2), ("nowhere/kept.p", 2)):
        assert lab.cli(*command, "--apply", "answer.md", "--export", f"my system/{place}").returncode == code
    assert {path: path.read_text() for path in (lab.root / "my system").iterdir()} == before

    snappea = Path(sys.executable).with_name("snappea")
    done = subprocess.run(
        [snappea, "check", "-n", "50"], cwd=lab.root / "my system", capture_output=True, text=True, check=True
    )
    assert "ok    inferred_tcMain" in done.stdout


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("two-phase-commit/protocol.p", "Decide(refusals == 0)", "Decide(refusals <= 1)"),
        ("failure-detector/detector.p", "misses[silence.node] >= 2", "misses[silence.node] >= 1"),
    ],
)
def test_the_templates_find_an_invariant_that_an_injected_fault_breaks(lab, monkeypatch, file, right, wrong):
    scaffold.p_programs(lab.root)
    path = lab.root / file
    monkeypatch.chdir(path.parent)
    before = sorted(path.parent.iterdir())
    holding = {each.name: each for each in flows.infer(schedules=60, mutants=3) if each.holds}
    assert {each.mutants for each in holding.values()} == {3}

    path.write_text(path.read_text().replace(right, wrong))
    broken = [
        each
        for each in flows.infer(schedules=60, mutants=0)
        if each.name in holding and each.verdict == "FAILS"
    ]
    assert {(each.classification, each.confidence) for each in broken} == {("bug", 0.9)}
    assert sorted(path.parent.iterdir()) == before
