import shutil

import pytest

from research.coding import NAMES, CodingAgent, locate
from research.coding.locator import _NPM_PLATFORM, PLACE, PROGRAMS
from research.errors import ResearchError, UsageError

pytestmark = pytest.mark.usefixtures("stand_ins")


def program(path, content=b"\x7fELF"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("name", NAMES)
def test_is_json_without_the_key(name, stand_ins):
    agent = locate(name)
    assert CodingAgent.model_validate_json(agent.model_dump_json()) == agent
    assert stand_ins.keys[agent.secrets[0]] not in agent.model_dump_json()
    assert list(agent.mounts.values()) == [stand_ins.folder / PROGRAMS[name].executable]


def test_the_host_follows_the_endpoint(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.setenv("OPENAI_BASE_URL", " HTTP://[::1]:8000/v1/ ")
    assert locate("claude-code").network == ("api.anthropic.com:443",)
    assert locate("codex").network == ("[::1]:8000",)
    agent = locate("Claude-Code", base_url="https://Gateway.example.org/llm")
    assert agent.network == ("gateway.example.org:443",)
    assert agent.env["ANTHROPIC_BASE_URL"] == "https://gateway.example.org/llm"


def test_takes_one_credential_and_says_when_there_is_none(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token")
    assert locate("claude-code").secrets == ("ANTHROPIC_API_KEY",)
    monkeypatch.setenv("ANTHROPIC_API_KEY", " ")
    assert locate("claude-code").secrets == ("CLAUDE_CODE_OAUTH_TOKEN",)
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(ResearchError, match="Set CODEX_API_KEY or OPENAI_API_KEY"):
        locate("codex")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("aider", {}, "Use claude-code or codex"),
        ("codex", {"max_turns": 5}, "cannot limit its turns"),
        ("codex", {"allowed_tools": []}, "cannot choose among its tools"),
        ("codex", {"denied_tools": ["shell"]}, "cannot choose among its tools"),
        ("codex", {"base_url": "http://localhost:1/v1?version=2"}, "has a query"),
        ("codex", {"base_url": "localhost:1"}, "not an HTTP address"),
        ("codex", {"model": " "}, "Give a model's name"),
        ("codex", {"executable": "/no/such/codex"}, "no executable file"),
        ("claude-code", {"max_turns": 0}, "above zero"),
        ("claude-code", {"denied_tools": ["bash"]}, "Did you mean Bash"),
        ("claude-code", {"allowed_tools": "Bash(git *)", "denied_tools": "Bash"}, "both allowed and denied"),
    ],
)
def test_refuses_what_it_cannot_honour(name, settings, message):
    with pytest.raises(UsageError, match=message):
        locate(name, **settings)


def test_claude_has_no_web_tools_unless_they_are_allowed():
    def arguments(**settings):
        return set(PROGRAMS["claude-code"].arguments(locate("claude-code", **settings), None))

    assert "--disallowedTools=Edit,WebFetch,WebSearch" in arguments(denied_tools=["Edit"])
    assert "--tools=" in arguments(allowed_tools=[])
    assert {"--tools=Bash,WebSearch", "--disallowedTools=WebFetch", "--permission-mode=dontAsk"} < arguments(
        allowed_tools=["WebSearch", "Bash(git *)"]
    )


def test_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ResearchError, match="npm install -g @openai/codex"):
        locate("codex")
    program(tmp_path / "codex", b"\xcf\xfa\xed\xfe")
    with pytest.raises(ResearchError, match="no Linux program"):
        locate("codex")


def test_a_script_brings_node_and_its_package_and_nothing_around_it(tmp_path, stand_ins):
    node = program(stand_ins.folder / "node")
    (tmp_path / "package.json").write_text("{}")
    package = tmp_path / "node_modules" / "@anthropic-ai" / "claude-code"
    (tmp_path / "link").symlink_to(program(package / "cli.js", b"#!/usr/bin/env node\n"))
    agent = locate("claude-code", executable=tmp_path / "link")
    assert set(agent.mounts.values()) == {package, node}
    assert agent.command == (f"{PLACE}/node", f"{PLACE}/node_modules/@anthropic-ai/claude-code/cli.js")
    loose = program(tmp_path / "cli.js", b"#!/usr/bin/env node\n")
    assert set(locate("claude-code", executable=loose).mounts.values()) == {loose, node}


def test_codex_from_npm_is_its_native_part_and_the_hash_follows_content(tmp_path):
    scope = tmp_path / "one" / "node_modules" / "@openai"
    script = program(scope / "codex" / "bin" / "codex.js", b"#!/usr/bin/env node\n")
    bundle = scope / f"codex-{_NPM_PLATFORM}" / "vendor" / "linux"
    for part in ("codex-package.json", "bin/codex", "codex-path/rg", "bin/unrelated", "notes.txt"):
        program(bundle / part)
    agent = locate("codex", executable=script)
    assert set(agent.mounts.values()) == {
        bundle / p for p in ("codex-package.json", "bin/codex", "codex-path")
    }
    copied = shutil.copytree(bundle, tmp_path / "two")
    assert locate("codex", executable=copied / "bin" / "codex").binary_hash == agent.binary_hash
    program(copied / "codex-path" / "rg", b"another")
    assert locate("codex", executable=copied / "bin" / "codex").binary_hash != agent.binary_hash
