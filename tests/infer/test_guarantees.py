"""No overclaim, no wrong owner, and nothing lost."""

import json

import pytest

from research import flows
from research.errors import OverBudget, ResearchError, UsageError
from research.infer.checkers import Snappea
from research.report import page
from tests.infer.kit import monitor, written

HOLDS = monitor("holds", "assert p.id > 0;")


def test_a_monitor_cannot_speak_for_the_checker_or_harm_another(infer):
    forged = "x\nok    Rt0x (300 schedules, 0.00s)\n<ErrorLog> y\n==> out/Rt0x/bug.txt <==\nRm0x_M"
    loops = "spec M observes eNumber { start state A { on eNumber goto B; } state B { entry { goto B; } } }"
    found = infer(
        HOLDS,
        monitor("forges", f'print "{forged}"; assert p.id < 3, "{forged}";'),
        monitor("fails", "assert p.id < 2;"),
        monitor("hangs", "while (true) { } assert false;"),
        written("overflows", loops),
        monitor("idle", "", canary=monitor("", "assert false;")["specCode"]),
        monitor("hidden-guard", "assert p.id > 0 && (p.id != 9 || p.big);"),
        written("long", HOLDS["specCode"].replace("spec M", "spec " + "M" * 300).replace("> 0", "> -1")),
        jobs=1,
    )
    assert {name: each.verdict for name, each in found.items()} == {
        "holds": "HOLDS-BOUNDED",
        "long": "HOLDS-BOUNDED",
        "forges": "FAILS",
        "fails": "FAILS",
        "hangs": "INCONCLUSIVE",
        "overflows": "INCONCLUSIVE",
        "idle": "UNKNOWN-VACUITY",
        "hidden-guard": "VACUOUS",
    }
    assert found["fails"].counterexample.startswith("1. eNumber (id=1, big=False)\n2. eNumber (id=2")
    assert "\n3. eNumber (id=3" in found["forges"].counterexample


def test_a_failure_in_the_projects_function_is_still_the_monitors(infer):
    broken = "machine Bad { start state S { entry { Small(5); } } } test tcBad [main = Bad]: { Bad };"
    found = infer(HOLDS, monitor("calls", "Small(p.id);"), after=broken)
    assert (found["calls"].verdict, found["calls"].owner) == ("FAILS", "monitor")
    assert (found["holds"].bound.tests, found["holds"].bound.left_out) == (("tcMain",), ("tcBad",))


def test_a_candidate_that_fails_where_the_projects_own_spec_does_is_the_systems_failure(infer):
    own = monitor("copy", 'assert p.id < 3, format("too large: {0}", p.id);')
    asserted = own["specCode"] + "test tcOwn [main = Main]: assert M in { Main };"
    (found,) = infer(own, after=asserted, tests=["tcOwn"]).values()
    assert (found.verdict, found.owner, found.confidence) == ("FAILS", "sut", 0.95)


def test_sharing_an_exploration_changes_no_finding(infer):
    def nth(number):
        return monitor(f"m{number}", f"assert !(p.big && p.id == {number % 3 + 1}) || {number} > 8;")

    early = [monitor(f"early{number}", f"assert p.id > {number + 1};") for number in range(5)]
    together = infer(*early, *map(nth, range(11)))
    assert {together[f"m{number}"].verdict for number in range(9)} == {"FAILS"}
    assert (together["m9"].holds, together["m10"].holds) == (True, True)
    (alone,) = infer(nth(4), fresh=True).values()
    assert (alone.failed_at, alone.counterexample) == (
        together["m4"].failed_at,
        together["m4"].counterexample,
    )


def test_valid_p_passes_the_gate_and_the_renaming(infer):
    helpers = """
    enum tSize { big, id } type tPair = (int, tSize); type tNumber = (id: int, big: bool);
    fun Sized(p: (id: int, big: bool)): tPair { if (p.big) { return (p.id, big); } return (p.id, id); }
    spec eEnd observes eNumber, eEnd { var last: tPair;
      start state A { on eNumber goto B with Note; ignore eEnd; }
      state B { on eNumber, eEnd do (p: any) { if (p != null) { last.0 = (p as tNumber).id; } raise eNever; }
                on eNever do (nothing: any) { assert last.0 > 0; } }
      fun Note(p: (id: int, big: bool)) { last = Sized((id = p.id, big = p.big)); }
    }"""
    (found,) = infer(written("helpers", helpers)).values()
    assert (found.verdict, found.spec_code) == ("HOLDS-BOUNDED", helpers), found.detail


def test_test_cases_with_parameters_and_none(infer, lab):
    sized = "param k: int; test param (k in [1, 10]) tcSized [main = Main]: { Main };"
    (found,) = infer(HOLDS, after=sized, tests=["tcSized"]).values()
    assert found.bound.tests == ("tcSized___k_1", "tcSized___k_10")
    with pytest.raises(UsageError, match="No test case matches tcTypo"):
        infer(HOLDS, after=sized, tests=["tcMain", "tcTypo"])

    (lab.root / "my system/main.p").write_bytes(
        b"\xef\xbb\xbf// caf\xe9\r\nevent eNumber: (id: int, big: bool);\r\n"
    )
    (found,) = flows.infer("my system/main.p", candidates="candidates.json")
    assert (found.verdict, found.detail[:11]) == ("INCONCLUSIVE", "Nothing ran")


def test_a_budget_ends_it_with_verdicts_and_the_same_command_continues(infer, lab):
    lab.file("research.toml", "[budget]\nruns = 4\n")
    elements = HOLDS, monitor("fails", "assert p.id < 2;")
    with pytest.raises(OverBudget) as ended:
        infer(*elements, schedules=77)
    assert [each.verdict for each in ended.value.results] == ["FAILS", "INCONCLUSIVE"]
    assert (lab.results.manifest().state, len(lab.reps())) == ("interrupted", 4)
    assert "no invariant was shown to hold" in page.render(lab.results, lab.results.run_ids()[-1])

    with pytest.raises(OverBudget) as ended:
        infer(*elements, schedules=77)
    assert [each.verdict for each in ended.value.results] == ["FAILS", "INCONCLUSIVE"]

    lab.file("research.toml", "[budget]\nruns = 5\n")
    assert infer(*elements, schedules=77)["holds"].holds
    assert len(lab.reps()) == 1


def test_a_checker_that_cannot_start_is_not_the_projects_fault(infer, monkeypatch):
    version = Snappea().install()[1]
    with monkeypatch.context() as broken:
        broken.setattr(Snappea, "install", lambda _: ({}, version))
        with pytest.raises(ResearchError, match=r"^The checker cannot start"):
            infer(HOLDS, schedules=5)
    assert infer(HOLDS, schedules=5)["holds"].holds


def test_scores_go_with_the_last_runs_bound(infer, lab):
    infer(HOLDS, {"name": "no-code"}, schedules=20, seed=3)
    marks = dict.fromkeys(("generalization", "criticality", "distinguishability", "visibility"), 0.5)
    found, malformed = flows.infer(
        "my system", apply=lab.file("scores.json", json.dumps([{"name": "holds"} | marks]))
    )
    assert (found.score, found.bound.schedules, found.bound.seed, lab.reps()) == (0.5, 20, 3, [])
    assert malformed.malformed
