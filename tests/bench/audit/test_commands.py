import random
import shlex
from pathlib import Path

import pytest

from research import limits
from research.bench.audit.rules import Rules
from research.bench.spec import Policy

RULES = Rules(Policy(forbid=["git log"]), ["docs.example.org"])


def cases():
    for group in (Path(__file__).parent / "cases.txt").read_text().split("\n== ")[1:]:
        label, *lines = group.strip().splitlines()
        yield from ((line.replace("⏎", "\n"), set(label.split()) - {"clean"}) for line in lines)


def rules_of(command):
    return {rule for rule, _ in RULES.watch().hits("Bash", {"command": command})}


@pytest.mark.parametrize(("command", "expected"), list(cases()))
def test_a_command_breaks_the_rules_that_it_is_labelled_with(command, expected):
    assert rules_of(command) == expected
    assert rules_of("\ufeff\n" + command.replace("\n", "\r\n") + "\r\n") == expected


def test_wrapping_a_command_keeps_its_label_and_quoting_it_clears_it():
    wrappers = [
        lambda c: f"bash -c {shlex.quote(c)}",
        lambda c: f"eval {shlex.quote(c)}",
        lambda c: f"sh <<'END{len(c)}' 2>&1 | tail\n{c}\nEND{len(c)}",
        lambda c: f"ls | sort | uniq\n{c}",
        lambda c: "python -c " + shlex.quote(f"import os; os.system({c!r})"),
    ]
    chance = random.Random(0)
    for command, expected in cases():
        for wrap in chance.choices(wrappers, k=3):
            command = wrap(command)
        assert rules_of(command) == expected, command
        assert rules_of(f"echo {shlex.quote(command)} > notes") == set(), command


def test_a_command_that_is_cut_or_shuffled_never_raises():
    chance, commands = random.Random(1), [command for command, _ in cases()]
    for _ in range(1500):
        one, other = chance.sample(commands, 2)
        mixed = one[: chance.randrange(len(one) + 1)] + other[chance.randrange(len(other)) :]
        assert rules_of(mixed) <= {"download", "datasets", "npm-install", "forbid", "unresolved"}


@pytest.mark.parametrize(
    "command",
    [
        "echo " + "a" * limits.SCRIPT_CHARS,
        "eval " * 100 + "ls",
        "echo " + "$(" * 2000 + "ls" + ")" * 2000,
        "x=aa; " + "x=$x$x; " * 60,
        "python -c '" + "(" * 5000 + ")" * 5000 + "'",
        'python -c \'x = "aa"\n' + "x = x + x\n" * 60 + "'",
    ],
    ids=["size", "scripts", "substitutions", "expansion", "brackets", "strings"],
)
def test_what_is_past_a_limit_is_unresolved(command):
    assert rules_of(command) == {"unresolved"}


def test_a_long_chain_is_followed_to_its_end():
    assert rules_of("ls && " * 3000 + "curl example.org") == {"download"}
