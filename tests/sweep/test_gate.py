import pytest

from research.experiment import gate
from research.experiment.pinner import pin
from research.spec.project import Project
from research.spec.queue import Queue


def gated(lab, *entries, **options):
    lab.write(*entries)
    project = Project.locate(lab.queue, **options)
    queue = Queue.read(project)
    batch = pin(project, queue.candidates)
    return gate.rule(batch.questions, queue.templates).applied_to(batch)


@pytest.mark.parametrize(
    ("treatment", "reason"),
    [
        ({"files": {"../escape": ""}}, "leaves the workspace"),
        ({"files": {"./same.txt": "same"}}, "same files and variables"),
        ({"files": {"a.py": "def f(:\n"}}, "a.py does not parse"),
        ({"files": {"a.py": "return 1\n"}}, "outside function"),
        ({"files": {"a.py": "(" * 10_000}}, "a.py does not parse"),
        ({"files": {"conf/A.JSON": "{,}"}}, "A.JSON does not parse"),
        ({"files": {"a.toml": "a = "}}, "a.toml does not parse"),
        ({"patch": "absent.patch"}, "no patch file"),
        ({"files": {"a.py": "\ufeffprint(1)\r\n"}}, None),
        ({"files": {"a.py": "type Pair = tuple[int, int]\n"}}, None),
        ({"files": {"tsconfig.json": "// still with comments\n{}"}}, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_needs_no_sandbox_to_be_refused(lab, treatment, reason):
    lab.file("same.txt", "same")
    lab.file("tsconfig.json", "// with comments\n{}")
    batch = gated(lab, lab.entry("idea", treatment=treatment))
    if reason is None:
        assert not batch.stopped
    else:
        assert batch.stopped[0].verdict == "rejected"
        assert reason in batch.stopped[0].reason


def test_the_same_change_in_another_form_is_a_duplicate(lab):
    lab.file("a", "1\n")
    lab.file("hypotheses/a.patch", "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n")
    batch = gated(
        lab,
        lab.entry("as-file", treatment={"files": {"a": "2\n"}}),
        lab.entry("as-patch", treatment={"patch": "hypotheses/a.patch"}),
        lab.entry("other-metric", treatment={"files": {"a": "2\n"}}, metrics=["wall_s"]),
    )
    assert [(entry.id, entry.duplicate_of) for entry in batch.stopped] == [("as-patch", "as-file")]
    assert len({question.group for question in batch.questions}) == 1


@pytest.mark.parametrize(
    ("proposal", "shared", "reason"),
    [
        ({"treatment": {"files": {"model.py": "x = 2"}, "env": {"RATE": 2}}}, {}, None),
        ({"treatment": {"files": {"score.py": ""}}}, {}, "score.py is not"),
        ({"treatment": {"env": {"PYTHONPATH": "."}}}, {}, "PYTHONPATH is not"),
        (
            {"treatment": {"files": {"src/new.py": ""}, "env": {"TUNE_A": 1}}},
            {"mutable": ["src/", "TUNE_*"]},
            None,
        ),
        (
            {"treatment": {"files": {"src/conftest.py": ""}}},
            {"mutable": ["src/"]},
            "protected src/conftest.py",
        ),
        (
            {"treatment": {"env": {"RATE": 2}}, "metrics": ["easier"]},
            {},
            "metrics: a model's proposal cannot set this",
        ),
        (
            {"treatment": {"files": {"score.py": ""}}, "mutable": ["*"]},
            {},
            "mutable: a model's proposal cannot set this",
        ),
        ({"treatment": {"files": {"score.py": "{{N}}"}}, "space": {"N": [1]}}, {}, "space: a model's"),
    ],
)
def test_a_model_changes_only_what_is_mutable(lab, proposal, shared, reason):
    parent = lab.entry("parent", treatment={"files": {"model.py": "x = 1"}, "env": {"RATE": 1}}, **shared)
    child = {
        "id": "child",
        "description": "A proposal from a model.",
        "parent": "parent",
        "proposedBy": "model",
    }
    stopped = gated(lab, parent, child | proposal).stopped
    assert [reason in entry.reason for entry in stopped] == ([True] if reason else [])


def test_a_model_cannot_make_its_own_rules(lab):
    parent = lab.entry("parent", treatment={"env": {"RATE": 1}})
    model = {
        "description": "A proposal from a model.",
        "proposedBy": "model",
        "treatment": {"files": {"score.py": ""}},
    }
    rootless = lab.entry("rootless", mutable=["*"]) | model
    offspring = [model | {"id": f"of-{name}", "parent": name} for name in ("parent", "of-parent", "rootless")]
    assert [question.id for question in gated(lab, parent, rootless, *offspring).questions] == ["parent"]


def seal(lab, change=None, **options):
    (question,) = gated(lab, lab.entry("idea", 150, data=["corpus"]) | (change or {}), **options).questions
    return question.seal


def test_every_input_is_sealed(lab, monkeypatch):
    monkeypatch.setenv("TOKEN", "x")
    lab.file("corpus/rows", "1")
    scenario = lab.entry("idea")["scenarios"][0]
    changes = [
        {},
        {"treatment": {"env": {"SCORE": 151}}},
        {"treatment": {"env": {"SCORE": 150}, "files": {"a": ""}}},
        {"baseline": {"env": {"SCORE": 1}}},
        {"baseline": {"files": {"a": ""}}},
        *(
            {"scenarios": [scenario | c]}
            for c in (
                {"command": ["x"]},
                {"timeout": 5},
                {"direction": "lower-is-better"},
                {"metricsFrom": "a.json"},
            )
        ),
        *({"metrics": m} for m in (["other"], ["score", "b"], [{"name": "score", "minEffect": "1%"}])),
        {"setup": ["make"]},
        {"resources": {"cores": 1}},
        {"network": True},
        {"secrets": ["TOKEN"]},
        {"data": {"elsewhere": "corpus"}},
    ]
    seals = [seal(lab, change) for change in changes]
    seals += [
        seal(lab, **{name: value})
        for name, value in {"seed": 0, "alpha": 0.01, "reps": 6, "max_reps": 9, "top_k": 1}.items()
    ]
    for name in ("source.py", "corpus/more", ".venv/lib/python3.11/site-packages/edited.py"):
        lab.file(".venv/pyvenv.cfg", "")
        if name.startswith(".venv"):
            lab.file(".venv/bin/python3", "")
            seals.append(seal(lab))
        lab.file(name, "")
        seals.append(seal(lab))
    monkeypatch.setattr("research.experiment.seal.__version__", "99")
    seals.append(seal(lab))
    assert len(set(seals)) == len(seals)


def test_words_budgets_results_and_other_entries_are_not_sealed(lab):
    lab.file("corpus/rows", "1")
    before = seal(lab)
    for name in ("research-results/idea/1.json", "hypotheses/another.patch", ".env", "__pycache__/a.pyc"):
        lab.file(name, "")
    lab.file("research.toml", "[sweep]\nmaxRuns = 10")
    words = {"id": "renamed", "description": "Quite other words for it.", "tags": ["a"]}
    assert seal(lab, words, jobs=2, max_time="1h", fresh=True) == before
