"""Three real sweeps of one project: a screen, one that continues it, and one that keeps most verdicts."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from research import Results
from research.cli import main

MARKUP = "<script>alert(1)</script> $\\frac{ & {{7*7}}"
SCORE = """\
. ./conf.sh
case $MODE in
crash) printf '<img src=//x.invalid> \\033[31mno\\377 memory\\n' >&2; exit 3 ;;
silent) echo 'forgot the metrics'; exit 0 ;;
esac
noise=$(( (RESEARCH_SEED % 89 * (${SALT:-1} + 3)) % 89 % 9 ))
printf '{"score": %s, "%s": %s}\\n' $((${SCORE:-1000} + BONUS + noise)) "$1" $((${DELAY:-1000} + noise))
"""
BEFORE = {
    "score.sh": SCORE.encode(),
    "conf.sh": b"BONUS=0\n",
    "gone.txt": b"old\n",
    "image.bin": bytes(range(256)),
    "tool.sh": b"true\n",
    "windows.txt": b"one\r\ntwo\r\n",
    "unended.txt": b"one\ntwo\n",
    "becomes-link": b"text\n",
    "long.txt": b"".join(b"line %d\n" % number for number in range(5000)),
}
AFTER = {
    "conf.sh": b"BONUS=8200\n",
    "image.bin": bytes(reversed(range(256))),
    "windows.txt": b"one\r\nthree\r\n",
    "unended.txt": b"one\ntwo",
    "latin.txt": b"caf\xe9\n",
    "empty": b"",
    'new folder/résumé "1".txt': b"<b>bold</b>\n",
    "long.txt": BEFORE["long.txt"].replace(b"line 4000\n", b"changed\n"),
}


def git(folder, *arguments, stdin=None):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    env = plain | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *identity, *arguments]
    return subprocess.run(
        command, cwd=folder, env=env, input=stdin, stdout=subprocess.PIPE, check=True
    ).stdout


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def commit(root):
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--message", "Change")


def hypothesis(name, treatment, **more):
    return {
        "id": name,
        "description": f"A description with {MARKUP} in it.",
        "workspace": "my äpp",
        "treatment": treatment,
        "scenarios": [{"id": "only", "command": ["sh", "score.sh", MARKUP.replace("\\", "")]}],
        "metrics": ["score"],
        **more,
    }


def queue(*, last):
    delay = {"name": MARKUP.replace("\\", ""), "direction": "lower-is-better"}
    pair = [{"id": name, "command": ["sh", "score.sh", delay["name"]]} for name in ("small", MARKUP)]
    return [
        hypothesis("renamed" if last else "all-kinds", {"gitRef": "all-kinds"}),
        hypothesis("variables", {"env": {"SCORE": "2000", "NOTE": "it's\ndiff --git a/x b/x"}}),
        hypothesis(
            "both",
            {"files": {"conf.sh": "BONUS=500\n", "tests/check.txt": "x\n"}, "env": {"SALT": "2"}},
            baseline={"env": {"OLD": "1"}, "files": {"conf.sh": "BONUS=1\n"}},
        ),
        hypothesis("quicker", {"env": {"DELAY": "500"}}, metrics=[delay], scenarios=pair),
        hypothesis(
            "guarded",
            {"env": {"SCORE": "3000", "DELAY": "2000"}},
            metrics=["score", delay | {"guardrail": "5%"}],
        ),
        hypothesis("retried", {"files": {"conf.sh": f"BONUS={700 if last else -840}\n"}}),
        hypothesis("no-op", {"env": {"UNUSED": "1"}}),
        hypothesis("crash", {"env": {"MODE": "crash"}}),
        hypothesis("silent", {"env": {"MODE": "silent"}}),
        *(hypothesis(f"unfair-{n}", {"env": {"N": n}}, baseline={"env": {"MODE": "crash"}}) for n in "12"),
        hypothesis("twin", {"env": {"UNUSED": "1"}}),
        {"id": MARKUP},
    ]


def build(root):
    from research.flows import screen, sweep

    app = root / "my äpp"
    write(app, BEFORE)
    write(root, {".gitignore": b"research-results\n"})
    git(root, "init", "--quiet", "--initial-branch=main")
    commit(root)
    git(root, "switch", "--quiet", "--create", "all-kinds")
    write(app, AFTER)
    (app / "gone.txt").unlink()
    (app / "tool.sh").chmod(0o755)
    (app / "becomes-link").unlink()
    (app / "becomes-link").symlink_to("conf.sh")
    commit(root)
    git(root, "switch", "--quiet", "main")
    for night, flow in enumerate((screen, sweep, sweep)):
        write(
            root,
            {"hypotheses/queue.json": json.dumps(queue(last=night == 2)).encode(), "note": b"%d" % night},
        )
        commit(root)
        flow(
            root / "hypotheses/queue.json",
            seed=1,
            sandbox="bubblewrap",
            **({"watch_runs": 0} if night else {}),
        )


@dataclass
class Nights:
    root: Path
    markup = MARKUP
    git = staticmethod(git)

    def __post_init__(self):
        self.results = Results(self.root / "research-results")
        self.screen, self.full, self.last = self.results.run_ids()

    def file(self, run_id, name=""):
        return self.results.path / "_runs" / run_id / name

    def kill(self, run_id, **changes):
        """Leave the sweep as SIGKILL would have, just before its verdicts."""
        self.file(run_id, "verdicts.parquet").unlink()
        changes = {"state": "running", "finished_at": None, "n_runs": 0, "verdict_counts": {}} | changes
        manifest = self.results.manifest(run_id).model_copy(update=changes)
        self.file(run_id, "manifest.json").write_text(manifest.model_dump_json())


@pytest.fixture(scope="session")
def swept(tmp_path_factory, worker_id, research_home):
    """Parallel workers share the sweeps."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent
    with FileLock(base / "nights.lock"):
        if not (base / "nights").exists():
            draft = tmp_path_factory.mktemp("nights")
            build(draft)
            draft.rename(base / "nights")
    return base / "nights"


@pytest.fixture
def nights(swept, tmp_path, monkeypatch):
    """A private copy, as the current folder, with none of the caches that the sweeps filled."""
    root = shutil.copytree(swept, tmp_path / "project", symlinks=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("RESEARCH_HOME", str(tmp_path / "empty-home"))
    return Nights(root)


@pytest.fixture
def command(monkeypatch, capsysbinary):
    """Runs the command in this process. Gives the exit code, stdout as bytes, and stderr as text."""
    monkeypatch.setattr(
        "research._util.stdio.outlive_readers", lambda: None
    )  # It would write past the capture.

    def run(*arguments):
        capsysbinary.readouterr()
        monkeypatch.setattr(sys, "argv", ["research", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capsysbinary.readouterr()
        return end.value.code or 0, out, err.decode()

    return run
