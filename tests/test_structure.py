"""The rules of the source that neither ruff nor import-linter holds."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from research.cli import reference

ROOT = Path(__file__).parents[1]
SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for folder in ("research", "flows", "tasks", "deployments")
    for path in (ROOT / folder).rglob("*.py")
    if "suite" not in path.parts
}


def test_each_class_has_a_name_of_its_own():
    names = Counter(
        node.name for tree in SOURCES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, times in names.items() if times > 1] == []


def repeats_by_a_condition(node):
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    is_sequence = isinstance(node.left, ast.List | ast.Tuple | ast.JoinedStr) or (
        isinstance(node.left, ast.Constant) and isinstance(node.left.value, str | bytes)
    )
    return is_sequence and (
        isinstance(node.right, ast.Compare | ast.BoolOp)
        or ast.unparse(node.right).startswith(("bool(", "not "))
    )


@pytest.mark.parametrize("code", ['"s" * bool(x)', "[a] * (n > 1)"])
def test_the_check_sees_a_conditional_in_disguise(code):
    assert repeats_by_a_condition(ast.parse(code, mode="eval").body)


def test_conditionals_are_written_as_conditionals():
    found = [
        f"{path}:{n.lineno}"
        for path, tree in SOURCES.items()
        for n in ast.walk(tree)
        if repeats_by_a_condition(n)
    ]
    assert found == []


def test_each_flow_fits_on_a_screen():
    lengths = {
        node.name: node.end_lineno - node.lineno + 1
        for path, tree in SOURCES.items()
        for node in tree.body
        if path.name.endswith("_flow.py") and isinstance(node, ast.FunctionDef)
    }
    assert {"sweep", "climb", "bench", "infer"} <= lengths.keys()
    assert {name: length for name, length in lengths.items() if length > 35} == {}


def test_the_page_of_options_is_current():
    assert (ROOT / "docs/reference/options.md").read_text() == reference.page() + "\n", "Run: make docs"
