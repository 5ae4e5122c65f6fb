import os
import shutil

import pytest

from research.bench import runner
from research.bench.runner import contents, host_access
from research.bench.runner.config import Networked
from research.errors import MalformedInput, Rejected, TransportError, UsageError
from tests.bench.task_kit import IMAGE, attempt, load, pin, resolved, sh, verdict, write

COMPOSE = "environment/docker-compose.yaml"
DOCKERFILE = "environment/Dockerfile"


def test_content_covers_every_file_and_not_the_path(tmp_path):
    one = write(tmp_path / "one", files={".gitignore": "*", "environment/.env": "A=1"})
    (one / "environment" / "empty").mkdir()
    other = shutil.copytree(one, tmp_path / "øther place")
    first = load(one)
    assert first.content == load(other).content
    assert {"environment/.env", "environment/empty", "tests/test.sh"} <= first.files.keys()
    (other / "environment" / ".env").write_text("A=2")
    assert first.content != load(other).content


def test_a_task_is_read_as_windows_saves_it(tmp_path):
    files = {"instruction.md": "\ufeff<!-- a CANARY -->\r\n\r\nDo it.\r\n"}
    task = load(
        write(
            tmp_path,
            '\ufeffversion = "1.0"\r\nsources = []\r\n[environment]\r\nmemory = "2g"\r\n',
            files=files,
        )
    )
    assert task.steps[0].instruction == "Do it.\n"
    assert task.containers[0].settings.memory_mb == 2048


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.toml": None}, "has no task.toml"),
        ({"task.toml": "[agent\n"}, r"task.toml is not valid TOML.*line 1"),
        (
            {"task.toml": "[agent]\ntimeout_secs = 1"},
            "agent: unknown key 'timeout_secs'; did you mean 'timeout_sec'",
        ),
        ({"task.toml": "[Verifer]"}, "did you mean 'verifier'"),
        ({"task.toml": "[verifier]\ntimeout_sec = nan"}, "verifier.timeout_sec"),
        ({"task.toml": '[environment]\nworkdir = "app"'}, "environment.workdir: must be an absolute"),
        ({"task.toml": '[[steps]]\nname = "../x"'}, r"steps\[0\].name"),
        ({"task.toml": '[[steps]]\nname = "x"'}, "no file steps/x/instruction.md"),
        ({"instruction.md": "\n"}, "instruction.md is empty"),
        ({"instruction.md": b"\xff\xfe"}, "not UTF-8"),
        ({"tests/test.sh": None}, "no tests/test.sh"),
        ({"tests/test.sh": "#!/bin/sh\r\n"}, "Windows line ends"),
        ({COMPOSE: "services: ["}, "docker-compose.yaml, line 1"),
    ],
)
def test_a_bad_task_is_explained(tmp_path, files, message):
    with pytest.raises(MalformedInput, match=message):
        load(write(tmp_path, files=files))


@pytest.mark.parametrize(
    ("files", "feature"),
    [
        ({"task.toml": '[environment]\nos = "Windows"'}, "Windows"),
        ({"task.toml": '[environment.tpu]\ntype = "v4"'}, "TPUs"),
        ({"task.toml": '[[environment.mcp_servers]]\nname = "x"'}, "MCP servers"),
        ({"task.toml": '[environment]\nskills_dir = "/s"'}, "skills"),
        ({"task.toml": 'artifacts = [{source = "/x", service = "db"}]'}, "sidecar services"),
        ({"trajectory.json": "{}"}, "earlier conversation"),
        ({COMPOSE: "services:\n  main:\n  db:\n    image: x"}, r"sidecar services \(db\)"),
        ({COMPOSE: "services:\n  main:\n    privileged: true"}, "`privileged`"),
        ({COMPOSE: "services:\n  main:\n    volumes: ['/data:/data']"}, "`volumes`"),
        ({COMPOSE: "services:\n  main:\n    network_mode: host"}, "`network_mode`"),
    ],
)
def test_what_is_lacking_is_refused_by_name(tmp_path, files, feature):
    with pytest.raises(Rejected, match=feature):
        load(write(tmp_path, files=files))


def test_a_harmless_compose_file_is_obeyed(tmp_path):
    text = "services:\n  main:\n    network_mode: none\n    command: sleep infinity\n    environment: [A=b]"
    folder = write(
        tmp_path,
        '[agent]\nnetwork_mode = "public"',
        solve='[ "$A" = b ] && touch done',
        files={COMPOSE: text},
    )
    assert load(folder).steps[0].agent.network_mode == "no-network"
    assert verdict(attempt(folder)) == ("scored", 1)


def test_links_are_followed_inside_the_task_only(tmp_path):
    folder = write(tmp_path / "task", files={"shared.txt": "x"})
    (folder / "tests" / "data").symlink_to("../shared.txt")
    assert load(folder).files["tests/data"] == load(folder).files["shared.txt"]
    (tmp_path / "private").write_text("x")
    (folder / "tests" / "more").symlink_to(tmp_path / "private")
    with pytest.raises(MalformedInput, match="tests/more links to nothing in"):
        load(folder)
    (folder / "tests" / "more").unlink()
    os.mkfifo(folder / "pipe")
    with pytest.raises(MalformedInput, match="pipe is no file"):
        load(folder)


def test_ignored_tests_are_not_copied(tmp_path):
    files = {
        ".harborignore": "*.log\nraw/",
        "a.log": "",
        "raw/b": "",
        "c/.harborignore": "!d.log",
        "c/d.log": "",
    }
    task = load(write(tmp_path, files={f"tests/{path}": text for path, text in files.items()}))
    assert sorted(contents.placed(task.tree, ["tests"], "/tests")) == ["/tests/c/d.log", "/tests/test.sh"]


@pytest.mark.parametrize(
    ("mode", "asked", "left"),
    [
        ("public", [], ["*.a.org", "10.0.0.5", "x.b.org:443"]),
        ("no-network", [], []),
        ("allowlist", ["c.org", "a.org"], []),
        ("allowlist", ["y.a.org", "*.b.org", "10.0.0.0/8"], ["10.0.0.5", "x.b.org:443", "y.a.org"]),
    ],
)
def test_the_narrower_network_wins(mode, asked, left):
    table = Networked(network_mode=mode, allowed_hosts=asked)
    assert list(host_access.hosts(["*.a.org", "10.0.0.5", "x.b.org:443"], table)) == left


def test_a_task_gets_only_the_variables_that_the_spec_names(tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "judge-key-0123")
    monkeypatch.setenv("OTHER", "private")
    toml = '[verifier.env]\nA = "${JUDGE_KEY}"\nB = "${OTHER:-plain}"'
    folder = write(tmp_path, toml, test='echo "$A $B ${JUDGE_KEY:-unset}"; echo 1 >/logs/verifier/reward.txt')
    with pytest.raises(UsageError, match=r"JUDGE_KEY.*agent.secrets"):
        runner.check(pin(folder), resolved("nop"))
    assert "[secret JUDGE_KEY] plain unset" in attempt(folder, sh(":", secrets="JUDGE_KEY")).output


def test_the_oracle_needs_a_solution(tmp_path):
    with pytest.raises(UsageError, match=r"no solution/solve\.sh"):
        runner.check(pin(write(tmp_path, solve=None)), resolved("oracle"))


@pytest.mark.parametrize("toml", ['[environment]\ndocker_image = "x"', "[agent]\nuser = 1000"])
def test_bubblewrap_refuses_what_it_cannot_give(tmp_path, toml):
    with pytest.raises(UsageError, match="sandbox: docker"):
        pin(write(tmp_path, toml))


@pytest.mark.docker
def test_a_dockerfile_is_built_once_and_sealed_by_its_base(tmp_path):
    text = (
        f"ARG BASE={IMAGE}\nFROM ${{BASE}} AS first\nCOPY note /\nfrom \\\n first\n"
        "COPY --from=first /note /srv/\nENV COLOUR=red\nWORKDIR /srv\n"
    )
    test = '[ "$COLOUR $PWD" = "red /srv" ] && [ -f note ] && echo 1 >/logs/verifier/reward.txt'
    folder = write(tmp_path, test=test, files={DOCKERFILE: text, "environment/note": str(tmp_path)})
    planned = pin(folder, None, build=False)
    assert planned.provenance["image_id"] is None
    ready = pin(folder, None)
    assert ready.sealed == planned.sealed
    assert list(ready.sealed["from"]) == [IMAGE]
    assert verdict(attempt(folder, "nop", "docker")) == ("scored", 1)
    (folder / "instruction.md").write_text("Something else.")
    assert pin(folder, None, build=False).provenance["image_id"] == ready.provenance["image_id"]


@pytest.mark.docker
@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("FROM {}\nRUN <<END\nfrom os import path\nEND", Rejected, "BuildKit for a here-document"),
        ("RUN ls", MalformedInput, "names no image"),
        ("FROM {}\nCOPY absent /", TransportError, "does not build"),
        ('FROM {}\nENTRYPOINT ["sh", "-c", "sleep 60 & exec $0 $@"]', Rejected, "background service"),
    ],
)
def test_an_image_that_cannot_serve_is_refused(tmp_path, monkeypatch, text, error, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(error, match=message):
        pin(write(tmp_path, files={DOCKERFILE: text.format(IMAGE)}), None)
