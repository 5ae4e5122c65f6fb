import json
import os
import pty
import subprocess
import sys

import pytest

from research import __version__


def test_help_is_quick_because_it_loads_nothing_heavy(lab):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "research", "--help"],
        capture_output=True,
        text=True,
        cwd=lab.root,
        check=True,
    )
    assert "sweep" in done.stdout
    assert not [
        name for name in ("prefect", "pydantic", "numpy", "pyarrow", "rich") if f" {name}\n" in done.stderr
    ]
    assert lab.cli("--version").stdout == f"research {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["sweep", "--no-sandbox"], 2, "never runs on the host"),
        (["sweep", "--sandbox", "none"], 2, "Choose bubblewrap or docker"),
        (["sweep", "--reps", "0"], 2, "--reps"),
        (["sweep", "--max-time", "soon"], 2, "must be a time"),
        (["sweep", "--queue", "absent.json"], 1, "research init"),
        (["sweep", "--queue", "broken.json"], 10, "broken.json, line 1, column 3: a trailing comma"),
        (["sweep", "--results-dir", "broken.json/results"], 1, "Cannot write results"),
        (["compare", "main", "--", "true"], 1, "not a git repository"),
    ],
)
def test_mistakes_get_a_message_and_an_exit_code(lab, arguments, code, message):
    lab.write(lab.entry("idea", 150))
    lab.file("broken.json", "[1,]")
    done = lab.cli(*arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert message in done.stderr


def test_exit_codes_follow_the_verdicts(lab):
    lab.write(lab.entry("worse", 50))
    assert lab.cli("sweep").returncode == 0
    assert lab.cli("sweep", "--fail-on", "loser").returncode == 12
    lab.write(lab.entry("worse", 50), "not a hypothesis")
    done = lab.cli("sweep")
    assert (done.returncode, [v["verdict"] for v in json.loads(done.stdout)]) == (10, ["loser", "malformed"])


def test_a_terminal_gets_a_table_in_which_text_stays_text(lab):
    lab.write(lab.entry("crash", script=r'printf "\033]0;title\007[bold]oops[/x]\n" >&2; exit 1'))
    screen, device = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "research", "sweep"],
        stdout=device,
        cwd=lab.root,
        check=True,
        env=os.environ | {"COLUMNS": "200"},
    )
    shown = os.read(screen, 2**16)
    os.close(device)
    os.close(screen)
    assert b"baseline-broken" in shown
    assert b"[bold]oops[/x]" in shown
    assert b"\033]" not in shown


def test_output_sent_into_the_project_is_no_change_to_it(lab):
    lab.write(lab.entry("idea", 150))
    for night in range(2):
        with (lab.root / f"sweep-{night}.log").open("a") as log:
            subprocess.run(
                [sys.executable, "-m", "research", "sweep"], stdout=log, stderr=log, cwd=lab.root, check=True
            )
        assert lab.cli("report", "-o", "report.html").returncode == 0
    assert not lab.reps()


def test_init_writes_a_project_that_works_and_overwrites_nothing(lab):
    assert lab.cli("init").returncode == 0
    assert lab.cli("doctor").returncode == 0
    assert lab.run()["use-a-set"].verdict == "winner"
    lab.write()
    done = lab.cli("init")
    assert (done.returncode, lab.queue.read_text()) == (1, "[]")


def test_doctor_says_what_is_missing_and_how_to_get_it(lab, tmp_path):
    lab.write(lab.entry("idea", 150, secrets=["UNSET_TOKEN"]))
    done = lab.cli(
        "doctor", "--format", "json", PATH=str(tmp_path), DOCKER_HOST=f"unix://{tmp_path}/absent.sock"
    )
    problems = {
        check["name"]: check["detail"] for check in json.loads(done.stdout) if check["state"] == "problem"
    }
    assert done.returncode == 1
    assert "apt-get install bubblewrap" in problems["bubblewrap"]
    assert "start Docker" in problems["docker"]
    assert "UNSET_TOKEN" in problems["secrets"]


def test_a_sandbox_plugs_in_by_entry_point(lab, tmp_path):
    site = tmp_path / "site"
    (site / "plugin-1.dist-info").mkdir(parents=True)
    (site / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (site / "plugin-1.dist-info" / "entry_points.txt").write_text(
        "[research.sandboxes]\nmine = plugin:Mine\n"
    )
    (site / "plugin.py").write_text(
        "from research.sandbox.bubblewrap.backend import Bubblewrap\n"
        "class Mine(Bubblewrap):\n"
        "    name = 'mine'\n"
        "    def pin(self, request):\n"
        "        return super().pin(request).model_copy(update={'backend': self.name})\n"
    )
    lab.write(lab.entry("idea", 150))
    (verdict,) = json.loads(lab.cli("sweep", "--sandbox", "mine", PYTHONPATH=str(site)).stdout)
    assert (verdict["verdict"], verdict["provenance"]["sandbox"]) == ("winner", "mine")


def test_a_project_whose_path_is_not_utf8_is_refused(lab, tmp_path):
    lab.write(lab.entry("idea", 150))
    lab.root = lab.root.rename(tmp_path / os.fsdecode(b"caf\xe9"))
    done = lab.cli("sweep")
    assert (done.returncode, r"caf\xe9/research-results is not UTF-8" in done.stderr) == (2, True)
