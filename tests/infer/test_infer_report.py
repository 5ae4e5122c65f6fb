from contextlib import contextmanager

import pytest

from research.infer import rank, stored
from research.infer.report import tables
from research.infer.stored import InferenceSummary, ProposerCount
from research.infer.verdicts import Explored, Invariant, Rubric
from research.report import page
from research.store import manifests
from research.store.writer import Writer

MARKUP = "<script>alert(1)</script>"
BOUND = Explored(schedules=3000, max_steps=10, seed=7, tests=("tcA",), left_out=("tcB",))


def made(number, verdict, **more):
    own = {"name": f"n{number}", "intent": f"{MARKUP} {number}", "cluster": number, "source": "template"}
    return Invariant(verdict=verdict, detail=MARKUP, spec_code=MARKUP * 10, **own | more)


@contextmanager
def recording(lab):
    manifest = manifests.new_manifest(
        lab.results, "infer", seed=7, seal="s", settings={"project": "x"}, git_commit=None
    )
    writer = Writer(lab.results.folder, manifest)
    with writer.recording():
        yield writer


def test_ten_thousand_candidates_give_a_short_page_and_a_short_table(lab):
    rubric = Rubric(generalization=1, criticality=1, distinguishability=0, visibility=0, reason=MARKUP)
    failure = {
        "classification": "bug",
        "confidence": 0.9,
        "judged_by": "rule",
        "explanation": "",
        "counterexample": MARKUP,
    }
    everything = [
        made(0, "HOLDS-BOUNDED", bound=BOUND, rubric=rubric, mutants=2, mutants_caught=(MARKUP,)),
        *(made(number, "HOLDS-BOUNDED", bound=BOUND, mutants=2) for number in range(1, 3000)),
        *(made(number, "FAILS", **failure) for number in range(3000, 9000)),
        *(made(number, "VACUOUS") for number in range(9000, 10_000)),
    ]
    invariants = rank.ranked(everything, rank.Weights())
    facts = InferenceSummary(
        sources={"template": ProposerCount(proposed=10_000, distinct=10_000, holding=3000)},
        baseline={"tcA": None, "tcB": "Deadlock detected."},
        mutants=(MARKUP, "other"),
        repairs_tried=4,
        repaired=3,
    )
    with recording(lab) as writer:
        stored.write(writer, invariants, facts, None)
    html = page.render(lab.results, writer.manifest.run_id)
    for wanted in (
        "3,000 invariants hold",
        "3,000 schedules",
        "catch 1 of 2 mutants",
        "75%",
        "Deadlock",
        "other 5,600",
    ):
        assert wanted in html
    assert "<script" not in html
    assert len(html) < 1_000_000

    table = tables.invariants(invariants).markdown()
    assert len(table.splitlines()) < 30
    assert "leaves out tcB" in table
    assert "9,985 more" in table


def test_an_inference_that_did_not_finish(lab):
    with pytest.raises(KeyboardInterrupt), recording(lab) as writer:
        raise KeyboardInterrupt
    assert "no verdict, since the inference was interrupted" in page.render(
        lab.results, writer.manifest.run_id
    )
