import random

import pytest

from research.errors import Rejected
from research.infer import candidates, items
from research.infer.exploring import signature
from research.infer.language.declarations import Program
from research.infer.language.mending import mend
from research.infer.language.monitors import Monitor
from research.infer.language.tokens import Code

PROGRAM = Program(
    [Code("type tVote = (txn: int, by: (node: machine)); event eVote: tVote; event eDone; // event eGhost;")]
)


def spec(body, observes="eVote", more=""):
    return f"spec S observes {observes} {{ start state A {{ on eVote do (p: tVote) {{ {body} }} {more} }} }}"


def admitted(*elements):
    named = [{"name": "c", "specCode": e} if isinstance(e, str) else e for e in elements]
    return items.admitted(candidates.entries(named, "file"), PROGRAM)


@pytest.mark.parametrize(
    ("code", "detail"),
    [
        (spec("", "eVote, eGhost"), "eGhost is not declared"),
        (spec("", "eVotes"), "did you mean eVote?"),
        (spec("", more="ignore eDone;"), "handles eDone, but does not observe it"),
        (spec("assert p.id > 0;"), "no field id; its fields are txn: int, by: (node: machine)"),
        (spec("assert p.by.name > 0;"), "p.by has no field name"),
        (spec("assert p.txn.x;"), "it is int"),
        (spec("", "eVote, eDone", "on eDone do (x: int) {}"), "eDone has no payload"),
        (
            "fun F(q: tVote) { assert q.no; } spec S observes eVote { start state A { on eVote do F; } }",
            "no field no",
        ),
        (spec("") + " machine M { start state S {} }", "`machine` is not allowed"),
        (spec("/* never closed"), "comment is never closed"),
        (spec("(" * 5000), "nest over 100 deep"),
        ("no code at all", "not allowed"),
    ],
    ids=lambda value: value[-25:],
)
def test_the_gate_says_enough_for_a_repair(code, detail):
    (item,) = admitted(code)
    assert (item.outcome.verdict, item.outcome.detail[:13]) == ("COMPILE-ERR", "static-gate: ")
    assert detail in item.outcome.detail


def test_comments_and_strings_are_no_code():
    (item,) = admitted(
        spec('/* on eGhost do p.no { */ assert p.txn > 0, "p.no; } assert \\" // var x: int;"; // p.no }\n')
    )
    assert (item.outcome, item.mended, len(list(item.monitor.canaries()))) == (None, [], 1)


def test_a_late_variable_is_hoisted_and_reset_where_it_stood():
    code, done = mend(
        "```p\n" + spec("var a: int = 1;\nwhile (a < 3) { var b: set[int]; a = a + 1; }") + "\n```"
    )
    assert code == spec(
        "var a: int; var b: set[int]; a = 1;\nwhile (a < 3) { b = default(set[int]); a = a + 1; }"
    )
    assert len(done) == 3


def test_canaries_keep_guards():
    monitor = Monitor(
        spec('if (p.txn > 1) { assert p.txn < 9, "m"; } assert (p.txn == 1 ==> F(p)); assert !G(p) || F(p);')
    )
    found = [canary.code for canary in monitor.canaries()]
    for code, changed in zip(
        found, ["1) { assert false,", "assert !(p.txn == 1),", "assert !G(p),"], strict=True
    ):
        assert (changed in code, code.count("research canary")) == (True, 1)


def test_clusters():
    formula = {"relations": ["a.txn > 0"]}
    found = admitted(
        spec('assert p.txn > 0, "one";'),
        spec('assert p.txn>0, "two"; // the same\n')
        .replace("spec S", "spec T")
        .replace("(p:", "(q:")
        .replace("p.txn", "q.txn"),
        {"name": "c", "specCode": spec("assert p.txn > 1;"), "formula": {}},
        {"name": "c", "specCode": spec("assert p.txn > 2;"), "formula": formula},
        {"name": "c", "specCode": spec("assert p.txn >= 3;"), "formula": {"relations": "a.txn>0"}},
    )
    items.cluster(found)
    assert [(item.name, item.cluster) for item in found] == [
        ("c", 1),
        ("c_2", 1),
        ("c_3", 2),
        ("c_4", 3),
        ("c_5", 3),
    ]


def test_a_signature_has_no_values_of_one_run():
    waiting = "Deadlock detected. Client({}) is waiting to receive an event."
    assert (
        signature(waiting.format(6))
        == signature(waiting.format(9))
        != signature(waiting.replace("Client", "Node"))
    )
    assert signature("Assertion Failed: a.p:4:2 read 3") == signature("Assertion Failed: a.p:4:2 read x")
    assert signature("Assertion Failed: a.p:4:2 ") != signature("Assertion Failed: a.p:5:2 ")


def test_any_edit_of_a_monitor_is_admitted_or_refused():
    chance = random.Random(0)
    words = Code(
        spec(
            'var a: int; if (p.txn > 1) { var b: int = 2; assert !(a in b) || p.by.node, "m"; }',
            more="entry F;",
        )
    ).words
    refused = 0
    for _ in range(2000):
        edited = list(words)
        for _ in range(chance.randint(1, 3)):
            edited[chance.randrange(len(edited))] = chance.choice([*words, "", "hot", "enum", "fun", "type"])
        (item,) = admitted(" ".join(edited))
        refused += item.monitor is None
        for canary in item.monitor.canaries() if item.monitor else ():
            try:
                Monitor(canary.code)
            except Rejected:
                continue
    assert 0 < refused < 2000
