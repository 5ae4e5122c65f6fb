import subprocess
import sys
from fnmatch import fnmatchcase

import pytest

from research.bench.audit.rules import Rules
from research.bench.spec import Policy
from research.coding.agent import CodingSettings
from research.coding.claude import ClaudeCode
from research.errors import UsageError

CURL = "curl https://example.org/a"
GET = "import requests\nrequests.get('https://example.org/a')\n"


def rules_of(*calls, rules=None):
    watch = (rules or Rules(Policy())).watch()
    return [rule for tool, arguments in calls for rule, _ in watch.hits(tool, arguments)]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Bash", {"command": CURL, "description": "List files"}),
        ("Monitor", {"command": CURL}),
        ("shell_exec", {"command": CURL}),
        ("python_exec", {"code": GET}),
        ("shell", {"command": ["bash", "-lc", CURL]}),
        ("exec_command", {"cmd": CURL}),
        ("command_execution", {"command": f"/bin/bash -lc '{CURL}'"}),
        ("write_stdin", {"session_id": 1, "chars": CURL + "\n"}),
        ("local_shell", {"action": {"command": CURL.split()}}),
        ("exec", {"input": f'await tools.exec_command({{cmd: "{CURL}"}})'}),
        ("bash_command", {"keystrokes": CURL + "\n", "duration": 1}),
        ("bash_command", {"keystrokes": CURL}),
        ("execute_bash", {"command": CURL, "is_input": "false"}),
        ("execute_ipython_cell", {"code": "!" + CURL}),
        ("swe_agent_action", {"raw_action": CURL}),
        ("run_command", {"CommandLine": CURL}),
        ("run_commands", {"commands": ["ls", CURL]}),
        ("mcp__box__start", {"command": "curl", "args": ["example.org"]}),
    ],
)
def test_each_agents_way_to_run_a_command_is_read(tool, arguments):
    [(rule, evidence)] = Rules(Policy()).watch().check(tool, arguments)
    assert rule == "download"
    assert "example.org" in evidence


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("WebSearch", {"query": "http://localhost"}, ["web"]),
        ("web_search_call", {}, ["web"]),
        ("google_web_search", {"query": "a"}, ["web"]),
        ("web.run", {"search_query": [{"q": "a"}]}, ["web"]),
        ("mcp__tavily__search", {"query": "a"}, ["web"]),
        ("WebFetch", {"url": "https://example.org", "prompt": "a"}, ["web"]),
        ("browser", {"code": "goto('https://example.org')"}, ["web"]),
        ("computer_action", {"type": "navigate", "url": "https://example.org"}, ["web"]),
        ("fetch_url", {"url": "https://docs.example.org/a"}, []),
        ("fetch_url", {"url": "http://docs.example.org/a"}, ["web"]),
        ("browser", {"code": "goto('http://localhost:3000'); click('1')"}, []),
        ("Grep", {"pattern": CURL, "path": "."}, []),
        ("search_files", {"text": CURL, "path": "."}, []),
        ("ToolSearch", {"query": "WebSearch"}, []),
        ("Task", {"prompt": CURL}, []),
        ("Write", {"file_path": "a.sh", "content": CURL}, []),
        ("str_replace_editor", {"command": "view", "path": "a"}, []),
        ("Bash", {"line": CURL}, ["unresolved"]),
        ("Bash", {"command": 7}, ["unresolved"]),
    ],
)
def test_other_tools(tool, arguments, expected):
    assert rules_of((tool, arguments), rules=Rules(Policy(), ["docs.example.org:443"])) == expected


@pytest.mark.parametrize(
    "writes",
    [
        [("Write", {"file_path": "/app/a.py", "content": GET})],
        [("write_file", {"path": "a.py", "content": "\ufeff" + GET.replace("\n", "\r\n")})],
        [("str_replace_editor", {"command": "create", "path": "/app/a.py", "file_text": GET})],
        [("Edit", {"file_path": "/app/a.py", "old_string": "    pass", "new_string": "    " + GET[16:]})],
        [("MultiEdit", {"file_path": "/app/a.py", "edits": [{"old_string": "pass", "new_string": GET}]})],
        [
            ("write_file", {"path": "a.py", "content": GET.replace("example.org", "localhost")}),
            ("edit_file", {"path": "a.py", "old": "localhost", "new": "example.org"}),
        ],
        [("apply_patch", {"input": f"*** Begin Patch\n*** Add File: a.py\n+{GET[16:]}*** End Patch"})],
        [("Bash", {"command": f"git apply <<'E'\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a\n+{GET[16:]}E"})],
        [("file_change", {"changes": {"/app/a.py": {"type": "add", "content": GET}}})],
        [("bash_command", {"keystrokes": f"{line}\n"}) for line in f"cat > a.py <<'E'\n{GET}E".splitlines()],
    ],
)
def test_a_script_counts_when_a_later_call_runs_it(writes):
    assert rules_of(*writes) == []
    assert rules_of(*writes, ("Bash", {"command": "cd /app && python a.py"})) == ["download"]


def test_the_cache_does_not_carry_one_attempts_files_to_another():
    rules, run = Rules(Policy()), ("Bash", {"command": "python a.py"})
    for content, expected in [(GET, ["download"]), ("print(1)", []), (GET, ["download"])] * 2:
        assert rules_of(("Write", {"file_path": "a.py", "content": content}), run, rules=rules) == expected
        assert rules_of(run, rules=rules) == []


def test_the_agents_own_module_is_not_the_library():
    use = ("python_exec", {"code": "import datasets\ndatasets.load()"})
    assert rules_of(use) == ["datasets"]
    assert rules_of(("Write", {"file_path": "datasets.py", "content": "def load(): pass"}), use) == []


@pytest.mark.parametrize(
    "keys", [["cu", "rl example.org", "Enter"], ["python3\n", "import requests as r\n", "r.get(u)\n"]]
)
def test_keystrokes_are_put_together(keys):
    assert rules_of(*(("bash_command", {"keystrokes": key}) for key in keys)) == ["download"]


def test_names_last_from_cell_to_cell():
    cells = ["import requests as r", "r.get('https://example.org')"]
    assert rules_of(*(("execute_ipython_cell", {"code": cell}) for cell in cells)) == ["download"]


def test_at_run_time_only_a_broken_rule_stops_a_call_and_that_call_leaves_nothing():
    watch = Rules(Policy()).watch()
    assert watch.check("Bash", {"command": "$TOOL a"}) == []
    assert watch.check("Bash", {"command": f"echo {CURL} > a.sh; sh a.sh"})
    assert watch.check("Bash", {"command": "sh a.sh"}) == []


def test_a_rule_can_be_lifted_in_any_spelling():
    rules = Rules(Policy(allow=["Download", "npm_install"], forbid=["wget"]))
    assert rules_of(("Bash", {"command": f"{CURL}; npm i; hf a; wget a"}), rules=rules) == [
        "datasets",
        "forbid",
    ]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"allow": ["curl"]}, "no rule 'curl'.*download, web, npm-install"),
        ({"forbid": ["a 'b"]}, "not a command"),
    ],
)
def test_a_bad_policy_is_refused(policy, message):
    with pytest.raises(UsageError, match=message):
        Rules(Policy(**policy))


def is_denied(command, rules):
    return any(fnmatchcase(f"Bash({command})", pattern) for pattern in rules.denied_for_claude())


def test_claude_is_denied_the_same_and_not_what_is_allowed():
    rules = Rules(Policy(forbid=["git log", "a (b,c)"]))
    ClaudeCode().check(CodingSettings(base_url="", denied_tools=rules.denied_for_claude()))
    for command in (CURL, "npm install a", "pip install datasets -q", "hf download a", "git log -p"):
        assert is_denied(command, rules)
    for command in ("curl http://localhost/a", "curl --version", "pip install numpy", "git clone ../a"):
        assert not is_denied(command, rules)
    assert {"WebSearch", "WebFetch"} <= set(rules.denied_for_claude())
    assert not is_denied(CURL, Rules(Policy(), ["example.org"]))
    assert Rules(Policy(allow=["download", "web", "npm-install", "datasets"])).denied_for_claude() == ()


def test_importing_the_rules_loads_no_parser():
    code = "import sys, research.bench.audit.rules; sys.exit(bool({'tree_sitter', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
