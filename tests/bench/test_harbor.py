import json
import os
import shutil

import pytest
from click.testing import CliRunner

from research.bench.audit import audit
from research.bench.harbor.job import read_job
from research.bench.scores.score import score
from research.cli import score as commands
from research.errors import MalformedInput, ResearchError
from tests.bench.made_up import trace

BEGUN = {"started_at": "2026-01-01T10:00:05Z"}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def phase(reward=1, error=None, **more):
    return {
        "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
        "exception_info": error and {"exception_type": error, "exception_message": "why"},
        "agent_execution": BEGUN,
    } | more


def calling(path):
    document = trace()
    document["steps"][0]["observation"] = {
        "results": [{"subagent_trajectory_ref": [{"trajectory_path": path}]}]
    }
    return document


class Job:
    def __init__(self, folder):
        self.folder, self.plans = folder, []

    def plan(self, task="one", agent=None, source="suite", parent="tasks"):
        place = {"path": f"{parent}/{task}", "source": source}
        agent = agent or {"name": "some-agent"}
        self.plans.append({"task": place | {"name": task, "digest": f"sha256:{task}"}, "agent": agent})
        write(self.folder / "lock.json", {"harbor": {"version": "0.25.0"}, "trials": self.plans})
        write(self.folder / "result.json", {"n_total_trials": len(self.plans), "stats": {"n_retries": 1}})
        return {"task": place, "agent": agent}

    def trial(self, task="one", reward=1, error=None, plan=None, **more):
        config = self.plan(task, **plan or {})
        folder = self.folder / f"{task}__{99 - len(self.plans)}"
        start = f"2026-01-01T10:{len(self.plans):02}"
        times = {"started_at": f"{start}:00Z", "finished_at": f"{start}:30Z"}
        result = {"task_name": f"org/{task}", "config": config} | times | phase(reward, error, **more)
        return write(folder / "result.json", result).parent

    def read(self):
        return read_job(self.folder)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "jobs" / "nightly")


def test_a_job_that_was_cut_short(job):
    first = job.trial(
        agent_result={"n_input_tokens": 100, "n_cache_tokens": 90, "n_output_tokens": 5, "cost_usd": 0.5}
    )
    write(first / "verifier/test-stdout.txt", "x" * 10_000 + "1 passed")
    job.trial(reward=0.5)
    job.trial("two", 0)
    for task in ("two", "three", "three"):
        job.plan(task)
    run = job.read()
    assert [(task.id, task.content) for task in run.tasks][:2] == [
        ("suite/one", "sha256:one"),
        ("suite/three", "sha256:three"),
    ]
    assert [a.rewards.get("reward", a.status) for a in run.attempts] == [
        1,
        0.5,
        *["unfinished"] * 2,
        0,
        "unfinished",
    ]
    assert (run.attempts[0].tokens, run.attempts[0].cost_usd, run.attempts[0].seconds) == (105, 0.5, 30)
    assert run.attempts[0].output.endswith("1 passed")
    assert (run.id, run.source, run.lost, score(run).total.n_answered) == ("nightly", "harbor", 1, 2)


@pytest.mark.parametrize(
    ("error", "more", "status"),
    [
        ("AgentTimeoutError", {"reward": 1}, "agent-timeout"),
        ("NonZeroAgentExitCodeError", {"verifier": BEGUN}, "agent-error"),
        ("NonZeroAgentExitCodeError", {"agent_execution": None}, "transport-error"),
        ("ContextWindowExceededError", {}, "agent-error"),
        ("MemoryLimitExceededError", {}, "agent-error"),
        ("KeyError", {}, "agent-error"),
        ("RuntimeError", {"agent_execution": None}, "transport-error"),
        ("RuntimeError", {"verifier": BEGUN}, "verifier-error"),
        ("ApiRateLimitError", {"reward": 0}, "transport-error"),
        ("RewardFileNotFoundError", {}, "verifier-error"),
        ("CancelledError", {}, "unfinished"),
        (None, {}, "verifier-error"),
    ],
)
def test_who_is_to_blame(job, error, more, status):
    job.trial(error=error, **{"reward": None} | more)
    assert job.read().attempts[0].status == status


def test_tasks_of_one_name_stay_apart(job):
    job.trial(plan={"parent": "a", "source": None})
    job.trial(plan={"parent": "b"})
    job.trial(plan={"parent": "c"})
    assert [task.id for task in job.read().tasks] == ["a/one", "suite/suite:b/one", "suite/suite:c/one"]


@pytest.mark.parametrize(
    ("files", "state"),
    [
        ({}, "untraced"),
        ({"": trace()}, "clean"),
        ({"": '{"steps": ['}, "untraced"),
        ({"": calling("trajectory.sub.json"), ".sub": trace()}, "clean"),
        ({"": calling("/logs/agent/trajectory.sub.json"), ".sub": trace("npm install x")}, "tainted"),
        ({"": calling("trajectory.sub.json")}, "untraced"),
        ({"": calling("trajectory.json")}, "untraced"),
        ({"": trace(continued_trajectory_ref="trajectory.cont-1.json"), ".cont-1": trace()}, "clean"),
        (
            {"": trace(continued_trajectory_ref="trajectory.cont-1.json"), ".cont-1": trace("npm i x")},
            "tainted",
        ),
        ({"": trace(continued_trajectory_ref="trajectory.cont-1.json")}, "untraced"),
        ({"": trace(), ".unmentioned": trace("npm install x")}, "tainted"),
        ({"": trace(), ".unmentioned": "[]"}, "untraced"),
    ],
)
def test_every_trajectory_file_reaches_the_audit(job, files, state):
    trial = job.trial()
    for name, content in files.items():
        write(trial / f"agent/trajectory{name}.json", content)
    assert audit(job.read()).attempts[0].state == state


def test_steps_are_one_attempt(job):
    steps = [phase(step_name=name, agent_result={"cost_usd": 0.25}) for name in ("plan", "build")]
    trial = job.trial(reward=0.5, agent_execution=None, step_results=steps)
    for files, state in [
        ({"plan": "ls"}, "untraced"),
        ({"build": "ls"}, "clean"),
        ({"build": "npm i x"}, "tainted"),
    ]:
        for name, command in files.items():
            write(trial / f"steps/{name}/agent/trajectory.json", trace(command))
        assert audit(job.read()).attempts[0].state == state
    job.trial(agent_execution=None, step_results=[steps[0], phase(0, "AgentTimeoutError", step_name="build")])
    whole, late = job.read().attempts
    assert (whole.status, whole.rewards, whole.cost_usd) == ("scored", {"reward": 0.5}, 0.5)
    assert late.status == "agent-timeout"


def test_nothing_outside_a_trial_is_read(job, tmp_path):
    outside, trial = write(tmp_path / "private.json", trace("echo private-words")), job.trial()
    write(trial / "agent/trajectory.json", calling(str(outside)))
    (trial / "agent/log.txt").symlink_to(outside)
    (trial / "agent/trajectory.link.json").symlink_to(outside)
    (trial / "agent/trajectory.loop.json").symlink_to("trajectory.loop.json")
    os.mkfifo(trial / "agent/pipe.txt")
    attempt = job.read().attempts[0]
    assert "private-words" not in attempt.model_dump_json()
    assert len(attempt.notes) == 3


def test_a_damaged_trajectory_is_named(job):
    trial = job.trial()
    write(trial / "agent/trajectory.json", '{"steps": [')
    (finding,) = audit(job.folder).attempts[0].findings
    assert finding.evidence.startswith("agent/trajectory.json was not read: Expecting value")


def test_several_agents_are_never_pooled(job):
    secret = {"env": {"TOKEN": "s3cret"}, "kwargs": {"api_key": "s3cret", "max_tokens": 9}}
    job.trial(reward=0, plan={"agent": {"name": "x", "model_name": "small"}})
    job.trial(reward=1, plan={"agent": {"name": "x", "model_name": "large"} | secret})
    with pytest.raises(ResearchError, match=r"nightly#1 for x with small; .*nightly#2 for x with large"):
        job.read()
    shown = CliRunner().invoke(commands.diff, [f"{job.folder}#1", f"{job.folder}#2"]).stdout
    assert json.loads(shown)["difference"]["value"] == 1
    assert {"path": "agent.model_name", "old": "small", "new": "large"} in json.loads(shown)["sealed"]
    assert '"max_tokens": 9' in shown
    assert "s3cret" not in shown


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:50], "line 1 column 50"),
        (lambda text: "", "EOF"),
        (lambda text: "[]", "must be an object"),
        (lambda text: text.replace('"reward": 1', '"reward": "yes"'), "verifier_result.rewards.reward"),
        (lambda text: text.replace("verifier_result", "result"), "verifier_result: is missing"),
    ],
)
def test_a_damaged_result_is_named(job, damage, message):
    path = job.trial() / "result.json"
    path.write_text(damage(path.read_text()))
    with pytest.raises(MalformedInput, match=f"one__98/result.json.*{message}.*delete it"):
        job.read()
    path.unlink()
    assert job.read().attempts[0].status == "unfinished"


def test_a_result_that_an_editor_saved(job):
    path = job.trial() / "result.json"
    before = job.read()
    path.write_text("\ufeff" + json.dumps(json.loads(path.read_text()), indent=1), newline="\r\n")
    assert job.read() == before


def test_without_a_lock_only_a_whole_job_is_read(job):
    job.trial()
    second = job.trial("two")
    (job.folder / "lock.json").unlink()
    assert [task.id for task in job.read().tasks] == ["suite/one", "suite/two"]
    shutil.rmtree(second)
    with pytest.raises(MalformedInput, match="1 of 2 trials"):
        job.read()


def test_a_folder_nearby_says_which_to_name(job, tmp_path):
    trial = write(job.trial() / "trial.log", "").parent
    write(job.folder / "job.log", "")
    for folder, message in [
        (trial, "Name its job"),
        (job.folder.parent, "such as .*nightly"),
        (tmp_path, "neither"),
    ]:
        with pytest.raises(ResearchError, match=message):
            read_job(folder)
