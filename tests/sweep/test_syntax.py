import pytest

from research import limits
from research.experiment import syntax
from research.workspace import layers, trees

PADDING = "# padding\n" * (limits.PARSED_FILE_BYTES // 9)


def problem(content, name="a.py"):
    content = content if isinstance(content, bytes) else content.encode()
    empty = layers.lay(trees.store({}, print), files={})
    return syntax.problem(layers.changed(empty, {name: content}), name)


@pytest.mark.parametrize("padding", ["", PADDING], ids=["small", "large"])
@pytest.mark.parametrize(
    "code",
    [
        'print(f"{x}"',
        'x = f"{a}" +',
        'x = f"{a"',
        'x = f"{a!z}"',
        "def f[T](:\n    pass",
        "type X = = 1",
        "try:\n    pass\nexcept A, B as e:\n    pass",
        'return f"{x}"  # noqa',
        "type X = int\nbreak",
        "type X = int\nif x:\npass",
    ],
)
def test_broken_python_is_found_whatever_else_its_line_holds(code, padding):
    assert "(line " in problem(f"{padding}{code}\n")


@pytest.mark.parametrize("padding", ["", PADDING], ids=["small", "large"])
@pytest.mark.parametrize(
    "code",
    [
        'x = f"{d["key"]}"',
        'x = f"{\n    a  # why\n}"',
        "x = f\"{'\\n'.join(a)}\"",
        "type Pair[T = int] = tuple[T, T]",
        "class A[T]:\n    def f[U](self): ...",
        'x = t"{name}"',
        "try:\n    pass\nexcept A, B:\n    pass",
        "lazy import json",
        "import os\nprint(undefined)",
    ],
)
def test_the_syntax_of_newer_pythons_passes(code, padding):
    assert problem(f"\ufeff{padding}{code}\n".replace("\n", "\r\n")) is None


def test_a_declared_encoding_is_followed():
    assert problem("# coding: latin-1\ntype A = 'é'\n".encode("latin-1")) is None
    assert problem("x = 1\n\n\ntype A = 'é'\n".encode("latin-1"))


@pytest.mark.parametrize(("name", "start"), [("a.json", "["), ("a.toml", "a = [")])
def test_large_data_files_are_parsed(name, start):
    text = start + "1, " * (limits.PARSED_FILE_BYTES // 2)
    assert problem(text + "1]", name) is None
    assert "line 1" in problem(text + ",]", name)


def test_a_file_whose_parser_runs_out_of_memory_is_not_blamed(monkeypatch):
    broken = "[" + "[], " * 2_000_000 + ",]"
    assert problem(broken, "a.json")
    monkeypatch.setattr(limits, "PARSER_BYTES", 40 * limits.MIB)
    assert problem(broken, "a.json") is None
