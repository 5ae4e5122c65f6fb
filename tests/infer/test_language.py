import random

import pytest

from research.errors import Rejected
from research.infer import admission, candidates
from research.infer.findings import signature
from research.infer.language import canaries
from research.infer.language.declarations import PProgram
from research.infer.language.monitors import Monitor
from research.infer.language.repairs import mend
from research.infer.language.tokens import Code

PROGRAM = PProgram(
    [Code("type tVote = (txn: int, by: (node: machine)); event eVote: tVote; event eDone; // event eGhost;")]
)


def spec(body, observes="eVote", more=""):
    return f"spec S observes {observes} {{ start state A {{ on eVote do (p: tVote) {{ {body} }} {more} }} }}"


def entries(*elements):
    named = [{"name": "c", "specCode": e} if isinstance(e, str) else e for e in elements]
    return candidates.entries(named, "file")


def admitted(*elements):
    return [admission.admit(each, number, PROGRAM) for number, each in enumerate(entries(*elements))]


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
    assert (item.outcome, item.mended, len(list(canaries.derive(Monitor(item.code))))) == (None, (), 1)


def test_a_late_variable_is_hoisted_and_reset_where_it_stood():
    code, done = mend(
        "```p\n" + spec("var a: int = 1;\nwhile (a < 3) { var b: set[int]; a = a + 1; }") + "\n```"
    )
    assert code == spec(
        "var a: int; var b: set[int]; a = 1;\nwhile (a < 3) { b = default(set[int]); a = a + 1; }"
    )
    assert len(done) == 3


def test_a_variable_that_shadows_another_is_not_hoisted():
    inner = spec("var a: int; if (p.txn > 1) { var a: int; a = 2; } assert a == 0;")
    field = spec("n = 1; var n: int;").replace("start", "var n: int; start")
    assert [mend(code) for code in (inner, field)] == [(inner, []), (field, [])]


@pytest.mark.parametrize(
    ("condition", "falsified"),
    [
        ("a", ["false"]),
        ("(a ==> F(b))", ["!(a)"]),
        ("!a || b != 1 || c", ["(!a || b != 1)"]),
        ("a ==> (b ==> c)", ["!(a) || !(b)"]),
        ("a && (b ==> c) && d", ["false", "!(b)"]),
        ("a || true", []),
        ("a || b", ["false"]),
        ("e || s[0] != 1 || b || c", ["(e || s[0] != 1)"]),
    ],
)
def test_canaries_keep_guards(condition, falsified):
    monitor = Monitor(spec(f'if (g) {{ assert {condition}, "m"; }}'))
    wanted = [spec(f'if (g) {{ assert {each}, "{canaries.marker(monitor)}"; }}') for each in falsified]
    assert [canary.code for canary in canaries.derive(monitor)] == wanted


def test_a_canary_of_an_assertion_without_a_space():
    (canary,) = canaries.derive(Monitor(spec("assert(p.txn > 0);")))
    assert "assert false," in canary.code


def test_a_state_named_like_an_enum_value_does_not_make_two_monitors_one():
    program = PProgram([Code("enum tKind { YES, NO }")])
    yes, no = (
        Monitor(spec(f"assert p.kind == {w};").replace("state A", f"state {w}")) for w in ("YES", "NO")
    )
    assert yes.shape(program.names) != no.shape(program.names)


def test_clusters():
    formula = {"relations": ["a.txn > 0"]}
    elements = (
        spec('assert p.txn > 0, "one";'),
        spec('assert p.txn>0, "two"; // the same\n')
        .replace("spec S", "spec T")
        .replace("(p:", "(q:")
        .replace("p.txn", "q.txn"),
        {"name": "c", "specCode": spec("assert p.txn > 1;"), "formula": {}},
        {"name": "c", "specCode": spec("assert p.txn > 2;"), "formula": formula},
        {"name": "c", "specCode": spec("assert p.txn >= 3;"), "formula": {"relations": "a.txn>0"}},
    )
    assert admission.clusters(entries(*elements), dict(enumerate(admitted(*elements)))) == [1, 1, 2, 3, 3]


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
        refused += item.probe is None
        for canary in canaries.derive(Monitor(item.code)) if item.probe else ():
            try:
                Monitor(canary.code)
            except Rejected:
                continue
    assert 0 < refused < 2000
