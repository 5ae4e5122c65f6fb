"""P, Dockerfiles, the shell, and the parameters that a program declares."""

import getopt
import json
import runpy
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from research.bench.audit import options
from research.bench.audit.rules import Rules
from research.bench.runner import dockerfile
from research.bench.spec import Policy
from research.climb import parameters
from research.errors import MalformedInput, Rejected
from research.infer.language.declarations import PProgram
from research.infer.language.tokens import Code
from research.workspace.layers import File

GAPS = [" ", "\n", "\r\n\t", ' /* } " // */ ', ' // ) " /*\n']


def test_p_tokens_do_not_depend_on_comments_and_spacing(chance):
    plain = ["a_1", "42", "==", "<==>", "->", "+=", "$$", ";", "/", "*", '"a // b"', '"/* \\" {"']

    def words(depth):
        inner = [word for _ in range(3) for word in (words(depth - 1) if depth else [chance.choice(plain)])]
        opening, closing = chance.choice(["()", "[]", "{}"])
        return [opening, *inner, closing]

    for _ in range(200):
        given = words(2)
        code = Code("".join(chance.choice(GAPS) + word for word in given))
        assert code.words == given == Code(code.between(0, len(given))).words
        assert code.partner[0] == len(given) - 1


def test_a_payload_has_the_shape_that_it_was_declared_with(chance):
    def shape(kind):
        return kind.kind, {name: shape(inner) for name, inner in kind.fields.items()}

    def declare(depth, lines):
        if not depth:
            name = chance.choice(["int", "bool", "machine", "Colour"])
            return name, ("enum" if name == "Colour" else name, {})
        (one, first), (other, second) = declare(depth - 1, lines), declare(chance.randrange(depth), lines)
        text, meant = chance.choice(
            [
                (f"seq [ {one} ]", ("seq", {"0": first})),
                (f"map [ {one} , {other} ]", ("map", {"0": first, "1": second})),
                (f"( {one} , {other} )", ("tuple", {"0": first, "1": second})),
                (f"( a : {one} , b : {other} )", ("tuple", {"a": first, "b": second})),
            ]
        )
        lines.append(f"type T{len(lines)} = {text} ;")
        return chance.choice([text, f"T{len(lines) - 1}"]), meant

    for _ in range(150):
        lines = ["enum Colour { RED , BLUE }"]
        text, meant = declare(3, lines)
        lines.append(f"event e : {text} ;")
        chance.shuffle(lines)
        source = "".join(word + chance.choice(GAPS) for word in " ".join(lines).split())
        assert shape(PProgram([Code(source)]).payload("e")) == meant


def test_mangled_p_is_read_or_rejected(mangle):
    source = (
        "enum E { A, B = 2 } type T = (a: set[E], b: T); event e: map[int, T]; machine M { fun f() { send this, e; } }"
        "test t [main=M]: assert S in { M };"
    )
    read = 0
    for _ in range(1000):
        with suppress(Rejected):
            program = PProgram([Code(mangle(source))])
            assert all(
                program.payload(event) is None or program.payload(event).kind for event in program.events
            )
            read += 1
    assert 0 < read < 1000


def test_a_dockerfile_gives_its_images_however_it_is_laid_out(chance, mangle):
    asides = [
        "",
        "# FROM comment",
        "RUN echo FROM a",
        "RUN <<END\nFROM document\nEND",
        "RUN echo '<<A'",
        "ENV A=\u2028FROM b",
    ]
    for _ in range(300):
        steps, images = [["ARG", "TAG=3"]], []
        for stage in range(chance.randint(1, 3)):
            written, meant = chance.choice([("a:$TAG", "a:3"), ("b:${NONE:-4}", "b:4"), ("scratch", None)])
            source = chance.choice([f"stage{stage}", "0", "other"])
            steps += [
                ["FROM", "--platform=linux", written, "AS", f"Stage{stage}"],
                ["COPY", f"--from={source}", "a", "b"],
            ]
            images += filter(None, [meant, source == "other" and source])
        lines = []
        for word, *rest in steps:
            gap = chance.choice([" ", "\t", " \\\n", " \\ \n# aside\n\n  "])
            lines += [gap.join([chance.choice([word, word.lower()]), *rest]), chance.choice(asides)]
        text = "\n".join(lines[:-1]) + chance.choice(["", "\n", " \\\n"])
        text = text.replace("\n", chance.choice(["\n", "\r\n"]))
        assert dockerfile.bases(dockerfile.instructions(text), Path()) == images, text
        with suppress(MalformedInput):
            assert all(dockerfile.bases(dockerfile.instructions(mangle(text)), Path()))


def test_the_audit_expands_words_as_bash_does(chance):
    pieces = [
        "a",
        "'a'",
        '"b"',
        "\\a",
        "$'\\x62'",
        "${A}",
        '"$A"',
        '"${B}"',
        "${E}",
        "''",
        "${E:-b}",
        "$(echo a)",
        "'$A'",
    ]
    start = "A=a; B='b'; E=''; "
    words = ["".join(chance.choices(pieces, k=chance.randint(1, 3))) for _ in range(150)]
    script = start + "".join(f"echo {word}\n" for word in words)
    expanded = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    forbidden = ["ab", "aa", "b"]
    rules = Rules(Policy(forbid=[f"tool {word}" for word in forbidden]), [])
    for word, meant in zip(words, expanded, strict=True):
        hits = {rule for rule, _ in rules.watch().hits("Bash", {"command": f"{start}tool {word}"})}
        assert hits == ({"forbid"} if meant in forbidden else set()), word
    assert set(forbidden) < set(expanded)


def test_options_are_split_as_getopt_does(chance, monkeypatch):
    monkeypatch.delenv("POSIXLY_CORRECT", raising=False)
    pieces = ["-a", "-ab", "-o", "-ofile", "-ao", "--out", "--out=x", "--all", "--", "-", "word"]
    for _ in range(1000):
        words, stop = [*chance.choices(pieces, k=4), "last"], chance.random() < 0.5
        expected = (getopt.getopt if stop else getopt.gnu_getopt)(words, "abo:", ["out=", "all"])
        assert options.split(words, ("-o", "--out"), stop=stop) == expected


def test_a_program_runs_with_the_values_that_were_put_in(chance, tmp_path):
    spaces = [(1, {"min": 1, "max": 90}), (0.5, {"min": 1e-9, "max": 1, "log": True}), (True, [True, False])]
    spaces += [("a", ["a", "b # c", "it's", 'a "b"', "é😀", "a\\b"])]
    for _ in range(100):
        chosen = {f"P{n}": chance.choice(spaces) for n in range(3)}
        lines = [
            f"{name} = {value!r}  # tune: {json.dumps(space)}" for name, (value, space) in chosen.items()
        ]
        files = {"a.py": File("file", chance.choice(["\n", "\r\n"]).join(lines).encode())}
        values = {
            name: parameter.at(chance.random()) for name, parameter in parameters.declared(files).items()
        }
        changed = parameters.with_values(files, values)
        (tmp_path / "a.py").write_bytes(changed["a.py"].content)
        ran = runpy.run_path(str(tmp_path / "a.py"))
        assert {name: ran[name] for name in chosen} == values
        assert {name: parameter.value for name, parameter in parameters.declared(changed).items()} == values


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_a_mangled_declaration_is_a_comment_or_gives_values(chance, mangle):
    examples = ['A = 0.5  # tune: {"min": 0, "max": 2, "step": 0.5}', "let a: u8 = 1; // tune: [1, 'b', 2.5]"]
    found = 0
    for _ in range(1500):
        files = {"a": File("file", mangle(chance.choice(examples)).encode())}
        for parameter in parameters.declared(files).values():
            found += 1
            assert json.dumps([parameter.at(0), parameter.at(0.999)], allow_nan=False)
    assert 0 < found < 1500
