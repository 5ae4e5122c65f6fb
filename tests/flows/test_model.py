import json
import re
import socket

import pytest

from research import OverBudget, flows
from research.errors import UsageError
from research.flows.propose_flow import how_many
from research.llm.choice import ROUTER, chosen_model
from research.spec.project import Project
from tests.fake_model import call, cut_off, fenced, last_text, rate_limited, refused, status

PROGRAM = 'import json, os\n\nSCORE = 100\nprint(json.dumps({"score": SCORE + int(os.getenv("BONUS", 0))}))\n'
CONFIG = """
metrics = ["score"]
scenarios = [{{id = "main", command = ["python3", "-S", "program.py"]}}]
mutable = ["*.py", "BONUS"]
{more}
[model]
name = "gpt-4o"
baseUrl = "{url}"
lenses = {{one = "First lens.", two = "Second lens."}}
"""
LINK = """diff --git a/link.py b/link.py
new file mode 120000
--- /dev/null
+++ b/link.py
@@ -0,0 +1 @@
+program.py
\\ No newline at end of file
"""


def idea(name, **treatment):
    return {"id": name, "description": f"An idea that the tests call {name}.", "treatment": treatment}


def score(name, value):
    return idea(name, edits=[{"path": "program.py", "old": "SCORE = 100", "new": f"SCORE = {value}"}])


def everything(body):
    return "\n".join(message["content"] or "" for message in body["messages"])


@pytest.fixture
def model(lab, fake_model):
    """It answers by the first of its `answers` that the prompt mentions."""

    def answer(body):
        found = next((reply for cue, reply in fake_model.answers.items() if cue in everything(body)), None)
        return found(body) if callable(found) else {"proposals": []} if found is None else found

    fake_model.answers, fake_model.script = {}, answer
    fake_model.configure = lambda more="": lab.file(
        "research.toml", CONFIG.format(url=fake_model.url, more=more)
    )
    fake_model.configure()
    lab.file("program.py", PROGRAM)
    return fake_model


def outcomes(proposals):
    return {proposal.id: proposal.outcome for proposal in proposals.considered}


def test_from_an_empty_project_to_an_explained_winner(lab, model):
    def reads_first(body):
        if body["messages"][-1]["role"] != "tool":
            return call("read_file", path="program.py")
        assert "SCORE = 100" in last_text(body)
        return fenced({"proposals": [score("higher", 150)]})

    reading = {"explanation": "It prints a larger number.", "confidence": 0.9, "gaming": True}
    model.answers |= {
        "Verdict: winner": reading | {"evidence": ["+SCORE  = 150", "made up", "tests call higher"]},
        "Verdict: failed": reading | {"evidence": ["ZeroDivisionError"]},
        "First lens": reads_first,
        "Second lens": [score("crash", "1 / 0")],
    }
    lab.queue.parent.rmdir()
    verdicts = lab.run()

    winner, crash = verdicts["higher"], verdicts["crash"]
    assert (winner.verdict, crash.verdict) == ("suspect", "failed")
    assert (winner.explanation.evidence, winner.explanation.confidence) == (("+SCORE = 150",), 0.9)
    assert "games the benchmark" in winner.reason
    assert 'accept = ["model"]' in winner.action
    assert (crash.explanation.evidence, crash.explanation.gaming) == (("ZeroDivisionError",), False)
    entry = json.loads(lab.queue.read_text())[0]
    assert (entry["proposedBy"], list(entry["treatment"])) == ("model", ["patch"])
    assert (lab.root / "program.py").read_text() == PROGRAM
    assert "It prints a larger number." in next(lab.results.path.glob("_runs/*/report.html")).read_text()

    asked = len(model.requests)
    assert lab.run(propose=0)["higher"].explanation == winner.explanation
    assert len(model.requests) == asked

    lab.file("program.py", PROGRAM.replace("100", "200"))
    model.answers = {}
    assert lab.run()["higher"].verdict == "rejected"  # A stale patch cannot undo the later edit.
    told = everything(model.requests[-1].body)
    assert "higher (suspect, but flagged as gaming the benchmark)" in told
    assert "crash (failed)" in told


def test_the_model_is_told_how_it_is_measured_and_what_won(lab, model):
    config = (lab.root / "research.toml").read_text()
    lab.file("research.toml", config.replace('"program.py"]', '"bench.py"]'))
    lab.file("bench.py", "import program  # The benchmark.\n")
    model.answers |= {
        "Verdict:": {"explanation": "It is larger.", "confidence": 1},
        "First lens": [score("higher", 150)],
    }
    lab.run()
    assert "# The benchmark." in last_text(model.requests[-1].body)
    flows.propose(lab.queue)
    told = last_text(model.requests[-1].body)
    for fact in ("score decides: higher is better", "# The benchmark.", "no network", "+SCORE = 150"):
        assert fact in told


def test_a_file_keeps_its_crlf_however_the_model_changes_it(lab, model):
    lab.file("program.py", PROGRAM.replace("\n", "\r\n"))
    last = PROGRAM.splitlines()[-1]
    diff = f"--- a/program.py\n+++ b/program.py\n@@ -3,2 +3,2 @@\n-SCORE = 100\n+SCORE = 2\n {last}\n"
    model.answers["First lens"] = [
        idea("whole", files={"program.py": PROGRAM.replace("100", "1")}, env=None),
        idea("diff", patch=diff),
    ]
    assert flows.propose(lab.queue).appended == ("whole", "diff")
    for patch in lab.queue.parent.glob("patches/*"):
        assert re.findall(rb"(?m)^[-+](?![-+]).*", patch.read_bytes()) in (
            [b"-SCORE = 100\r", b"+SCORE = %d\r" % value] for value in (1, 2)
        )


def test_a_small_context_gets_a_shorter_briefing(lab, model):
    lab.file("research.toml", (lab.root / "research.toml").read_text() + "contextTokens = 3000\n")
    lab.file("large.py", "x = 1\n" * 3000)
    model.answers["First lens"] = [score("higher", 150)]
    assert flows.propose(lab.queue).appended == ("higher",)


def test_a_repair_that_does_not_fit_the_context_loses_no_other_proposal(lab, model):
    lab.file("research.toml", (lab.root / "research.toml").read_text() + "contextTokens = 3000\n")
    model.answers["First lens"] = [score("higher", 150), score("long", "(1, " * 4000)]
    proposals = flows.propose(lab.queue)
    assert proposals.appended == ("higher",)
    assert "Raise contextTokens in [model]" in proposals.failures["the repair of long"]


def test_no_trouble_with_an_explanation_costs_a_verdict(lab, monkeypatch):
    lab.write(lab.entry("better", 150))
    monkeypatch.setenv("OPENAI_BASE_URL", "127.0.0.1:1")
    verdict = lab.run(model="m", propose=0)["better"]
    assert (verdict.verdict, verdict.warnings) == ("winner", ("The model did not check it for gaming.",))


def test_a_proposal_that_no_sweep_can_decide_does_not_stop_the_next(lab, model):
    guarded = '["score", {name = "load", direction = "lower-is-better", guardrail = "1%"}]'
    lab.file("research.toml", (lab.root / "research.toml").read_text().replace('["score"]', guarded))
    load = '"load": 100 + random.Random(os.environ["RESEARCH_SEED"] + str(SCORE)).uniform(-50, 50), "score"'
    lab.file("program.py", "import random\n" + PROGRAM.replace('"score"', load))
    model.answers["First lens"] = [score("noisy", 150)]
    project = Project.locate(lab.queue)
    lab.run(seed=1, reps=5, max_runs=2)
    assert how_many(project, project.model) == 0
    assert lab.run(seed=1, reps=5)["noisy"].verdict == "insufficient-data"
    assert how_many(project, project.model) == 4


def test_duplicates_are_clustered_and_counted_by_source(lab, model):
    lab.write(
        {"id": "bonus", "description": "Try a few bonuses in turn.", "treatment": {}, "space": {"BONUS": [1]}}
    )
    model.answers |= {
        "First lens": [score("first", 150), idea("as-space", env={"BONUS": 1}), score("spare", 170)],
        "Second lens": [score("second", "150  # the same"), score("other", 160)],
    }
    proposals = flows.propose(lab.queue, n_proposals=3, temperature=0.7)

    assert proposals.appended == ("first", "bonus-bonus-1", "other")
    twins = {p.id: p.duplicate_of for p in proposals.considered if p.outcome == "duplicate"}
    assert twins == {"second": "first", "as-space": "bonus-bonus-1"}
    assert (outcomes(proposals)["spare"], proposals.rejected) == ("surplus", 3)
    assert dict(proposals.sources["model:one"]) == {"proposed": 3, "duplicates": 1, "appended": 1}
    assert {request.body["temperature"] for request in model.requests} == {0.7}
    assert set(outcomes(flows.propose(lab.queue, n_proposals=3)).values()) == {"duplicate", "appended"}
    assert len(json.loads(lab.queue.read_text())) == 5


def test_each_refusal_is_kept_and_gets_one_repair(lab, model):
    lab.file("bench_speed.py", "")
    bad = [
        score("typo", "(150"),
        idea("cheat", files={"bench_speed.py": "pass\n"}),
        idea("outside", files={"../x.py": ""}),
        idea("variable", env={"PATH": "/tmp"}),
        idea("stale", edits=[{"path": "program.py", "old": "absent", "new": ""}]),
        idea("nothing"),
        score("measure", 1) | {"metrics": ["wall_s"]},
        "just words",
        idea("long", env={"BONUS": "1" * 200_000}),
        idea("link", patch=LINK),
    ]
    model.answers |= {
        "was never closed": [score("typo", 150)],
        "protected bench_speed.py": [bad[1]],
        "Repair this": refused(),
        "First lens": bad,
    }
    proposals = flows.propose(lab.queue)

    assert proposals.appended == ("typo-2",)
    kept = {row["id"]: row for row in lab.results.proposals().to_pylist()}
    assert (kept["typo-2"]["repairs"], kept["cheat-2"]["outcome"]) == ("typo", "rejected")
    for name, cause in {
        "outside": "leaves the workspace",
        "variable": "PATH is not",
        "stale": "does not contain",
        "nothing": "same files and variables",
        "measure": "unknown key 'metrics'",
        "proposal": "must be an object",
        "long": "over 10,000 characters",
        "link": "symbolic link",
    }.items():
        assert cause in kept[name]["reason"]
    assert sum("cheat" in last_text(request.body) for request in model.requests) == 1
    assert [path.name[:7] for path in lab.queue.parent.glob("patches/*")] == ["typo-2-"]

    model.answers = {}
    flows.propose(lab.queue)
    assert "cheat (refused)" in everything(model.requests[-1].body)


def test_a_failed_set_up_is_repaired_with_its_output(lab, model):
    model.configure('setup = ["python3", "-S", "program.py"]')
    model.answers |= {"NameError": [score("mended", 150)], "First lens": [score("broken", "unknown")]}
    assert outcomes(flows.propose(lab.queue)) == {"broken": "rejected", "mended": "appended"}


def test_a_proposal_builds_on_its_parents_baseline_and_permissions(lab, model):
    lab.file("research.toml", f'[model]\nname = "gpt-4o"\nendpoint = "{model.url}"\nexplain = false\n')
    script = 'echo "{\\"score\\": $(($(cat a) + $(cat b) + BASE))}"'
    baseline = {"files": {"a": "1\n", "b": "10\n"}, "env": {"BASE": "100"}}
    treatment = baseline | {"files": {"a": "2\n", "b": "10\n"}}
    lab.write(lab.entry("by-hand", script=script, baseline=baseline, treatment=treatment))
    model.answers |= {
        "Repair": {"proposals": []},
        "lens": [idea("a", files={"a": "5\n"}), idea("b", files={"b": "5\n"})],
    }
    verdicts = lab.run()
    assert (verdicts["a"].mean_baseline, verdicts["a"].mean_treatment) == (111, 115)
    assert "b" not in verdicts

    lab.queue.write_text(lab.queue.read_text().replace('"100"', '"200"').replace('"10\\n"', '"20\\n"'))
    assert lab.run(propose=0)["a"].mean_treatment == 225  # It does not set the baseline's edits back.


def test_no_secret_reaches_the_model_or_the_results(lab, model, monkeypatch):
    model.key = "key-0123456789"
    monkeypatch.setenv("MY_KEY", model.key)
    monkeypatch.setenv("TOKEN", "token-abcdefgh")
    model.configure('secrets = ["TOKEN"]')
    lab.file("program.py", PROGRAM + "# key-0123456789 token-abcdefgh\n")
    lab.file(".env", "OTHER=hidden-value")
    model.answers["lens"] = lambda body: (
        [idea("bonus", env={"BONUS": 5})] if len(body["messages"]) > 2 else call("search_files", text="-")
    )
    assert flows.propose(lab.queue, api_key_env="MY_KEY").appended == ("bonus",)
    sent = json.dumps([request.body for request in model.requests])
    assert "[secret TOKEN]" in sent
    assert not [word for word in ("key-0123456789", "token-abcdefgh", "hidden-value") if word in sent]


@pytest.mark.parametrize(
    "reply", [status(500), rate_limited(), cut_off('{"proposals": ['), "", "No JSON here."]
)
def test_a_bad_reply_is_asked_for_once_more(lab, model, reply):
    model.answers |= {"First lens": reply, "Second lens": [score("sound", 150)]}
    proposals = flows.propose(lab.queue)
    assert (proposals.appended, list(proposals.failures)) == (("sound",), ["model:one"])
    assert sum("First lens" in everything(request.body) for request in model.requests) == 2
    assert not re.search("max_output_tokens|schema|Reword", proposals.failures["model:one"])


def test_the_queue_is_still_swept_when_the_model_is_down(lab):
    lab.write(lab.entry("better", 150))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = lab.cli(
            "sweep", "--model", "m", "--base-url", f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        )
    (verdict,) = json.loads(done.stdout)
    assert (done.returncode, verdict["verdict"], verdict["explanation"]) == (0, "winner", None)
    assert "Nothing from model:tune" in done.stderr


def test_a_budget_too_small_for_the_model_sends_nothing_and_still_sweeps(lab, model):
    lab.write(lab.entry("better", 150))
    with pytest.raises(OverBudget) as caught:
        lab.run(max_usd=0.01)
    assert (model.requests, caught.value.results[0].verdict) == ([], "winner")


def test_the_command_prints_ids_and_a_count(lab, model):
    model.answers["First lens"] = [score("higher", 150), score("again", 150)]
    done = lab.cli("propose", "-n", 3, "--model", "gpt-4o-mini", "--temperature", 0.7)
    assert json.loads(done.stdout) == {"appended": ["higher"], "rejected": 1}
    assert "model:one: 2 proposed, 1 duplicate, 1 appended." in done.stderr
    assert "same change as higher" in lab.cli("proposals", "--format", "table").stdout
    (line,) = json.loads(lab.cli("budget").stdout)["lines"]
    assert (line["flow"], line["what"], line["tokens"]) == ("propose", "gpt-4o-mini", 30)


def test_which_model_is_chosen(lab, monkeypatch):
    def chosen(key_is_enough=True, **flags):
        settings = chosen_model(Project.locate(lab.queue, **flags), key_is_enough=key_is_enough)
        return settings and (settings.name, settings.base_url, settings.api_key_env)

    monkeypatch.setenv("OPENAI_API_KEY", "unasked")
    assert chosen() is None
    monkeypatch.setenv("TANGLE_API_KEY", "key")
    assert chosen() == ("anthropic/claude-sonnet-4", ROUTER, "TANGLE_API_KEY")
    assert chosen(model="other") == ("other", ROUTER, "TANGLE_API_KEY")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://localhost:1")
    assert chosen(model="claude-x") == ("claude-x", None, None)
    assert chosen(key_is_enough=False) is chosen(model="None") is None
    assert chosen(model="m", base_url="http://localhost:1") == ("m", "http://localhost:1", None)
    with pytest.raises(UsageError, match="Name the model"):
        chosen(base_url="http://localhost:1")
    lab.file("research.toml", '[model]\nname = "m"\nbaseUrl = "http://localhost:1"\napiKeyEnv = "MINE"\n')
    assert chosen(base_url="http://localhost:2") == ("m", "http://localhost:2", None)


def test_without_a_model_the_output_says_so(lab, capfd):
    lab.write(lab.entry("better", 150))
    assert flows.propose(lab.queue).model is None
    assert "No model was used." in capfd.readouterr().err
