import json
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jsonschema
import pytest

from research import Hypothesis, hypotheses
from research.errors import MalformedInput, UsageError
from research.spec import queue
from research.spec.project import Project
from research.spec.queue import Queue
from research.spec.schema import queue_schema

BASE_FORM = {
    "id": "wal-journal",
    "description": "A write-ahead log makes the import faster.",
    "sandboxImage": "python:3.12-slim",
    "baseline": {"description": "rollback journal", "files": {}, "env": {"JOURNAL": "delete"}},
    "treatment": {
        "description": "write-ahead log",
        "files": {"conf/db.ini": "wal=1\n"},
        "env": {"JOURNAL": "wal"},
    },
    "scenarios": [
        {
            "id": "import",
            "description": "Load 50k rows.",
            "command": ["python3", "load.py"],
            "direction": "higher-is-better",
        }
    ],
    "metrics": ["rows_per_s", "p95_ms"],
    "tags": ["storage"],
}
TEXT = json.dumps([BASE_FORM], indent=2)
SHIPPED = Path(hypotheses.__file__).parent


def read(lab):
    return Queue.read(Project.locate(lab.queue))


def test_the_base_form_loads_in_both_spellings():
    loaded = Hypothesis.model_validate(BASE_FORM)
    assert (loaded.sandbox_image, loaded.treatment.env, loaded.metrics[1].name) == (
        "python:3.12-slim",
        {"JOURNAL": "wal"},
        "p95_ms",
    )
    snake = {"sandbox_image" if key == "sandboxImage" else key: value for key, value in BASE_FORM.items()}
    assert Hypothesis.model_validate(snake) == loaded


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        f"\n\n{TEXT}\n\n",
        json.dumps(BASE_FORM),
        TEXT.replace("higher-is-better", "Higher is better"),
    ],
    ids=["bom", "crlf", "blank lines", "one object", "letter case"],
)
def test_files_as_people_save_them(lab, text):
    lab.queue.write_bytes(text.encode())
    assert read(lab).hypotheses == [Hypothesis.model_validate(BASE_FORM)]

    added = BASE_FORM | {"id": "another", "description": "Ünïcode\u2028and a line\nbreak, kept as they are."}
    assert queue.append(lab.queue, [added, BASE_FORM]) == ["another"]
    assert read(lab).hypotheses == [Hypothesis.model_validate(entry) for entry in (BASE_FORM, added)]
    assert text.rstrip().removesuffix("]").rstrip().encode() in lab.queue.read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"id": "a"},\n]', "line 2, column 12: a trailing comma"),
        ("[\n// why\n]", "line 2, column 1: a comment"),
        ("[{'id': 1}]", "is no JSON quote"),
        ("{}\n{}", "one array"),
        ("", "the file is empty"),
        ('"text"', "must hold an array"),
        ("[" * 100_000, "nests too deeply"),
        (TEXT.encode("utf-16"), "Save the file as UTF-8"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_an_unreadable_file_names_the_place_and_the_cause(lab, content, message):
    lab.file(lab.queue, content)
    with pytest.raises(MalformedInput, match=message) as caught:
        read(lab)
    assert "queue.json" in str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "Wal Journal"}, "id: must be kebab-case and at most 100 characters, such as 'wal-journal'"),
        ({"id": "first"}, "id: entry 1 has it too"),
        ({"description": "short"}, "description: must have at least 20 characters"),
        ({"Metrics": []}, "unknown key 'Metrics'; did you mean 'metrics'?"),
        ({"treatment": {"environment": {}}}, "treatment: unknown key 'environment'"),
        ({"treatment": {"env": {"FAST": True}}}, 'treatment.env.FAST: must be text; write "true" in quotes'),
        ({"treatment": {"env": {"A B": "1"}}}, "is no variable name"),
        ({"treatment": {"env": {"RESEARCH_SEED": "1"}}}, "is set by the harness"),
        ({"treatment": {"files": {"a": "\ud800"}}}, "surrogate"),
        ({"scenarios": []}, "scenarios: must not be empty"),
        (
            {"scenarios": [{"id": "a", "command": "python3 'my load.py'"}]},
            'scenarios[0].command: must be an array of arguments, not one string; write ["python3", "my load.py"]',
        ),
        (
            {"scenarios": [{"id": "a", "command": ["x"], "timeout": 0}]},
            "scenarios[0].timeout: must be a time above zero",
        ),
        (
            {"scenarios": [{"id": "a", "command": ["x"], "metricsFrom": {"regex": "("}}]},
            "is no regular expression",
        ),
        (
            {"scenarios": [{"id": "a", "command": ["x"], "metricsFrom": {"regex": "(.)"}}]},
            "must name its group",
        ),
        ({"scenarios": [{"id": "a", "command": ["x"], "metricsFrom": "hyperfine"}]}, "add --export-json"),
        ({"metrics": ["a", "a"]}, "'a' is there 2 times"),
        (
            {"metrics": [{"name": "a", "minEffect": "lots"}]},
            "metrics[0].minEffect: must be a number or a percentage",
        ),
        ({"resources": {"memory": 512}}, 'needs a unit, such as "512MB"'),
        ({"space": {"N": {"min": 5, "max": 1}}}, "'min' must be below 'max'"),
        ({"parent": "nobody"}, "no hypothesis 'nobody'"),
        ({"parent": "wal-journal"}, "leads in a circle"),
    ],
)
def test_a_malformed_entry_is_named_by_position_and_field(lab, change, message):
    lab.write(BASE_FORM | {"id": "first"}, BASE_FORM | change, BASE_FORM | {"id": "last"})
    first, wrong, last = read(lab).entries
    assert first.hypothesis
    assert last.hypothesis
    assert "queue.json, entry 2: " in wrong.problem
    assert message in wrong.problem


def test_a_key_given_twice_is_not_guessed_at(lab):
    lab.queue.write_text(TEXT.replace('"JOURNAL": "wal"', '"JOURNAL": "wal", "JOURNAL": "off"'))
    assert "treatment.env.JOURNAL: is given twice" in read(lab).entries[0].problem


def test_any_value_in_any_place_gives_an_entry_and_no_crash(lab):
    rng = random.Random(0)
    project = Project.locate(lab.queue)
    example = json.loads((SHIPPED / "example.json").read_text())
    example |= {"setup": {"command": ["make"]}, "data": ["a"], "parent": "wal-journal", "mutable": ["a"]}
    values = [None, True, 0, -1, 10**400, 1.5, float("nan"), "", "'", "a\0", [], [[]], [None], {}, {"a": []}]
    outcomes = set()
    for _ in range(1500):
        element = json.loads(json.dumps(example))
        place = element
        while True:
            key = rng.choice(list(place) if isinstance(place, dict) else range(len(place)))
            if not isinstance(place[key], dict | list) or not place[key] or rng.random() < 0.4:
                break
            place = place[key]
        place[key] = rng.choice(values)
        entry = Queue.of([element, BASE_FORM], project).entries[0]
        assert (entry.hypothesis is None) == bool(entry.problem)
        if entry.hypothesis:
            assert Hypothesis.model_validate_json(entry.hypothesis.model_dump_json()) == entry.hypothesis
        outcomes.add(entry.hypothesis is None)
    assert outcomes == {True, False}


def test_defaults_come_from_the_parent_then_research_toml(lab):
    lab.file(
        "research.toml",
        '\ufeffmetrics = ["speed"]\r\nsecrets = ["KEY"]\r\n[sweep]\r\ntop_k = 3\r\nmaxTime = "1h30m"\r\n',
    )
    child = {
        "id": "child",
        "description": BASE_FORM["description"],
        "parent": "wal-journal",
        "treatment": {"env": {"N": 1.5}},
    }
    lab.write(BASE_FORM, child)
    parent, child = read(lab).hypotheses
    assert (child.scenarios, child.metrics, child.secrets, child.tags) == (
        parent.scenarios,
        parent.metrics,
        ("KEY",),
        (),
    )
    assert child.treatment.env == {"N": "1.5"}
    options = Project.locate(lab.queue, top_k=5).options
    assert (options.top_k, options.max_time) == (5, 5400)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("metrics = [\n", "not valid TOML"),
        ("[sweep]\njob = 2", "sweep: unknown key 'job'; did you mean 'jobs'"),
    ],
)
def test_a_wrong_research_toml_is_named(lab, text, message):
    lab.file("research.toml", text)
    with pytest.raises(MalformedInput, match=message):
        Project.locate(lab.queue)


def test_a_wrong_option_is_a_usage_error(lab):
    with pytest.raises(UsageError, match="alpha"):
        Project.locate(lab.queue, alpha=0.5)


def test_the_project_is_found_from_a_folder_within_it(lab, monkeypatch):
    lab.write()
    monkeypatch.chdir(lab.file("src/deep/a.py", "").parent)
    assert Project.locate().queue == lab.queue


def test_racing_appends_lose_nothing(lab):
    lab.write()
    batches = [[BASE_FORM | {"id": f"idea-{i}"}, BASE_FORM | {"id": "shared"}] for i in range(24)]
    with ProcessPoolExecutor(4, mp_context=multiprocessing.get_context("spawn")) as pool:
        appended = [name for names in pool.map(queue.append, [lab.queue] * 24, batches) for name in names]
    assert len(appended) == 25
    assert sorted(hypothesis.id for hypothesis in read(lab).hypotheses) == sorted(appended)


def test_the_shipped_schema_is_current_and_takes_the_shipped_queues():
    schema = json.loads((SHIPPED / "schema.json").read_text())
    assert schema == queue_schema(), "Run: python -m research.spec.schema > hypotheses/schema.json"
    starter = Path(queue.__file__).parents[1] / "starter" / "hypotheses" / "queue.json"
    for path in (SHIPPED / "queue.json", SHIPPED / "example.json", starter):
        jsonschema.validate(json.loads(path.read_text()), schema)
        assert all(entry.hypothesis for entry in Queue.read(Project.locate(path)).entries)
    short_forms = {
        "setup": ["make"],
        "data": ["corpus"],
        "sandbox_image": "a",
        "secrets": "KEY",
        "resources": {"memory": "1GB"},
    }
    jsonschema.validate([BASE_FORM, BASE_FORM | short_forms], schema)
    for wrong in ({"metric": []}, {"metrics": [3]}, {"id": "A b"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate([BASE_FORM | wrong], schema)
