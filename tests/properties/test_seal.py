"""A seal follows from what the inputs mean, and from nothing else."""

import copy
import json

import pytest
import yaml

from research.errors import Drifted
from research.experiment.pinner import pin
from research.freezer import pinned
from research.sandbox.contract import Runtime
from research.spec.fields import to_snake
from research.spec.frozen_file import FrozenFile
from research.spec.project import Project
from research.spec.queue import Queue

HOST = Runtime(backend="bubblewrap", label="host", fingerprint="fixed")
"""Fingerprinting the real host takes a second each time. The gate's tests cover that."""
FILES = {"main.py": "print(1)\n", "lib/a.txt": "a", "lib/b.txt": "b"}
SEALED = {
    "baseline": {"env": {"A": "1", "B": "2"}, "files": {"x": "1", "y": "2"}},
    "treatment": {"env": {"A": "3", "B": "4"}, "files": {"x": "3", "y": "4"}},
    "scenarios": [
        {"id": "main", "command": ["run", "fast"], "timeout": 90, "metricsFrom": {"file": "a.json"}}
    ],
    "metrics": [{"name": "score", "minEffect": 2}, {"name": "size", "guardrail": 3}],
    "setup": {"commands": [["make", "all"]], "timeout": 60},
    "resources": {"cores": 1, "processes": 50, "sharedMemory": 2**30},
    "network": ["a.example", "b.example"],
}


def respelled(value, chance):
    if isinstance(value, dict):
        items = chance.sample(list(value.items()), len(value))
        return {to_snake(k) if k[1:] and chance.random() < 0.5 else k: respelled(v, chance) for k, v in items}
    return [respelled(item, chance) for item in value] if isinstance(value, list) else value


def one_changed(value, chance):
    """A copy for each of its numbers and texts, in which only that one differs."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for inner in one_changed(value[key], chance):
                changed = copy.copy(value)
                changed[key] = inner
                yield changed
    else:
        yield chance.choice("klm") + value if isinstance(value, str) else value + chance.randint(1, 9)


@pytest.fixture
def seal(chance, tmp_path_factory):
    """Each call writes the project in another place, order and layout."""

    def sealed(entry, files):
        root = tmp_path_factory.mktemp("project")
        entry = respelled(entry | {"id": f"idea-{chance.randrange(99)}", "description": str(root)}, chance)
        text = chance.choice(["", "\ufeff"]) + json.dumps([entry], indent=chance.choice([None, 1, "\t"]))
        contents = files | {"hypotheses/queue.json": text.replace("\n", chance.choice(["\n", "\r\n"]))}
        for name in chance.sample(list(contents), len(contents)):
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_bytes(contents[name].encode())
        project = Project.locate(root / "hypotheses" / "queue.json")
        (question,) = pin(project, Queue.read(project).candidates, lambda *_: HOST).questions
        return question.seal

    return sealed


def test_order_place_and_spelling_leave_a_seal_alone(chance, seal):
    def entry():
        scenario = SEALED["scenarios"][0] | {"timeout": chance.choice([90, 90.0, "90s", "1m30s", "1.5 MIN"])}
        resources = SEALED["resources"] | {"sharedMemory": chance.choice([2**30, "1GiB", "1024 mib"])}
        hosts = chance.sample(["a.example", "B.example.", "b.example"], 3)
        return SEALED | {
            "scenarios": chance.choice([scenario, [scenario]]),
            "resources": resources,
            "network": hosts,
        }

    assert {seal(entry(), FILES) for _ in range(15)} == {seal(SEALED, FILES)}


def test_any_change_of_an_input_gives_another_seal(chance, seal):
    seals = [
        seal(SEALED, FILES),
        seal(SEALED, {name.replace("a.txt", "c.txt"): text for name, text in FILES.items()}),
    ]
    seals += [seal(entry, FILES) for entry in one_changed(SEALED, chance)]
    seals += [seal(SEALED, files) for files in one_changed(FILES, chance)]
    assert len(set(seals)) == len(seals) > 25


def test_a_benchmark_is_sealed_by_its_settings_and_tasks(chance, tmp_path, monkeypatch):
    monkeypatch.setattr("research.workspace.data.fingerprint", lambda *_: HOST.fingerprint)
    spec = {
        "agent": {"command": ["run", "fast"]},
        "attempts": 2,
        "seed": 3,
        "policy": {"forbid": ["git log"]},
    }
    task = {"task.toml": "note = 1", "instruction.md": "Do it.", "tests/test.sh": "true"}

    def sealed(spec, task):
        root = tmp_path / str(chance.random())
        for name, text in task.items():
            (root / "set/one" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "set/one" / name).write_text(text)
        given = respelled(
            spec | {"tasks": "set", "sandbox": "bubblewrap", "concurrency": chance.randint(1, 9)}, chance
        )
        (root / "bench.yaml").write_text(
            yaml.dump(given, sort_keys=False, default_flow_style=chance.random() < 0.5)
        )
        return pinned(root / "bench.yaml", resolve=False)[0].seal

    (same,) = {sealed(spec, task) for _ in range(4)}
    others = [sealed(each, task) for each in one_changed(spec, chance)]
    others += [sealed(spec, each) for each in one_changed(task, chance)]
    assert len({same, *others}) == 9


@pytest.mark.parametrize("flow", ["bench", "sweep"])
def test_a_frozen_file_keeps_its_seal_and_shows_any_edit(chance, any_value, tmp_path, flow):
    path = tmp_path / "a.frozen.yaml"
    for _ in range(5):
        frozen = FrozenFile.of(flow, {}, {"one": any_value(), "other": SEALED["metrics"]})
        frozen.write(path, tmp_path, {})
        assert FrozenFile.read(path) == frozen
        edited = chance.choice(list(one_changed(SEALED["metrics"], chance)))
        frozen.model_copy(update={"sealed": frozen.sealed | {"other": edited}}).write(path, tmp_path, {})
        with pytest.raises(Drifted):
            FrozenFile.read(path)
