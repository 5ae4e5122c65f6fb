import asyncio
import os

import pytest

from research.agent import Agent, Model, ToolError
from research.agent.toolbox import open_sandbox, sandbox_tools
from research.errors import UsageError
from research.sandbox import backends, machine
from research.sandbox.contract import RuntimeRequest, SandboxSpec
from research.spec.hypothesis import Resources
from research.workspace.layers import lay
from research.workspace.snapshot import snapshot
from tests.fake_model import calls


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "prøject"
    root.mkdir()
    (root / "data.txt").write_text("original\n")
    (root / ".env").write_text("KEY=secret\n")
    return root


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.docker)])
def where(request):
    return (
        {"image": os.environ["RESEARCH_TEST_IMAGE"]}
        if request.param == "docker"
        else {"sandbox": "bubblewrap"}
    )


def test_an_agents_calls_take_turns_in_a_private_copy(folder, where, fake_model, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "secret")
    steps = [("shell_exec", {"command": f"sleep 0.0{4 - n}; echo {n} >>data.txt"}) for n in range(4)]
    last = "ls -A; echo $HOST_ONLY$GIVEN; echo no >&2; exit 3"
    fake_model.queue(calls(*steps), calls(("shell_exec", {"command": last})), "Done.")
    with open_sandbox(folder, env={"GIVEN": "given"}, **where) as box:
        result = Agent("a", Model("m", base_url=fake_model.url), tools=box.tools).run_sync("Go.")
        assert box.export() == box.export("data.txt") == {"data.txt": b"original\n0\n1\n2\n3\n"}
    assert result.turns[1].tool_results[0].content == "exit code 3\nstdout:\ndata.txt\ngiven\nstderr:\nno"
    assert (folder / "data.txt").read_text() == "original\n"
    with pytest.raises(UsageError, match="is closed"):
        asyncio.run(box.tools[1]("true"))


def test_after_a_limit_the_model_is_told_and_gets_a_new_sandbox(folder, where):
    with open_sandbox(folder, resources={"output": "1MB"}, **where) as box:
        with pytest.raises(ToolError, match=r"limit on output\. The next command gets a new sandbox"):
            asyncio.run(box.tools[1]("rm data.txt; yes"))
        assert asyncio.run(box.tools[1]("cat data.txt")) == "exit code 0\nstdout:\noriginal"
        assert box.restarts == 1


def test_runs_python_as_it_is_written(folder):
    with open_sandbox(folder, sandbox="bubblewrap") as box:
        python = box.tools[0]
        code = "text = '''$(é) \"\\\\\n'''\nprint(text + open('data.txt').read())\n1 / 0"
        told = asyncio.run(python(code))
        assert told.startswith('exit code 1\nstdout:\n$(é) "\\\noriginal\n\nstderr:\nTraceback')
        long = asyncio.run(python("print('x' * 10**6, 'end')"))
        assert ("its last 16,000 bytes" in long, long[-5:], len(long) < 16_100) == (True, "x end", True)
        for source, cause in {"\0": "NUL", "#" * 130_000: "in parts"}.items():
            with pytest.raises(ToolError, match=cause):
                asyncio.run(python(source))


def test_a_cancelled_call_that_still_waits_never_runs(folder):
    async def cancel_second(shell):
        first, second = (asyncio.create_task(shell(command)) for command in ("sleep 1", "touch late"))
        await asyncio.sleep(0)
        second.cancel()
        await first

    with open_sandbox(folder, sandbox="bubblewrap") as box:
        asyncio.run(cancel_second(box.tools[1]))
        assert list(box.export()) == ["data.txt"]


def test_tools_over_an_open_sandbox_refuse_all_after_a_timeout(folder, where):
    tree, stops = snapshot(folder).tree, []
    request = RuntimeRequest(image=where.get("image"), project=folder, workspace=folder, tree=tree)
    runtime = backends.pin(where.get("sandbox"), request)
    spec = SandboxSpec(runtime=runtime, workspace=lay(tree, files={}), limits=machine.limits_for(Resources()))
    with backends.backend(runtime.backend).open(spec) as sandbox:
        patient = sandbox_tools(sandbox)[1]
        hasty = sandbox_tools(sandbox, timeout=0.2, on_stop=stops.append)[1]
        asyncio.run(patient("echo made >new"))
        assert sandbox.export("new") == {"new": b"made\n"}
        with pytest.raises(ToolError, match="runs no more commands"):
            asyncio.run(hasty("sleep 600"))
        for shell in (hasty, patient):
            with pytest.raises(ToolError, match="An earlier command passed the time limit"):
                asyncio.run(shell("true"))
    assert stops == ["A command passed the time limit of 0.2 s."]


def test_there_is_no_way_to_run_on_the_host(folder):
    with pytest.raises(UsageError, match="needs an open sandbox"):
        sandbox_tools(folder)
    for place, settings, cause in [
        (folder, {"sandbox": "none"}, "never runs on the host"),
        (folder, {"resources": {"memory": "lots"}}, "resources.memory"),
        (folder / "absent", {}, "not a folder"),
    ]:
        with pytest.raises(UsageError, match=cause), open_sandbox(place, **settings):
            pass
