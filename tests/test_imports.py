"""Imports point one way: cli, then deployments, flows and tasks, then the rest, which knows nothing of Prefect."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ("research.cli", "research.deployments", "research.flows", "research.tasks")
FOLDERS = ("research", "deployments", "flows", "tasks")
ENTRIES = ("research.__init__", "research.server.process", "research.__main__")
"""They only hand on what the layers above hold."""


def layer(module):
    if module.partition(".")[0].startswith("prefect"):
        return len(LAYERS) - 1
    return next(
        (depth for depth, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")), len(LAYERS)
    )


def upward(module, source):
    """Also those inside functions."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = [f"{node.module}.{name}" for name in names]
        yield from (f"{module} imports {name}" for name in names if layer(name) < layer(module))


def test_no_module_imports_from_above():
    modules = {
        "research." + ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("research."): path
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*.py")
    }
    assert {layer(module) for module in modules} == {0, 1, 2, 3, 4}
    assert not [
        line for m, path in modules.items() if m not in ENTRIES for line in upward(m, path.read_text())
    ]


def test_the_check_sees_a_violation():
    source = "import prefect.tasks\ndef f():\n    from research import flows, text"
    assert len(list(upward("research.stats.x", source))) == 2
    assert len(list(upward("research.tasks.x", source))) == 1
